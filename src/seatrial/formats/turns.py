"""A request to a model and its turn in answer, whatever the wire format, and what the formats' modules share."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

from msgspec import Struct

from seatrial.errors import describe
from seatrial.formats.conversation import Conversation, UnknownShape
from seatrial.transcript import Call, Usage
from seatrial.values import as_text, brief

Json = dict[str, Any]
Stop = Literal["end", "calls", "length", "refusal"]

_NAMES_CALLS = re.compile("tool|call|function|action", re.IGNORECASE)


class Turn(Struct, frozen=True, omit_defaults=True):
    """One response. A call that the provider ran has `returned_at`, and what follows it is a later `step` (from 1)."""

    text: str = ""
    thinking: str = ""
    calls: tuple[Call, ...] = ()
    usage: Usage = Usage()
    model: str | None = None
    stop: Stop = "end"


class Request(Struct, frozen=True):
    """`loose_results` answer calls that are not in the request, each as (call id, result, error)."""

    model: str | None
    system: str
    tools: list[Json]
    stream: bool
    conversation: Conversation
    loose_results: list[tuple[str | None, Any, str | None]]


# What a reader raises when a value has the wrong type, is too large for a float, or spells a structure without end.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@contextmanager
def understood() -> Iterator[None]:
    """Outside data can have any type in any place. Readers assume the right one, and this names the fault."""
    try:
        yield
    except MALFORMED as error:
        raise UnknownShape(f"it is malformed ({describe(error)})") from None


def as_request(body: Json, history: Conversation, tools: list[Json]) -> Request:
    system = "\n\n".join(message.text for message in history.messages if message.role == "system")
    return Request(_name(body.get("model")), system, tools, bool(body.get("stream")), history, history.loose or [])


def _name(model: Any) -> str | None:
    return None if model is None else as_text(model)


def as_turn(said: Conversation, usage: Usage, model: Any, stop: Stop) -> Turn:
    """Servers disagree on whether the reason tells of calls, so the calls themselves decide."""
    if stop in ("end", "calls"):
        stop = "calls" if any(call.returned_at is None for call in said.calls) else "end"
    text = "\n\n".join(message.text for message in said.messages if message.text)
    thinking = "\n\n".join(message.thinking for message in said.messages if message.thinking)
    return Turn(text, thinking, tuple(said.calls), usage, _name(model), stop)


def read_stop(reason: Any, known: Mapping[Any, Stop]) -> Stop:
    if reason not in known:
        raise UnknownShape(f"the model stopped for the reason {brief(reason, 40)}")
    return known[reason]


def read_tool(tool: Json, schema_key: str = "parameters") -> Json:
    """A provider's own tool may have only a type, and has no schema."""
    name = tool.get("name") or tool.get("server_label") or tool.get("mcp_server_name") or tool["type"]
    return {"name": name, "description": tool.get("description") or "", "parameters": tool.get(schema_key)}


def write_tool(tool: Mapping[str, Any], schema_key: str = "parameters") -> Json:
    described = {"description": tool["description"]} if tool.get("description") else {}
    return {
        "name": tool["name"],
        **described,
        schema_key: tool.get("parameters") or {"type": "object", "properties": {}},
    }


def read_text(content: Any, texts: Collection[str], media: Collection[str]) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    pieces = []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in texts:
            pieces.append(part["refusal" if kind == "refusal" else "text"])
        elif kind not in media:
            raise UnknownShape(f"a message has a part of type {kind!r}")
    return "".join(pieces)


def read_result(content: Any, texts: Collection[str], media: Collection[str] = ()) -> Any:
    try:
        return content if content == [] else read_text(content, texts, media)
    except UnknownShape, KeyError, TypeError:
        return content  # A loop may keep a tool's value as it is.


def error_text(result: Any, failed: Any) -> str | None:
    return ((result and as_text(result)) or "the tool failed") if failed else None


def require_known_keys(message: Json, known: Collection[str]) -> None:
    """Calls under a key that is not read would go unseen."""
    for key, value in message.items():
        if key not in known and value and (isinstance(value, (dict, list)) or _NAMES_CALLS.search(key)):
            raise UnknownShape(f"a message has the key `{key}`")


def requested(turn: Turn) -> list[Call]:
    """The calls to write. One that the provider ran is left out, or the agent would run it again."""
    return [call for call in turn.calls if call.returned_at is None]


def new_id(prefix: str) -> str:
    """Never the same twice, because frameworks merge messages that share an id."""
    return prefix + os.urandom(12).hex()
