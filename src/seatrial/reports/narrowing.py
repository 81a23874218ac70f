"""How the dashboard narrows and orders a run's cases."""

from collections.abc import Callable, Iterable

from seatrial.reports.digest import is_set_aside, passing, troubled
from seatrial.results import CaseResult, Run
from seatrial.suite.model import Case
from seatrial.values import texts

# What a reader may narrow a run's cases to.
KINDS: dict[str, Callable[[CaseResult], bool]] = {
    "failed": lambda case: case.failed > 0,
    "flaky": lambda case: case.flaky,
    "errored": lambda case: case.errors > 0,
    "not run": lambda case: case.unrun > 0,
    "passed": lambda case: case.passed >= case.planned > 0,
    "set aside": is_set_aside,
}


def in_order(run: Run) -> list[CaseResult]:
    return [*troubled(run), *filter(is_set_aside, run.cases), *passing(run)]


def mentioning(text: str, results: Iterable[CaseResult], cases: Iterable[Case]) -> list[CaseResult]:
    """Those with each word, in any letter case, in their names, their input or what went wrong."""
    words, by_id = text.casefold().split(), {case.id: case for case in cases}

    def told(result: CaseResult) -> str:
        case = by_id[result.id]
        inputs = [case.input] if isinstance(case.input, str) else texts([case.input, *(t.input for t in case.turns)])
        faults = [str(fault) for mark in result.marks if mark.faults for fault in mark.faults]
        return "\n".join([case.id, case.bucket, *case.tags, case.why or "", *inputs, *faults]).casefold()

    return [result for result in results if all(map(told(result).__contains__, words))]
