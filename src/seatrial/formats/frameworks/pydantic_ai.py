"""Pydantic AI results, and its lists of messages, as objects or dumped."""

from collections.abc import Sequence
from typing import Any

from seatrial.errors import AgentFailed
from seatrial.formats.conversation import Conversation, UnknownShape, arguments, split_thinking
from seatrial.formats.frameworks import common
from seatrial.formats.frameworks.common import data, failure, get, is_a
from seatrial.transcript import Transcript, Usage

_CALLS = ("tool-call", "builtin-tool-call")
_RESULTS = ("tool-return", "builtin-tool-return", "retry-prompt")
_SILENT = ("text", "thinking", "file", "compaction", "capability")


def read(reply: Any, given: Any) -> Transcript | None:
    if is_a(reply, "pydantic_ai", "StreamedRunResult", "AgentRun"):
        reply = get(reply, "result")
        if reply is None:
            raise UnknownShape("it is a run that has not finished")
    if is_a(reply, "pydantic_ai", "AgentRunResult"):
        conversation, _, usages = read_messages(reply.new_messages())
        output = split_thinking(reply.output)[1] if isinstance(reply.output, str) else reply.output
        return common.transcript_of(conversation, output, usages)
    if not (isinstance(reply, list) and reply and is_message(reply[0])):
        return None
    said = [("user", "".join(map(_prompt, get(message, "parts")))) for message in reply]
    conversation, structured, usages = read_messages(reply[common.start_of_turn(said, given) :])
    if not conversation.step:
        raise AgentFailed("it gave no reply: none of its messages is the model's")
    return common.transcript_of(conversation, conversation.output if structured is None else structured, usages)


def read_messages(messages: Sequence[Any]) -> tuple[Conversation, Any, list[Usage]]:
    """Also what the last turn handed to an output tool, and each turn's usage.

    A result's own `usage` is not used, since it may or may not include that of sub-agents.
    """
    conversation, structured, usages = Conversation(), None, []
    output_tools: set[str] = set()
    for message in messages:
        parts, by_model = get(message, "parts"), get(message, "kind") == "response"
        if by_model:
            thinking, text = split_thinking(_joined(parts, "text"))
            conversation.say(text, thinking or _joined(parts, "thinking"))
            usages.append(_usage(get(message, "usage")))
            structured = None
        for part in parts:
            kind, name = get(part, "part_kind"), get(part, "tool_name")
            if kind in _CALLS and _is_output(part):
                output_tools.add(name)
                structured = arguments(data(get(part, "args"))) if structured is None else structured
            elif kind in _CALLS:
                conversation.call(name, data(get(part, "args")), get(part, "tool_call_id"))
            elif kind in _RESULTS:
                # Before any turn, a result answers a call that an earlier run deferred.
                if name and name not in output_tools and conversation.step:
                    _read_result(part, conversation)
            elif kind == "user-prompt":
                conversation.hear("user", _prompt(part))
            elif kind == "system-prompt":
                conversation.hear("system", data(get(part, "content")))
            elif by_model and kind not in _SILENT:
                raise UnknownShape(f"a message has a part of kind {kind!r}")
    return conversation, structured, usages


def is_message(item: Any) -> bool:
    if isinstance(item, dict):
        return item.get("kind") in ("request", "response") and isinstance(item.get("parts"), list)
    return is_a(item, "pydantic_ai", "ModelRequest", "ModelResponse")


def _is_output(part: Any) -> bool:
    """Older versions do not mark the output tool, which then has only its name to go by."""
    if kind := get(part, "tool_kind"):
        return bool(kind == "output")
    return bool(get(part, "tool_name") == "final_result")


def _read_result(part: Any, into: Conversation) -> None:
    result = data(get(part, "content"))
    failed = get(part, "part_kind") == "retry-prompt" or get(part, "outcome") not in (None, "success")
    into.answer(result, get(part, "tool_call_id"), get(part, "tool_name"), failure(result) if failed else None)


def _joined(parts: Sequence[Any], kind: str) -> str:
    return "".join(data(get(part, "content") or "") for part in parts if get(part, "part_kind") == kind)


def _prompt(part: Any) -> str:
    content = get(part, "content") if get(part, "part_kind") == "user-prompt" else ""
    return "".join(data(piece) for piece in ([content] if isinstance(content, str) else content) if type(piece) is str)


def _usage(usage: Any) -> Usage:
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "output_reasoning_tokens")
    return common.usage_of(*(get(usage, name) for name in names))
