"""OpenAI Chat Completions."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from seatrial.formats import sse, turns
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape, split_thinking
from seatrial.formats.turns import Json, Request, Stop, Turn, understood
from seatrial.formats.usage import read_usage, write_openai_usage
from seatrial.transcript import Role, Usage
from seatrial.values import as_text, brief

PATH = "/chat/completions"

ROLES: dict[Any, Role] = {"system": "system", "developer": "system", "user": "user"}
_TEXTS = ("text", "refusal")
_MEDIA = {"image_url", "input_audio", "file"}
_SUBSTANCE = {"content", "tool_calls", "function_call", "refusal"}
# What providers and gateways add to a message, and is known to hold no calls.
_EXTRAS = {
    *("annotations", "audio", "parsed", "usage", "metadata", "extra_content", "provider_specific_fields"),
    *("reasoning", "reasoning_details", "thinking_blocks", "cache_control"),
}
_STOPS: dict[Any, Stop] = {
    **dict.fromkeys((None, "stop", "eos", "tool_calls", "function_call"), "end"),
    "length": "length",
    "content_filter": "refusal",
}
_ERRORS = {
    401: ("invalid_request_error", "invalid_api_key"),
    429: ("rate_limit_error", "rate_limit_exceeded"),
}


def is_response(value: Json) -> bool:
    choices = value.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    message = first.get("message") if isinstance(first, dict) else None
    return str(value.get("object")).startswith("chat.completion") or (isinstance(message, dict) and "role" in message)


def is_event(event: Json) -> bool:
    return isinstance(event.get("choices"), list)


def read_message(message: Json, into: Conversation) -> None:
    role = message.get("role")
    if role in ("tool", "function"):
        result = turns.read_result(message.get("content"), _TEXTS, _MEDIA)
        failed = message.get("is_error") or message.get("error") or message.get("status") == "error"
        into.answer(result, message.get("tool_call_id"), message.get("name"), turns.error_text(result, failed))
    elif role == "assistant":
        _read_turn(message, into)
    elif role in ("system", "developer", "user"):
        into.hear(ROLES[role], turns.read_text(message.get("content"), _TEXTS, _MEDIA))
    else:
        raise UnknownShape(f"a message has the role {role!r}")


def _read_turn(message: Json, into: Conversation) -> None:
    turns.require_known_keys(message, _SUBSTANCE | _EXTRAS)
    if not message.keys() & _SUBSTANCE:
        raise UnknownShape("an assistant's message has neither `content` nor `tool_calls`")
    thinking, text = split_thinking(turns.read_text(message.get("content"), _TEXTS, _MEDIA))
    thinking = thinking or str(message.get("reasoning_content") or message.get("reasoning") or "")
    into.say(text or str(message.get("refusal") or ""), thinking)
    for call in message.get("tool_calls") or ():
        if function := call.get("function"):
            into.call(function.get("name"), function.get("arguments", OMITTED), call.get("id"))
        elif custom := call.get("custom"):
            into.call(custom.get("name"), {"input": custom.get("input")}, call.get("id"))
        else:
            raise UnknownShape("a tool call has no `function`")
    if function := message.get("function_call"):
        into.call(function.get("name"), function.get("arguments", OMITTED))


def read_body(body: Json, into: Conversation) -> Usage:
    sse.require_no_error(body)
    if not body.get("choices") or not body["choices"][0].get("message"):
        raise UnknownShape("a response has no message")
    if body["choices"][0].get("finish_reason") == "error":
        raise sse.failure(body["choices"][0].get("error") or "no reason was given")
    _read_turn(body["choices"][0]["message"], into)
    return read_usage(body.get("usage"))


@understood()
def read_request(body: Json) -> Request:
    history = Conversation(partial=True)
    for message in body["messages"]:
        read_message(message, history)
    tools = [tool.get("function") or tool.get("custom") or tool for tool in body.get("tools") or ()]
    return turns.as_request(body, history, [turns.read_tool(tool) for tool in [*tools, *(body.get("functions") or ())]])


@understood()
def read_response(body: Json) -> Turn:
    said = Conversation()
    usage = read_body(body, said)
    choice = body["choices"][0]
    stop = "refusal" if choice["message"].get("refusal") else turns.read_stop(choice.get("finish_reason"), _STOPS)
    return turns.as_turn(said, usage, body.get("model"), stop)


@understood()
def assemble(events: list[Json], *, done: bool = False) -> Json:
    """`done` says that the stream ended in `[DONE]`, which small servers send in place of a finish reason."""
    body: Json = {"object": "chat.completion"}
    message: Json = {"role": "assistant", "content": None}
    calls: list[Json] = []
    reason = None
    for event in events:
        sse.require_no_error(event)
        if not is_event(event) and "usage" not in event and event.get("type") != "ping":
            raise UnknownShape(f"the stream has the event {brief(event, 60)}")
        if reason and event.get("choices") and event.get("id") not in (None, "", body.get("id")):
            raise UnknownShape("the stream holds more than one response")
        body |= {key: event[key] for key in ("id", "created", "model", "usage") if event.get(key)}
        if usage := (event.get("x_groq") or {}).get("usage"):
            body["usage"] = usage
        for choice in event.get("choices") or ():
            if not choice.get("index"):
                _add_delta(choice, message, calls)
                reason = choice.get("finish_reason") or reason
    if reason == "error":
        raise sse.failure("no reason was given")
    if not (reason or (done and events)):
        raise sse.cut_short()
    if calls:
        message["tool_calls"] = [{key: value for key, value in call.items() if key != "index"} for call in calls]
    return body | {"choices": [{"index": 0, "message": message, "finish_reason": reason or "stop"}]}


def _add_delta(choice: Json, message: Json, calls: list[Json]) -> None:
    sse.require_no_error(choice)
    delta = dict(choice.get("delta") or {})
    if (delta.pop("role", None) or "assistant") != "assistant" or (not delta and choice.keys() & {"message", "text"}):
        raise UnknownShape(f"the stream has the choice {brief(choice, 60)}")
    for piece in delta.pop("tool_calls", None) or ():
        call = next((call for call in reversed(calls) if call.get("index") == piece.get("index")), None)
        if call is None or _starts_another(piece, call):
            calls.append(call := {"index": piece.get("index"), "type": "function"})
        _merge(call, piece)
    _merge(message, delta)


def _starts_another(piece: Json, call: Json) -> bool:
    """Some servers give every call the same index, or none."""
    if piece.get("id") and call.get("id"):
        return bool(piece["id"] != call["id"])
    return piece.get("index") is None and bool((piece.get("function") or {}).get("name"))


def _merge(whole: Json, piece: Json) -> None:
    for key, value in piece.items():
        if isinstance(value, dict):
            _merge(whole.setdefault(key, {}), value)
        elif value in (None, "", []):
            if key == "arguments":
                whole.setdefault(key, "")
        elif key in ("id", "type", "index") or whole.get(key) is None or not isinstance(value, (str, list)):
            whole[key] = value
        elif key != "name" or whole[key] != value:  # Some servers repeat the name in every piece.
            whole[key] = whole[key] + value


def write_response(turn: Turn, model: str) -> Json:
    refused = turn.stop == "refusal" and bool(turn.text)
    calls = [
        {
            "id": call.id or turns.new_id("call_"),
            "type": "function",
            "function": {"name": call.name, "arguments": as_text(call.args)},
        }
        for call in turns.requested(turn)
    ]
    message: Json = {
        "role": "assistant",
        "content": None if refused or (calls and not turn.text) else turn.text,
        "refusal": turn.text if refused else None,
        **({"reasoning_content": turn.thinking} if turn.thinking else {}),
        **({"tool_calls": calls} if calls else {}),
    }
    reasons = {"length": "length", "refusal": "stop" if refused else "content_filter"}
    reason = reasons.get(turn.stop, "tool_calls" if calls else "stop")
    return {
        "id": turns.new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}],
        "usage": write_openai_usage(turn.usage, "prompt_tokens", "completion_tokens"),
    }


def write_stream(turn: Turn, model: str, request_body: Json) -> bytes:
    body = write_response(turn, model)
    body["object"] = "chat.completion.chunk"
    [choice], usage = body.pop("choices"), body.pop("usage")
    message = choice["message"]
    deltas: list[Json] = [{"role": "assistant", "content": None if message["content"] is None else ""}]
    deltas += [{key: message[key]} for key in ("reasoning_content", "content", "refusal") if message.get(key)]
    for index, call in enumerate(message.get("tool_calls", ())):
        deltas.append({"tool_calls": [{"index": index, **call, "function": call["function"] | {"arguments": ""}}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": call["function"]["arguments"]}}]})
    chunks = [body | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append(body | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    # A client that did not ask for this chunk would trip over its empty `choices`.
    if (request_body.get("stream_options") or {}).get("include_usage"):
        chunks.append(body | {"choices": [], "usage": usage})
    return b"".join(map(sse.write, chunks)) + sse.DONE


def write_error(status: int, message: str) -> Json:
    kind, code = _ERRORS.get(status, ("server_error" if status >= 500 else "invalid_request_error", None))
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def write_request(
    model: str,
    system: str | None,
    messages: Sequence[Json],
    tools: Iterable[Mapping[str, Any]] = (),
    schema: Json | None = None,
    params: Mapping[str, Any] | None = None,
) -> Json:
    opening = [{"role": "system", "content": system}] if system else []
    body: Json = {"model": model, "messages": [*opening, *messages]}
    if declared := [{"type": "function", "function": turns.write_tool(tool)} for tool in tools]:
        body["tools"] = declared
    if schema is not None:
        named = {"name": "answer", "schema": schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body | dict(params or {})


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}


@understood()
def assistant_message(response_body: Json) -> Json:
    """Without its empty fields, which some servers send and then refuse to take back."""
    message = {key: value for key, value in response_body["choices"][0]["message"].items() if value}
    return {"role": "assistant", "content": None if "tool_calls" in message else "", **message}


def result_messages(results: Iterable[tuple[str | None, str, bool]]) -> list[Json]:
    """The format has no error flag, so the text must tell."""
    return [{"role": "tool", "tool_call_id": call_id, "content": text} for call_id, text, _ in results]
