"""The forms of an agent that run side by side: a suite's variants, or today's and that of a commit."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from seatrial.errors import Invalid, Refusal
from seatrial.host import git
from seatrial.host.processes import removed_if_killed
from seatrial.results import Options
from seatrial.suite.loader import load_agent
from seatrial.suite.model import Case, Files, OldTree, Suite, Variant
from seatrial.world.workdir import remove_tree

# What an agent needs to run and git does not keep. Build output is not lent, since it would be today's code.
_LENT = (".env", "node_modules")


def sides(suite: Suite, options: Options, stack: ExitStack) -> list[Suite]:
    """If there are several, the first is the baseline."""
    if options.against or options.baseline or options.for_baseline:
        refuse_other_baseline(suite)
    if options.record and (suite.variants or options.against):
        raise Refusal("--record keeps one answer for each case, so it cannot go with `variants` or --against")
    if options.against:
        return [_as_it_was(suite, options.against, stack), suite]
    return [as_variant(suite, variant) for variant in suite.variants] or [suite]


def refuse_other_baseline(suite: Suite) -> None:
    if suite.variants:
        place = suite.source.place(["variants"])
        raise Refusal(f"{place}: the first variant is this suite's baseline, so it takes no other")


def as_variant(suite: Suite, variant: Variant) -> Suite:
    cases = suite.cases
    if any(other.files for other in suite.variants):  # Every side then works in a folder, so that only files differ.
        cases = [_overlaid(case, variant.files) for case in cases]
    return replace(_with_agent(suite, variant.agent, variant.env), variant=variant, cases=cases)


def _overlaid(case: Case, overlay: Files | None) -> Case:
    return replace(case, given=replace(case.given, files=replace(case.given.files or Files(), overlay=overlay)))


def _with_agent(suite: Suite, agent: Any, env: dict[str, str]) -> Suite:
    """No worker imports another side's agent."""
    agents = [suite.agent, *(variant.agent for variant in suite.variants)]
    references = {name: mention for name, mention in suite.references.items() if name not in agents}
    return replace(suite, agent=agent, env=env, references=references)


def _as_it_was(suite: Suite, commit: str, stack: ExitStack) -> Suite:
    if suite.agent in list(suite.pickles):
        raise Refusal("--against cannot take a function from another commit. Name the agent as `file.py:function`")
    checkout = Path(tempfile.gettempdir(), f"seatrial-against-{os.urandom(8).hex()}").resolve()
    stack.enter_context(removed_if_killed(checkout))
    try:
        checkout.mkdir(mode=0o700)
        stack.callback(remove_tree, checkout)
        repository = Path(git.git(suite.folder, "rev-parse", "--show-toplevel")).resolve()
        git.check_out(suite.folder, commit, checkout)
        tree = OldTree(commit, str(repository), str(checkout))
        for lent in _lent(repository):
            if tree.moved(lent.parent).is_dir() and not os.path.lexists(link := tree.moved(lent.parent) / lent.name):
                _lend(lent, link, tree)
    except OSError as error:
        raise Refusal(f"--against: {commit[:7]} cannot be checked out: {error}") from None
    agent, env = suite.agent, suite.env
    if suite.path and (old_path := tree.moved(suite.path)).is_file():
        try:
            agent, env = load_agent(old_path) or (agent, env)
        except (Invalid, Refusal) as error:
            raise Refusal(f"--against: the suite's `agent` at {commit[:7]} cannot be read: {error}") from None
    if any(isinstance(written, dict) and "http" in written for written in (agent, suite.agent)):
        raise Refusal("--against cannot start an HTTP agent's old code. Serve both, and name their URLs as `variants`")
    return replace(_with_agent(suite, agent, env), old_tree=tree)


def _lend(path: Path, link: Path, tree: OldTree) -> None:
    """A workspace's own packages are links in `node_modules`, which must lead to the old ones."""
    if path.is_dir() and (path.name == "node_modules" or path.name.startswith("@")):
        link.mkdir()
        for entry in path.iterdir():
            _lend(entry, link / entry.name, tree)
    else:
        is_own = path.is_dir() and path.is_symlink() and "node_modules" not in path.resolve().parts
        link.symlink_to(tree.moved(path) if is_own else path)


def _lent(repository: Path) -> Iterator[Path]:
    listed = git.git(repository, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return (path for name in listed.split("\0") if (path := repository / name).name in _LENT)
