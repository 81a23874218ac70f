"""Whatever an agent returned, as a transcript."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from seatrial.errors import AgentFailed, CannotEvaluate, describe, suggestion
from seatrial.formats import chat
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape, arguments, split_thinking
from seatrial.transcript import Call, Message, Reply, Transcript, Usage
from seatrial.values import brief, children, is_number, plain, valid_text

_SPEAKERS = ("assistant", "model", "ai", "tool", "function", "user", "human", "system", "developer")
_CALL_KEYS = ("name", "args", "result", "error", "agent", "step", "arguments", "id", "returned_at", "type")


def read_reply(reply: Any, given: Any = None) -> Transcript:
    """`given` is the agent's input: messages that the reply only repeats from it are not the agent's doing."""
    if isinstance(reply, str):
        return _read_text(plain(reply))
    if reply is None:
        raise AgentFailed("it gave no reply. Return its answer, even where only the state is checked")
    try:
        return _read(reply, given)
    except (UnknownShape, AttributeError, KeyError, TypeError, ValueError) as error:
        problem = str(error) if isinstance(error, UnknownShape | TypeError) else describe(error)
        advice = "Return text, a JSON value, chat messages or `seatrial.Reply(output, calls=[...])`"
        raise CannotEvaluate(valid_text(f"its reply is not understood: {problem}. {advice}")) from None


def _read(reply: Any, given: Any, named_output: bool = False) -> Transcript:
    if isinstance(reply, Reply):
        return _read_explicit(asdict(reply), given)
    if isinstance(reply, Mapping) and "output" in reply and isinstance(reply.get("calls"), list | tuple):
        return _read_explicit(reply, given)
    if isinstance(reply, bytes):
        return _read_text(reply.decode(errors="backslashreplace"))
    value = plain(reply)
    if isinstance(value, str):
        return _read_text(value)
    if isinstance(value, dict) and isinstance(value.get("choices"), list):
        choices: list[Any] = [choice.get("message") for choice in value["choices"][:1] if isinstance(choice, dict)]
        if _are_messages(choices):
            return replace(_read_last_message(choices[0]), usage=read_usage(value.get("usage")))
    if isinstance(value, dict) and value.keys() == {"messages"} and _are_messages(value["messages"]):
        return _read_messages(value["messages"], given)
    if _are_messages(value):
        return _read_messages(value, given)
    if _looks_like_message(value):
        return _read_last_message(value)
    if not named_output and _holds_model_message(value):
        # As structured output, the question, the thinking and the tools' results would all count as the answer.
        raise UnknownShape("it holds a model's messages in a form that is not known")
    return Transcript(output=value)


def _read_text(text: str) -> Transcript:
    thinking, answer = split_thinking(text)
    return Transcript(output=answer, messages=(Message("assistant", answer, thinking),) if thinking else ())


def _read_last_message(message: dict[str, Any]) -> Transcript:
    """A tool loop ends in a message with no calls, so such a message alone says nothing of what came before."""
    transcript = _read_messages([message], None)
    if transcript.observed_calls or message.get("tool_calls") == []:
        return transcript
    return Transcript(output=transcript.output, messages=(replace(transcript.messages[0], step=None),))


def _holds_model_message(value: Any) -> bool:
    by_model = isinstance(value, dict) and (value.get("role") in ("assistant", "model") or value.get("type") == "ai")
    if by_model and value.keys() & {"content", "parts", "tool_calls"}:
        return True
    return any(map(_holds_model_message, children(value)))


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
                return messages[:start] + messages[start + len(history) :]
    return messages


def _read_explicit(reply: Mapping[str, Any], given: Any) -> Transcript:
    output, calls, sources = reply["output"], reply.get("calls"), reply.get("sources")
    inner = Transcript() if output is None else _read(output, given, named_output=True)
    if isinstance(calls, Mapping | str):
        raise UnknownShape("`calls` is not a list")
    listed = None if calls is None else _read_calls(list(calls))
    if listed:
        _require_listed(inner.observed_calls or (), listed)
    cited = None if sources is None else plain([sources] if isinstance(sources, str) else list(sources))
    return replace(
        inner,
        observed_calls=listed or inner.observed_calls or (listed if calls is not None else inner.observed_calls),
        sources=None if cited is None else tuple(cited),
        usage=inner.usage if reply.get("usage") is None else read_usage(plain(reply["usage"])),
    )


def _require_listed(shown: tuple[Call, ...], listed: tuple[Call, ...]) -> None:
    rest = [(call.name, call.args) for call in listed]
    for call in shown:
        if (call.name, call.args) not in rest:
            raise UnknownShape(f"`calls` leaves out {call}, which its messages show")
        rest.remove((call.name, call.args))


def _read_calls(calls: list[Any]) -> tuple[Call, ...]:
    """Without steps, each listed call follows the one before it."""
    records = [plain(call, lenient=True) for call in calls]
    for fields in records:
        if not isinstance(fields, dict) or not isinstance(fields.get("name"), str) or not fields["name"]:
            raise UnknownShape(f'the call {brief(fields, 60)} is not like {{"name": ..., "args": {{...}}}}')
    has_steps = any("step" in fields for fields in records)
    for position, (call, fields) in enumerate(zip(calls, records, strict=True), 1):
        if isinstance(call, Call):  # Its JSON form leaves out the defaults.
            fields["step"] = call.step
            if fields.pop("args_observed", True):
                fields.setdefault("args", {})
        if not has_steps:
            fields["step"] = position
    return tuple(map(_read_call, records))


def _read_call(fields: dict[str, Any]) -> Call:
    # Arguments, a failure or a sub-agent's calls under another name would go unseen, and a check would pass.
    for key in fields:
        if key not in _CALL_KEYS:
            raise UnknownShape(f"a call has the key `{key}`. {suggestion(key, _CALL_KEYS[:6])}".rstrip(".?"))
    step = fields.get("step")
    returned_at = fields.get("returned_at", step)
    if type(step) is not int or not (returned_at is None or (type(returned_at) is int and returned_at >= step)):
        raise UnknownShape("give every call a whole number as its `step` and no earlier `returned_at`, or give none")
    args = fields.get("args", fields.get("arguments", OMITTED))
    return Call(
        fields["name"],
        arguments(args),
        fields.get("result"),
        str(fields["error"]) if fields.get("error") else None,
        step=step,
        returned_at=returned_at,
        agent=str(fields["agent"]) if fields.get("agent") else None,
        args_observed=args is not OMITTED,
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
