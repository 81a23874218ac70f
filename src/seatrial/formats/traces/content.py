"""Messages as logs and spans hold them: in any provider's or framework's shape, or in one that only traces have."""

from typing import Any

from msgspec.structs import replace

from seatrial.formats import anthropic, chat, gemini, messages, responses, turns
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape
from seatrial.formats.frameworks import langchain, pydantic_ai
from seatrial.formats.traces.names import REDACTED
from seatrial.formats.turns import Json
from seatrial.formats.usage import read_usage
from seatrial.transcript import Usage
from seatrial.values import brief

_ROLES: dict[Any, str] = {"ai": "assistant", "model": "assistant", "agent": "assistant", "human": "user"}
_CALLS = ("tool_call", "tool-call", "server_tool_call")
_RESULTS = ("tool_call_response", "tool-result", "server_tool_call_response")
_THOUGHTS = ("reasoning", "thinking")
_MEDIA = ("blob", "file", "uri", "image", "binary", "image-url", "audio-url", "video-url", "document-url", "source")
_CHAT_KEYS = {"role", "content", "tool_calls", "tool_call_id", "name", "refusal", "function_call", "annotations"}
_HOLDERS = ("messages", "contents", "input", "new_message", "message", "content", "output")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction")


def messages_in(value: Any) -> list[Any] | None:
    """The messages of a list, a stream, a request, a response or a framework's state. None if it is none of those."""
    if isinstance(value, list):
        return _in_list(value)
    if not isinstance(value, dict):
        return None
    if is_message(value):
        return [value]
    if isinstance(generations := value.get("generations"), list) and generations:
        first = generations[0][0] if isinstance(generations[0], list) else generations[0]
        return [first.get("message") or {"role": "assistant", "content": first["text"]}]
    if isinstance(content := value.get("content"), dict) and gemini.is_message(content):  # One of ADK's events.
        return [{"candidates": [{"content": content}], "usage_metadata": value.get("usage_metadata")}]
    for key in _HOLDERS:
        if found := messages_in(value.get(key)):
            return [*system_of(value), *found]
    return None


def is_message(value: Any) -> bool:
    return isinstance(value, dict) and (
        messages.looks_like_message(value) or langchain.is_message(value) or pydantic_ai.is_message(value)
    )


def is_stream_event(value: Json) -> bool:
    kind = str(value.get("type"))
    by_anthropic = kind in ("message_start", "message_delta", "message_stop", "ping") or kind.startswith(
        "content_block_"
    )
    return by_anthropic or responses.is_event(value) or value.get("object") == "chat.completion.chunk"


def read(items: list[Any]) -> tuple[Conversation, list[Usage]]:
    """Also the usage of each of the model's turns."""
    if pydantic_ai.is_message(items[0]):
        conversation, structured, spent = pydantic_ai.read_messages(items)
        conversation.structured = structured
        return conversation, spent
    conversation, spent = Conversation(partial=True), []
    for item in items:
        if not isinstance(item, dict):
            raise UnknownShape(f"{brief(item, 40)} stands among the messages")
        step = conversation.step
        usage = _read_item(item, conversation)
        if conversation.step > step:
            spent.append(usage)
    return conversation, spent


def _in_list(items: list[Any]) -> list[Any] | None:
    if len(items) == 1 and isinstance(items[0], list):  # LangChain's batch of one.
        return _in_list(items[0])
    if not items or not isinstance(items[0], dict):
        pairs = items and all(isinstance(item, list) and len(item) == 2 for item in items)
        if pairs and all(item[0] in ("system", "user", "human", "assistant", "ai") for item in items):
            return [{"role": role, "content": text} for role, text in items]
        return items if any(map(is_message, items)) else None
    if is_stream_event(items[0]) or (chat.is_event(items[0]) and is_stream_event(items[-1])):
        provider = anthropic if anthropic.is_event(items[0]) else responses if responses.is_event(items[0]) else chat
        return [provider.assemble(items)]
    if gemini.is_stream(items):
        return [gemini.assemble(items)]
    if "toolName" in items[0] and "role" not in items[0]:
        return [{"role": "assistant", "parts": [{"type": "tool-call"} | item for item in items]}]
    if "role" not in items[0] and anthropic.is_content(items):
        return [{"role": "assistant", "content": items}]
    return items if any(map(is_message, items)) else None


def system_of(request: Json) -> list[Json]:
    config = request.get("config")
    for holder in (request, config if isinstance(config, dict) else {}):
        for key in _SYSTEM:
            if prompt := holder.get(key):
                parts = prompt.get("parts") or [] if isinstance(prompt, dict) else prompt
                text = parts if isinstance(parts, str) else "\n".join(part.get("text", "") for part in parts)
                return [{"role": "system", "content": text}]
    return []


