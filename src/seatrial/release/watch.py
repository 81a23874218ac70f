"""Waits for a suite, or what it tests, to change."""

import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.results import Options, Run
from seatrial.runner import identity
from seatrial.suite import bundles
from seatrial.suite.loader import load
from seatrial.values import digest

_PAUSE = 0.25
_LOOKING = 0.1  # The share of the time that may go on looking at a large suite.
_MOST_ECHOES = 3

# What was seen of each file. The suite's content stands under "".
_Sight = dict[str, object]


class Watch:
    """The suite is read anew at each look, which finds new files of cases, schemas and fixtures with no list of them.

    `ignored` are files that a run itself writes.
    """

    def __init__(self, suites: Sequence[str], options: Options, ignored: Iterable[str]) -> None:
        self._options, self._ignored = options, set(map(os.path.realpath, ignored))
        self._files: dict[str, set[str]] = {suite: {os.path.realpath(suite)} for suite in suites}
        self._seen = self._look()
        self._echoes: list[set[str]] = []

    def saw(self, run: Run) -> None:
        """The code that a run imported is watched too."""
        for suite, files in self._files.items():
            if run.path and os.path.realpath(run.path) == os.path.realpath(suite):
                paths = {os.path.realpath(Path(suite).parent / name): state for name, state in run.files.items()}
                for path, stamp in identity.stamps(paths.keys() - files).items():
                    with suppress(OSError):
                        self._seen[suite][path] = (
                            stamp if identity.is_content(Path(path).read_bytes(), paths[path]) else 0
                        )
                files.update(paths)

    def echo(self) -> Collection[str]:
        """Called after a run. Files that changed during several in a row are the agent's doing, and start no other."""
        now = self._look()
        self._echoes = [*self._echoes, {name for names in self._changes(now).values() for name in names}]
        self._echoes = self._echoes[-_MOST_ECHOES:]
        echoed = set.intersection(*self._echoes) - {""} if len(self._echoes) == _MOST_ECHOES else set()
        for suite, seen in self._seen.items():
            seen.update({name: now[suite].get(name) for name in echoed})
        return sorted(map(os.path.relpath, echoed))

    def wait(self) -> list[str]:
        """The suites that have changed, once their files have been still for a moment."""
        last, pause = self._seen, 0.0
        while True:
            time.sleep(pause)
            began, now = time.monotonic(), self._look()
            if now == last and (changed := self._changes(now)):
                self._seen = now
                return list(changed)
            last, pause = now, max(_PAUSE, (time.monotonic() - began) / _LOOKING)

    def _changes(self, now: dict[str, _Sight]) -> dict[str, list[str]]:
        names = {
            suite: [name for name in {**seen, **now[suite]} if seen.get(name) != now[suite].get(name)]
            for suite, seen in self._seen.items()
        }
        return {suite: changed for suite, changed in names.items() if changed}

    def _look(self) -> dict[str, _Sight]:
        return {suite: self._look_at(suite) for suite in self._files}

    def _look_at(self, path: str) -> _Sight:
        files = self._files[path]
        try:
            suite = load(path, self._options)
            code = [suite.folder / name.rpartition(":")[0] for name in suite.references if ".py:" in name]
            own = [*code, suite.beside("baseline.json"), *bundles.files(suite, may_be_missing=True)]
            files = files | set(map(os.path.realpath, own))
            content = digest([suite.cases, suite.tools])
        except Refusal as refusal:
            content = str(refusal)
        return {**identity.stamps(files - self._ignored), "": content}
