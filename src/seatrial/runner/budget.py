"""Keeps a run's spending within its `budget`."""

from collections.abc import Iterable
from decimal import Decimal
from math import ceil

from seatrial.results import STAGES, Mark
from seatrial.values import exact


class Budget:
    """It counts what the agent, the judge and the simulated user spend."""

    def __init__(self, dollars: float) -> None:
        self._dollars = exact(dollars)
        self._spent = Decimal()
        self._priced = 0
        self._is_blind = False

    def add(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            costs = [mark.judge_usage.cost, mark.user_usage.cost]
            # A trial that broke off before any model had answered it has no cost to tell.
            if mark.cost is not None or mark.tokens or mark.served or not _broke_off(mark):
                costs.append(mark.cost)
                self._priced += 1
            self._spent += sum(exact(cost) for cost in costs if cost)
            self._is_blind |= None in costs

    def allowed_in_flight(self) -> int:
        """As many trials as the rest should pay for. Until there is a cost to go by, that is one."""
        if self._is_blind or self._spent >= self._dollars:
            return 0
        if not (self._spent and self._priced):
            return self._priced + 1
        return ceil((self._dollars - self._spent) * self._priced / self._spent)

    def note(self) -> str:
        if self._is_blind:
            return "The run stopped: a trial's cost is unknown, so the budget cannot be kept. See `tap` and `prices`."
        spent = f"having spent ${self._spent:.4g}"
        return f"The run stopped at its budget of ${self._dollars:g}, {spent}. Raise it, and use --resume."


def _broke_off(mark: Mark) -> bool:
    return any(fault.check in STAGES for fault in mark.faults)
