"""One trial's side of the tap: its planned faults, its stub answers, and what it has seen."""

import threading
from collections.abc import Callable
from pathlib import Path

from seatrial.errors import CannotEvaluate
from seatrial.formats.turns import Turn, new_id
from seatrial.models import exchanges, recordings
from seatrial.models.exchanges import Exchange
from seatrial.models.recordings import Asked, Recorded
from seatrial.results import CheckResult
from seatrial.suite.model import Case
from seatrial.transcript import Call, Transcript, Usage
from seatrial.values import count, parsed


class Wiretap:
    """With a folder of `stubs`, no request goes further. `spent` is told the usage so far, and of any outage."""

    def __init__(self, case: Case, stubs: Path | None, spent: Callable[[Usage, str | None], None]) -> None:
        self.is_stub = stubs is not None
        self._case, self._spent = case, spent
        self._seen: list[Exchange] = []
        self._turn_start = 0
        self._faults = list(case.model_faults)
        self._script = list(case.stub)
        recording = recordings.read(recordings.path_of(stubs, case.id)) if stubs and not case.stub else None
        self._recorded = recording.exchanges if recording else []
        self._lock = threading.Lock()

    def begin(self, exchange: Exchange) -> int | None:
        """The status with which to fail it, if that is planned."""
        self._seen.append(exchange)
        if len(self._seen) == 1:
            self._tell()  # In case no answer ever comes.
        return self._faults.pop(0) if self._faults and exchange.wire else None

    def end(self, exchange: Exchange) -> None:
        with self._lock:
            exchange.settle()
        self._tell()

    def _tell(self) -> None:
        answered = [seen for seen in self._seen if seen.status]  # A budget must count these, whatever else is awaited.
        self._spent(exchanges.total(answered or self._seen), exchanges.outage(self._seen, True))

    def stub_answer(self, exchange: Exchange) -> Recorded:
        asked = _asked(exchange)
        if self._case.stub:
            if not exchange.wire:
                raise CannotEvaluate(f"a `stub` script cannot answer {exchange.path}. Use --record for this case")
            if not self._script:
                lines = count(len(self._case.stub), "line")
                raise CannotEvaluate(f"the agent asked again after the {lines} of its `stub`")
            line = self._script.pop(0)
            calls = tuple(Call(name, args, id=new_id("call_")) for name, args in line.calls)
            return Recorded(asked, Turn(line.say, calls=calls, model="stub", stop="calls" if calls else "end"))
        if not self._recorded:
            raise CannotEvaluate("its recording is stale: the agent makes more requests now. Run --record again")
        nearest = min(self._recorded, key=lambda recorded: len(recorded.request.differences(asked)))
        if changed := nearest.request.differences(asked):
            raise CannotEvaluate(f"its recording is stale: a change to the {' and '.join(changed)}. Run --record again")
        self._recorded.remove(nearest)
        return nearest

    def take_turn(self, agent_failed: bool) -> tuple[Transcript | None, str | None]:
        """What was seen since the last turn, if anything, and why it cannot be graded, if it cannot."""
        turn, self._turn_start = self._seen[self._turn_start :], len(self._seen)
        if not turn:
            return None, None
        with self._lock:
            for exchange in turn:
                exchange.settle()
            return exchanges.transcript_of(turn), exchanges.problem(turn, agent_failed)

    def offered_tools(self) -> set[str]:
        listed = (tool for seen in self._seen if seen.request for tool in seen.request.tools if isinstance(tool, dict))
        about = (tool.get("function") or tool.get("custom") or tool for tool in listed)
        return {tool["name"] for tool in about if isinstance(tool, dict) and isinstance(tool.get("name"), str)}

    def omissions(self) -> list[CheckResult]:
        if self.is_stub and not self._seen:
            reason = "the agent never reached the tap, so this was no stub run. Have it use OPENAI_BASE_URL or $tap_url"
            return [CheckResult("agent", "error", reason)]
        if self._faults:
            return [CheckResult("tap", "error", f"the planned HTTP {self._faults[0]} of `model_faults` never fired")]
        return []

    def recording(self) -> list[Recorded]:
        return [
            Recorded(_asked(seen), recordings.without_thinking(seen.turn))
            if seen.turn
            else Recorded(_asked(seen), body=parsed(seen.received.decode(errors="replace"), None))
            for seen in self._seen
            if seen.is_heard and (seen.turn or (seen.status == 200 and not seen.wire))
        ]


def _asked(exchange: Exchange) -> Asked:
    return recordings.asked(exchange.wire.PATH if exchange.wire else exchange.path, exchange.body, exchange.request)
