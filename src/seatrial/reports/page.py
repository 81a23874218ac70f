"""The HTML report: one file, with no script and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

from markupsafe import Markup

from seatrial.reports import digest
from seatrial.reports.templating import environment, stylesheet
from seatrial.results import CaseResult, Run, worst

# Cases come with their trials until either of these is spent, and as one row each after that.
_ROOM_FOR_TRIALS = 3_000_000
_MOST_IN_FULL = 300
_MOST_ROWS = 2000
_OPENED = 3


def report(runs: Sequence[Run]) -> Iterator[bytes]:
    style = stylesheet()
    chunks = (
        environment()
        .get_template("report.html")
        .generate(
            runs=[(run, _Rows(run, len(runs))) for run in digest.worst_first(runs)],
            verdict=worst(run.verdict for run in runs),
            style=Markup(style),
            style_hash=b64encode(sha256(style.encode()).digest()).decode(),
        )
    )
    return (chunk.encode() for chunk in chunks)


class _Rows:
    """Renders a run's lists of cases. Those asked for first, the failures, get the room."""

    def __init__(self, run: Run, sharers: int) -> None:
        self._run, self._room, self._in_full = run, _ROOM_FOR_TRIALS // sharers, _MOST_IN_FULL
        self._macros: Any = environment().get_template("cases.html").module

    def __call__(self, cases: list[CaseResult], opened: bool) -> Iterator[Markup]:
        is_cut = False
        for number, case in enumerate(cases[:_MOST_ROWS]):
            if case.marks and self._room > 0 and self._in_full > 0:
                row = self._macros.case_in_full(self._run, case, opened and number < _OPENED)
                self._room, self._in_full = self._room - len(row), self._in_full - 1
            else:
                row, is_cut = self._macros.case_in_brief(self._run, case), is_cut or bool(case.marks)
            yield row
        if is_cut or len(cases) > _MOST_ROWS:
            yield self._macros.left_out(self._run, max(len(cases) - _MOST_ROWS, 0))
