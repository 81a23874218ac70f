"""LangChain messages, as objects or dumped, and LangGraph states."""

from typing import Any

from seatrial.errors import AgentFailed
from seatrial.formats import chat
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape, split_thinking
from seatrial.formats.frameworks import common
from seatrial.formats.frameworks.common import data, failure, get, is_a
from seatrial.transcript import Message, Transcript, Usage
from seatrial.values import brief, plain

INTERRUPT = "__interrupt__"

_ROLES = {
    **dict.fromkeys(("ai", "AIMessageChunk", "assistant"), "assistant"),
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_SILENT = ("image", "image_url", "audio", "input_audio", "video", "file", "document", "text-plain", "redacted_thinking")
_STRUCTURED = "Returning structured response:"


def read(reply: Any, given: Any) -> Transcript | None:
    if is_a(reply, "langgraph", "GraphOutput"):
        state = reply.value if isinstance(reply.value, dict) else vars(reply.value)
        reply = {**state, INTERRUPT: reply.interrupts} if reply.interrupts else state
        return read(reply, given) or Transcript(output=plain(reply))
    if is_message(reply):
        return _read_one(reply)
    if _are_messages(reply):
        return _read_state({"messages": reply}, given)
    if isinstance(reply, dict) and (_are_messages(reply.get("messages")) or reply.get(INTERRUPT)):
        return _read_state(reply, given)
    return None


def read_usage(message: Any) -> Usage:
    usage = get(message, "usage_metadata") or {}
    sent, received = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    details = sent.get("cache_read"), sent.get("cache_creation"), received.get("reasoning")
    return common.usage_of(usage.get("input_tokens"), usage.get("output_tokens"), *details)


def read_message(item: Any, into: Conversation) -> Usage:
    message = _fields(item)
    if "role" not in message and "type" not in message:  # Older versions name the type only as a class.
        message |= {"type": item.get("type") if "lc" not in item else item["id"][-1].partition("Message")[0].lower()}
    _read_message(message, into)
    return read_usage(message)


def is_message(item: Any) -> bool:
    if not isinstance(item, dict):
        return is_a(item, "langchain_core", "BaseMessage")
    if item.get("type") == "constructor" and "lc" in item:
        return "messages" in item.get("id", ())
    fields = item["data"] if isinstance(item.get("data"), dict) else item
    marked = "additional_kwargs" in fields or (item.get("type") == "ai" and "tool_calls" in fields)
    return marked and "content" in fields and "type" in item


def _are_messages(items: Any) -> bool:
    return isinstance(items, (list, tuple)) and any(map(is_message, (*items[:2], *items[-2:])))


def _fields(item: Any) -> dict[str, Any]:
    """A state without a reducer keeps its messages in whatever form they were given."""
    if isinstance(item, (tuple, list)) and len(item) == 2:
        item = {"type": item[0], "content": item[1]}
    elif is_a(item, "langchain_core", "BaseMessage"):
        item = {key: value for key, value in vars(item).items() if key != "artifact"}
    fields = data(item)
    if not isinstance(fields, dict):
        raise UnknownShape(f"{brief(fields, 40)} stands among the messages")
    inner: dict[str, Any] = fields.get("kwargs") or fields.get("data") or fields
    return inner


def _role(message: dict[str, Any]) -> Any:
    named = message.get("role") or message.get("type")
    if named not in _ROLES:
        raise UnknownShape(f"a message has the role {named!r}")
    return _ROLES[named]


def _blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content") or []
    blocks = content if isinstance(content, list) else [content]
    return [block if isinstance(block, dict) else {"type": "text", "text": str(block)} for block in blocks]


def _text(message: dict[str, Any]) -> str:
    said = (block for block in _blocks(message) if block.get("type") in ("text", "output_text", "refusal"))
    return "".join(block.get("text") or block.get("refusal") or "" for block in said)


def _read_one(message: Any) -> Transcript:
    """A tool loop ends in a message with no calls, so such a message alone says nothing of what came before."""
    whole = _read_state({"messages": [message]}, None)
    if whole.observed_calls:
        return whole
    said = tuple(Message(each.role, each.text, each.thinking) for each in whole.messages)
    return Transcript(output=whole.output, messages=said, usage=whole.usage)


def _read_state(state: dict[str, Any], given: Any) -> Transcript:
    messages = [_fields(item) for item in state.get("messages") or ()]
    messages = messages[common.start_of_turn([(_role(each), _text(each)) for each in messages], given) :]
    conversation, usages = Conversation(), []
    for message in messages:
        # Before any turn, a result answers a call that an interrupt left open in an earlier one.
        if (role := _role(message)) != "tool" or conversation.step:
            _read_message(message, conversation)
        if role == "assistant":
            usages.append(read_usage(message))
    output = _take_structured(state, conversation)
    if interrupts := [get(each, "value") for each in state.get(INTERRUPT) or ()]:
        output = data(interrupts[0] if len(interrupts) == 1 else interrupts)
    elif output is None and messages and _role(messages[-1]) == "tool":
        output = _result(messages[-1])  # A `return_direct` tool has the last word.
    if conversation.step:
        return common.transcript_of(conversation, conversation.output if output is None else output, usages)
    rest = {key: value for key, value in state.items() if key != "messages"}
    if output is None and not rest:
        raise AgentFailed("it gave no reply: none of its messages is the assistant's")
    return Transcript(output=plain(rest if output is None else output))


def _read_message(message: dict[str, Any], into: Conversation) -> None:
    role = _role(message)
    if role == "assistant":
        _read_turn(message, into)
    elif role == "tool":
        result = _result(message)
        error = failure(result) if message.get("status") == "error" else None
        into.answer(result, message.get("tool_call_id"), message.get("name"), error)
    else:
        into.hear(role, _text(message))


def _result(message: dict[str, Any]) -> Any:
    only_text = all(block.get("type") == "text" for block in _blocks(message))
    return _text(message) if only_text else message["content"]


def _take_structured(state: dict[str, Any], conversation: Conversation) -> Any:
    """The structured output, if any. The calls by which the model handed it over are removed."""
    structured = state.get("structured_response")
    schema = None if structured is None or isinstance(structured, dict) else type(structured).__name__
    for call in conversation.calls:
        announced = isinstance(call.result, str) and call.result.startswith(_STRUCTURED)
        if call.step == conversation.step and (announced or call.name == schema):
            conversation.calls = [other for other in conversation.calls if other.name != call.name]
            return call.args if structured is None else structured
    return state.get("output") if structured is None else structured


def _read_turn(message: dict[str, Any], into: Conversation) -> None:
    if "type" not in message:
        chat.read_message(message, into)
        return
    extra, blocks = message.get("additional_kwargs") or {}, _blocks(message)
    thinking, text = split_thinking(_text(message))
    thoughts = [common.reasoning_of(block) for block in blocks if block.get("type") in ("thinking", "reasoning")]
    thinking = "\n".join(filter(None, [thinking, *thoughts, extra.get("reasoning_content")]))
    into.say(text or extra.get("refusal") or "", thinking)
    calls = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]
    # Older versions keep the calls only as the provider sent them.
    calls = calls or [
        {"id": call.get("id"), "name": call["function"]["name"], "args": call["function"].get("arguments", OMITTED)}
        for call in extra.get("tool_calls") or ()
    ]
    for block in [*blocks, *(extra.get("tool_outputs") or ())]:
        call_id = block.get("call_id") or block.get("id")
        if call_id is None or all(call.get("id") != call_id for call in calls):
            _read_block(block, into)
    for call in calls:
        into.call(call.get("name"), call.get("args", OMITTED), call.get("id"))
    if not calls and (function := extra.get("function_call")):
        into.call(function.get("name"), function.get("arguments", OMITTED))


def _read_block(block: dict[str, Any], into: Conversation) -> None:
    """Tools that the provider runs show only in the content."""
    kind = str(block.get("type"))
    if kind.endswith(("tool_use", "server_tool_call")) or kind == "tool_call":
        into.call(block.get("name"), block.get("input", block.get("args", OMITTED)), block.get("id"))
    elif kind.endswith("_tool_result"):
        result = block.get("content", block.get("output"))
        failed = block.get("is_error") or block.get("status") == "error" or get(result, "error_code")
        call_id = block.get("tool_use_id") or block.get("tool_call_id")
        into.answer(result, call_id, error=failure(result) if failed else None)
    elif kind not in ("text", "output_text", "refusal", "thinking", "reasoning", *_SILENT):
        common.read_openai_call(block, into)
