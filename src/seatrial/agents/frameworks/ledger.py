"""Passes the calls of a framework's run to the trial while they happen.

The outermost run's calls are passed too, with no agent's name. They put a sub-agent's calls in their place, keep
one from being taken for the same call of its caller's, and show a run whose result the agent did not return.
"""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec.structs import replace

from seatrial.errors import describe
from seatrial.transcript import Call, Usage
from seatrial.world.scene import Stage

UNNAMED = "a sub-agent"

RUNNING: ContextVar[Ledger | None] = ContextVar("ledger", default=None)
_LOCK = threading.Lock()  # The calls of one batch may run in several threads.


class Ledger:
    def __init__(self, stage: Stage, nested: bool = False) -> None:
        self._stage = stage
        self._entries: list[Call] = []
        self.caller = RUNNING.get()
        self.nested = nested or self.caller is not None

    def catch_up(self) -> None:
        """A sub-agent is about to start, so the calls that led to it must be entered by now."""

    def enter(self, calls: Sequence[Call]) -> None:
        """`calls` are all of this run's so far. Those entered before are brought up to date."""
        if not calls or (scene := self._stage.owner()) is None:
            return
        listed = scene.nested_calls
        with _LOCK:
            for call in calls[len(self._entries) :]:
                self._settle(calls, listed, before=call.step)
                listed.append(replace(call, step=len(listed) + 1, returned_at=None))
                self._entries.append(listed[-1])
            self._settle(calls, listed, before=math.inf)

    def _settle(self, calls: Sequence[Call], listed: list[Call], before: float) -> None:
        """An entry that is no longer in its place was settled already, or belongs to an earlier turn."""
        for call, entry in zip(calls, self._entries, strict=False):
            is_open = entry.step <= len(listed) and listed[entry.step - 1] is entry
            if is_open and call.returned_at is not None and call.returned_at < before:
                listed[entry.step - 1] = replace(call, step=entry.step, returned_at=len(listed))

    def spend(self, usage: Usage) -> None:
        if self.nested and (scene := self._stage.owner()):
            scene.nested_usage.append(usage)

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.caller:
            self.caller.catch_up()
        RUNNING.set(self)
        try:
            yield
        finally:
            RUNNING.set(self.caller)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """What cannot be read must neither break the agent's run nor pass as no call."""
        try:
            yield
        except Exception as error:
            if scene := self._stage.owner():
                scene.fault("error", f"the calls of one of its runs are not understood: {describe(error)}")
