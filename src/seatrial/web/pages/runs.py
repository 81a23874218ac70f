"""One run, and one of its trials."""

from sys import maxsize

from aiohttp import web
from msgspec.structs import replace

from seatrial.errors import Refusal, suggestion
from seatrial.reports import narrowing
from seatrial.results import CaseResult, Run
from seatrial.runner import runs
from seatrial.store import history, lookup
from seatrial.values import encode
from seatrial.web.rendering import page
from seatrial.web.visit import Visit

_CASES_A_PAGE = 100
_MOST_CHOICES = 500


def run(visit: Visit) -> web.Response:
    record = visit.record()
    result, query = runs.read(visit.store, record), visit.query("text", "outcome", "bucket", "tag")
    is_running = result.seconds is None and visit.summary("run").is_alive
    cases = _narrowed(visit, result, **query)
    if not is_running:  # While trials come in, each case keeps its row.
        cases = narrowing.in_order(replace(result, cases=cases))
    positions = dict(zip([case.id for case in result.cases], range(maxsize)[result.options.own_cases], strict=False))
    return page(
        "run",
        run=result,
        is_running=is_running,
        query=query,
        outcomes=narrowing.KINDS,
        buckets=sorted({case.bucket for case in result.cases})[:_MOST_CHOICES],
        tags=sorted({tag for case in result.cases for tag in case.tags})[:_MOST_CHOICES],
        positions=positions,
        paged=visit.paged(cases, _CASES_A_PAGE),
        other=_to_compare_with(visit, result),
    )


def trial(visit: Visit) -> web.Response:
    """Unless one is named, the case's first that failed."""
    entry, found = visit.entry(visit.number("position")), None
    if entry.marks or "trial" in visit.given:
        worst = min(entry.marks, key=lambda mark: ("fail", "error", "pass").index(mark.outcome), default=None)
        found = visit.trial(entry, visit.number("trial", worst.index if worst else None))
    return page("trial", trial=found, saved="saved" in visit.given, **entry._asdict())


def trial_as_json(visit: Visit) -> web.Response:
    found = visit.trial(visit.entry(visit.number("position")), visit.number("trial"))
    return web.Response(body=encode(found), content_type="application/json")


def _narrowed(visit: Visit, run: Run, text: str, outcome: str, bucket: str, tag: str) -> list[CaseResult]:
    if outcome and outcome not in narrowing.KINDS:
        raise Refusal(f"there is no such outcome. {suggestion(outcome, narrowing.KINDS)}")
    cases = [case for case in run.cases if bucket in ("", case.bucket) and (not tag or tag in case.tags)]
    cases = list(filter(narrowing.KINDS[outcome], cases)) if outcome else cases
    return narrowing.mentioning(text, cases, visit.store.cases(run.id)) if text.strip() else cases


def _to_compare_with(visit: Visit, run: Run) -> str | None:
    """Its baseline if that is stored, or else the run before it."""
    if run.comparison and run.comparison.run and history.summary(visit.store, run.comparison.run):
        return run.comparison.run
    return lookup.run_before(visit.store, run)
