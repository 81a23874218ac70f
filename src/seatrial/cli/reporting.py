"""Where the results of runs go: the console, and the reports that were asked for."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli import console
from seatrial.errors import Refusal

if TYPE_CHECKING:
    from seatrial.results import Run

# Each flag, with the module of `reports` that writes it and the name of what it writes.
_FORMATS = {
    "json": ("structured", "a JSON report"),
    "junit": ("junit", "a JUnit XML report"),
    "markdown": ("markdown", "a Markdown report"),
    "html": ("page", "a self-contained HTML report"),
}


# How our own reports begin.
_REPORT_STARTS = (
    b'{"format":',
    b'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="seatrial"',
    b"<!-- seatrial -->",
    b"<!doctype html>\n<!-- seatrial -->",
)


class Reports:
    def __init__(self, **destinations: str | None) -> None:
        self.destinations = {name: path for name, path in destinations.items() if path}
        self._summaries = 0

    @property
    def take_stdout(self) -> bool:
        return console.STDOUT in self.destinations.values()

    def prepare(self, *suites: str) -> None:
        for destination in self.destinations.values():  # All of them, before any can be refused.
            _remove_earlier(destination)
        taken: dict[str, str] = {}
        for name, destination in self.destinations.items():
            place = "stdout" if destination == console.STDOUT else os.path.realpath(destination)
            if (other := taken.setdefault(place, name)) != name:
                raise Refusal(f"--{other} and --{name} would both write to {place}. Give each a path of its own")
            prepare(destination, *suites, flag=f"--{name}")

    def summarise(self, run: Run, *, next_step: bool = True) -> None:
        from seatrial.reports.summary import summary

        console.show(console.spaced(self._summaries, summary(run, next_step)), to_stderr=self.take_stdout)
        self._summaries += 1

    def conclude(self, runs: list[Run]) -> int:
        """Writes the reports, and returns the exit code."""
        from seatrial.results import EXIT_CODES, worst

        for name, destination in self.destinations.items():
            writer = write_json if name == "json" else write
            writer(destination, import_module(f"seatrial.reports.{_FORMATS[name][0]}").report(runs))
        if os.environ.get("GITHUB_ACTIONS") and (job_summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            self._tell_github(runs, job_summary)
        if len(runs) > 1:
            from seatrial.reports.summary import overall

            console.show(overall(runs), to_stderr=self.take_stdout)
        return EXIT_CODES[worst(run.verdict for run in runs)]

    def _tell_github(self, runs: list[Run], job_summary: str) -> None:
        if click.get_current_context().info_name == "show":  # The run told it already.
            return
        from seatrial.reports import github

        workspace = Path(os.environ.get("GITHUB_WORKSPACE", "."))
        console.emit("".join(github.annotations(runs, workspace)), to_stderr=self.take_stdout)
        try:
            if job_summary not in self.destinations.values():
                github.add_summary(runs, Path(job_summary))
        except OSError as error:  # As in a container that lacks the runner's folder. The verdict stands.
            console.tell(f"The job summary could not be written to {job_summary}: {error.strerror}.")


def with_reports(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the report options, as one argument named `reports`."""

    @wraps(command)
    def gathered(**given: Any) -> Any:
        reports = Reports(**{name: given.pop(name) for name in _FORMATS})
        return command(reports=reports, **given)

    for name, (_, written) in reversed(_FORMATS.items()):
        click.option(f"--{name}", metavar="PATH", help=f"Write {written} (- is stdout).")(gathered)
    return gathered


def prepare(destination: str | None, *suites: str, flag: str = "--json") -> None:
    """Finds out now, rather than after the run, whether a report can be written."""
    _remove_earlier(destination)
    if destination not in (None, console.STDOUT):
        with _writing(Path(destination)) as path:
            if _is_the_users(path, flag) or path.resolve() in [Path(suite).resolve() for suite in suites]:
                raise Refusal(f"cannot write the report to {path}, which looks like your own. Give {flag} a new path")
            path.parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path if path.exists() else path.parent, os.W_OK) or path.is_dir():
                raise Refusal(f"cannot write the report to {path}. Name a file that may be written")


def _is_the_users(path: Path, flag: str) -> bool:
    """An earlier report of ours has been removed by now."""
    from seatrial.host import git
    from seatrial.suite.entries import is_own_file

    if path.suffix in (".yaml", ".yml", ".py") or (path.suffix == ".json" and flag != "--json") or is_own_file(path):
        return True
    return path.is_file() and path.stat().st_size > 0 and git.is_tracked(path)


def _remove_earlier(destination: str | None) -> None:
    """So that an earlier report's SHIP cannot be taken for that of a run which gave no verdict."""
    if destination not in (None, console.STDOUT):
        with _writing(Path(destination)) as path:
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    if file.read(100).startswith(_REPORT_STARTS):
                        path.unlink()


def write_json(destination: str, chunks: Iterable[bytes]) -> None:
    if destination == console.STDOUT:  # The same text to a JSON reader, but no command to a CI runner.
        chunks = (chunk.replace(b"##[", b"#\\u0023[") for chunk in chunks)
    write(destination, chunks)


def write(destination: str, chunks: Iterable[bytes]) -> None:
    if destination == console.STDOUT:
        console.emit_bytes(chunks)
    else:
        with _writing(Path(destination)) as path, path.open("wb") as file:
            file.writelines(chunks)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise Refusal(f"cannot write the report to {path}: {error.strerror}") from None
