"""One case's trials, counted."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.results import STAGES, ClauseResult, Mark, Outcome, outcome_of
from seatrial.suite.model import Case

# A clause's result, and the case that best shows why.
Finding = tuple[ClauseResult, str | None]


class Tally(Struct, frozen=True, gc=False):
    """`marks` and the counts are of the planned trials. `before` is the same case in the baseline, if it is there."""

    case: Case
    marks: Sequence[Mark]
    passed: int
    failed: int
    errors: int
    confirmations: Sequence[Mark] = ()
    before: Tally | None = None

    @property
    def planned(self) -> int:
        return self.case.trials

    @property
    def unrun(self) -> int:
        return self.case.trials - len(self.marks)

    @property
    def unknown(self) -> int:
        return self.case.trials - self.passed - self.failed


def count_up(cases: Sequence[Case], marks: Sequence[Sequence[Mark]], baseline: Baseline | None = None) -> list[Tally]:
    """`marks[i]` are the finished trials of `cases[i]`, and the baseline has been matched with these cases."""
    if baseline is None:
        return [_tally(case, own) for case, own in zip(cases, marks, strict=True)]

    def before(case: Case) -> Tally | None:
        precedent = baseline.cases.get(case.id)
        return _tally(replace(case, trials=precedent.trials), baseline.marks(case.id)) if precedent else None

    return [_tally(case, own, before(case)) for case, own in zip(cases, marks, strict=True)]


def _tally(case: Case, marks: Sequence[Mark], before: Tally | None = None) -> Tally:
    planned = case.trials
    outcomes = [mark.outcome for mark in marks if mark.index < planned]
    further: Sequence[Mark] = ()
    if len(outcomes) < len(marks):
        marks, further = [m for m in marks if m.index < planned], [m for m in marks if m.index >= planned]
    return Tally(case, marks, outcomes.count("pass"), outcomes.count("fail"), outcomes.count("error"), further, before)


def _recounted(whole: Tally, outcome: Callable[[Mark], Outcome]) -> Tally:
    outcomes = [outcome(mark) for mark in whole.marks]
    counts = outcomes.count("pass"), outcomes.count("fail"), outcomes.count("error")
    return Tally(whole.case, whole.marks, *counts, before=whole.before and _recounted(whole.before, outcome))


def only(whole: Tally, check: str) -> Tally:
    """As if this were the case's one check. A trial that ended before it was graded is unknown."""
    names = whole.case.results_of(check)

    def outcome(mark: Mark) -> Outcome:
        own = outcome_of(fault for fault in mark.faults if fault.check in names)
        return "error" if own == "pass" and any(fault.check in STAGES for fault in mark.faults) else own

    return _recounted(whole, outcome)


def without(whole: Tally, names: set[str]) -> Tally:
    """As if the case did not have these checks."""
    return _recounted(whole, lambda m: outcome_of(f for f in m.faults if f.check not in names))
