"""A model on loopback that speaks Chat Completions, Responses and Anthropic Messages, plain and streamed.

It shares no code with seatrial. A script is a list of turns, and is chosen by the last user message: the first
key of `scripts` that occurs in it. The turn is the number of model turns since that message, so the server
keeps no state and any number of conversations may be in flight.

    with ModelServer({"weather": [Turn(calls=[("forecast", {"city": "Oslo"})]), Turn("Rain")]}) as server:
        project.run(env=server.env)
"""

import json
import sys
import threading
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Turn:
    """`calls` are (name, arguments); arguments that are text are sent as they are. `usage` may be None."""

    text: str = ""
    calls: list = field(default_factory=list)
    thinking: str = ""
    usage: tuple | None = (10, 5)


@dataclass
class Raw:
    """An answer as it goes on the wire. Its `chunks` are sent one by one, and if it is `cut` it has no proper end."""

    chunks: Iterable[bytes]
    content_type: str = "text/event-stream"
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False


@dataclass
class Request:
    """`api` is "chat", "responses" or "anthropic". The names of the headers are in lower case."""

    api: str | None
    path: str
    headers: dict
    body: dict

    @property
    def said(self):
        """Each (role, text) of the conversation. A tool's result has the role "tool"."""
        items = self.body.get("messages", self.body.get("input", []))
        return [("user", items)] if isinstance(items, str) else [_said(item) for item in items]

    @property
    def question(self):
        return next((text for role, text in reversed(self.said) if role == "user"), "")

    @property
    def turn(self):
        roles = [role for role, _ in self.said]
        since = roles[max((i for i, role in enumerate(roles) if role == "user"), default=0) :]
        return sum(role == "assistant" != before for before, role in zip([None, *since], since, strict=False))


def _said(item):
    content = item.get("content") or item.get("output") or ""
    blocks = [{"text": content}] if isinstance(content, str) else content
    text = "".join(block.get("text", "") for block in blocks)
    if item.get("type") == "function_call_output" or any(block.get("type") == "tool_result" for block in blocks):
        return "tool", text
    return item.get("role", "assistant"), text


class ModelServer:
    """`scripts` may also be a function from a `Request` to a `Turn`. A status or a `Raw` may stand for a turn."""

    def __init__(self, scripts):
        self.scripts = scripts
        self.requests = []
        self._refusals = []
        self._lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    @property
    def env(self):
        """Points the SDKs here, and turns off what would call home."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "test-openai-key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test-anthropic-key",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "LANGSMITH_TRACING": "false",
            "NO_PROXY": "127.0.0.1",
        }

    def refuse(self, *statuses, headers=None, body=None):
        """Answers the next requests with these statuses, one each."""
        with self._lock:
            self._refusals += [(status, headers or {}, body) for status in statuses]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def choose(self, request):
        """A turn, or a status with its headers and body."""
        with self._lock:
            self.requests.append(request)
            if self._refusals:
                return self._refusals.pop(0)
        if request.api is None and not callable(self.scripts):
            return 404, {}, None
        if callable(self.scripts):
            turn = self.scripts(request)
        else:
            script = next((turns for key, turns in self.scripts.items() if key in request.question), [])
            if request.turn >= len(script):
                return 400, {}, _error(400, f"no turn {request.turn} is scripted for {request.question!r}")
            turn = script[request.turn]
        return (turn, {}, None) if isinstance(turn, int) else turn


class _Http(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *args):
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up.
            super().handle_error(*args)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        ending = self.path.partition("?")[0].rpartition("/")[2]
        api = {"completions": "chat", "responses": "responses", "messages": "anthropic"}.get(ending)
        request = Request(api, self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        turn = self.server.model.choose(request)
        if isinstance(turn, Raw):
            self._send_raw(turn)
            return
        if isinstance(turn, tuple):
            status, headers, error = turn
            self._send(status, json.dumps(error or _error(status, f"scripted status {status}")), headers)
            return
        calls = [(f"call_{len(request.said)}_{i}", name, args) for i, (name, args) in enumerate(turn.calls)]
        whole, events = {"chat": _chat, "responses": _responses, "anthropic": _anthropic}[api](body, turn, calls)
        if not body.get("stream"):
            self._send(200, json.dumps(whole), {})
        elif api == "chat":
            lines = [f"data: {json.dumps(event)}\n\n" for event in events]
            self._send(200, "".join(lines) + "data: [DONE]\n\n", {"Content-Type": "text/event-stream"})
        else:
            lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]
            self._send(200, "".join(lines), {"Content-Type": "text/event-stream"})

    def _send(self, status, text, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(text), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def _send_raw(self, raw):
        self.send_response(raw.status)
        for name, value in {"Content-Type": raw.content_type, "Transfer-Encoding": "chunked", **raw.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in raw.chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.close_connection |= raw.cut
        self.wfile.write(b"" if raw.cut else b"0\r\n\r\n")

    def log_message(self, *_):
        pass


def _error(status, message):
    kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
    return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}


def _id(prefix):
    """LangGraph takes a message with an earlier one's id for its replacement."""
    return prefix + uuid.uuid4().hex


