"""The caller's end of a Dask cluster. The judge, the store and the verdict stay with the caller."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

from seatrial.errors import Refusal, describe
from seatrial.runner.backlog import TICK, Backlog
from seatrial.runner.cluster import outpost
from seatrial.runner.cluster.parcel import Parcel
from seatrial.runner.losses import unstarted
from seatrial.runner.protocol import Job
from seatrial.runner.spawning import MAX_QUEUED
from seatrial.store.runs import TrialRecord
from seatrial.values import encode

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60

# A task costs Dask some milliseconds, so quick trials share one. Slow ones do not: a lost task is paid for again.
_BATCH_SECONDS = 0.1

_RERUN = "A worker died, so its trials were run again, and their side effects may have happened twice. See --json."


class Fleet(Backlog):
    def __init__(self, address: str, parcel: Parcel) -> None:
        super().__init__()
        try:
            self._dask: Any = import_module("distributed")
        except ModuleNotFoundError:
            raise Refusal("--cluster needs Dask. Install seatrial with its `dask` extra") from None
        self._run, self._places = parcel.setup.run, parcel.setup.places
        self._client = self._connect(address)
        self._parcel = self._client.submit(lambda: parcel, pure=False)  # Unlike scattered data, it outlives a worker.
        self._tasks: dict[Any, list[Job]] = {}
        self._done: SimpleQueue[Any] = SimpleQueue()
        self._batch = 1
        self._staffed_at = self._counted_at = time.monotonic()
        self._trouble: str | None = None

    @property
    def given(self) -> int:
        return sum(len(jobs) for jobs in self._tasks.values())

    def step(self, seconds: float = TICK) -> list[TrialRecord]:
        if self._trouble:
            jobs = [job for jobs in self._tasks.values() for job in jobs] + self._take(MAX_QUEUED)
            self._tasks.clear()
            return [unstarted(job, self._trouble) for job in jobs]
        self._watch()
        while self.waiting and not self._trouble and len(self._tasks) < self._places:
            if self.limit is not None and self.given >= self.limit:
                break
            self._submit(self._take(self._batch if self.limit is None else 1))
        trials: list[TrialRecord] = []
        with suppress(Empty):
            trials += self._collect(self._done.get(timeout=seconds))
            while True:
                trials += self._collect(self._done.get_nowait())
        return trials

    def interrupt(self) -> Iterator[list[TrialRecord]]:
        self.stop_starting()
        yield self.step(0)

    def dismiss(self) -> None:
        with suppress(OSError, RuntimeError, CancelledError):
            if self._client.status == "running":
                self._client.cancel(list(self._tasks))
                self._client.run(outpost.withdraw, self._run, on_error="ignore")
        self._tasks.clear()

    def close(self) -> None:
        self.dismiss()
        self._client.close()

    def _connect(self, address: str) -> Any:
        try:
            client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Refusal(f"--cluster: no scheduler answers at {address}: {error}") from None
        try:
            client.wait_for_workers(1, timeout=_WORKERLESS_SECONDS)
            found = client.run(version, "seatrial", on_error="return")
        except TimeoutError:
            found = {}
        if not found or any(theirs != version("seatrial") for theirs in found.values()):
            client.close()
            raise Refusal(f"--cluster: {address} needs workers, each with seatrial {version('seatrial')} installed")
        return client

    def _submit(self, jobs: list[Job]) -> None:
        if jobs:
            key = f"seatrial-{os.urandom(12).hex()}"
            future = self._client.submit(outpost.run_jobs, self._parcel, encode(jobs), key, key=key)
            self._tasks[future] = jobs
            future.add_done_callback(self._done.put)

    def _collect(self, future: Any) -> list[TrialRecord]:
        if future not in self._tasks:
            return []
        jobs = self._tasks[future]
        try:
            trials: list[TrialRecord] = future.result(timeout=1)
            self._dask.Event(future.key, client=self._client).clear()
        except TimeoutError:  # Its worker died with the result, so it is being run again.
            future.add_done_callback(self._done.put)
            return []
        except (Exception, CancelledError) as error:
            trials = [unstarted(job, f"the cluster lost it: {describe(error)}") for job in jobs]
        del self._tasks[future]
        if any(trial.mark.rerun for trial in trials) and _RERUN not in self.notes:
            self.notes.append(_RERUN)
        slowest = max((trial.mark.seconds or _BATCH_SECONDS for trial in trials), default=_BATCH_SECONDS)
        fair_share = self.waiting // self._places
        self._batch = max(min(int(_BATCH_SECONDS / slowest), 2 * self._batch, fair_share, MAX_QUEUED), 1)
        return trials

    def _watch(self) -> None:
        """Dask would wait for ever for a cluster that has gone."""
        if self._client.status != "running":
            self._trouble = "the cluster's scheduler has gone"
        elif (now := time.monotonic()) > self._counted_at + 1:
            self._counted_at = now
            with suppress(OSError):
                self._staffed_at = now if self._client.nthreads() else self._staffed_at
            if now > self._staffed_at + _WORKERLESS_SECONDS:
                self._trouble = f"the cluster has had no worker for {_WORKERLESS_SECONDS} s"
