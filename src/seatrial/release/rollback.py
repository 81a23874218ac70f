"""Puts back the bundle that last shipped, and undoes that.

Nothing is touched until all that will be replaced is in the store, with a note of the whole change. Each file then
changes in one step. So after a kill, either command can go on from wherever the files stand.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.host.locks import locked
from seatrial.release.archive import Archive, Rollback, SecretValues, States
from seatrial.release.verification import Ledger, require_bundle
from seatrial.runner import identity
from seatrial.store.runs import Store
from seatrial.suite import bundles
from seatrial.suite.model import Suite


class Restoration(Struct, frozen=True):
    """Paths are from the current folder. `run` is the one whose bundle is back, or None after an undo.

    `left` are files that differ from it, but that `bundle` does not list both then and now.
    """

    suite: str
    run: str | None
    restored: list[str]
    removed: list[str]
    left: list[str]


def roll_back(suite: Suite) -> Restoration:
    require_bundle(suite, "`rollback`")
    store = Store(create=False)
    with _working_copy(suite, Archive(store)) as copy:
        run, entries = Ledger(suite, store).last_shipped()
        now = identity.of_bundle(suite, may_be_missing=True)[0]
        ours = bundles.covered(suite, run.bundle) | bundles.covered(replace(suite, bundle=entries), now)
        wanted = copy.changes({name: run.bundle.get(name) for name in sorted(ours)})
        left = [n for n in {**run.bundle, **now} if n not in ours and (n not in now or now[n] != run.bundle.get(n))]
        copy.roll_to(wanted)
        return copy.described(run.id, wanted, left)


def undo(suite: Suite) -> Restoration:
    require_bundle(suite, "`rollback`")
    with _working_copy(suite, Archive(Store(create=False))) as copy:
        return copy.described(None, copy.undo(), [])


@contextmanager
def _working_copy(suite: Suite, archive: Archive) -> Iterator[_WorkingCopy]:
    """Two rollbacks at once take turns."""
    try:
        with locked(suite.folder):
            yield _WorkingCopy(suite, archive)
    except OSError as error:
        raise Refusal(f"{error.filename} cannot be rolled back: {error.strerror}. Mend that, and try again") from None


class _WorkingCopy:
    def __init__(self, suite: Suite, archive: Archive) -> None:
        self._suite, self._archive, self._secrets = suite, archive, SecretValues(suite)
        self._folder, self._done = suite.folder.resolve(), archive.rollbacks(suite)

    def changes(self, wanted: States) -> States:
        """Those that are not so already. A link is never written through, since it may lead out of the bundle."""
        changes = {name: state for name, state in wanted.items() if self._state(name) != state}
        for name, state in list(changes.items()):
            path = self._path(name)
            if (real := Path(os.path.realpath(path))) != path:
                if changes.get(os.path.relpath(real, self._folder), "") != state:  # Else it is mended by that name.
                    problem = f"{os.path.relpath(path)} is reached through a link, which a rollback never follows"
                    raise Refusal(f"{problem}. Nothing was changed. Remove the link, or list {real} in `bundle`")
                del changes[name]
        return changes

    def roll_to(self, wanted: States) -> None:
        before = {name: self._state(name) for name in wanted}
        modes = {name: stat.S_IMODE(self._path(name).stat().st_mode) for name, state in before.items() if state}
        self._refuse_missing(wanted)
        with self._archive.store.files.atomic():
            for name, state in before.items():
                if state:
                    self._archive.keep(self._path(name), state, self._secrets)
        done, this = self._done, Rollback(before, wanted, modes)
        if done and not done[-1].finished and not self._edited_since(last := done[-1]):
            done, this = done[:-1], Rollback(before | last.before, last.after | wanted, modes | last.modes)
        if this.before:
            self._archive.set_rollbacks(self._suite, [*done, this])
            self._apply(wanted, before, this.modes)
            self._archive.set_rollbacks(self._suite, [*done, replace(this, finished=True)])

    def undo(self) -> States:
        if not self._done:
            raise Refusal(f"there is no rollback of {self._suite.name} to undo in this folder")
        *done, last = self._done
        for name in last.before.keys() - bundles.covered(self._suite, last.before):
            raise Refusal(f"{self._shown(name)} is no longer in `bundle`, so it is not written. List it again to undo")
        for name in self._edited_since(last):
            problem = f"{self._shown(name)} has been edited since the rollback, and an undo would lose that"
            raise Refusal(f"{problem}. Move it away, and try again")
        wanted = self.changes(last.before)
        self._refuse_missing(wanted)
        self._archive.set_rollbacks(self._suite, [*done, replace(last, finished=False)])
        self._apply(wanted, {name: self._state(name) for name in wanted}, last.modes)
        self._archive.set_rollbacks(self._suite, done)
        return wanted

    def described(self, run: str | None, changes: States, left: list[str]) -> Restoration:
        restored = [self._shown(name) for name, state in changes.items() if state]
        removed = [self._shown(name) for name, state in changes.items() if not state]
        return Restoration(self._suite.name, run, restored, removed, list(map(self._shown, left)))

    def _apply(self, wanted: States, before: States, modes: dict[str, int]) -> None:
        """All of them or none. Removals come first, since a file may take the place of a folder."""
        changed: list[str] = []
        self._clear_partials()
        try:
            for name in sorted(wanted, key=lambda name: wanted[name] is not None):
                if self._state(name) != before[name]:
                    raise Refusal(f"{self._shown(name)} has just been edited, so nothing was changed. Try again")
                self._write(name, wanted[name], modes.get(name))
                changed.append(name)
        except OSError, Refusal:
            for name in reversed(changed):
                self._write(name, before[name], modes.get(name))
            self._archive.set_rollbacks(self._suite, self._done)
            raise

    def _clear_partials(self) -> None:
        """Those that a kill has left."""
        last = self._done[-1] if self._done and not self._done[-1].finished else None
        for name in bundles.covered(self._suite, last.before) if last else ():
            if os.path.realpath(partial := bundles.partial(self._path(name))) == str(partial) and partial.is_file():
                partial.unlink()

    def _write(self, name: str, state: str | None, mode: int | None) -> None:
        path = self._path(name)
        if state is None:
            path.unlink()
            return
        data, partial = self._archive.content(path, state, self._secrets), bundles.partial(path)
        for folder, _, _ in os.walk(path, topdown=False):  # A folder in its place, which the removals have emptied.
            Path(folder).rmdir()
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        try:
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode or 0o666), "wb") as file:
                file.write(data)
            mode = stat.S_IMODE(partial.stat().st_mode) if mode is None else mode & 0o777
            if identity.is_executable(state) != bool(mode & stat.S_IXUSR):
                mode = mode | (mode & 0o444) >> 2 if identity.is_executable(state) else mode & ~0o111
            partial.chmod(mode)
            partial.replace(path)
        finally:
            with suppress(OSError):
                partial.unlink()

    def _refuse_missing(self, wanted: States) -> None:
        for name, state in wanted.items():
            if state:
                self._archive.content(self._path(name), state, self._secrets)

    def _edited_since(self, rollback: Rollback) -> list[str]:
        before, after = rollback.before, rollback.after
        return [name for name in before if self._state(name) not in (None, before[name], after.get(name))]

    def _state(self, name: str) -> str | None:
        return identity.state_of(path) if (path := self._path(name)).is_file() else None

    def _path(self, name: str) -> Path:
        return Path(os.path.normpath(self._folder / name))

    def _shown(self, name: str) -> str:
        return os.path.relpath(self._path(name))
