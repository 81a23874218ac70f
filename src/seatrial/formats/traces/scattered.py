"""Messages that a span holds in pieces, as an event for each or an attribute for each field, put together again."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces import names
from seatrial.formats.traces.spans import Span
from seatrial.formats.turns import Json
from seatrial.values import as_text, brief, parsed

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


def unpacked(value: Any) -> Any:
    """An attribute may be structured, or the same as JSON text."""
    return parsed(value, value) if isinstance(value, str) and value.startswith(("{", "[", '"')) else value


def with_events(span: Span) -> Span:
    """Some events only carry attributes that were too large, or too private, for the span."""
    carriers = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
    attributes = span.attributes
    for name, fields in span.events:
        if name in carriers:
            attributes = fields | (fields["body"] if isinstance(fields.get("body"), dict) else {}) | attributes
    events = span.events
    if isinstance(listed := unpacked(attributes.get("events")), list):  # Older Pydantic AI.
        events = [*events, *((event.get("event.name"), event) for event in listed)]
    return replace(span, attributes=attributes, events=events)


def events_in(span: Span) -> Iterator[list[Json]]:
    yield [
        _event_message(_body(fields), _MESSAGE_EVENTS[name]) for name, fields in span.events if name in _MESSAGE_EVENTS
    ]


def events_out(span: Span) -> Iterator[list[Json]]:
    """With content switched off, the event still names the calls."""
    for body in (_body(fields) for name, fields in span.events if name == "gen_ai.choice"):
        message = unpacked(body.get("message") or body.get("content") or {})
        if isinstance(message, list):
            raise UnknownShape(f"a `gen_ai.choice` event has the message {brief(message, 60)}")
        message = message if isinstance(message, dict) else {"content": message}
        yield [_event_message({"tool_calls": body.get("tool_calls")} | message, "assistant")]


def flat_in(span: Span) -> Iterator[list[Json]]:
    for listed in _flat(span, names.FLAT_INPUT):
        yield [_flat_message(fields, "user") for fields in listed]


def flat_out(span: Span) -> Iterator[list[Json]]:
    """Some instrumentors list each item of one answer as a message."""
    for listed in _flat(span, names.FLAT_OUTPUT):
        items = [_flat_message(fields, "assistant") for fields in listed]
        said = [item["content"] for item in items if item["content"] and item["role"] != "thinking"]
        calls = [call for item in items for call in item["tool_calls"]]
        if said or calls:
            text = said[0] if len(said) == 1 else "\n\n".join(map(as_text, said))
            yield [{"role": "assistant", "content": text, "tool_calls": calls}]


def _flat(span: Span, prefixes: tuple[str, ...]) -> Iterator[list[Json]]:
    for prefix in prefixes:
        flat = {key[len(prefix) :]: value for key, value in span.attributes.items() if key.startswith(prefix)}
        if listed := _nested({key: value for key, value in flat.items() if key[:1].isdecimal()}):
            yield [fields.get("message", fields) for fields in listed]


def _nested(flat: Json) -> Any:
    """Dotted keys as the objects and lists that they spell."""
    groups: dict[str, Json] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    fields = {head: group[""] if "" in group else _nested(group) for head, group in groups.items()}
    return [fields[key] for key in sorted(fields, key=int)] if fields and all(map(str.isdecimal, fields)) else fields


def _flat_message(fields: Json, role: str) -> Json:
    parts = [part.get("message_content", part) for part in fields.get("contents") or ()]
    said = "".join(part.get("text", "") for part in parts if part.get("type", "text") in ("text", "output_text"))
    text = fields.get("content", said)
    blocks = unpacked(text)  # OpenLLMetry writes a list of blocks as JSON.
    typed = isinstance(blocks, list) and all(isinstance(block, dict) and "type" in block for block in blocks)
    calls = [call.get("tool_call", call) for call in unpacked(fields.get("tool_calls")) or ()]
    if "function_call_name" in fields:
        calls.append({"name": fields["function_call_name"], "arguments": fields.get("function_call_arguments_json")})
    if "function_call" in fields:
        calls.append(fields["function_call"])
    role = fields.get("role") or role
    as_blocks = (
        typed and blocks and not calls and any(block["type"] in ("text", "tool_use", "tool_result") for block in blocks)
    )
    message = {"role": role, "content": blocks if as_blocks else text}
    return message | {key: fields[key] for key in ("tool_call_id", "name") if key in fields} | {"tool_calls": calls}


def _body(fields: Json) -> Json:
    """A log record has a body, and a span's own event has only attributes."""
    body: Json = unpacked(fields.get("body") or fields.get("gen_ai.event.content")) or fields
    return body


def _event_message(body: Json, role: str) -> Json:
    if "parts" in body:
        return {"role": body.get("role") or role, "parts": body["parts"]}
    return {"role": role} | {key: body.get(key) for key in ("content", "tool_calls", "id")}
