"""What a cluster's worker needs in order to run a suite's trials."""

import io
import os
import sys
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.runner.plan import Plan
from seatrial.runner.protocol import Setup
from seatrial.suite import bundles
from seatrial.suite.model import Files, Suite

_MOST_BYTES = 200_000_000
_INSTALLED = frozenset([".venv", "venv", "node_modules", ".env"])


class Parcel(Struct, frozen=True):
    """`archive` has each file under its absolute path. `env` is only what the suite sets: keys are the worker's own."""

    archive: bytes
    setup: Setup
    env: dict[str, str]
    startup_limit: float

    def unpacked(self, root: Path) -> Setup:
        """The setup as it is under this root."""

        def moved(path: str) -> str:
            return f"{root}{Path(path).absolute()}"

        with tarfile.open(fileobj=io.BytesIO(self.archive)) as archive:
            archive.extractall(root, filter="data")
        setup, cwd = self.setup, moved(self.setup.cwd or "")
        for folder in (cwd, moved(setup.folder)):
            Path(folder).mkdir(parents=True, exist_ok=True)
        tap = replace(setup.tap, stubs=moved(setup.tap.stubs)) if setup.tap and setup.tap.stubs else setup.tap
        path, scratch = list(map(moved, setup.path)), str(root / "scratch")
        return replace(setup, folder=moved(setup.folder), path=path, tap=tap, scratch=scratch, places=1, cwd=cwd)


def pack(suite: Suite, plan: Plan, loaded: Iterable[str], startup_limit: float) -> Parcel:
    """`loaded` are the files that the agent and the checks were seen to load."""
    if suite.traces:
        raise Refusal("--cluster cannot receive `traces` on other machines. Use --shard")
    code = {Path(file).absolute() for file in loaded if Path(file).is_file()}
    beside = bundles.files(replace(suite, bundle=["."]), may_be_missing=True)
    files = code | set(bundles.files(suite))
    files |= {file for file in beside if _INSTALLED.isdisjoint(file.relative_to(suite.folder).parts)}
    folders = {folder for case in plan.cases for folder in _folders(case.given.files)}
    folders |= {str(suite.beside("recordings"))} if plan.setup.tap and plan.setup.tap.stubs else set()
    files |= {file for folder in folders for file in (suite.folder / folder).rglob("*") if file.is_file()}
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        problem = f"the suite's folder and its bundle hold more than {_MOST_BYTES // 10**6} MB"
        raise Refusal(f"--cluster: {problem}. Give the suite a folder of its own, and put large data on the workers")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1, dereference=True) as writer:
        for name in sorted({os.path.normpath(file) for file in files}):
            writer.add(name)
    roots = [entry for entry in sys.path if entry and any(file.is_relative_to(entry) for file in code)]
    env = {name: value for name, value in plan.env.items() if name in suite.env or os.environ.get(name) != value}
    return Parcel(archive.getvalue(), replace(plan.setup, path=roots, cwd=str(Path.cwd())), env, startup_limit)


def _folders(files: Files | None) -> Iterator[str]:
    if files and files.commit:
        raise Refusal("--cluster cannot send a git repository, which `files: {git: ...}` needs. Use --shard")
    if files:
        yield from filter(None, [files.folder])
        yield from _folders(files.overlay)
