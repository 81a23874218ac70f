"""Whatever an agent returned, as a transcript."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from seatrial.errors import AgentFailed, CannotEvaluate, describe, suggestion
from seatrial.formats import chat
from seatrial.formats.conversation import Conversation, UnknownShape, arguments
from seatrial.transcript import Call, Reply, Transcript, Usage
from seatrial.values import brief, is_number, plain, valid_text

_SPEAKERS = ("assistant", "model", "ai", "tool", "function", "user", "human", "system", "developer")
_CALL_KEYS = ("name", "args", "arguments", "result", "error", "agent", "id", "step", "returned_at", "type")


def read_reply(reply: Any, given: Any = None) -> Transcript:
    """`given` is the agent's input: messages that the reply only repeats from it are not the agent's doing."""
    if isinstance(reply, str):
        return Transcript(output=plain(reply))
    if reply is None:
        raise AgentFailed("it gave no reply. Return its answer, even where only the state is checked")
    try:
        return _read(reply, given)
    except (UnknownShape, AttributeError, KeyError, TypeError, ValueError) as error:
        problem = str(error) if isinstance(error, UnknownShape | TypeError) else describe(error)
        advice = "Return text, a JSON value, chat messages or `seatrial.Reply(output, calls=[...])`"
        raise CannotEvaluate(valid_text(f"its reply is not understood: {problem}. {advice}")) from None


def _read(reply: Any, given: Any) -> Transcript:
    if isinstance(reply, Reply):
        return _read_explicit(asdict(reply), given)
    if isinstance(reply, Mapping) and "output" in reply and isinstance(reply.get("calls"), list | tuple):
        return _read_explicit(reply, given)
    if isinstance(reply, bytes):
        return Transcript(output=reply.decode(errors="backslashreplace"))
    value = plain(reply)
    if isinstance(value, dict) and isinstance(value.get("choices"), list):
        choices = [choice.get("message") for choice in value["choices"][:1] if isinstance(choice, dict)]
        if _are_messages(choices):
            return replace(_read_messages(choices, given), usage=read_usage(value.get("usage")))
    if isinstance(value, dict) and value.keys() == {"messages"} and _are_messages(value["messages"]):
        return _read_messages(value["messages"], given)
    messages = value if isinstance(value, list) else [value]
    return _read_messages(messages, given) if _are_messages(messages) else Transcript(output=value)


def _are_messages(items: Any) -> bool:
    return isinstance(items, list) and any(map(_looks_like_message, items))


def _looks_like_message(item: Any) -> bool:
    """A record such as `{"name": "Ada", "role": "user"}` is structured output, not a message."""
    if not isinstance(item, dict):
        return False
    if item.keys() & {"tool_calls", "toolCalls", "tool_call_id", "function_call"} and "role" in item:
        return True
    if item.get("type") in ("function_call", "tool_use", "tool_call", "tool-call"):
        return True
    speakers = [item.get(key) for key in ("role", "type", "speaker", "author", "sender", "from")]
    speaks = any(isinstance(speaker, str) and speaker.lower() in _SPEAKERS for speaker in speakers)
    return item.get("role") == "assistant" or (speaks and bool(item.keys() & {"content", "parts", "text"}))


def _read_messages(messages: list[Any], given: Any) -> Transcript:
    conversation = Conversation()
    for message in _without_history(messages, given):
        if not isinstance(message, dict):
            raise UnknownShape(f"{brief(message, 40)} stands among the messages")
        chat.read_message(message, conversation)
    if not conversation.step:
        raise AgentFailed("it gave no reply: none of its messages is the assistant's")
    return Transcript(
        output=conversation.output,
        messages=tuple(conversation.messages),
        observed_calls=tuple(conversation.calls),
    )


def _without_history(messages: list[Any], given: Any) -> list[Any]:
    history = given.get("messages") if isinstance(given, dict) else given
    if isinstance(history, list) and history:
        for start in range(len(messages) - len(history) + 1):
            if messages[start : start + len(history)] == history:
                return messages[start + len(history) :]
    return messages


def _read_explicit(reply: Mapping[str, Any], given: Any) -> Transcript:
    output, calls, sources = reply["output"], reply.get("calls"), reply.get("sources")
    inner = Transcript() if output is None else _read(output, given)
    if isinstance(calls, Mapping | str):
        raise UnknownShape("`calls` is not a list")
    listed = None if calls is None else tuple(_read_call(call, step) for step, call in enumerate(calls, 1))
    cited = None if sources is None else plain([sources] if isinstance(sources, str) else list(sources))
    return replace(
        inner,
        observed_calls=listed or inner.observed_calls or (listed if calls is not None else inner.observed_calls),
        sources=None if cited is None else tuple(cited),
        usage=inner.usage if reply.get("usage") is None else read_usage(plain(reply["usage"])),
    )


def _read_call(call: Any, step: int) -> Call:
    """A listed call follows the one before it, and has returned unless it has an `error`."""
    fields = plain(call, lenient=True)
    if not isinstance(fields, dict) or not isinstance(fields.get("name"), str):
        raise UnknownShape(f'the call {brief(fields, 60)} is not like {{"name": ..., "args": {{...}}}}')
    if not fields.keys() & {"args", "arguments"}:
        # Arguments under another name would go unseen, and a check that forbids them would pass.
        for key in fields.keys() - _CALL_KEYS:
            raise UnknownShape(f"a call has `{key}` and no `args`. {suggestion(key, _CALL_KEYS[:6])}".rstrip("."))
    return Call(
        fields["name"],
        arguments(fields.get("args", fields.get("arguments"))),
        fields.get("result"),
        str(fields["error"]) if fields.get("error") else None,
        step=step,
        returned_at=step,
        agent=str(fields["agent"]) if fields.get("agent") else None,
    )


def read_usage(usage: Any) -> Usage:
    if usage is None:
        return Usage()

    def number(*names: str) -> Any:
        value = next((usage[name] for name in names if usage.get(name) is not None), None)
        if value is not None and not (is_number(value) and 0 <= value < 1e15):
            raise UnknownShape(f"usage has {names[0]} {brief(value)}, which is not a number of 0 or more")
        return value if value is None or names[0] == "cost" else int(value)

    sent, received = number("input_tokens", "prompt_tokens"), number("output_tokens", "completion_tokens")
    total = number("total_tokens")
    if total is None and None not in (sent, received):
        total = sent + received
    return Usage(sent, received, total, number("cost"))
