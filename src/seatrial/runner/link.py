"""The run's end of one worker."""

import contextlib
import os
import select
import subprocess
import time
from collections import defaultdict

from msgspec.json import Decoder

from seatrial.host import processes
from seatrial.host.logs import Log
from seatrial.runner.board import CHECKS, NOBODY, QUEUED, TEARDOWN
from seatrial.runner.losses import Loss, Traces, lost, teardown_of
from seatrial.runner.protocol import (
    Called,
    Done,
    Event,
    Job,
    Logged,
    Overdue,
    Progress,
    Ready,
    Refused,
    Returned,
    Setup,
    Spent,
)
from seatrial.runner.spawning import MAX_QUEUED, Spawned
from seatrial.store.runs import TrialRecord
from seatrial.values import encode

# A shared worker cancels its own overdue trials. It is killed only if it has not done so after this long.
_SHARED_GRACE = 0.5

_MEMORY = 0.998

_read_events = Decoder(Event).decode_lines


class Link:
    """Finished trials gather in `finished`, jobs never started in `returned`, and lost trials' in `teardowns`."""

    def __init__(self, worker: Spawned, setup: Setup) -> None:
        self.family, self.socket, self.output, self._board = worker.family, worker.socket, worker.output, worker.board
        self.ready: Ready | None = None
        self.refused: Refused | None = None
        self.startup_log = Log()
        self.crowded = False
        self.has_worked = False
        self.closed = False
        self.output_open = True
        self.jobs: dict[int, Job] = {}
        self.finished: list[TrialRecord] = []
        self.returned: list[Job] = []
        self.spawned = self.busy_since = worker.since
        self.pace: float | None = None  # Seconds that a trial has lately taken.
        self.timed = self._trials = 0.0  # The seconds and the trials that `pace` rests on.
        self._first_done: tuple[float, float] | None = None  # When, and the worker's processor time then.
        self._cpu = 0.0
        self.load = 0.0  # The share of a core that it has used since.
        self._free = list(range(setup.places + MAX_QUEUED))
        self.teardowns: list[Job] = []
        self.notes: list[str] = []
        self._traces: dict[int, Traces] = defaultdict(Traces)
        self._unread = bytearray()
        self._unsent = bytearray(encode(setup) + b"\n")
        self.socket.setblocking(False)
        os.set_blocking(self.output.fileno(), False)
        self._output_watch = select.poll()
        self._output_watch.register(self.output, select.POLLIN)
        self.flush()

    @property
    def shared(self) -> bool:
        return bool(self.ready and self.ready.shared)

    @property
    def wants_to_write(self) -> bool:
        return bool(self._unsent)

    def give(self, jobs: list[Job]) -> None:
        if not self.jobs:
            self.busy_since = time.monotonic()
        for job in jobs:
            job.slot = self._free.pop()
            self._board.mark(job.slot, QUEUED)
            self.jobs[job.slot] = job
        self._unsent += encode(jobs) + b"\n"
        self.flush()

    def flush(self) -> None:
        try:
            del self._unsent[: self.socket.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # The worker has died, which the next read shows.

    def read_output(self) -> None:
        # A worker starts no trial while output is unread, so whose it is must be asked after it is seen to be there.
        if not self._output_watch.poll(0):
            return
        slot = self._suspect()
        try:
            data = os.read(self.output.fileno(), 1 << 20)
        except BlockingIOError:
            return
        self.output_open = bool(data)
        if slot in self.jobs:
            self._traces[slot].log.add(data)
        elif not self.has_worked:
            self.startup_log.add(data)

    def read_events(self) -> bool:
        """Says whether there was anything to read."""
        try:
            data = self.socket.recv(1 << 20)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self.closed = not data
        self._unread += data
        if b"\n" in data:
            self.read_output()  # Whatever a trial printed came before its result.
            lines, _, self._unread = self._unread.rpartition(b"\n")
            before = len(self.finished)
            for event in _read_events(lines):
                self._handle(event)
            if ended := len(self.finished) - before:
                now = time.monotonic()
                # Older trials fade, but slowly enough that a hiccup of the machine does not look like a slow agent.
                kept = _MEMORY**ended
                self.timed, self._trials = self.timed * kept + now - self.busy_since, self._trials * kept + ended
                self.pace, self.busy_since = self.timed / self._trials, now
                since, cpu = self._first_done = self._first_done or (now, self._cpu)
                self.load = (self._cpu - cpu) / (now - since) if now > since else 0.0
        return bool(data)

    def _handle(self, event: Event) -> None:
        match event:
            case Done():
                self.has_worked, self._cpu = True, event.cpu
                job, traces = self._release(event.slot)
                log = traces.log.text() if traces else ""
                self._finish(
                    job,
                    TrialRecord(job.position, event.mark, event.checks, bytes(event.transcript), log, event.recording),
                )
            case Logged() | Called() | Spent() if event.slot not in self.jobs:
                pass  # From a thread that outlived its trial.
            case Logged():
                self._traces[event.slot].log.add(event.data)
            case Spent():
                self._traces[event.slot].spent = event
            case Called():
                self._traces[event.slot].calls.append(event.call)
            case Progress():
                traces = self._traces[event.slot]
                traces.progress, traces.calls = event, []
            case Overdue():
                self._lose(event.slot, None, at_fault=True)
            case Returned():
                self.crowded |= event.crowded
                self.returned += [self._release(slot)[0] for slot in event.slots]
            case Ready():
                self.ready = event
            case Refused():
                self.refused = event

    def stuck(self) -> list[int]:
        """The overdue trials, if nothing short of killing the worker will end them."""
        board, grace = self._board, _SHARED_GRACE if self.shared else 0.0
        active = [slot for slot in self.jobs if board.is_active(slot)]
        overdue = [slot for slot in active if board.lateness(slot) > grace]
        return overdue if board.running in overdue or overdue == active else []

    def bury(self, overdue: list[int], died: bool) -> None:
        """Kills the worker, and accounts for each of its jobs."""
        if died:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.family.process.wait(0.5)  # Its own exit code says more than our signal would.
        processes.kill(self.family)
        while self.read_events():
            pass
        self.read_output()
        death = None if overdue else processes.ending(self.family.process.returncode)
        culprit = self._suspect()
        for slot in list(self.jobs):
            if self._board.stage(slot) == QUEUED:
                self.returned.append(self._release(slot)[0])
                continue
            at_fault = slot == culprit and (not overdue or slot in overdue)
            self.crowded |= self.shared and not at_fault
            self._lose(slot, death, at_fault)

    def abandon(self) -> None:
        """Kills the worker for an interrupt. Its trials in flight are not at fault and stay unrun."""
        processes.kill(self.family)
        while self.read_events():
            pass
        for slot, job in self.jobs.items():
            undo = (
                job
                if job.task == "tear down"
                else teardown_of(job, self._traces[slot], TEARDOWN, self._board.stage(slot))
            )
            self.teardowns += [undo] if undo else []
        self.jobs.clear()

    def close(self) -> None:
        self.socket.close()
        self.output.close()

    def _suspect(self) -> int:
        """The slot whose code is running, or else the only one that has started."""
        running = self._board.running
        if running != NOBODY:
            return running
        active = [slot for slot in self.jobs if self._board.is_active(slot)]
        return active[0] if len(active) == 1 else NOBODY

    def _lose(self, slot: int, death: str | None, at_fault: bool) -> None:
        self.has_worked = True
        loss, traces = Loss(death, at_fault, self._board.stage(slot), self._board.elapsed(slot)), self._traces[slot]
        job, _ = self._release(slot)
        self._finish(job, lost(job, loss, traces))
        if undo := teardown_of(job, traces, CHECKS, loss.stage):
            self.teardowns.append(undo)

    def _finish(self, job: Job, record: TrialRecord) -> None:
        if job.task == "tear down":
            self.notes += [f"After a trial that did not finish, {fault}" for fault in record.mark.faults]
        else:
            self.finished.append(record)

    def _release(self, slot: int) -> tuple[Job, Traces | None]:
        self._free.append(slot)
        return self.jobs.pop(slot), self._traces.pop(slot, None)
