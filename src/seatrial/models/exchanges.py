"""What the tap saw of one trial: its requests to models and their answers. No header is ever kept."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import add
from typing import Any

from msgspec.structs import replace

from seatrial.formats import chat, sse
from seatrial.formats.conversation import Conversation
from seatrial.formats.wire import WIRES, BrokenResponse, Request, Turn, UnknownShape, Wire
from seatrial.models import prices
from seatrial.transcript import NO_USAGE, Call, ModelCall, Served, Transcript, Usage
from seatrial.values import digest, is_number, parsed

# A request to one of these is not billed by its use.
_FREE = {"count_tokens", "input_tokens", "moderations", "files", "uploads", "conversations", "vector_stores", "cancel"}


class Exchange:
    """One request. `received` grows while its answer passes through, and `turn` is set once that is read.

    `wire` is None for what is not a model's turn, such as embeddings. `outage` says how the real provider failed it,
    and `problem` why it could not be read. It is not `is_heard` if the agent had hung up before the answer began.
    """

    def __init__(self, provider: str | None, path: str, data: bytes, own_prices: prices.Prices) -> None:
        self.provider, self.path, self.data, self._prices = provider, path, data, own_prices
        self.wire = _wire_at(path) if data else None
        self.received = bytearray()
        self.streamed = False
        self.status: int | None = None
        self.turn: Turn | None = None
        self.usage = NO_USAGE
        self.outage: str | None = None
        self.problem: str | None = None
        self.is_heard = True
        self.is_over = False

    @property
    def is_answered(self) -> bool:
        return self.status is not None and 200 <= self.status < 300 and not self.outage

    @property
    def is_left_unfinished(self) -> bool:
        """The agent may have acted on a part that cannot be read."""
        return bool(self.wire and self.received and self.is_answered and not (self.turn or self.is_over))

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
        data, self.usage = bytes(self.received), Usage()
        try:
            if not self.wire:
                self._count(parsed(data.decode(errors="replace"), None))
            elif self.streamed:
                self.answer(self.wire.read_response(_assembled(self.wire, data)))
            elif self.is_over and not self.outage:
                self.answer(self.wire.read_response(parsed(data.decode(errors="replace"), None)))
        except BrokenResponse as error:
            if self.is_over or error.error:
                self.outage = self.outage or str(error)
        except UnknownShape as error:
            self.problem = f"a model's answer is not understood: {error}"

    def answer(self, turn: Turn) -> None:
        self.turn, self.usage = turn, self._priced(turn.usage, turn.model)
        if self.body.get("n") not in (None, 1) and self.body.get("tools"):
            self.problem = "the agent asked for several choices, and the tap cannot tell whose calls it ran"

    def _count(self, body: Any) -> None:
        usage = body.get("usage") if isinstance(body, dict) else None
        if isinstance(usage, dict) and is_number(sent := usage.get("prompt_tokens", usage.get("input_tokens"))):
            received = usage.get("completion_tokens", usage.get("output_tokens"))
            total = usage["total_tokens"] if is_number(usage.get("total_tokens")) else None
            total = total or sent + (received if is_number(received) else 0)
            self.usage = self._priced(Usage(int(sent), int(total - sent), int(total)), str(body.get("model", "")))
        elif not self.data or _FREE.intersection(self.path.split("/")):
            self.usage = NO_USAGE

    def _priced(self, usage: Usage, answered_by: str | None) -> Usage:
        names = [answered_by, str(self.body.get("model", ""))]
        return replace(usage, cost=prices.cost(usage, names, self.provider, self._prices))

    def summary(self) -> ModelCall:
        request = self.request
        return ModelCall(
            requested=str(self.body.get("model", "")),
            served=Served(
                self.turn.model if self.turn else None,
                digest(request.system, 12) if request and request.system else None,
                digest(request.tools, 12) if request and request.tools else None,
            ),
            status=self.status,
            usage=self.usage,
        )


def _wire_at(path: str) -> Wire | None:
    if "/threads/" in path:  # OpenAI's Assistants have `messages` too.
        return None
    return next((wire for wire in WIRES.values() if path.endswith(wire.PATH.removeprefix("/v1"))), None)


def _assembled(wire: Wire, stream: bytes) -> dict[str, Any]:
    events = sse.events(stream)
    return chat.assemble(events, done=sse.is_done(stream)) if wire is WIRES["chat"] else wire.assemble(events)


def total(exchanges: Sequence[Exchange]) -> Usage:
    """One that is still awaited will be billed, for an amount that is not known."""
    return reduce(add, (exchange.usage if exchange.status else Usage() for exchange in exchanges), NO_USAGE)


def outage(exchanges: Sequence[Exchange], agent_failed: bool) -> str | None:
    """A failure of the real provider that the agent did not get past, by asking again or asking another model."""
    for at, failed in enumerate(exchanges):
        if failed.outage and not any(
            (later.path, later.data) == (failed.path, failed.data) or (not agent_failed and _asks_alike(later, failed))
            for later in exchanges[at + 1 :]
            if later.is_answered
        ):
            return f"its provider failed it: {failed.outage}"
    if agent_failed and exchanges and not any(exchange.status for exchange in exchanges):
        return "its provider never answered"
    return None


def _asks_alike(one: Exchange, other: Exchange) -> bool:
    """An answer to something else, such as a guardrail's question, does not make up for the one that was lost."""
    if not (one.request and other.request):
        return one.path == other.path and not one.wire
    return _gist(one.request) == _gist(other.request)


def _gist(request: Request) -> tuple[str | None, int, list[str]]:
    return _question(request), len(request.conversation.calls), sorted(str(tool["name"]) for tool in request.tools)


def _question(request: Request) -> str | None:
    messages = reversed(request.conversation.messages)
    return next((said.text for said in messages if said.role == "user" and said.text), None)


def problem(exchanges: Sequence[Exchange], agent_failed: bool) -> str | None:
    """Why the agent cannot be graded on these, if it cannot. One that died in the middle of an answer has failed."""
    unread = next((exchange.problem for exchange in exchanges if exchange.problem), None)
    unfinished = not agent_failed and any(exchange.is_left_unfinished for exchange in exchanges)
    return (
        outage(exchanges, agent_failed)
        or unread
        or ("the agent left a model's answer unfinished" if unfinished else None)
    )


def transcript_of(exchanges: Sequence[Exchange]) -> Transcript:
    """Calls are read from the answers, and their results from the requests that follow."""
    seen = Conversation(partial=True)
    for exchange in exchanges:
        if request := exchange.request:
            _take_results(request, seen)
            if not seen.messages and (question := _question(request)):
                seen.hear("user", question)
        if exchange.is_heard and (turn := exchange.turn):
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
