"""What makes an agent the same agent from one run to the next."""

import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.host.secrets import Secrets, is_credential, url_passwords
from seatrial.results import RunInfo, changed_files
from seatrial.runner import model_access
from seatrial.suite import variables
from seatrial.suite.model import Suite
from seatrial.values import clip, digest, valid_text

_EXECUTABLE = "+x"


def hashed(folder: Path, files: Iterable[str | Path], of: Callable[[Path], str] | None = None) -> dict[str, str]:
    """Each file's hash, by its path from the folder."""
    try:
        return {valid_text(os.path.relpath(path, folder)): (of or _hash)(path) for path in sorted(map(Path, files))}
    except OSError as error:
        raise Refusal(f"{error.filename} cannot be read: {error.strerror}") from None


def of_code(suite: Suite, files: Iterable[str]) -> dict[str, str]:
    """The files that a worker has loaded, and the checks' scripts. An old tree's are named as in today's."""
    named = [*files, *map(str, _scripts(suite))]
    paths, tree = {Path(file).resolve() for file in named if Path(file).is_file()}, suite.old_tree
    old = {path for path in paths if tree and path.is_relative_to(tree.checkout)}
    return hashed(suite.folder.resolve(), paths - old) | (hashed(tree.moved(suite.folder), old) if tree else {})


def _scripts(suite: Suite) -> set[Path]:
    """What `command` checks may take from beside the suite."""
    commands = (argv for case in suite.cases for key, argv in case.all_checks if key == "command")
    return {suite.folder / word for argv in commands for word in argv if _is_relative_path(word)}


def _is_relative_path(word: str) -> bool:
    return word.startswith(("./", "../")) and "\0" not in word


def rehashed(suite: Suite, names: Iterable[str]) -> dict[str, str]:
    """What `of_code` gives now, for those of these files that are still there."""
    folder = suite.folder.resolve()
    return hashed(folder, [path for name in names if (path := folder / name).is_file()])


def of_bodies(bodies: Iterable[bytes]) -> list[str]:
    """Each case's hash, from its JSON."""
    return [sha256(body).hexdigest()[:32] for body in bodies]


def of_cases(suite: Suite, hashes: list[str]) -> str:
    return digest([hashes, suite.tools])


def of_bundle(suite: Suite, *, may_be_missing: bool = False) -> tuple[dict[str, str], str | None]:
    """Its files' states, and one hash of them, of how the suite names its agent, and of the variables that it names.

    A key may be replaced. Any other variable may be what picks the model.
    """
    if not suite.bundle:
        return {}, None
    from seatrial.suite import bundles

    if tree := suite.old_tree:
        suite = replace(suite, folder=tree.moved(suite.folder))
    paths = bundles.files(suite, may_be_missing=may_be_missing or bool(tree))
    files = hashed(suite.folder.resolve(), paths, state_of)
    filled = variables.mentioned(with_variables(suite), os.environ)
    settings = {name: valid_text(value) for name, value in filled.items() if not is_credential(name)}
    settings |= _dotenv_settings(suite)
    return files, digest([files, suite.agent, suite.env, suite.sources, suite.pickles, suite.tap, settings])


def _dotenv_settings(suite: Suite) -> dict[str, str]:
    """Git ignores a `.env`, so no bundle has it. Yet it is where many projects name their model."""
    settings = {}
    for above, folder in enumerate([suite.folder, *suite.folder.parents[:1]]):
        with suppress(OSError):
            for line in (folder / ".env").read_text(encoding="utf-8-sig", errors="replace").splitlines():
                name, is_set, value = line.strip().removeprefix("export ").partition("=")
                if is_set and not name.startswith("#") and not is_credential(name.strip()):
                    passwords = Secrets(url_passwords({name: value}))  # Like a key, one may be replaced.
                    settings[f"{'../' * above}.env {name.strip()}"] = passwords.redact(value.strip())
    return settings


def with_variables(suite: Suite) -> list[Any]:
    """The parts of a suite in which `${NAME}` is filled in for its trials."""
    users = {digest(case.user["model"]): case.user["model"] for case in suite.cases if case.user}
    return [suite.agent, suite.env, model_access.judges_of(suite.cases), list(users.values())]


def state_of(path: Path) -> str:
    """A file's hash, marked if it may be executed."""
    return _hash(path) + _EXECUTABLE * bool(path.stat().st_mode & stat.S_IXUSR)


def is_executable(state: str) -> bool:
    return state.endswith(_EXECUTABLE)


def content_of(state: str) -> str:
    return state.removesuffix(_EXECUTABLE)


def is_content(data: bytes, state: str) -> bool:
    return sha256(data).hexdigest()[:32] == content_of(state)


def stamps(files: Iterable[str | Path]) -> dict[str, tuple[int, ...]]:
    """What any write to a file changes, even one that is taken back. A missing file has none."""
    found: dict[str, tuple[int, ...]] = {}
    for file in files:
        with suppress(OSError):
            status = Path(file).stat()
            found[valid_text(str(file))] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return found


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def refuse_changes(stored: RunInfo, now: RunInfo) -> None:
    files = clip(", ".join(changed_files(stored.files, now.files)), 200)
    in_bundle = clip(", ".join(changed_files(stored.bundle, now.bundle)), 200)
    parts = {
        "rule": "its rule",
        "cases": "its cases",
        "baseline": "its baseline",
        "bundle": f"its bundle ({in_bundle or '`agent`, `env` or a variable'})",
        "agent": f"the agent, its checks' code or its environment{f' ({files})' if files else ''}",
    }
    if changed := [words for key, words in parts.items() if getattr(stored.hashes, key) != getattr(now.hashes, key)]:
        raise Refusal(
            f"run {stored.id} cannot be resumed, since there was a change to {' and '.join(changed)}. "
            "Start a new run, or undo the change"
        )
