"""Runs many trials of an async agent on one event loop, and keeps account of which one holds it up."""

import asyncio
import os
import time
import traceback
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from msgspec.json import Decoder

from seatrial.runner.bench import Bench
from seatrial.runner.board import NOBODY, SETUP, Board
from seatrial.runner.protocol import Job, Overdue, Returned
from seatrial.runner.seat import SEAT, Line, Seat
from seatrial.runner.trial import perform

_TICK = 0.02
_AT_ONCE, _ADMITTING_SECONDS = 4, 0.001

# A step that holds the loop this long is a stall. Its time is not charged to the other trials.
_STALL = 0.01

# Stalls by several trials, for this long and for most of the time, mean that the agent does not really await.
_CROWDED_SECONDS = 0.25

_read_batches = Decoder(list[Job]).decode_lines


def serve_together(bench: Bench, board: Board, line: Line, places: int) -> None:
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    # The stock pool has a handful of threads, for which trials would queue inside their own time limits.
    loop.set_default_executor(ThreadPoolExecutor(max_workers=places * 32))
    _Room(loop, bench, board, line, places)
    loop.run_forever()


class _Room:
    def __init__(self, loop: asyncio.AbstractEventLoop, bench: Bench, board: Board, line: Line, places: int) -> None:
        self._loop, self._bench, self._board, self._line, self._places = loop, bench, board, line, places
        self._unread = bytearray()
        self._queue: deque[Job] = deque()
        self._seated: dict[Seat, asyncio.Task[None]] = {}
        self._opened = time.perf_counter()
        self._stalled = 0.0
        self._first_staller: Seat | None = None
        self._crowded = self._is_admitting = False
        self._outside = copy_context()
        self._watch_steps()
        loop.add_reader(line.descriptor, self._receive)
        self._tick()

    def _receive(self) -> None:
        data = os.read(self._line.descriptor, 1 << 20)
        if not data:
            self._loop.stop()
        self._unread += data
        if b"\n" in data:
            batches, _, self._unread = self._unread.rpartition(b"\n")
            self._queue.extend(job for batch in _read_batches(batches) for job in batch)
            self._fill()

    def _fill(self) -> None:
        if self._crowded and self._queue:
            self._line.send(Returned([job.slot for job in self._queue], crowded=True))
            self._queue.clear()
        if self._queue and not self._is_admitting:
            self._is_admitting = True
            self._loop.call_soon(self._admit, context=self._outside)

    def _admit(self) -> None:
        """A few in each turn of the loop. Trials that start together end together, and then each waits for all."""
        most, until = min(len(self._seated) + _AT_ONCE, self._places), time.perf_counter() + _ADMITTING_SECONDS
        while self._queue and len(self._seated) < most and not self._crowded:
            job = self._queue.popleft()
            seat, context = Seat(job.slot, self._board, self._line, shared=True), self._outside.copy()
            context.run(SEAT.set, seat)
            started = self._give_loop(seat)
            task = asyncio.Task(self._perform(job, seat), loop=self._loop, context=context, eager_start=True)
            if not task.done():
                self._seated[seat] = task
            if self._take_loop(seat, started) > until:
                break
        self._is_admitting = False
        if self._crowded or len(self._seated) < self._places:
            self._fill()

    async def _perform(self, job: Job, seat: Seat) -> None:
        try:
            seat.enter(SETUP, 60)
            await perform(job, seat, self._bench)
        except Exception:
            traceback.print_exc()
            os._exit(70)  # A fault of ours. The run makes errors of the trials that are lost with it.
        self._seated.pop(seat, None)
        self._fill()

    def _tick(self) -> None:
        for seat, task in list(self._seated.items()):
            if self._board.is_active(seat.slot) and self._board.lateness(seat.slot) > 0:
                seat.tell(Overdue(seat.slot))
                seat.open = False
                del self._seated[seat]
                task.cancel()
        self._fill()
        self._loop.call_later(_TICK, self._tick)

    def _watch_steps(self) -> None:
        """Every callback of every task goes through `Handle._run`, and asyncio offers no hook around it."""
        run, our_loop = asyncio.Handle._run, self._loop

        def watched(handle: Any) -> None:
            seat = handle._context.get(SEAT)
            if seat is None or handle._loop is not our_loop:
                return run(handle)
            started = self._give_loop(seat)
            run(handle)
            self._take_loop(seat, started)
            return None

        asyncio.Handle._run = watched  # type: ignore[assignment,method-assign]

    def _give_loop(self, seat: Seat) -> float:
        self._board.running = seat.slot if seat.open else NOBODY
        return time.perf_counter()

    def _take_loop(self, seat: Seat, started: float) -> float:
        if (now := time.perf_counter()) - started > _STALL:
            self._account(seat, now - started)
        self._board.running = NOBODY
        return now

    def _account(self, staller: Seat, seconds: float) -> None:
        for seat in self._seated:
            if seat is not staller and self._board.is_active(seat.slot):
                seat.stalled += seconds
                self._board.extend(seat.slot, seconds)
        self._stalled += seconds
        self._first_staller = self._first_staller or staller
        enough = max(_CROWDED_SECONDS, (time.perf_counter() - self._opened) / 2)
        self._crowded |= staller is not self._first_staller and self._stalled > enough
