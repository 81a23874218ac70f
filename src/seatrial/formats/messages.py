"""Messages and responses of any provider, alone or in a list, as a transcript."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any

from msgspec.structs import replace

from seatrial.errors import AgentFailed
from seatrial.formats import anthropic, chat, gemini, responses
from seatrial.formats.conversation import Conversation, UnknownShape
from seatrial.formats.turns import Json
from seatrial.transcript import Transcript, Usage
from seatrial.values import brief, children

_SPEAKERS = ("assistant", "model", "ai", "tool", "function", "user", "human", "system", "developer")
_CALL_TYPES = ("function_call", "tool_use", "tool_call", "tool-call")


def read(value: Any, given: Any) -> Transcript | None:
    """None if the value is not a model's messages."""
    if isinstance(value, dict) and value.keys() == {"messages"} and _are_messages(value["messages"]):
        value = value["messages"]
    if not isinstance(value, list):
        return _read_lone([value], given) if looks_like_message(value) else None
    if anthropic.is_content(value):
        return _read_lone([{"role": "assistant", "content": value, "stop_reason": None}], given)
    if gemini.is_content(value):
        return _read_lone([{"role": "model", "parts": value}], given)
    if gemini.is_stream(value):
        return _read_lone([gemini.assemble(value)], given)
    if not _are_messages(value):
        return None
    if all(isinstance(item, dict) and responses.is_item(item) and item.get("role") != "user" for item in value):
        return _read_lone(value, given)  # One response's `output`.
    return read_all(value, given)


def holds_model_message(value: Any) -> bool:
    if isinstance(value, dict):
        by_model = value.get("role") in ("assistant", "model") or value.get("type") == "ai"
        if by_model and value.keys() & {"content", "parts", "tool_calls"}:
            return True
        if value.get("type") in _CALL_TYPES and "name" in value and value.keys() & {"arguments", "input"}:
            return True
    return any(map(holds_model_message, children(value)))


def read_all(items: list[Any], given: Any) -> Transcript:
    conversation = Conversation()
    spent = []
    for item in without_history(items, given):
        step = conversation.step
        if isinstance(item, str) and any(isinstance(other, dict) and gemini.is_message(other) for other in items):
            conversation.hear("user", item)
        elif not isinstance(item, dict):
            raise UnknownShape(f"{brief(item, 40)} stands among the messages")
        elif read_body := body_reader(item):
            _read_automatic_turns(item, given, conversation)
            spent.append(read_body(item, conversation))
        else:
            read_message(item, conversation)
            if conversation.step > step:
                spent.append(Usage())
    if not conversation.step:
        raise AgentFailed("it gave no reply: none of its messages is the assistant's")
    return Transcript(
        output=conversation.output,
        messages=tuple(conversation.messages),
        observed_calls=tuple(conversation.calls),
        usage=reduce(add, spent),
    )


def read_message(message: Json, into: Conversation) -> None:
    """Text alone is spelled alike in every format, so each message is told apart by itself."""
    if responses.is_item(message) or ("role" not in message and "type" in message):
        responses.read_item(message, into)
    elif gemini.is_message(message):
        gemini.read_message(message, into)
    elif anthropic.is_message(message):
        anthropic.read_message(message, into)
    else:
        chat.read_message(message, into)


def without_history(messages: list[Any], given: Any) -> list[Any]:
    history = given.get("messages") if isinstance(given, dict) else given
    if isinstance(history, list) and history:
        for start in range(len(messages) - len(history) + 1):
            if messages[start : start + len(history)] == history:
                return messages[:start] + messages[start + len(history) :]
    return messages


def body_reader(item: Json) -> Callable[[Json, Conversation], Usage] | None:
    for provider in (chat, anthropic, responses, gemini):
        if provider.is_response(item):
            reader: Callable[[Json, Conversation], Usage] = provider.read_body
            return reader
    return None


def _read_automatic_turns(body: Json, given: Any, into: Conversation) -> None:
    earlier = without_history(gemini.history(body), given)
    # In a chat, each response repeats the turns of those before it.
    questions = [index for index, message in enumerate(earlier) if gemini.is_question(message)]
    for message in earlier[questions[-1] if into.step and questions else 0 :]:
        gemini.read_message(message, into)


def _read_lone(items: list[Json], given: Any) -> Transcript:
    """A tool loop ends in a response with no calls, so such a response alone says nothing of what came before."""
    transcript = read_all(items, given if gemini.history(items[0]) else None)
    if transcript.observed_calls or items[0].get("tool_calls") == []:
        return transcript
    unplaced = tuple(replace(message, step=None) for message in transcript.messages)
    return replace(transcript, messages=unplaced, observed_calls=None)


def _are_messages(items: Any) -> bool:
    return isinstance(items, list) and any(map(looks_like_message, items))


def looks_like_message(item: Any) -> bool:
    """A record such as `{"name": "Ada", "role": "user"}` is structured output, not a message."""
    if not isinstance(item, dict):
        return False
    if item.keys() & {"tool_calls", "toolCalls", "tool_call_id", "function_call"} and "role" in item:
        return True
    if item.get("type") in _CALL_TYPES or responses.is_item(item) or body_reader(item):
        return True
    speakers = [item.get(key) for key in ("role", "type", "speaker", "author", "sender", "from")]
    speaks = any(isinstance(speaker, str) and speaker.lower() in _SPEAKERS for speaker in speakers)
    return item.get("role") == "assistant" or (speaks and bool(item.keys() & {"content", "parts", "text"}))
