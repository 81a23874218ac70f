"""Gemini contents and responses, in the API's camelCase or the SDK's snake_case."""

import re
from typing import Any

from seatrial.formats import sse, turns
from seatrial.formats.conversation import Conversation, UnknownShape
from seatrial.formats.turns import Json, understood
from seatrial.formats.usage import read_usage
from seatrial.transcript import Usage
from seatrial.values import brief

_CAPITAL = re.compile(r"(?<=[a-z])[A-Z]")
_CALLS = {"function_call", "executable_code", "tool_call"}
_RESULTS = {"function_response", "code_execution_result", "tool_response"}
# Neither a call nor an answer, and nor is a key that ends in `_metadata`.
_SILENT = {"thought", "thought_signature", "inline_data", "file_data", "media_resolution", "media_processing"}
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")


def _fields(value: Any) -> Json:
    """One level only, since the keys of arguments and results are the user's."""
    items = value.items() if isinstance(value, dict) else ()
    return {_CAPITAL.sub(r"_\g<0>", key).lower(): item for key, item in items if item is not None}


def _candidate(body: Json) -> Json:
    candidates = body.get("candidates")
    return _fields(candidates[0]) if isinstance(candidates, list) and candidates else {}


def is_response(value: Json) -> bool:
    candidate = _candidate(value)
    if "finish_reason" in candidate or "parts" in _fields(candidate.get("content")):
        return True
    return any("block_reason" in _fields(value.get(key)) for key in ("promptFeedback", "prompt_feedback")) or (
        "candidates" in value and bool(value.keys() & {"usageMetadata", "usage_metadata"})
    )


is_event = is_response


def is_message(message: Json) -> bool:
    return "parts" in message and message.get("role") in ("user", "model", "tool", "function", None)


def is_content(parts: list[Any]) -> bool:
    """Whether the list is a response's `parts`, and not structured output."""
    found = [_fields(part) for part in parts]
    return not any("role" in part for part in found) and any(
        part.get("thought") is True or "thought_signature" in part or "args" in _fields(part.get("function_call"))
        for part in found
    )


def is_stream(items: list[Any]) -> bool:
    """Chunks look like whole responses, but only the last has a finish reason."""
    if len(items) < 2 or not all(isinstance(item, dict) and is_response(item) for item in items):
        return False
    ended = ["finish_reason" in _candidate(item) for item in items]
    return ended[-1] and not any(ended[:-1])


def read_message(message: Json, into: Conversation) -> None:
    turns.require_known_keys(message, ["parts"])
    by_model, heard = message.get("role") == "model", []
    parts = message.get("parts") or []
    if by_model:
        into.say("")
    for given in parts if isinstance(parts, list) else [parts]:
        part = _fields(given) if isinstance(given, dict) else {"text": given}
        known = {"text"} | _SILENT | _RESULTS | (_CALLS if by_model else set())
        if unknown := [key for key in part if key not in known and not key.endswith("_metadata")]:
            raise UnknownShape(f"a message has a part with the key `{unknown[0]}`")
        if part.get("text") and not by_model:
            heard.append(part["text"])
        elif part.get("text") and part.get("thought"):
            into.add(thinking=part["text"])
        elif part.get("text"):
            into.add(part["text"])
        for kind in sorted(part.keys() & _CALLS):
            _read_call(kind, _fields(part[kind]), into)
        for kind in sorted(part.keys() & _RESULTS):
            _read_result(kind, _fields(part[kind]), into)
    if heard and message.get("role") is None:
        raise UnknownShape("a message has the role None")
    if heard:
        into.hear("user", "".join(heard))


def _read_call(kind: str, call: Json, into: Conversation) -> None:
    if call.get("partial_args") or call.get("will_continue"):
        raise UnknownShape("a call's arguments come in pieces")
    into.add()
    if kind == "executable_code":
        into.call("code_execution", {key: call[key] for key in ("code", "language") if key in call}, call.get("id"))
    else:
        name = call.get("name") or call.get("tool_name") or call.get("tool_type", "").lower()
        into.call(name, call.get("args"), call.get("id"))


def _read_result(kind: str, answer: Json, into: Conversation) -> None:
    if kind == "code_execution_result":
        output, failed = answer.get("output"), answer.get("outcome") != "OUTCOME_OK"
        into.answer(output, answer.get("id"), "code_execution", turns.error_text(output, failed))
    else:
        result = answer.get("response")
        error = result.get("error") if isinstance(result, dict) else None
        into.answer(result, answer.get("id"), answer.get("name"), turns.error_text(error, error))


def history(body: Json) -> list[Json]:
    """The turns that the SDK ran by itself before this response."""
    return list(_fields(body).get("automatic_function_calling_history", ()))


def is_question(message: Json) -> bool:
    return message.get("role") == "user" and any("text" in _fields(part) for part in message.get("parts") or ())


def read_body(body: Json, into: Conversation) -> Usage:
    fields, candidate = _fields(body), _candidate(body)
    if not candidate:
        raise sse.BrokenResponse(f"the response has no candidate: {brief(_fields(fields.get('prompt_feedback')))}")
    if candidate.get("finish_reason") in _BAD_CALLS:
        raise sse.failure(candidate.get("finish_message") or candidate["finish_reason"])
    # The provider's own tools ran before the answer, and may show only in the metadata.
    content = candidate.get("content") or {}
    if not any("tool_call" in _fields(part) for part in content.get("parts") or ()):
        _read_grounding(candidate, into)
    read_message(content | {"role": "model"}, into)
    # The counts leave out the requests that the SDK made before this one.
    unseen = any(message.get("role") == "model" for message in history(body))
    return Usage() if unseen else read_usage(fields.get("usage_metadata"))


def _read_grounding(candidate: Json, into: Conversation) -> None:
    grounding = _fields(candidate.get("grounding_metadata"))
    chunks, pages = (
        grounding.get("grounding_chunks"),
        _fields(candidate.get("url_context_metadata")).get("url_metadata"),
    )
    used = [
        (name, {"queries": grounding[key]}, chunks)
        for name, key in (("google_search", "web_search_queries"), ("retrieval", "retrieval_queries"))
        if grounding.get(key)
    ]
    if pages:
        used.append(("url_context", {"urls": [_fields(page).get("retrieved_url") for page in pages]}, pages))
    if used:
        into.say("")
    for name, args, result in used:
        into.call(name, args)
        into.answer(result, name=name)


@understood()
def assemble(events: list[Json]) -> Json:
    body: Json = {}
    candidate: Json = {}
    parts: list[Json] = []
    for event in events:
        sse.require_no_error(event)
        if not is_response(event) and "usage_metadata" not in _fields(event):
            raise UnknownShape(f"the stream has the event {brief(event, 60)}")
        body |= _fields(event)
        candidate |= _candidate(event)
        for part in map(_fields, (_candidate(event).get("content") or {}).get("parts") or ()):
            if parts and "text" in part.keys() & parts[-1].keys() and part | {"text": ""} == parts[-1] | {"text": ""}:
                part["text"] = parts.pop()["text"] + part["text"]
            parts.append(part)
    if "finish_reason" not in candidate:
        raise sse.cut_short()
    return body | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}
