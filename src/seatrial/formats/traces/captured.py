"""What one span captured: the messages that went to a model and came back, or a tool's arguments and result."""

import ast
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from msgspec import Struct

from seatrial.formats import messages
from seatrial.formats.conversation import Conversation, UnknownShape, split_thinking
from seatrial.formats.sse import BrokenResponse
from seatrial.formats.traces import content, names, scattered
from seatrial.formats.traces.scattered import unpacked
from seatrial.formats.traces.spans import Span
from seatrial.formats.turns import error_text, understood
from seatrial.transcript import Call, Usage
from seatrial.values import as_text, brief, children, plain

_CALL_KEYS = {"toolcalls", "toolcall", "functioncall", "functioncalls", "tooluse", "toolname"}


class Exchange(Struct):
    """One request to a model. `whole` says that the answer would show any calls, which bare text would not."""

    span: Span
    asked: Conversation | None
    said: Conversation | None
    whole: bool
    usage: Usage
    finish: str

    def fill_from(self, other: Exchange) -> None:
        """Takes what it lacks from another span of the same request."""
        self.asked = self.asked or other.asked
        self.finish = self.finish or other.finish
        if _fullness(other) > _fullness(self):
            self.said, self.whole = other.said, other.whole
        if self.usage.total_tokens is None:
            self.usage = other.usage


def exchange_of(span: Span) -> Exchange:
    span = scattered.with_events(span)
    # Whole values come before flat ones, some of which a span drops at its limit of attributes.
    asked, _ = _first_readable(chain(scattered.events_in(span), decoded(span, names.INPUT), scattered.flat_in(span)))
    said, spent = _first_readable(
        chain(scattered.events_out(span), decoded(span, names.OUTPUT), scattered.flat_out(span))
    )
    finish = as_text(names.first(span, names.FINISH) or "").lower()
    whole = said is not None
    if said is None and (bare := next(decoded(span, names.OUTPUT), None)) is not None:
        if _may_hold_calls(bare):
            raise UnknownShape(f"the span `{span.name}` has an answer in a form that is not known: {brief(bare, 60)}")
        said, whole = Conversation(), "stop" in finish or "end_turn" in finish
        said.say(*reversed(split_thinking(as_text(bare))))
    if not (said and said.calls) and (requested := content.messages_in(next(decoded(span, names.REQUESTED), None))):
        text = said.output if said else ""
        said, whole = content.read(requested)[0], True
        said.add(text)
    if asked is None and isinstance(prompt := next(decoded(span, names.INPUT), None), str):
        asked = Conversation()
        asked.hear("user", prompt)
    if asked and (system := next(decoded(span, names.SYSTEM), None)):
        message = {"role": "system", "parts" if isinstance(system, list) else "content": system}
        asked.messages[:0] = content.read([message])[0].messages
    usage = names.usage_of(span)
    return Exchange(span, asked, said, whole, spent[-1] if spent and usage.total_tokens is None else usage, finish)


def call_of(span: Span) -> Call:
    """The call that a tool's span ran."""
    args = _unwrapped(next(decoded(span, names.ARGUMENTS, keep_broken=True), None))
    result, call_id, error = names.first(span, names.RESULT), names.first(span, names.CALL_ID), span.error
    if args is None and names.first(span, ("gcp.vertex.agent.tool_response",)):
        args = {}  # ADK was capturing content, so its empty object was meant.
    if args == {} and span.attributes.get("gcp.vertex.agent.tool_response") in ("{}", {}):
        args = None
    inner = unpacked(result)
    if isinstance(inner, dict):
        result = inner = inner["output"] if inner.keys() in ({"output"}, {"output", "kwargs"}) else inner
    if isinstance(inner, dict):
        message = inner.get("kwargs") or inner.get("data") or inner
        if isinstance(message, dict) and "tool_call_id" in message:  # LangChain's tools return a message.
            result, call_id = message.get("content"), message["tool_call_id"]
            error = error or error_text(result, message.get("status") == "error")
        error = error or error_text(result, inner.get("isError") or inner.get("is_error"))
    return Call(
        names.name_of(span, names.TOOL),
        {} if args is None else args,
        result,
        error,
        id=str(call_id) if call_id else None,
        args_observed=args is not None,
    )


def decoded(span: Span, keys: tuple[str, ...], *, keep_broken: bool = False) -> Iterator[Any]:
    """JSON that was cut at an attribute's length limit counts as not captured."""
    for value in map(unpacked, names.values(span, keys)):
        if keep_broken or not (isinstance(value, str) and value.startswith(('{"', "[{"))):
            yield value


def _fullness(exchange: Exchange) -> tuple[int, ...]:
    if (said := exchange.said) is None:
        return ()
    return len(said.calls), sum(call.args_observed for call in said.calls), bool(said.output), exchange.whole


def _may_hold_calls(value: Any) -> bool:
    if isinstance(value, dict) and any(key.lower().replace("_", "") in _CALL_KEYS for key in value if value[key]):
        return True
    return messages.holds_model_message(value) or any(map(_may_hold_calls, children(value)))


def _unwrapped(args: Any) -> Any:
    """Instrumentors record a function's whole signature, or a `repr` of its arguments."""
    if isinstance(args, str) and args.startswith("{'"):
        try:
            return plain(ast.literal_eval(args))
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            return args
    if not isinstance(args, dict):
        return args
    if args.keys() >= {"args", "kwargs"} and isinstance(args["kwargs"], dict):
        return None if args["args"] else args["kwargs"]  # Positional ones have no names for a check to go by.
    if "input_str" in args:
        return args.get("inputs") or _unwrapped(unpacked(args["input_str"]))
    if args.keys() == {"input"} and isinstance(inner := _unwrapped(unpacked(args["input"])), dict):
        return inner
    return args


def _first_readable(candidates: Iterable[Any]) -> tuple[Conversation | None, list[Usage]]:
    """A span may hold the same messages in several forms, so one that is not known need not be the end."""
    unknown = None
    for candidate in candidates:
        try:
            with understood():
                if items := content.messages_in(candidate):
                    return content.read(items)
        except UnknownShape as error:
            unknown = unknown or error
        except BrokenResponse:
            continue  # What was cut short was not captured.
    if unknown:
        raise unknown
    return None, []
