"""The job summary and the annotations of GitHub Actions."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from seatrial.reports import digest, markdown
from seatrial.reports.escapes import in_log
from seatrial.results import Run
from seatrial.suite.places import places_of
from seatrial.values import clip

_SUMMARY_BYTES = 1024 * 1024  # For all of a step. GitHub drops a larger summary whole.
_MOST_OF_A_LEVEL = 10  # It shows no more from one step.

_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def add_summary(runs: Sequence[Run], path: Path) -> None:
    with path.open("ab") as file:
        used = file.tell()
        text = b"\n" * (used > 0) + b"".join(markdown.report(runs, room=(_SUMMARY_BYTES - used) // 2))
        if used + len(text) > _SUMMARY_BYTES:
            raise OSError(0, "it would be over GitHub's limit of 1 MiB")
        file.write(text)


def annotations(runs: Sequence[Run], workspace: Path) -> Iterator[str]:
    """The verdicts come first, so that they are never the ones left out. A run that ships has no error."""
    left = dict.fromkeys(("error", "warning", "notice"), _MOST_OF_A_LEVEL)

    def command(level: str, title: str, message: list[str], file: Path | None, line: int | None = None) -> str:
        left[level] -= 1
        keys = {"file": file and os.path.relpath(file.resolve(), workspace.resolve()), "line": line}
        given = {key: str(value) for key, value in (keys | {"title": clip(title, 200)}).items() if value}
        properties = ",".join(f"{key}={in_log(value).translate(_IN_PROPERTY)}" for key, value in given.items())
        text = "\n".join(in_log(clip(part, 1000)) for part in message)
        return f"::{level} {properties}::{text.translate(_IN_MESSAGE)}\n"

    ordered = [(run, Path(run.path) if run.path else None) for run in digest.worst_first(runs)]
    for run, suite in ordered:
        said = [*digest.notices(run), *_skips(run)]
        if run.verdict != "ship" or said:
            level = "notice" if run.verdict == "ship" else "error"
            yield command(level, f"{run.title}: {run.verdict.upper()}", [digest.verdict_line(run), *said], suite)
    for run, suite in ordered:
        level = "warning" if run.verdict == "ship" else "error"
        cases = [] if run.skipped else digest.troubled(run)[: max(left[level], 0)]
        places = places_of(suite, {case.id for case in cases}) if suite and cases else {}
        for case in cases:
            message = [digest.ruling(run, case).text, *digest.causes(case)[1:]]
            message += [f"why it matters: {case.why}"] if case.why else []
            yield command(level, f"{run.title}: {case.id}", message, *places.get(case.id, (suite, None)))


def _skips(run: Run) -> list[str]:
    aside = [case for case in run.cases if digest.is_set_aside(case)]
    told = [f"{case.id} {digest.ruling(run, case).text}" for case in aside[:_MOST_OF_A_LEVEL]]
    return told + [f"… and {len(aside) - len(told):,} more set aside"] * (len(aside) > len(told))
