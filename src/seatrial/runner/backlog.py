"""The trials that wait for a worker, wherever the workers are."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from seatrial.runner.protocol import Job
from seatrial.store.runs import TrialRecord

TICK = 0.02


class Backlog(ABC):
    def __init__(self) -> None:
        self._jobs: Iterator[Job] = iter(())
        self._returned: deque[Job] = deque()
        self.waiting = 0
        self.notes: list[str] = []
        self.limit: int | None = None  # Trials in flight, where the caller wants a say from one moment to the next.

    def add(self, jobs: Iterable[Job], count: int) -> None:
        """There are at most `count` of them. They are drawn only as workers can take them."""
        self._jobs = chain(self._jobs, jobs) if self.waiting else iter(jobs)
        self.waiting += count

    @property
    def busy(self) -> bool:
        return bool(self.waiting or self.given)

    def stop_starting(self) -> bool:
        """Drops the trials that wait, and says whether there were any."""
        self._returned = deque(job for job in self._returned if job.task == "tear down")
        dropped = self.waiting > len(self._returned)
        self._jobs, self.waiting, self.limit = iter(()), len(self._returned), None
        return dropped

    def _take(self, most: int) -> list[Job]:
        jobs = [self._returned.popleft() for _ in range(min(most, len(self._returned)))]
        jobs += islice(self._jobs, most - len(jobs))
        self.waiting = self.waiting - most if len(jobs) == most else 0
        return jobs

    @property
    @abstractmethod
    def given(self) -> int:
        """Jobs that workers have, started or not."""

    @abstractmethod
    def step(self, seconds: float = TICK) -> list[TrialRecord]:
        """The trials that have just finished, after waiting up to this long for one."""

    @abstractmethod
    def interrupt(self) -> Iterator[list[TrialRecord]]:
        """Ends the trials in flight and runs their teardowns. Yields those that had finished in time."""

    @abstractmethod
    def dismiss(self) -> None:
        """Lets the idle workers exit by themselves, so that their files are flushed and their exit hooks run."""

    @abstractmethod
    def close(self) -> None: ...
