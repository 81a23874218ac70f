"""The files of a suite's `bundle`."""

import glob
import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.host import git
from seatrial.suite.entries import OWN_FILES
from seatrial.suite.model import Suite

_NEVER = frozenset([".git", ".seatrial", "__pycache__", ".pytest_cache"])

_PARTIAL = ".seatrial-partial"


def files(suite: Suite, *, may_be_missing: bool = False) -> list[Path]:
    """An entry that names no file is refused: a misspelt one would let changes ship unseen."""
    found: set[Path] = set()
    for entry in suite.bundle:
        own = [path for match in _matches(suite.folder.resolve(), entry) for path in _within(match, set())]
        if not own and not may_be_missing:
            problem = f"`{entry}` in `bundle` names no file, or only ones that git ignores"
            raise Refusal(f"{suite.source.place_of(entry)}: {problem}. Paths are relative to the suite file")
        found.update(own)
    return sorted(_not_ours(suite, found))


def covered(suite: Suite, names: Iterable[str]) -> set[str]:
    """Those of these paths from the suite at which a file would be in the bundle, whether or not one is there."""
    folder = suite.folder.resolve()
    entries = [Path(os.path.normpath(Path(glob.escape(str(folder)), entry))).parts for entry in suite.bundle]
    literal = [Path(os.path.normpath(folder / entry)) for entry in suite.bundle]
    paths = {Path(os.path.normpath(folder / name)): name for name in names if _is_plain(name)}
    listed = [
        path
        for path in _not_ours(suite, paths)
        if any(map(path.is_relative_to, literal)) or any(_fits(path.parts, entry) for entry in entries)
    ]
    ignored = git.ignored(folder, listed)
    return {paths[path] for path in listed if path not in ignored}


def partial(path: Path) -> Path:
    """Where a file is written before it takes its place. One that a kill has left is no part of the bundle."""
    return path.with_name(_PARTIAL)


def _is_plain(name: str) -> bool:
    return "\0" not in name and _NEVER.isdisjoint(name.lower().split("/"))


def _fits(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    """Whether a glob matches a path or a folder above it. As in `glob`, a wildcard passes over hidden names."""
    if not pattern or not parts:
        return not pattern
    is_hidden = parts[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or (not is_hidden and _fits(parts[1:], pattern))
    return not is_hidden and fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:])


def _not_ours(suite: Suite, paths: Iterable[Path]) -> list[Path]:
    """The suite's own file has hashes of its own, and a rollback must not take back its new cases."""
    own = [*(suite.beside(suffix) for suffix in OWN_FILES), *filter(None, [suite.path])]
    folder = suite.folder.resolve()
    ours = tuple(f"{folder / path.name}/" for path in own)
    return [path for path in paths if path.name != _PARTIAL and not f"{path}/".startswith(ours)]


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
