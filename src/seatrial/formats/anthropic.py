"""Anthropic Messages."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from seatrial.formats import sse, turns
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape, arguments
from seatrial.formats.turns import Json, Request, Stop, Turn, understood
from seatrial.formats.usage import read_usage
from seatrial.transcript import Usage
from seatrial.values import as_text, brief

PATH = "/v1/messages"
MAX_TOKENS = 8192

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_THOUGHTS = ("thinking", "redacted_thinking")
# Neither a call nor an answer.
_SILENT = ("image", "document", "search_result", "container_upload", "compaction", "fallback", "mcp_tool_listing")
_KEYS = ("content", "usage", "container", "stop_details", "context_management", "diagnostics")
_STOPS: dict[Any, Stop] = {
    **dict.fromkeys((None, "end_turn", "stop_sequence", "tool_use"), "end"),
    **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "length"),
    # Each of these leaves the turn unfinished too.
    **dict.fromkeys(("pause_turn", "compaction", "server_timeout", "schema_enforcement_failed"), "length"),
    "refusal": "refusal",
}
_ERRORS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


def is_response(value: Json) -> bool:
    whole = "stop_reason" in value or (value.get("type") == "message" and "usage" in value)
    return whole and value.get("role") == "assistant" and isinstance(value.get("content"), list)


def is_event(event: Json) -> bool:
    return event.get("type") == "message_start"


def is_block(block: Any) -> bool:
    """Whether it is a block that only this format has."""
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    return kind in (*_CALLS, *_THOUGHTS, *_SILENT) or kind.endswith("tool_result")


def is_message(message: Json) -> bool:
    return isinstance(message.get("content"), list) and any(map(is_block, message["content"]))


def is_content(blocks: list[Any]) -> bool:
    """Whether the list is a response's `content`, and not structured output."""
    typed = all(isinstance(block, dict) and "type" in block and "role" not in block for block in blocks)
    return typed and any(
        (block["type"] in (*_CALLS, *_THOUGHTS) and block.keys() & {"input", "thinking", "data"})
        or (block["type"] == "text" and "citations" in block)
        for block in blocks
    )


def read_message(message: Json, into: Conversation) -> None:
    role, content = message.get("role"), message["content"]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    if role == "assistant":
        turns.require_known_keys(message, _KEYS)
        into.speaking = False
        for block in blocks or [{"type": "text", "text": ""}]:
            _read_block(block, into)
    elif role in ("user", "system"):
        rest = [block for block in blocks if block.get("type") != "tool_result"]
        for block in blocks:
            if block.get("type") == "tool_result":
                _read_result(block, into)
        if rest:
            into.hear(role, turns.read_text(rest, ["text"], _SILENT))
    else:
        raise UnknownShape(f"a message has the role {role!r}")


def _read_block(block: Json, into: Conversation) -> None:
    kind = block.get("type")
    if kind == "text":
        into.add(block["text"])
    elif kind in _THOUGHTS or kind in _SILENT:
        into.add(thinking=block.get("thinking") or "")
    elif kind in _CALLS:
        into.add()
        into.call(block.get("name"), block.get("input", OMITTED), block.get("id"))
    elif str(kind).endswith("_tool_result"):
        _read_result(block, into)
    else:
        raise UnknownShape(f"a message has a part of type {kind!r}")


def _read_result(block: Json, into: Conversation) -> None:
    result = turns.read_result(block.get("content"), ["text"])
    by_server = block["type"] != "tool_result" and isinstance(result, dict)
    failed = block.get("is_error") or (by_server and str(result.get("type")).endswith("_error"))
    into.answer(result, block["tool_use_id"], error=turns.error_text(result, failed))


def read_body(body: Json, into: Conversation) -> Usage:
    sse.require_no_error(body)
    read_message(body | {"role": "assistant"}, into)
    return read_usage(body.get("usage"))


@understood()
def read_request(body: Json) -> Request:
    history = Conversation(partial=True)
    system = body.get("system") or []
    for part in [system] if isinstance(system, str) else system:
        history.hear("system", turns.read_text(part, ["text"], ()))
    for message in body["messages"]:
        read_message(message, history)
    return turns.as_request(body, history, [turns.read_tool(tool, "input_schema") for tool in body.get("tools") or ()])


@understood()
def read_response(body: Json) -> Turn:
    said = Conversation(partial=True)  # After a pause, it opens with the result of a call in the last response.
    usage = read_body(body, said)
    return turns.as_turn(said, usage, body.get("model"), turns.read_stop(body.get("stop_reason"), _STOPS))


