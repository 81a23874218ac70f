"""Token counts as each provider spells and means them."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from seatrial.formats.conversation import UnknownShape
from seatrial.transcript import Usage
from seatrial.values import brief, is_number

_CACHE_READ = (
    *("cache_read_tokens", "cache_read_input_tokens", "input_token_details.cache_read"),
    *("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens"),
)
_CACHE_WRITE = (
    *("cache_write_tokens", "cache_creation_input_tokens", "input_token_details.cache_creation"),
    *("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens"),
)
_REASONING = (
    *("reasoning_tokens", "completion_tokens_details.reasoning_tokens", "output_token_details.reasoning"),
    *("output_tokens_details.reasoning_tokens", "output_tokens_details.thinking_tokens"),
)


def read_usage(usage: Any) -> Usage:
    if usage is None:
        return Usage()
    if usage.keys() & {"promptTokenCount", "prompt_token_count"}:
        return _read_gemini(usage)
    sent, received = _count(usage, "prompt_tokens"), _count(usage, "output_tokens", "completion_tokens")
    if sent is None and (sent := _count(usage, "input_tokens")) is not None:
        # Anthropic alone leaves the cached tokens out of the input.
        sent += sum(_count(usage, name) or 0 for name in ("cache_read_input_tokens", "cache_creation_input_tokens"))
    total = _count(usage, "total_tokens")
    if total is None and sent is not None and received is not None:
        total = sent + received
    details = [_count(usage, *names) or None for names in (_CACHE_READ, _CACHE_WRITE, _REASONING)]
    return Usage(sent, received, total, _number(usage, "cost"), *details)


def _read_gemini(usage: dict[str, Any]) -> Usage:
    """Gemini counts thinking and the prompts of its own tools apart, and leaves out a count that is zero."""
    sent = _count(usage, "promptTokenCount", "prompt_token_count")
    said = _count(usage, "candidatesTokenCount", "candidates_token_count")
    total = _count(usage, "totalTokenCount", "total_token_count")
    if sent is None or (said is None and total is None):
        return Usage(sent, None, total)
    sent += _count(usage, "toolUsePromptTokenCount", "tool_use_prompt_token_count") or 0
    thought = _count(usage, "thoughtsTokenCount", "thoughts_token_count") or None
    cached = _count(usage, "cachedContentTokenCount", "cached_content_token_count") or None
    received = (said or 0) + (thought or 0)
    return Usage(sent, received, total or sent + received, None, cached, None, thought)


def total_usage(spent: Sequence[Usage]) -> Usage:
    """Of no turns it is unknown, and not zero."""
    return reduce(add, spent) if spent else Usage()


def write_openai_usage(usage: Usage, sent: str, received: str) -> dict[str, Any]:
    """OpenAI's two formats differ only in the names of the counts. Agents add them up, so unknown is written as 0."""
    cached = {"cached_tokens": usage.cache_read_tokens or 0, "cache_write_tokens": usage.cache_write_tokens or 0}
    return {
        sent: usage.input_tokens or 0,
        received: usage.output_tokens or 0,
        "total_tokens": usage.total_tokens or (usage.input_tokens or 0) + (usage.output_tokens or 0),
        f"{sent}_details": cached,
        f"{received}_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
    }


def _count(usage: Any, *paths: str) -> int | None:
    value = _number(usage, *paths)
    return None if value is None else int(value)


def _number(usage: Any, *paths: str) -> float | None:
    for path in paths:
        group, _, name = path.rpartition(".")
        value = ((usage.get(group) or {}) if group else usage).get(name)
        if is_number(value) and 0 <= value < 1e15:
            return value
        if value is not None:
            raise UnknownShape(f"usage has {path} {brief(value)}, which is not a number of 0 or more")
    return None
