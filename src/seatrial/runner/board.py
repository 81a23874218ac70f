"""Memory that a worker shares with the run, which shows what it was doing even after it hung or died."""

import mmap
import time

QUEUED, SETUP, AGENT, CHECKS, TEARDOWN, OVER = range(6)
NOBODY = -1

_STAGE, _BEGAN, _DEADLINE, _WIDTH = range(4)


class Board:
    """A stage, its start and its deadline for each slot. The last cell holds the slot whose code is running."""

    def __init__(self, descriptor: int) -> None:
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("d")

    @staticmethod
    def size(slots: int) -> int:
        return 8 * (slots * _WIDTH + 1)

    @property
    def running(self) -> int:
        return int(self._cells[-1])

    @running.setter
    def running(self, slot: int) -> None:
        self._cells[-1] = slot

    def enter(self, slot: int, stage: int, seconds: float) -> None:
        cells, at, now = self._cells, slot * _WIDTH, time.monotonic()
        cells[at + _DEADLINE] = now + seconds
        cells[at + _BEGAN] = now
        cells[at + _STAGE] = stage

    def mark(self, slot: int, stage: int) -> None:
        self._cells[slot * _WIDTH + _STAGE] = stage

    def extend(self, slot: int, seconds: float) -> None:
        self._cells[slot * _WIDTH + _DEADLINE] += seconds

    def stage(self, slot: int) -> int:
        return int(self._cells[slot * _WIDTH + _STAGE])

    def is_active(self, slot: int) -> bool:
        return QUEUED < self._cells[slot * _WIDTH + _STAGE] < OVER

    def elapsed(self, slot: int) -> float:
        return time.monotonic() - self._cells[slot * _WIDTH + _BEGAN]

    def lateness(self, slot: int) -> float:
        return time.monotonic() - self._cells[slot * _WIDTH + _DEADLINE]
