"""Two runs side by side, and two of their transcripts."""

from typing import Any

from aiohttp import web

from seatrial.errors import Refusal
from seatrial.reports import sides
from seatrial.runner.afterwards import compare_runs
from seatrial.web.rendering import page
from seatrial.web.visit import Visit

_CASES_A_PAGE = 100


def runs(visit: Visit) -> web.Response:
    """Comparing large runs takes a second, so the result is kept for turning its pages."""
    before, after = (visit.summary(name) for name in ("a", "b"))
    key = ("compare", before.id, after.id, str(before.seconds), str(after.seconds))  # A resumed run has other seconds.
    job = visit.site.jobs.find(key)
    if None in (before.verdict, after.verdict):
        found = compare_runs(before.id, after.id)
    else:
        if job is None or (job.done() and job.exception()):
            job = visit.site.jobs.start(key, lambda: compare_runs(before.id, after.id))
        found = job.result()
    moved = {"worse": found.worse, "better": found.better, "same": found.same}
    return page(
        "compare",
        a=before,
        b=after,
        found=found,
        paged=visit.paged([(word, case) for word, cases in moved.items() for case in cases], _CASES_A_PAGE),
    )


def transcripts(visit: Visit) -> web.Response:
    entries = [visit.entry(visit.text("case"), run) for run in ("a", "b")]
    for entry in entries:
        if not entry.marks:
            raise Refusal(f"run {entry.info.id} has no trial of {entry.case.id}, so there is nothing to compare")
    usual = sides.telling_pair(entries[0].marks, entries[1].marks)
    both: list[dict[str, Any]] = [
        {"trial": visit.trial(entry, visit.number(name, index)), **entry._asdict()}
        for entry, name, index in zip(entries, "ij", usual, strict=True)
    ]
    rows = sides.aligned(*(side["trial"].transcript for side in both))
    return page("transcripts", before=both[0], after=both[1], rows=rows)
