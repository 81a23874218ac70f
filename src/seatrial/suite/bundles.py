"""The files of a suite's `bundle`."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.host import git
from seatrial.suite.model import Suite

_NEVER = frozenset([".git", ".seatrial", "__pycache__", ".pytest_cache"])

# What seatrial keeps beside a suite is no part of the agent, even inside a folder that is.
_OURS = ("baseline.json", "labels.jsonl", "calibration.json", "drafts.yaml", "recordings")


def files(suite: Suite, *, may_be_missing: bool = False) -> list[Path]:
    """An entry that names no file is refused: a misspelt one would let changes ship unseen."""
    ours = [suite.beside(suffix) for suffix in _OURS]
    found: set[Path] = set()
    for entry in suite.bundle:
        own = [path for match in _matches(suite.folder, entry) for path in _within(match, set())]
        if not own and not may_be_missing:
            problem = f"`{entry}` in `bundle` names no file, or only ones that git ignores"
            raise Refusal(f"{suite.source.place_of(entry)}: {problem}. Paths are relative to the suite file")
        found.update(own)
    return sorted(path for path in found if not any(map(path.is_relative_to, ours)))


def _matches(folder: Path, entry: str) -> list[Path]:
    if "\0" in entry:
        return []
    names = [entry] if os.path.lexists(folder / entry) else glob.glob(entry, root_dir=folder, recursive=True)  # noqa: PTH207
    paths = [Path(os.path.normpath(folder / name)) for name in names if _NEVER.isdisjoint(Path(name).parts)]
    ignored = git.ignored(folder, [path for path in paths if not path.is_dir()])
    return [path for path in paths if path not in ignored]


def _within(path: Path, visited: set[Path]) -> Iterator[Path]:
    """A folder inside git's list is a link or another repository, and is followed."""
    if path.is_file():
        yield path
    elif path.is_dir() and path.resolve() not in visited:
        visited.add(path.resolve())
        names = git.unignored(path)
        for name in [child.name for child in path.iterdir()] if names is None else names:
            if _NEVER.isdisjoint(name.split("/")):
                yield from _within(path / name, visited)
