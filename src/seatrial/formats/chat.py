"""OpenAI Chat Completions messages."""

from typing import Any

from seatrial.formats.conversation import Conversation, UnknownShape
from seatrial.transcript import Role

_ROLES: dict[Any, Role] = {"system": "system", "developer": "system", "user": "user"}
_MEDIA = {"image_url", "input_audio", "file"}


def read_message(message: dict[str, Any], into: Conversation) -> None:
    role, text = message.get("role"), _text(message.get("content"))
    if role in ("tool", "function"):
        into.answer(text, message.get("tool_call_id"), message.get("name"))
    elif role == "assistant":
        _read_turn(message, text, into)
    elif role in ("system", "developer", "user"):
        into.hear(_ROLES[role], text)
    else:
        raise UnknownShape(f"a message has the role {role!r}")


def _read_turn(message: dict[str, Any], text: str, into: Conversation) -> None:
    for key, value in message.items():
        if value and key not in ("tool_calls", "function_call") and _may_hold_calls(key):
            raise UnknownShape(f"a message has the key `{key}`")
    thinking = message.get("reasoning_content") or message.get("reasoning") or ""
    if text.lstrip().startswith("<think>"):  # Open models put their thinking in the content.
        thinking, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
        text = text.lstrip()
    into.say(text or str(message.get("refusal") or ""), str(thinking))
    for call in message.get("tool_calls") or ():
        if function := call.get("function"):
            into.call(function.get("name"), function.get("arguments"), call.get("id"))
        elif custom := call.get("custom"):
            into.call(custom.get("name"), {"input": custom.get("input")}, call.get("id"))
        else:
            raise UnknownShape("a tool call has no `function`")
    if function := message.get("function_call"):
        into.call(function.get("name"), function.get("arguments"))


def _may_hold_calls(key: str) -> bool:
    return any(word in key.lower() for word in ("tool", "call", "function", "action", "parts", "blocks"))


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
