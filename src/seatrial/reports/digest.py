"""What every format says of a run and of its cases. It needs no transcript, so it is quick at any size."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from seatrial.reports.lines import Line, unstyled
from seatrial.reports.summary import _caveats, _compared, _fault, _heading, _rates, _telling, reason
from seatrial.results import CaseResult, Figures, Run
from seatrial.suite.model import Case
from seatrial.values import count, texts

_MOST_CAUSES = 5


class Ruling(NamedTuple):
    """A case as one test. Only `fail` and `error` are red, and a run that ships has neither."""

    kind: Literal["pass", "fail", "error", "tolerated", "known", "skipped"]
    text: str


def ruling(run: Run, case: CaseResult) -> Ruling:
    if case.skip is not None:
        return Ruling("skipped", f"skipped: {case.skip}")
    score, is_whole = f"{case.passed}/{case.planned} trials passed", case.passed >= case.planned
    if case.known_failure is not None:
        if is_whole:
            return Ruling("pass", f"now passes: remove `known_failure: {case.known_failure}`")
        return Ruling("known", f"known failure: {case.known_failure} ({score})")
    if is_whole:
        return Ruling("pass", score)
    if run.verdict == "ship":
        return Ruling("tolerated", f"{score}, which the rule tolerates: {causes(case)[0]}")
    return Ruling("fail" if case.failed else "error", f"{score}: {causes(case)[0]}")


def is_set_aside(case: CaseResult) -> bool:
    return case.skip is not None or case.known_failure is not None


def troubled(run: Run) -> list[CaseResult]:
    """The counted cases that did not pass: first the one that the verdict names, then the worst."""
    cases = [case for case in run.cases if not is_set_aside(case) and case.passed < case.planned]
    return sorted(cases, key=lambda case: (case.id != run.decision.case, -case.failed / case.planned))


def passing(run: Run) -> list[CaseResult]:
    return [case for case in run.cases if not is_set_aside(case) and case.passed >= case.planned]


def causes(case: CaseResult) -> list[str]:
    """Failures before errors, the commonest first, each told once."""
    faults = Counter(fault for mark in case.marks for fault in _telling(mark))
    told = [_fault(fault) for fault in sorted(faults, key=lambda fault: (fault.outcome != "fail", -faults[fault]))]
    if len(told) > _MOST_CAUSES:
        told[_MOST_CAUSES:] = [f"… and {count(len(told) - _MOST_CAUSES, 'other cause')}"]
    return told + [f"{count(case.unrun, 'trial')} did not run"] * (case.unrun > 0)


def ungraded(case: CaseResult) -> str:
    return f"not graded, as the judge was skipped: {', '.join(case.skipped_checks)}" if case.skipped_checks else ""


def notices(run: Run) -> Iterator[str]:
    """All that makes a verdict less than it looks, with the reason."""
    if run.skipped:
        yield f"Not run this time: {run.skipped.rstrip('.')}. These are the results of run {run.id}."
    if run.is_baseline:
        yield "Baseline: this run is only there to be compared with, so its verdict decides nothing."
    if run.mode == "stub":
        yield "Stub run: no live model was asked, so this says nothing of the model's behaviour."
    if run.filtered:
        yield "Filtered: this is not the whole suite."
    if run.seconds is None:
        yield "Unfinished: the trials that did not run are unknown."
    yield from run.decision.notes
    yield from (f"The judge {judge}." for judge in run.decision.judges)


def caveats(run: Run) -> str:
    """In brackets after a space, or nothing."""
    return unstyled(_caveats(run))


def verdict_line(run: Run) -> str:
    return f"{run.verdict.upper()}: {reason(run)}{caveats(run)}"


def facts(run: Run) -> list[str]:
    return [*_heading(run), *([f"commit {run.commit[:7]}"] if run.commit else [])]


def rates(run: Run) -> list[str]:
    return list(_rates(run.decision.overall)) if run.metrics else []


def comparison(run: Run) -> list[Line]:
    """With the baseline, and the failures of one that ran beside it. Empty if there is none."""
    return list(_compared(run))


def groups(run: Run) -> list[tuple[str, Figures]]:
    """The buckets and tags that are less than the whole, the weakest first."""
    kinds = {"bucket": run.decision.buckets, "tag": run.decision.tags}
    named = [(f"{kind} {name}", group) for kind, found in kinds.items() for name, group in found.items()]
    parts = [(name, group) for name, group in named if group.counts.cases < run.decision.overall.counts.cases]
    return sorted(parts, key=lambda part: part[1].metrics["pass_rate"])


def worst_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: ("block", "inconclusive", "ship").index(run.verdict))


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
