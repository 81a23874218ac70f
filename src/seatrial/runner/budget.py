"""Keeps a run's spending within its `budget`."""

from collections.abc import Iterable
from decimal import Decimal
from math import ceil

from seatrial.results import STAGES, Mark
from seatrial.values import exact


class Budget:
    def __init__(self, dollars: float) -> None:
        self._dollars = exact(dollars)
        self._spent = Decimal()
        self._priced = 0
        self._is_blind = False

    def add(self, marks: Iterable[Mark]) -> None:
        for mark in marks:
            if mark.cost is not None:
                self._spent += exact(mark.cost)
                self._priced += 1
            elif not any(fault.check in STAGES for fault in mark.faults):
                self._is_blind = True

    def allowed_in_flight(self) -> int:
        """As many trials as the rest should pay for. Until there is a cost to go by, that is one."""
        if self._is_blind or self._spent >= self._dollars:
            return 0
        return ceil((self._dollars - self._spent) * self._priced / self._spent) if self._spent else self._priced + 1

    def note(self) -> str:
        if self._is_blind:
            return "The run stopped: a trial's cost is unknown, so the budget cannot be kept. See `tap` and `prices`."
        spent = f"having spent ${self._spent:.4g}"
        return f"The run stopped at its budget of ${self._dollars:g}, {spent}. Raise it, and use --resume."
