"""A live bar on a terminal, and a plain line now and then anywhere else."""

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from seatrial.cli import console
from seatrial.reports.lines import duration, printable
from seatrial.results import Mark, RunInfo

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_BAR_AFTER = 0.2
_FIRST_LINE_AFTER = 2.0
_LINE_EVERY = 10.0


class Progress:
    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
        self._bar: Bar | None = None
        self._run: str | None = None
        self._outcomes: Counter[str] = Counter()
        self._began = self._due = 0.0

    def __call__(self, run: RunInfo, planned: int, marks: Sequence[Mark]) -> None:
        now = time.monotonic()
        if run.id != self._run:
            self._run, self._outcomes, self._began = run.id, Counter(), now
            self._due = now + (_BAR_AFTER if self._on_terminal else _FIRST_LINE_AFTER)
        self._outcomes.update([mark.outcome for mark in marks])
        if now < self._due:
            return
        done = self._outcomes.total()
        trouble = f"{self._outcomes['fail']:,} failed · {self._outcomes['error']:,} errored"
        status = f"{done:,}/{planned:,} trials · {trouble} · {duration(now - self._began)}"
        if self._on_terminal:
            self._draw(printable(run.suite), done, planned, status)
        else:
            console.tell(f"{run.suite} · run {run.id} · {status}")
        self._due = now + (0.1 if self._on_terminal else _LINE_EVERY)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _draw(self, name: str, done: int, planned: int, status: str) -> None:
        if not self._bar:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn

            self._bar = Progress(
                TextColumn("{task.description}", style="bold", markup=False),
                BarColumn(),
                TextColumn("{task.fields[status]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                auto_refresh=False,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.add_task(name, total=planned, status=status)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, status=status, refresh=True)
