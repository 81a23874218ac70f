"""OpenAI Responses."""

import time
from collections.abc import Iterator
from typing import Any

from seatrial.formats import chat, sse, turns
from seatrial.formats.conversation import OMITTED, Conversation, UnknownShape
from seatrial.formats.turns import Json, Request, Stop, Turn, understood
from seatrial.formats.usage import read_usage, write_openai_usage
from seatrial.transcript import Usage
from seatrial.values import as_text, brief

PATH = "/responses"

_OWN_PARTS = ("input_text", "output_text", "input_image", "input_file")
_TEXTS = ("input_text", "output_text", "text", "refusal", "summary_text", "reasoning_text")
_MEDIA = ("input_image", "input_file", "input_audio")
# Calls that the provider runs, whose result is on the same item.
_HOSTED = ("mcp_call", "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call")
_CALLS = (
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
    *("tool_search_call", "clock_call", "video_metadata_call", "video_read_call", "program", "mcp_approval_request"),
)
_RESULTS = (*(f"{kind}_output" for kind in _CALLS), "tool_search_output")
# Neither a call nor an answer.
_SILENT = (
    *("mcp_list_tools", "compaction", "additional_tools", "configuration_update"),
    *("reasoning_deadline", "current_time_reminder"),
)
_OUTCOME = ("output", "outputs", "result", "results", "tools")
_NOT_ARGUMENTS = {"type", "id", "call_id", "name", "namespace", "status", "error", "caller", "created_by", *_OUTCOME}
_CUT_OFF: dict[Any, Stop] = {"content_filter": "refusal"}
_ENDS = ("response.completed", "response.incomplete", "response.failed")

write_error = chat.write_error


def is_response(value: Json) -> bool:
    items = value.get("output")
    holds_items = isinstance(items, list) and any(isinstance(item, dict) and is_item(item) for item in items)
    return value.get("object") == "response" or (holds_items and value.keys() >= {"id", "output"})


def is_event(event: Json) -> bool:
    return str(event.get("type")).startswith("response.")


def is_item(item: Json) -> bool:
    """Whether it is an item that only this format has."""
    kind, content = item.get("type"), item.get("content")
    if kind in (*_HOSTED, *_CALLS, *_RESULTS, *_SILENT, "mcp_approval_response", "item_reference"):
        return kind != "program" or "call_id" in item
    if kind == "reasoning":
        return isinstance(item.get("summary"), list)
    parts = content if isinstance(content, list) and "role" in item else ()
    own = (*_OWN_PARTS, "refusal") if kind == "message" else _OWN_PARTS
    return any(isinstance(part, dict) and part.get("type") in own for part in parts)


def read_item(item: Json, into: Conversation) -> None:
    kind = item.get("type") or ("message" if "role" in item else "item_reference")
    if kind == "message":
        _read_message(item, into)
    elif kind == "reasoning":
        for part in [*(item.get("summary") or ()), *(item.get("content") or ())] or [""]:
            into.add(thinking=turns.read_text(part, _TEXTS, ()))
    elif kind in _CALLS or kind in _HOSTED:
        _read_call(item, into)
    elif kind in _RESULTS:
        call_id = item.get("call_id") or (item.get("id") if kind == "local_shell_call_output" else None)
        _read_result(item, call_id, into, "tool_search" if kind == "tool_search_output" else item.get("name"))
    elif kind == "mcp_approval_response":
        if not item["approve"]:
            into.answer(None, item["approval_request_id"], error=item.get("reason") or "it was not approved")
    # What a request refers to was seen in an earlier response. In a reply it could be an unseen call.
    elif kind not in _SILENT and not (kind == "item_reference" and into.loose is not None):
        raise UnknownShape(f"an item has the type {kind!r}")


def _read_message(item: Json, into: Conversation) -> None:
    role, text = item["role"], turns.read_text(item["content"], _TEXTS, _MEDIA)
    if role in chat.ROLES:
        into.hear(chat.ROLES[role], text)
    elif role == "assistant":
        turns.require_known_keys(item, ["content"])
        into.add("\n\n" if text and into.speaking and into.messages[-1].text else "")
        into.add(text)
    else:
        raise UnknownShape(f"a message has the role {role!r}")


def _read_call(item: Json, into: Conversation) -> None:
    kind, approval = item["type"], item.get("approval_request_id")
    call_id = item.get("call_id") or item.get("id")
    if approval and any(call.id == approval for call in into.calls):
        call_id = approval  # Asking for approval was already counted as the call.
    else:
        into.add()
        if kind in ("function_call", "mcp_call", "mcp_approval_request"):
            into.call(item.get("name"), item.get("arguments", OMITTED), call_id)
        else:
            rest = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS and value is not None}
            args = rest["action"] if isinstance(rest.get("action"), dict) else rest.get("arguments", rest)
            into.call(item.get("name") or kind.removesuffix("_call"), args, call_id)
    if kind in _HOSTED and item.get("status") in (None, "completed", "failed", "incomplete"):
        _read_result(item, call_id, into)


def _read_result(item: Json, call_id: Any, into: Conversation, name: Any = None) -> None:
    content = next((item[key] for key in _OUTCOME if item.get(key) is not None), None)
    result = None if content is None else turns.read_result(content, _TEXTS)
    failed = item.get("error") or item.get("is_error") or item.get("status") in ("failed", "incomplete")
    into.answer(result, call_id, name, turns.error_text(item.get("error") or result, failed))


