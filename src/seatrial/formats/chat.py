"""OpenAI Chat Completions messages."""

from typing import Any

from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape, split_thinking
from seatrial.transcript import Role
from seatrial.values import as_text

_ROLES: dict[Any, Role] = {"system": "system", "developer": "system", "user": "user"}
_MEDIA = {"image_url", "input_audio", "file"}
_SUBSTANCE = {"content", "tool_calls", "function_call", "refusal"}
# What providers and gateways add to a message, and is known to hold no calls.
_EXTRAS = {
    *("annotations", "audio", "parsed", "usage", "metadata", "extra_content", "provider_specific_fields"),
    *("reasoning", "reasoning_details", "thinking_blocks"),
}


def read_message(message: dict[str, Any], into: Conversation) -> None:
    role = message.get("role")
    if role in ("tool", "function"):
        _read_result(message, into)
    elif role == "assistant":
        _read_turn(message, into)
    elif role in ("system", "developer", "user"):
        into.hear(_ROLES[role], _text(message.get("content")))
    else:
        raise UnknownShape(f"a message has the role {role!r}")


def _read_result(message: dict[str, Any], into: Conversation) -> None:
    try:
        result: Any = _text(message.get("content"))
    except UnknownShape:
        result = message["content"]  # A loop may keep a tool's value as it is.
    failed = message.get("is_error") or message.get("error") or message.get("status") == "error"
    error = (as_text(result) or "the tool failed") if failed else None
    into.answer(result, message.get("tool_call_id"), message.get("name"), error)


def _read_turn(message: dict[str, Any], into: Conversation) -> None:
    for key, value in message.items():
        if value and key not in _SUBSTANCE and key not in _EXTRAS and _may_hold_calls(key, value):
            raise UnknownShape(f"a message has the key `{key}`")
    if not message.keys() & _SUBSTANCE:
        raise UnknownShape("an assistant's message has neither `content` nor `tool_calls`")
    thinking, text = split_thinking(_text(message.get("content")))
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


def _may_hold_calls(key: str, value: Any) -> bool:
    return isinstance(value, dict | list) or any(word in key.lower() for word in ("tool", "call", "function", "action"))


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    pieces = []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("text", "refusal"):
            pieces.append(part[kind])
        elif kind not in _MEDIA:
            raise UnknownShape(f"a message has a part of type {kind!r}")
    return "".join(pieces)
