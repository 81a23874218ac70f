"""A trial's working folder: what it starts with, and what was changed in it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.host import git
from seatrial.suite.model import Files
from seatrial.values import clip, valid_text

_MOST_CHANGES = 200
_LARGEST_DIFFED = 200_000
_MOST_REMEMBERED = 50_000_000
_LONGEST_DIFF = 20_000
_UNLISTED = (".git", "__pycache__", "node_modules", ".venv")


class Workdir:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.mkdir(exist_ok=True)
        self.path = path
        self._start: dict[str, tuple[tuple[int, int], bytes | None]] = {}

    def fill(self, files: Files, suite_folder: Path) -> None:
        if files.commit:
            git.check_out(suite_folder / (files.folder or "."), files.commit, self.path)
        elif files.folder:
            # Links are followed, so that writing through one cannot reach the project.
            shutil.copytree(suite_folder / files.folder, self.path, dirs_exist_ok=True, ignore=_left_out)
        for name, text in files.inline.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text.encode())
        if files.overlay:
            self.fill(files.overlay, suite_folder)

    def remove(self) -> None:
        remove_tree(self.path)

    def remember(self) -> None:
        room = _MOST_REMEMBERED
        for name, stamp in self._stamps():
            content = self._content(name, stamp) if room > 0 else None
            self._start[name] = stamp, content
            room -= len(content or b"")

    def changes(self) -> dict[str, str]:
        """For each file that differs from what was remembered: `added`, `changed` or `deleted`, and a diff."""
        now = dict(self._stamps())
        changes: dict[str, str] = {}
        for name in sorted(now.keys() | self._start.keys()):
            stamp, old = self._start.get(name, (None, b""))
            # A quick edit can fall in the same tick of the file system's clock, so content is compared where known.
            if stamp == now.get(name) and old is None:
                continue
            new = self._content(name, now[name]) if name in now else b""
            kind = "added" if stamp is None else "changed" if name in now else "deleted"
            if kind == "changed" and old == new and old is not None:
                continue
            if len(changes) == _MOST_CHANGES:
                changes["…"] = "more files were changed"
                break
            changes[valid_text(name)] = "\n".join([kind, *_diff(old, new)])
        return {name: clip(text, _LONGEST_DIFF) for name, text in changes.items()}

    def _stamps(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for folder, subfolders, names in os.walk(self.path):
            subfolders[:] = [name for name in subfolders if name not in _UNLISTED]
            for path in (Path(folder, name) for name in names):
                try:
                    status = path.lstat()
                except OSError:
                    continue
                yield str(path.relative_to(self.path)), (status.st_size, status.st_ctime_ns)

    def _content(self, name: str, stamp: tuple[int, int]) -> bytes | None:
        path = self.path / name
        readable = stamp[0] <= _LARGEST_DIFFED and not path.is_symlink() and path.is_file() and os.access(path, os.R_OK)
        return path.read_bytes() if readable else None


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():  # Some tools, such as Go's, leave folders that may not be written.
        for folder, _, _ in os.walk(path):
            with suppress(OSError):
                Path(folder).chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)


def _left_out(folder: str, _: list[str]) -> set[str]:
    """In a worktree or submodule, `.git` is a file that would lead git back to the project's repository."""
    return {".seatrial", ".git"} if Path(folder, ".git").is_file() else {".seatrial"}


def _diff(old: bytes | None, new: bytes | None) -> list[str]:
    from difflib import unified_diff

    if old is None or new is None or b"\0" in old + new:
        return []
    sides = [content.decode(errors="backslashreplace").splitlines() for content in (old, new)]
    return list(unified_diff(sides[0], sides[1], lineterm="", n=2))[2:]
