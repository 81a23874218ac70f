"""Results of the OpenAI Agents SDK."""

from collections import defaultdict, deque
from typing import Any

from msgspec.structs import replace

from seatrial.formats.conversation import Conversation, UnknownShape, split_thinking
from seatrial.formats.frameworks import common
from seatrial.formats.frameworks.common import data, get, is_a
from seatrial.transcript import Transcript, Usage

# The SDK keeps no other sign that a tool raised.
_FAILED = "An error occurred while running the tool"
_RESULTS = ("tool_call_output_item", "handoff_output_item")


def read(reply: Any, given: Any) -> Transcript | None:
    """A result holds only its own run, so `given` is of no use."""
    if not is_a(reply, "agents", "RunResultBase"):
        return None
    if not getattr(reply, "is_complete", True):
        raise UnknownShape("it is a streamed run that has not finished. Read `stream_events()` to its end")
    results: dict[Any, deque[Any]] = defaultdict(deque)
    makers: dict[Any, deque[str]] = defaultdict(deque)
    for item in reply.new_items:
        call_id = get(item.raw_item, "call_id") or get(item.raw_item, "id")
        if item.type in _RESULTS:
            results[call_id].append(getattr(item, "output", get(item.raw_item, "output")))
        elif item.type != "tool_approval_item":
            makers[call_id].append(item.agent.name)
    first = reply.new_items[0].agent.name if reply.new_items else None
    conversation = Conversation()
    for response in reply.raw_responses:
        start = len(conversation.calls)
        read_response(response, conversation)
        for index, call in enumerate(conversation.calls[start:], start):
            if makers[call.id] and (maker := makers[call.id].popleft()) != first:
                conversation.calls[index] = replace(call, agent=maker)
            if results[call.id]:
                read_result(results[call.id].popleft(), call.id, conversation)
    output = conversation.output if reply.final_output is None else reply.final_output
    output = split_thinking(output)[1] if isinstance(output, str) else output
    # The context's own total may or may not include sub-agents.
    return common.transcript_of(conversation, output, [read_usage(each.usage) for each in reply.raw_responses])


def read_response(response: Any, into: Conversation, agent: str | None = None) -> None:
    items = data(response.output)
    parts = [part for item in items if item.get("type") == "message" for part in item["content"]]
    thinking, text = split_thinking("".join(part.get("text") or part.get("refusal") or "" for part in parts))
    thoughts = [common.reasoning_of(item) for item in items if item.get("type") == "reasoning"]
    into.say(text, thinking or "\n".join(thoughts))
    for item in items:
        if item.get("type") not in ("message", "reasoning"):
            common.read_openai_call(item, into, agent)


def read_result(result: Any, call_id: Any, into: Conversation) -> None:
    result = data(result)
    into.answer(result, call_id, error=result if isinstance(result, str) and result.startswith(_FAILED) else None)


def read_usage(usage: Any) -> Usage:
    sent, received = usage.input_tokens_details, usage.output_tokens_details
    details = get(sent, "cached_tokens"), get(sent, "cache_write_tokens"), get(received, "reasoning_tokens")
    return common.usage_of(usage.input_tokens, usage.output_tokens, *details)
