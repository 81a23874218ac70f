"""Drives a suite's session to its verdict."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from msgspec.structs import replace

from seatrial.decision.verdict import decide
from seatrial.results import Mark, Run, RunInfo
from seatrial.runner.budget import Budget
from seatrial.runner.pool import TICK
from seatrial.runner.session import Session, Stopped

# Told the run, how many trials it plans, and the marks that are new since the last time.
Observer = Callable[[RunInfo, int, Sequence[Mark]], None]


def conduct(session: Session, stopped: Stopped, observer: Observer | None = None) -> Run | None:
    """None if it was stopped."""
    suite, planned, notes = session.suite, session.planned, []
    budget = Budget(suite.budget) if suite.budget is not None and session.spends else None
    marks = [mark for marks in session.marks for mark in marks]
    if budget:
        budget.add(mark for mark in session.earlier_marks if mark.cost is not None)
    while True:
        if observer:
            observer(session.info, planned, marks)
        if stopped():
            session.interrupt()
            return None
        if budget and not budget.allowed_in_flight() and session.pool.stop_starting():
            notes = [budget.note()]
        if not session.busy:
            break
        session.pool.limit = 0 if session.is_swamped else (budget.allowed_in_flight() or None) if budget else None
        marks = session.step(TICK)
        if budget:
            budget.add(marks)
    session.pool.dismiss()
    for own in session.marks:
        if len(own) > 1:
            own.sort(key=lambda mark: mark.index)
    decision = decide(suite.rule, session.cases, session.marks, agreement(session))
    return session.conclude(replace(decision, notes=tuple(notes)))


def agreement(session: Session) -> Fraction | None:
    """That of the least trusted judge, if every one has a calibration."""
    shares = [standing.agreement for standing in session.standings]
    return min(Fraction(share) for share in shares if share) if shares and None not in shares else None
