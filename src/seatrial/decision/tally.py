"""One case's trials, counted."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from seatrial.results import STAGES, Mark, Outcome, outcome_of
from seatrial.suite.model import Case


class Tally(Struct, frozen=True, gc=False):
    case: Case
    marks: Sequence[Mark]
    passed: int
    failed: int
    errors: int

    @property
    def planned(self) -> int:
        return self.case.trials

    @property
    def unrun(self) -> int:
        return self.case.trials - len(self.marks)

    @property
    def unknown(self) -> int:
        return self.case.trials - self.passed - self.failed


def tally(case: Case, marks: Sequence[Mark], outcome: Callable[[Mark], Outcome] | None = None) -> Tally:
    outcomes = [outcome(mark) if outcome else mark.outcome for mark in marks]
    return Tally(case, marks, outcomes.count("pass"), outcomes.count("fail"), outcomes.count("error"))


def only(whole: Tally, check: str) -> Tally:
    """As if this were the case's one check. A trial that ended before it was graded is unknown."""
    names = whole.case.results_of(check)

    def outcome(mark: Mark) -> Outcome:
        own = outcome_of(fault for fault in mark.faults if fault.check in names)
        return "error" if own == "pass" and any(fault.check in STAGES for fault in mark.faults) else own

    return tally(whole.case, whole.marks, outcome)


def without(whole: Tally, names: set[str]) -> Tally:
    """As if the case did not have these checks."""
    return tally(whole.case, whole.marks, lambda m: outcome_of(f for f in m.faults if f.check not in names))
