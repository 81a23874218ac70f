"""Drives a suite's sessions to their verdicts: side by side, within the budget, and as far as the rule needs."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from seatrial.results import Mark, Run, RunInfo
from seatrial.runner.backlog import TICK
from seatrial.runner.budget import Budget
from seatrial.runner.contender import Contender
from seatrial.runner.session import Session, Stopped

# Told the run, how many trials it plans, and the marks that are new since the last time.
Observer = Callable[[RunInfo, int, Sequence[Mark]], None]

_SHORT_TICK = 0.001

# Working out the verdict so far may take this share of the time.
_DECIDING = 0.2


class Experiment:
    """`control` is the baseline's session, where that runs too."""

    def __init__(
        self, contenders: list[Contender], control: Session | None = None, *, stop_early: bool = False
    ) -> None:
        self._contenders, self._control, self._stop_early = contenders, control, stop_early
        self.sessions = [*([control] if control else []), *(contender.session for contender in contenders)]
        first = self.sessions[0]
        dollars, (_, shards) = first.suite.budget, first.options.shard or (1, 1)
        self._budget = Budget(dollars / shards) if dollars is not None and first.spends else None
        self._places = min(session.plan.setup.places for session in self.sessions)
        self._may_confirm = first.calls_agent and any(contender.may_confirm for contender in contenders)
        self._confirming = False
        self._news, self._next_look = True, 0.0
        self._is_over_budget = self._stopped_early = False

    def conduct(self, stopped: Stopped, observer: Observer | None = None) -> list[Run] | None:
        """The contenders' runs, or None if it was stopped."""
        sessions = self.sessions
        marks = [mark for session in sessions for marks in session.marks for mark in marks]
        if self._budget:
            self._budget.add(mark for session in sessions for mark in session.earlier_marks if mark.cost is not None)
        while True:
            if observer:
                observer(sessions[-1].info, sum(session.planned + session.further for session in sessions), marks)
            if stopped():
                for session in sessions:
                    session.interrupt()
                return None
            self._steer()
            if not any(session.busy for session in sessions):
                return self._conclude()
            self._share_places()
            marks = self._step()
            self._news |= bool(marks)
            if self._budget:
                self._budget.add(marks)

    def _steer(self) -> None:
        idle = not any(session.busy for session in self.sessions)
        self._confirming |= idle and self._may_confirm
        if (self._confirming or self._stop_early) and (idle or (self._news and time.monotonic() > self._next_look)):
            began = time.monotonic()
            self._look()
            self._news, self._next_look = False, began + (time.monotonic() - began) / _DECIDING
        if self._budget and not self._budget.allowed_in_flight():
            self._is_over_budget |= _halt(self.sessions)

    def _look(self) -> None:
        undecided = [contender for contender in self._contenders if not contender.is_decided()]
        decided = [contender.session for contender in self._contenders if contender not in undecided]
        self._stopped_early |= _halt(decided if undecided else self.sessions) and not self._confirming
        for contender in undecided if self._confirming else ():
            contender.confirm(self._control)

    def _share_places(self) -> None:
        """The side that is furthest behind gets the next free place, so that all meet the same conditions."""
        sessions = self.sessions
        if len(sessions) == 1 and not (self._budget or self._stop_early or self._confirming):
            sessions[0].pool.limit = 0 if sessions[0].is_swamped else None
            return
        places = self._places
        if self._budget and (allowed := self._budget.allowed_in_flight()):
            # A trial that waits for the judge has yet to show what it costs.
            places = min(places, allowed - sum(session.unjudged for session in sessions))
        waiting = {session: 0 if session.is_swamped else session.pool.waiting for session in sessions}
        limits = {session: session.pool.given for session in sessions}
        for _ in range(min(places - sum(limits.values()), sum(waiting.values()))):
            behind = max(waiting, key=waiting.__getitem__)
            waiting[behind] -= 1
            limits[behind] += 1
        for session, limit in limits.items():
            session.pool.limit = limit

    def _step(self) -> list[Mark]:
        seconds = TICK if len(self.sessions) == 1 else _SHORT_TICK
        return [mark for session in self.sessions for mark in session.step(seconds)]

    def _conclude(self) -> list[Run]:
        for session in self.sessions:
            session.pool.dismiss()
        control = Contender(self._control, None).conclude([]) if self._control else None
        notes = ["The run stopped early, since no further trial could change its verdict."] * self._stopped_early
        notes += [self._budget.note()] if self._budget and self._is_over_budget else []
        return [replace(contender.conclude(notes), baseline=control) for contender in self._contenders]


def _halt(sessions: list[Session]) -> bool:
    """Whether any trial was dropped."""
    return sum(session.pool.stop_starting() for session in sessions) > 0
