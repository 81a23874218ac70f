"""Where the results of runs go: the console, and the reports that were asked for."""

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

from seatrial.cli import console, options

if TYPE_CHECKING:
    from seatrial.results import Run


class Reports:
    def __init__(self, json_to: str | None = None) -> None:
        self._json_to = json_to
        self._summaries = 0

    @property
    def take_stdout(self) -> bool:
        return self._json_to == console.STDOUT

    def prepare(self, *suites: str) -> None:
        console.prepare(self._json_to, *suites)

    def summarise(self, run: "Run", *, next_step: bool = True) -> None:
        from seatrial.reports.summary import summary

        console.show([*([[]] if self._summaries else []), *summary(run, next_step)], to_stderr=self.take_stdout)
        self._summaries += 1

    def conclude(self, runs: list["Run"]) -> int:
        """Writes the reports, and returns the exit code."""
        from seatrial.results import EXIT_CODES, worst

        if self._json_to:
            from seatrial.reports.structured import report

            console.write_json(self._json_to, report(runs))
        if len(runs) > 1:
            from seatrial.reports.summary import overall

            console.show(overall(runs), to_stderr=self.take_stdout)
        return EXIT_CODES[worst(run.verdict for run in runs)]


def with_reports(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the report options, as one argument named `reports`."""

    @options.json
    @wraps(command)
    def gathered(json_to: str | None, **others: Any) -> Any:
        return command(reports=Reports(json_to), **others)

    return gathered
