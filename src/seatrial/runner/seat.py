"""A worker's line to the run, and one trial's use of it."""

import io
import os
import sys
import threading
from contextvars import ContextVar
from typing import Any

from seatrial.host.usercode import users_traceback
from seatrial.runner.board import OVER, Board
from seatrial.runner.protocol import Called, Done, Event, Logged, Spent
from seatrial.transcript import Call, Usage
from seatrial.values import encode


class Line:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.is_ours = True  # Until the agent forks: this is then its child's copy.
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_ours", False))

    def send(self, event: Event) -> None:
        if not self.is_ours:
            os._exit(0)  # A forked child has returned from the agent, and must not answer as well.
        data = encode(event) + b"\n"
        with self._lock:
            while data := data[os.write(self.descriptor, data) :]:
                pass


class Seat:
    """Once it is no longer `open`, the slot may be another trial's, so whatever still happens here is dropped."""

    def __init__(self, slot: int, board: Board, line: Line, *, shared: bool) -> None:
        self.slot = slot
        self.shared = shared
        self.excused = 0.0
        self.open = True
        self.stalled = 0.0
        self.line = line
        self._board = board

    def enter(self, stage: int, seconds: float) -> None:
        if self.open:
            self._board.enter(self.slot, stage, seconds)

    def tell(self, event: Event) -> None:
        if self.open:
            self.line.send(event)

    def log(self, data: bytes) -> None:
        self.tell(Logged(self.slot, data))

    def called(self, call: Call) -> None:
        self.tell(Called(self.slot, call))

    def log_traceback(self, error: BaseException) -> None:
        self.log(users_traceback(error).encode(errors="backslashreplace"))

    def spent(self, usage: Usage, outage: str | None) -> None:
        self.tell(Spent(self.slot, usage, outage))

    def excuse(self, seconds: float) -> None:
        if self.open:
            self.excused += seconds
            self._board.extend(self.slot, seconds)

    def finish(self, done: Done) -> None:
        if self.open and self.line.is_ours:
            self._board.mark(self.slot, OVER)
        self.tell(done)
        self.open = False


# Set where trials share a worker. Elsewhere, all that the process does is the one trial's.
SEAT: ContextVar[Seat | None] = ContextVar("seat", default=None)


class _TrialOutput(io.FileIO):
    def write(self, data: Any) -> int:
        seat = SEAT.get()
        if seat is None or not seat.line.is_ours:
            return super().write(data)
        seat.tell(Logged(seat.slot, bytes(data)))
        return len(data)


def route_output() -> None:
    """Sends what a trial prints to its own log, even among others in one process."""
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(_TrialOutput(fd, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
        for fd in (1, 2)
    )