def read_body(body: Json, into: Conversation) -> Usage:
    sse.require_no_error(body)
    if body.get("status") not in (None, "completed", "incomplete"):
        raise sse.BrokenResponse(f"the response has the status {brief(body['status'], 40)}")
    into.speaking = False
    if not body["output"]:
        into.add()
    for item in body["output"]:
        read_item(item, into)
    into.speaking = False
    return read_usage(body.get("usage"))


@understood()
def read_request(body: Json) -> Request:
    history = Conversation(partial=True)
    if body.get("instructions"):
        history.hear("system", turns.read_text(body["instructions"], _TEXTS, ()))
    given = body.get("input") or []
    for item in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        read_item(item, history)
    groups = [tool["tools"] if tool.get("type") == "namespace" else [tool] for tool in body.get("tools") or ()]
    return turns.as_request(body, history, [turns.read_tool(tool) for group in groups for tool in group])


@understood()
def read_response(body: Json) -> Turn:
    said = Conversation()
    usage = read_body(body, said)
    parts = [part for item in body["output"] if item.get("type") == "message" for part in item["content"]]
    stop: Stop = "refusal" if any(isinstance(part, dict) and part["type"] == "refusal" for part in parts) else "end"
    if body.get("status") == "incomplete":
        stop = _CUT_OFF.get((body.get("incomplete_details") or {}).get("reason"), "length")
    return turns.as_turn(said, usage, body.get("model"), stop)


@understood()
def assemble(events: list[Json]) -> Json:
    for event in events:
        sse.require_no_error(event)
        if not is_event(event) and event.get("type") not in ("ping", "keepalive"):
            raise UnknownShape(f"the stream has the event {brief(event, 60)}")
    kinds = [event["type"] for event in events]
    ends = [event for event in events if event["type"] in _ENDS]
    if not ends or kinds.count("response.created") > len(ends):
        raise sse.cut_short()
    if len(ends) > 1:
        raise UnknownShape("the stream holds more than one response")
    body: Json = {"object": "response", **ends[0]["response"]}
    if "response.failed" in kinds:
        raise sse.failure(body.get("error") or "no reason was given")
    # Some servers do not repeat the items in the last event.
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    output = max(body.get("output") or [], items, key=len)
    if len(output) < kinds.count("response.output_item.added") or (
        not output and "response.output_text.delta" in kinds
    ):
        raise UnknownShape("the stream ends without the items that it began")
    return body | {"output": output}


def write_response(turn: Turn, model: str) -> Json:
    output: list[Json] = []
    calls, refused = turns.requested(turn), turn.stop == "refusal"
    if turn.thinking:
        summary = [{"type": "summary_text", "text": turn.thinking}]
        output.append({"type": "reasoning", "id": turns.new_id("rs_"), "summary": summary})
    if turn.text or refused or not calls:
        said = {"type": "output_text", "text": turn.text, "annotations": [], "logprobs": []}
        content = [{"type": "refusal", "refusal": turn.text} if refused else said]
        item = {"type": "message", "id": turns.new_id("msg_"), "status": "completed"}
        output.append(item | {"role": "assistant", "content": content})
    for call in calls:
        item = {"type": "function_call", "id": turns.new_id("fc_"), "status": "completed", "name": call.name}
        output.append(item | {"call_id": call.id or turns.new_id("call_"), "arguments": as_text(call.args)})
    return {
        "id": turns.new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "incomplete" if turn.stop == "length" else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if turn.stop == "length" else None,
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": write_openai_usage(turn.usage, "input_tokens", "output_tokens"),
    }


def write_stream(turn: Turn, model: str, request_body: Json) -> bytes:
    body = write_response(turn, model)
    opening: Json = body | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    events: list[tuple[str, Json]] = [("created", {"response": opening}), ("in_progress", {"response": opening})]
    for index, item in enumerate(body["output"]):
        events += [(kind, {"output_index": index, **fields}) for kind, fields in _item_events(item)]
    events.append((body["status"], {"response": body}))
    numbered = ({"type": f"response.{kind}", "sequence_number": n, **rest} for n, (kind, rest) in enumerate(events))
    return b"".join(map(sse.write, numbered))


def _item_events(item: Json) -> Iterator[tuple[str, Json]]:
    at: Json = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"arguments": "", "status": "in_progress"}}
        yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
        yield "function_call_arguments.done", at | {"arguments": item["arguments"], "name": item["name"]}
    else:
        field = "summary" if item["type"] == "reasoning" else "content"
        [part] = item[field]
        prefix = "reasoning_" if field == "summary" else ""
        key = "refusal" if part["type"] == "refusal" else "text"
        at[f"{field}_index"] = 0
        extra: Json = {"logprobs": []} if "logprobs" in part else {}
        yield "output_item.added", {"item": item | {field: [], "status": "in_progress"}}
        yield f"{prefix}{field}_part.added", at | {"part": part | {key: ""}}
        yield f"{prefix}{part['type']}.delta", at | extra | {"delta": part[key]}
        yield f"{prefix}{part['type']}.done", at | extra | {key: part[key]}
        yield f"{prefix}{field}_part.done", at | {"part": part}
    yield "output_item.done", {"item": item}