@understood()
def assemble(events: list[Json]) -> Json:
    body: Json = {}
    blocks: dict[int, Json] = {}
    stopped = counted = False
    for event in events:
        sse.require_no_error(event)
        kind = event.get("type")
        if kind == "message_start" and not body:
            body = dict(event["message"])
        elif kind == "content_block_start" and event["index"] not in blocks:
            blocks[event["index"]] = dict(event["content_block"])
        elif kind == "content_block_delta":
            _add_delta(event["delta"], blocks[event["index"]])
        elif kind == "message_delta":
            counts = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            body |= event["delta"] | {"usage": (body.get("usage") or {}) | counts}
            counted = counted or "output_tokens" in counts
        elif kind == "message_stop":
            stopped = True
        elif kind not in ("content_block_stop", "ping"):
            raise UnknownShape(f"the stream has the event {brief(event, 60)}")
    if not (stopped and body):
        raise sse.cut_short()
    if not counted:  # The opening count of the output is only of its first tokens.
        body["usage"] = {key: value for key, value in (body.get("usage") or {}).items() if key != "output_tokens"}
    for block in blocks.values():
        if text := block.pop("partial_json", ""):
            block["input"] = arguments(text)
    return body | {"content": [*(body.get("content") or ()), *blocks.values()]}


def _add_delta(delta: Json, block: Json) -> None:
    kind = delta["type"]
    if kind == "citations_delta":
        block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
    elif kind in ("text_delta", "thinking_delta", "signature_delta", "input_json_delta", "compaction_delta"):
        for key, value in delta.items():
            if key != "type" and isinstance(value, str):
                block[key] = (block.get(key) or "") + value
    else:
        raise UnknownShape(f"the stream has a delta of type {kind!r}")


def write_response(turn: Turn, model: str) -> Json:
    content: list[Json] = []
    if turn.thinking:
        content.append({"type": "thinking", "thinking": turn.thinking, "signature": "unsigned"})
    calls, usage = turns.requested(turn), turn.usage
    if turn.text or not calls:
        content.append({"type": "text", "text": turn.text})
    for call in calls:
        if not isinstance(call.args, dict):
            raise ValueError(f"Anthropic's format cannot carry {call}, whose arguments are not an object")
        content.append(
            {"type": "tool_use", "id": call.id or turns.new_id("toolu_"), "name": call.name, "input": call.args}
        )
    read, written = usage.cache_read_tokens or 0, usage.cache_write_tokens or 0
    reasons = {"length": "max_tokens", "refusal": "refusal"}
    return {
        "id": turns.new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": reasons.get(turn.stop, "tool_use" if calls else "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": max((usage.input_tokens or 0) - read - written, 0),
            "output_tokens": usage.output_tokens or 0,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens or 0},
        },
    }


def write_stream(turn: Turn, model: str, request_body: Json) -> bytes:
    return b"".join(map(sse.write, _events(write_response(turn, model))))


def _events(body: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": body["usage"] | {"output_tokens": 0}}
    yield {"type": "message_start", "message": body | opening}
    for index, block in enumerate(body["content"]):
        empty: Json = {key: "" for key in ("text", "thinking", "signature") if key in block}
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        if "input" in block:
            empty, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": as_text(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": body["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": body["usage"]}
    yield {"type": "message_stop"}


def write_error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def write_request(
    model: str,
    system: str | None,
    messages: Sequence[Json],
    tools: Iterable[Mapping[str, Any]] = (),
    schema: Json | None = None,
    params: Mapping[str, Any] | None = None,
) -> Json:
    body: Json = {"model": model, "max_tokens": MAX_TOKENS, "messages": list(messages), **(params or {})}
    if system:
        body["system"] = system
    if declared := [turns.write_tool(tool, "input_schema") for tool in tools]:
        body["tools"] = declared
    if schema is not None:  # `params` may set the effort under the same key.
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}, **body.get("output_config", {})}
    return body


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}


@understood()
def assistant_message(response_body: Json) -> Json:
    """Without empty text blocks, which the API refuses to take back."""
    blocks = [block for block in response_body["content"] if block["type"] != "text" or block["text"]]
    return {"role": "assistant", "content": blocks}


def result_messages(results: Iterable[tuple[str | None, str, bool]]) -> list[Json]:
    blocks = [
        {"type": "tool_result", "tool_use_id": call_id, "content": text, "is_error": failed}
        for call_id, text, failed in results
    ]
    return [{"role": "user", "content": blocks}] if blocks else []