def _text(args):
    return args if isinstance(args, str) else json.dumps(args)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _chat(body, turn, calls):
    head = {"id": _id("chatcmpl-"), "created": 1, "model": body.get("model")}
    message = {"role": "assistant", "content": turn.text or None}
    deltas = [{"role": "assistant"}]
    if turn.thinking:
        message["reasoning_content"] = turn.thinking
        deltas.append({"reasoning_content": turn.thinking})
    deltas += [{"content": half} for half in _halves(turn.text)]
    for index, (id, name, args) in enumerate(calls):
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": _text(args)}}
        message.setdefault("tool_calls", []).append(call)
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": ""}}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": half}}]} for half in _halves(_text(args))]
    reason = "tool_calls" if calls else "stop"
    whole = {
        **head,
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
    head["object"] = "chat.completion.chunk"
    events = [{**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
    if turn.usage:
        sent, received = turn.usage
        whole["usage"] = {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received}
        if (body.get("stream_options") or {}).get("include_usage"):
            events.append({**head, "choices": [], "usage": whole["usage"]})
    return whole, events


def _responses(body, turn, calls):
    whole = {"id": _id("resp_"), "object": "response", "created_at": 1, "model": body.get("model"), "output": []}
    whole |= {"status": "in_progress", "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events, items = [{"type": "response.created", "response": whole}], []

    def add(item, empty, *steps):
        place = {"output_index": len(items)}
        events.append({"type": "response.output_item.added", **place, "item": item | empty})
        events.extend({"type": f"response.{kind}", **place, "item_id": item["id"], **rest} for kind, rest in steps)
        events.append({"type": "response.output_item.done", **place, "item": item})
        items.append(item)

    if turn.thinking:
        add({"type": "reasoning", "id": _id("rs_"), "summary": [{"type": "summary_text", "text": turn.thinking}]}, {})
    if turn.text:
        part, at = {"type": "output_text", "text": turn.text, "annotations": []}, {"content_index": 0}
        add(
            {"type": "message", "id": _id("msg_"), "role": "assistant", "status": "completed", "content": [part]},
            {"content": [], "status": "in_progress"},
            ("content_part.added", {**at, "part": part | {"text": ""}}),
            *[("output_text.delta", {**at, "delta": half, "logprobs": []}) for half in _halves(turn.text)],
            ("output_text.done", {**at, "text": turn.text, "logprobs": []}),
            ("content_part.done", {**at, "part": part}),
        )
    for id, name, args in calls:
        add(
            {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": _text(args)},
            {"arguments": ""},
            *[("function_call_arguments.delta", {"delta": half}) for half in _halves(_text(args))],
            ("function_call_arguments.done", {"name": name, "arguments": _text(args)}),
        )
    whole = whole | {"status": "completed", "output": items}
    if turn.usage:
        sent, received = turn.usage
        whole["usage"] = {
            "input_tokens": sent,
            "output_tokens": received,
            "total_tokens": sent + received,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(body, turn, calls):
    sent, received = turn.usage or (0, 0)
    start = {"id": _id("msg_"), "type": "message", "role": "assistant", "model": body.get("model"), "content": []}
    start |= {"stop_reason": None, "stop_sequence": None, "usage": {"input_tokens": sent, "output_tokens": 1}}
    events, blocks = [{"type": "message_start", "message": start}], []

    def add(block, empty, kind, key, text):
        at = {"index": len(blocks)}
        events.append({"type": "content_block_start", **at, "content_block": block | empty})
        events.extend({"type": "content_block_delta", **at, "delta": {"type": kind, key: h}} for h in _halves(text))
        events.append({"type": "content_block_stop", **at})
        blocks.append(block)

    if turn.thinking:
        block = {"type": "thinking", "thinking": turn.thinking, "signature": "signed"}
        add(block, {"thinking": ""}, "thinking_delta", "thinking", turn.thinking)
    if turn.text:
        add({"type": "text", "text": turn.text}, {"text": ""}, "text_delta", "text", turn.text)
    for id, name, args in calls:
        block = {"type": "tool_use", "id": id, "name": name, "input": args}
        add(block, {"input": {}}, "input_json_delta", "partial_json", _text(args))
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    events += [{"type": "message_delta", "delta": stop, "usage": {"output_tokens": received}}, {"type": "message_stop"}]
    return start | stop | {"content": blocks, "usage": {"input_tokens": sent, "output_tokens": received}}, events
