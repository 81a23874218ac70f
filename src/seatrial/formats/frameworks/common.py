"""What the frameworks' readers share."""

from collections.abc import Mapping, Sequence
from typing import Any

from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape
from seatrial.formats.usage import total_usage
from seatrial.transcript import Transcript, Usage
from seatrial.values import as_text, plain, valid_text

_NOT_CALLS = ("mcp_list_tools", "compaction", "tool_search_output", "shell_call_output")


def is_a(value: Any, package: str, *names: str) -> bool:
    """`isinstance`, without importing the package."""
    return any(kind.__name__ in names and kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def get(record: Any, key: str) -> Any:
    """A field of an object, or of its dumped form."""
    return record.get(key) if isinstance(record, Mapping) else getattr(record, key, None)


def data(value: Any) -> Any:
    return plain(value, lenient=True)


def usage_of(sent: Any, received: Any, read: Any = None, written: Any = None, reasoning: Any = None) -> Usage:
    """Frameworks put zeros where the provider reported nothing."""
    if not sent or received is None:
        return Usage()
    return Usage(sent, received, sent + received, None, read or None, written or None, reasoning or None)


def failure(result: Any) -> str:
    return ("" if result is None else as_text(result)) or "the tool failed"


def transcript_of(conversation: Conversation, output: Any, usages: Sequence[Usage]) -> Transcript:
    return Transcript(
        output=plain(output),
        messages=tuple(conversation.messages),
        observed_calls=tuple(conversation.calls),
        usage=total_usage(usages),
    )


def start_of_turn(said: Sequence[tuple[str, str]], given: Any) -> int:
    """How many of these (role, text) messages only repeat the input, or came before it."""
    asked = given.get("messages") if isinstance(given, dict) else given
    if isinstance(asked, list) and asked and all(isinstance(item, dict) for item in asked):
        contents = [item.get("content") or "" for item in asked]
        for end in range(len(said), len(asked) - 1, -1):
            pairs = zip(contents, said[end - len(asked) : end], strict=True)
            if said[end - 1][0] == "user" and all(not isinstance(a, str) or a == b for a, (_, b) in pairs):
                return end
    text = valid_text(as_text(given if asked is None else asked))
    questions = [(end, words) for end, (role, words) in enumerate(said, 1) if role == "user"]
    if same := [end for end, words in questions if words == text]:
        return same[-1]
    return next((end for end, words in questions if text in words), 0)


def read_openai_call(item: dict[str, Any], into: Conversation, agent: str | None = None) -> None:
    """An item of the Responses API that is neither text nor reasoning. Hosted tools carry their own results."""
    kind, call_id = str(item.get("type")), item.get("call_id") or item.get("id")
    if kind in ("function_call", "mcp_call", "mcp_approval_request"):
        into.call(item.get("name"), item.get("arguments", OMITTED), call_id, agent)
    elif kind == "custom_tool_call":
        into.call(item.get("name"), {"input": item.get("input")}, call_id, agent)
    elif kind.endswith("_call"):
        args = {key: item[key] for key in ("queries", "code", "operation", "actions") if item.get(key) is not None}
        into.call(kind.removesuffix("_call"), item.get("action") or args or OMITTED, call_id, agent)
    elif kind not in _NOT_CALLS:
        raise UnknownShape(f"a message has a part of type {kind!r}")
    if kind.endswith("_call") and not item.get("call_id"):
        result = item.get("output") or item.get("outputs") or item.get("results")
        failed = item.get("error") or item.get("status") == "failed"
        into.answer(result, call_id, error=failure(item.get("error")) if failed else None)


def reasoning_of(block: dict[str, Any]) -> str:
    parts = [*(block.get("summary") or ()), *(block.get("content") or ())]
    return str(block.get("thinking") or block.get("reasoning") or "\n".join(part["text"] for part in parts))