def _read_item(item: Json, into: Conversation) -> Usage:
    role = item.get("role")
    if role in ("user", "system") and type(item.get("content")) is str:
        into.hear(role, _shown(item["content"]))
    elif role in ("assistant", "tool") and _CHAT_KEYS.issuperset(item) and isinstance(item.get("content"), str | None):
        chat.read_message(_as_chat(item), into)  # The usual case, which need not be told from every other format.
    elif read_body := messages.body_reader(item):
        for earlier in gemini.history(item) if not into.messages else ():
            gemini.read_message(earlier, into)
        return read_body(item, into)
    elif role is None and (langchain.is_message(item) or item.get("type") in ("human", "ai", "system", "tool")):
        return langchain.read_message(item, into)
    elif role == "assistant" and "additional_kwargs" in item:  # LangChain's, as Langfuse keeps it.
        return langchain.read_message(item | {"type": "ai"}, into)
    elif (parts := _typed_parts(item)) is not None:
        _read_parts(_ROLES.get(role, role), parts, into)
    elif not _is_tool_definition(item):
        messages.read_message(item if "parts" in item or role is None else _as_chat(item), into)
    if role == "assistant" and isinstance(item.get("usage"), dict):
        return replace(usage := read_usage(item["usage"]), cost=usage.cost or item.get("cost") or None)
    return Usage()


def _is_tool_definition(item: Json) -> bool:
    """Langfuse lists the tools on offer among the messages."""
    content = item.get("content")
    return (
        item.get("role") == "tool"
        and "tool_call_id" not in item
        and isinstance(content, dict)
        and (content.get("type") == "function" or "input_schema" in content)
    )


def _as_chat(message: Json) -> Json:
    """Near relatives of a chat message: tau2-bench's, flat attributes', and those of old OpenTelemetry."""
    role = _ROLES.get(message["role"], message["role"])
    fields = message | {"role": role, "raw_data": None}
    if fields.get("content") == REDACTED:
        fields["content"] = ""
    if role == "assistant":
        if calls := message.get("tool_calls"):
            fields["tool_calls"] = [_as_chat_call(call) for call in calls]
    elif role == "tool" or "tool_call_id" in message:
        fields |= {"role": "tool", "tool_call_id": message.get("tool_call_id", message.get("id"))}
    return fields


def _as_chat_call(call: Json) -> Json:
    if "custom" in call:
        return call
    function = call.get("function") or call
    if not function.get("name"):
        raise UnknownShape(f"the tool call {brief(call, 60)} has no name")
    return {"id": call.get("id"), "function": {"name": function.get("name"), "arguments": _arguments(function)}}


def _typed_parts(message: Json) -> list[Json] | None:
    """The parts of a message of OpenTelemetry's or of the Vercel AI SDK's. Gemini's parts have no type."""
    parts, content = message.get("parts"), message.get("content")
    if isinstance(parts, list) and (message.get("role") == "assistant" or any("type" in part for part in parts)):
        turns.require_known_keys(message, ["parts", "metadata"])
        return parts
    if isinstance(content, list) and "role" in message and not message.get("tool_calls"):
        kinds = [part.get("type") for part in content if isinstance(part, dict)]
        if {"tool-call", "tool-result", "reasoning"}.intersection(kinds):
            turns.require_known_keys(message, ["content", "metadata", "usage", "providerOptions", "providerMetadata"])
            return content
    return None


def _read_parts(role: Any, parts: list[Json], into: Conversation) -> None:
    if role not in ("assistant", "tool", *chat.ROLES):
        raise UnknownShape(f"a message has the role {role!r}")
    if role == "assistant":
        # Some instrumentors give each item of one answer a message, so a turn goes on until something else is heard.
        into.add("\n\n" if into.speaking and into.messages[-1].text else "")
    heard: list[str] = []
    for part in parts:
        kind, call_id = part.get("type"), part.get("id") or part.get("toolCallId")
        name, text = part.get("name") or part.get("toolName"), _shown(part.get("content", part.get("text"))) or ""
        if kind in _CALLS and role == "assistant":
            into.add()
            into.call(name, _arguments(part), call_id)
        elif kind in _RESULTS:
            result = next((part[key] for key in ("response", "result", "output", kind) if key in part), None)
            failed = part.get("isError")
            if kind == "tool-result" and isinstance(result, dict) and result.keys() == {"type", "value"}:
                result, failed = result["value"], result["type"].startswith("error")
            into.answer(result, call_id, name, turns.error_text(result, failed))
        elif kind in ("text", "refusal"):
            (into.add if role == "assistant" else heard.append)(text)
        elif kind in _THOUGHTS and role == "assistant":
            into.add(thinking=text)
        elif kind not in _MEDIA:
            raise UnknownShape(f"a message has a part of type {kind!r}")
    if heard and role != "tool":
        into.hear(chat.ROLES[role], "".join(heard))


def _arguments(call: Json) -> Any:
    args = next((call[key] for key in ("arguments", "args", "input", "server_tool_call") if key in call), None)
    return OMITTED if args is None or args == REDACTED else args


def _shown(text: Any) -> Any:
    return "" if text == REDACTED else text
