"""Passes the calls of a framework's run to the trial while they happen.

The outermost run's calls are passed too, with no agent's name. They put a sub-agent's calls in their place, keep
one from being taken for the same call of its caller's, and show a run whose result the agent did not return.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec.structs import replace

from seatrial.errors import describe
from seatrial.transcript import Call, Usage
from seatrial.world.scene import Stage

UNNAMED = "a sub-agent"

RUNNING: ContextVar["Ledger | None"] = ContextVar("ledger", default=None)


class Ledger:
    def __init__(self, stage: Stage, nested: bool = False) -> None:
        self._stage = stage
        self._entries: list[tuple[int, Call]] = []
        self.caller = RUNNING.get()
        self.nested = nested or self.caller is not None

    def catch_up(self) -> None:
        """A sub-agent is about to start, so the calls that led to it must be entered by now."""

    def enter(self, calls: Sequence[Call]) -> None:
        """`calls` are all of this run's so far. Those entered before are brought up to date."""
        if not calls or (scene := self._stage.owner()) is None:
            return
        listed = scene.nested_calls
        for number, call in enumerate(calls):
            if number == len(self._entries):
                entry = replace(call, step=len(listed) + 1, returned_at=None)
                listed.append(entry)
                self._entries.append((len(listed) - 1, entry))
        for call, (place, entry) in zip(calls, self._entries, strict=False):
            if call.returned_at is not None and place < len(listed) and listed[place] is entry:
                listed[place] = replace(call, step=entry.step, returned_at=len(listed))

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
