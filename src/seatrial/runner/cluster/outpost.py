"""One session's presence on one of Dask's workers: its files, and a pool for each thread that runs its trials."""

import os
import tempfile
import threading
from pathlib import Path

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.host.secrets import Secrets, credentials
from seatrial.runner.cluster.parcel import Parcel
from seatrial.runner.pool import Pool
from seatrial.runner.protocol import Job
from seatrial.runner.recorder import redacted
from seatrial.runner.spawning import inherited
from seatrial.store.runs import TrialRecord
from seatrial.world.workdir import remove_tree

# A caller that was killed cannot say that it is done.
_MOST_IDLE_SECONDS = 120

_lock = threading.RLock()
_outposts: dict[str, Outpost] = {}


def run_jobs(parcel: Parcel, jobs: bytes, started: str) -> list[TrialRecord]:
    """Dask runs a task again if its worker dies. The event named `started` is how the second go knows of the first."""
    from distributed import Event

    event = Event(started)
    is_rerun = bool(event.is_set())
    event.set()
    with _lock:
        if parcel.setup.run not in _outposts:
            _outposts[parcel.setup.run] = Outpost(parcel)
        outpost = _outposts[parcel.setup.run]
        pool = outpost.lend()
    try:
        trials = outpost.run(pool, decode(jobs, type=list[Job]))
    finally:
        outpost.take_back(pool)
    return [trial._replace(mark=replace(trial.mark, rerun=is_rerun)) for trial in trials]


def withdraw(run: str) -> None:
    with _lock:
        if outpost := _outposts.pop(run, None):
            outpost.close()


class Outpost:
    def __init__(self, parcel: Parcel) -> None:
        self._parcel, self._root = parcel, Path(tempfile.mkdtemp(prefix="seatrial-cluster-"))
        self._setup = parcel.unpacked(self._root)
        self._env = inherited() | parcel.env
        self._idle: list[Pool] = []
        self._lent = 0
        self._closed = False
        self._timer: threading.Timer | None = None

    def lend(self) -> Pool:
        if self._timer:
            self._timer.cancel()
        self._lent += 1
        if self._idle:
            return self._idle.pop()
        secrets = Secrets()
        secrets.add(credentials(self._env))
        setup = replace(self._setup, scratch=f"{self._setup.scratch}-{os.urandom(4).hex()}")
        return Pool(setup, self._env, secrets, self._parcel.startup_limit)

    def run(self, pool: Pool, jobs: list[Job]) -> list[TrialRecord]:
        """This machine's own keys are redacted before they leave it."""
        pool.add(jobs, len(jobs))
        trials: list[TrialRecord] = []
        while pool.busy and not self._closed:
            trials += pool.step()
        trials += [trial for late in pool.interrupt() for trial in late]
        return [redacted(trial, pool.secrets) for trial in trials]

    def take_back(self, pool: Pool) -> None:
        with _lock:
            self._idle.append(pool)
            self._lent -= 1
            if self._closed:
                self.close()
            elif not self._lent:
                self._timer = threading.Timer(_MOST_IDLE_SECONDS, withdraw, [self._setup.run])
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        self._closed = True
        if self._timer:
            self._timer.cancel()
        while self._idle:
            self._idle.pop().close()
        if not self._lent:
            remove_tree(self._root)
