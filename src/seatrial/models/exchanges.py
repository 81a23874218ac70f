"""What the tap saw of one trial: its requests to models and their answers. No header is ever kept."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any

from msgspec.structs import replace

from seatrial.formats import sse
from seatrial.formats.conversation import Conversation
from seatrial.formats.wire import WIRES, BrokenResponse, Request, Turn, UnknownShape, Wire
from seatrial.models import prices
from seatrial.transcript import NO_USAGE, Call, ModelCall, Served, Transcript, Usage
from seatrial.values import digest, is_number, parsed


class Exchange:
    """One request. `received` grows while its answer passes through, and `turn` is set once that is read.

    `outage` says how the real provider failed it, and `problem` why it could not be read.
    """

    def __init__(self, provider: str | None, path: str, data: bytes, own_prices: prices.Prices) -> None:
        self.provider, self.path, self.data, self._prices = provider, path, data, own_prices
        self.format = next((name for name, wire in WIRES.items() if path.endswith(wire.PATH.removeprefix("/v1"))), None)
        self.received = bytearray()
        self.streamed = False
        self.status: int | None = None
        self.turn: Turn | None = None
        self.usage = NO_USAGE
        self.outage: str | None = None
        self.problem: str | None = None
        self.is_over = False

    @property
    def wire(self) -> Wire | None:
        """None for what is not a model's turn, such as embeddings."""
        return WIRES[self.format] if self.format and "model" in self.body else None

    @cached_property
    def body(self) -> dict[str, Any]:
        body = parsed(self.data.decode(errors="replace"), default=None)
        return body if isinstance(body, dict) else {}

    @cached_property
    def request(self) -> Request | None:
        try:
            return self.wire.read_request(self.body) if self.wire else None
        except UnknownShape as error:
            self.problem = f"a request to the model is not understood: {error}"
            return None

    def settle(self) -> None:
        """Reads what has come. An agent may have its answer, and go on, before the provider closes the stream."""
        if self.turn or self.status is None or not 200 <= self.status < 300:
            return
        data = bytes(self.received)
        try:
            if self.wire:
                body = (
                    self.wire.assemble(sse.events(data))
                    if self.streamed
                    else parsed(data.decode(errors="replace"), None)
                )
                self.answer(self.wire.read_response(body))
            elif isinstance(other := parsed(data.decode(errors="replace"), None), dict) and self.data:
                self._count(other)
        except BrokenResponse as error:
            self.usage, self.outage = Usage(), str(error) if self.is_over else None
            self.problem = self.problem or (None if self.is_over else "the agent left a model's answer unfinished")
        except UnknownShape as error:
            self.usage, self.problem = Usage(), f"a model's answer is not understood: {error}"

    def answer(self, turn: Turn) -> None:
        self.turn, self.usage = turn, self._priced(turn.usage, turn.model)

    def _count(self, body: dict[str, Any]) -> None:
        usage = body.get("usage")
        if isinstance(usage, dict) and is_number(sent := usage.get("prompt_tokens", usage.get("input_tokens"))):
            total = usage["total_tokens"] if is_number(usage.get("total_tokens")) else sent
            self.usage = self._priced(Usage(int(sent), int(total - sent), int(total)), str(body.get("model", "")))

    def _priced(self, usage: Usage, answered_by: str | None) -> Usage:
        names = [answered_by, str(self.body.get("model", ""))]
        return replace(usage, cost=prices.cost(usage, names, self.provider, self._prices))

    def summary(self) -> ModelCall:
        request = self.request
        return ModelCall(
            requested=str(self.body.get("model")),
            served=Served(
                self.turn.model if self.turn else None,
                digest(request.system, 12) if request and request.system else None,
                digest(request.tools, 12) if request and request.tools else None,
            ),
            status=self.status,
            usage=self.usage,
        )


def total(exchanges: Sequence[Exchange]) -> Usage:
    """One that is still awaited will be billed, for an amount that is not known."""
    return reduce(add, (exchange.usage if exchange.status else Usage() for exchange in exchanges), NO_USAGE)


def outage(exchanges: Sequence[Exchange], agent_failed: bool) -> str | None:
    """A failure of the real provider that the agent did not get past, by asking again or another way."""
    for at, exchange in enumerate(exchanges):
        answered = [later for later in exchanges[at + 1 :] if later.status == 200 and not later.outage]
        if exchange.outage and not any(later.data == exchange.data or not agent_failed for later in answered):
            return f"its provider failed it: {exchange.outage}"
    return None


def transcript_of(exchanges: Sequence[Exchange]) -> Transcript:
    """Calls are read from the answers, and their results from the requests that follow."""
    seen = Conversation(partial=True)
    for exchange in exchanges:
        if request := exchange.request:
            _take_results(request, seen)
            asked = [said for said in request.conversation.messages if said.role == "user" and said.text]
            if asked and not seen.messages:
                seen.hear("user", asked[-1].text)
        if turn := exchange.turn:
            past = seen.step
            seen.say(turn.text, turn.thinking)
            seen.calls += [call.moved(past) for call in turn.calls]
            seen.step = max([seen.step, *(past + call.step for call in turn.calls)])
    return Transcript(
        messages=tuple(seen.messages),
        observed_calls=tuple(seen.calls) if seen.step else None,
        usage=total(exchanges),
        model_calls=tuple(exchange.summary() for exchange in exchanges if exchange.wire),
    )


def _take_results(request: Request, seen: Conversation) -> None:
    def latest(fits: Callable[[Call], bool]) -> Call | None:
        return next(filter(fits, reversed(request.conversation.calls)), None)

    loose = {call_id: (result, error) for call_id, result, error in request.loose_results}
    for at, call in enumerate(seen.calls):
        if call.returned_at is not None:
            continue
        # Some frameworks give calls ids of their own.
        twin = latest(lambda told: (told.id, told.name) == (call.id, call.name)) or latest(  # noqa: B023
            lambda told: (told.name, told.args) == (call.name, call.args)  # noqa: B023
        )
        outcome = (twin.result, twin.error) if twin and twin.returned_at is not None else loose.get(call.id)
        if outcome:
            seen.calls[at] = replace(call, result=outcome[0], error=outcome[1], returned_at=seen.step)
