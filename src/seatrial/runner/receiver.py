"""Receives OTLP on loopback during a run, and hands each trial's worker the transcript of its trace.

It runs beside the run and not in a worker, since an HTTP agent exports to one port whichever worker called it.
"""

import asyncio
import os
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from aiohttp import web
from msgspec import Struct, field

from seatrial.errors import Refusal
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces.otlp import spans_of
from seatrial.formats.traces.spans import Span
from seatrial.formats.traces.transcripts import transcript_of
from seatrial.host.http import MAX_REQUEST_BYTES
from seatrial.suite.model import Suite
from seatrial.values import count, encode
from seatrial.world.tracing import OUR_SPAN, Collected, Receiving

_OTLP_PORT = 4318

# An exporter with more than one batch to send sends the next within this long.
_QUIET = 0.1

_receivers: WeakValueDictionary[int, Receiver] = WeakValueDictionary()


@contextmanager
def receiving(suite: Suite) -> Iterator[Receiving]:
    """Sessions that want the same port share one receiver."""
    assert suite.traces
    place = suite.source.place(["traces"])
    kinds = set(suite.agent) & {"http", "command"} if isinstance(suite.agent, dict) else set()
    if not kinds:
        raise Refusal(f"{place}: `traces` is for an HTTP or command agent. Return this one's messages, or set `tap`")
    port = suite.traces.port or (_OTLP_PORT if "http" in kinds else 0)
    try:
        receiver = _receivers.get(port)
        receiver = _receivers[port] = receiver if receiver and receiver.users else Receiver(port)
    except OSError as error:
        mend = "Stop what listens there, or set `traces: {port: N}` and point the agent's exporter at that"
        raise Refusal(f"{place}: traces cannot be received on port {port}: {error.strerror}. {mend}") from None
    receiver.users += 1
    try:
        yield Receiving(receiver.url, receiver.prefix, receiver.key, suite.traces.wait)
    finally:
        receiver.users -= 1
        if not receiver.users:
            receiver.close()


class _Trace(Struct):
    """One that came to its `own_endpoint` is from a program, which has sent all by the time that it exits."""

    spans: list[Span] = field(default_factory=list)
    size: float = 0.0
    heard: float = 0.0
    own_endpoint: bool = False
    problem: str | None = None

    def missing(self) -> int:
        """A span ends after its children, so with these all in, nothing under them is still to come."""
        ids = {span.id for span in self.spans if span.end} | {None, OUR_SPAN}
        return len(({span.parent for span in self.spans} | {span.id for span in self.spans}) - ids)


class Receiver:
    def __init__(self, port: int) -> None:
        listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.prefix, self.key, self.users = os.urandom(8).hex(), os.urandom(16).hex(), 0
        self._traces: dict[str, _Trace] = defaultdict(_Trace)
        self._heard = 0.0
        self._unreadable: tuple[float, str] = 0.0, ""
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = asyncio.run_coroutine_threadsafe(self._serve(listener), self._loop).result()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, listener: socket.socket) -> web.AppRunner:
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_post("/v1/{signal}", self._export)
        application.router.add_post("/{trace}/v1/{signal}", self._export)
        application.router.add_get("/{trace}", self._collect)
        # `spans_of` unzips, and stops at the limit. aiohttp would go on unzipping the rest in order to discard it.
        runner = web.AppRunner(
            application, access_log=None, shutdown_timeout=_QUIET, handler_cancellation=True, auto_decompress=False
        )
        await runner.setup()
        await web.SockSite(runner, listener).start()
        return runner

    async def _export(self, request: web.Request) -> web.Response:
        signal, own = request.match_info["signal"], request.match_info.get("trace")
        try:
            data = await request.read()
            spans = spans_of(data, request.content_type, logs=signal == "logs") if signal != "metrics" else []
        except (UnknownShape, Refusal, web.HTTPRequestEntityTooLarge, web.RequestPayloadError) as error:
            is_too_large = isinstance(error, web.HTTPException)
            cause = f"it is over {MAX_REQUEST_BYTES // 10**6} MB" if is_too_large else error
            problem = f"an export of spans could not be read: {cause}"
            if own:
                self._traces[own].problem = problem
            else:
                self._unreadable = time.time(), problem
            return web.Response(status=413 if is_too_large else 400, text=problem)
        self._heard = time.time() if signal == "traces" and not own else self._heard
        for span in spans:
            if (name := own or span.trace).startswith(self.prefix):
                trace = self._traces[name]
                trace.size += len(data) / len(spans)
                trace.heard, trace.own_endpoint = time.time(), bool(own)
                if trace.size > MAX_REQUEST_BYTES:
                    trace.problem = f"its trace is larger than the limit of {MAX_REQUEST_BYTES // 10**6} MB"
                else:
                    trace.spans.append(span)
        return web.Response(body=b"{}" if "json" in request.content_type else b"", content_type=request.content_type)

    async def _collect(self, request: web.Request) -> web.Response:
        if request.query.get("key") != self.key:
            raise web.HTTPNotFound
        name, wait, replied = request.match_info["trace"], float(request.query["wait"]), time.time()
        try:
            while time.time() < replied + wait and not self._is_whole(self._traces[name], replied):
                await asyncio.sleep(_QUIET / 5)
            return web.Response(body=encode(self._collected(self._traces[name], wait, replied)))
        finally:
            self._traces.pop(name, None)

    def _is_whole(self, trace: _Trace, replied: float) -> bool:
        if trace.problem or not trace.spans or trace.missing():
            return bool(trace.problem)
        # Spans that end before the reply may be followed by others, until the exporter has had another turn.
        is_flushed = self._heard > replied or max(span.end for span in trace.spans) / 1e9 > replied - _QUIET
        return trace.own_endpoint or (is_flushed and time.time() > max(trace.heard, replied) + _QUIET)

    def _collected(self, trace: _Trace, wait: float, replied: float) -> Collected:
        """Part of a trace is never taken for the whole, since what is missing may be the call that was forbidden."""
        when, unreadable = self._unreadable
        began = min((span.start / 1e9 for span in trace.spans if span.start), default=replied - wait)
        if problem := trace.problem or (when > began and unreadable):
            return Collected(problem=problem)
        if not trace.spans:
            mend = f"The agent must take up `traceparent`, and export OTLP over HTTP to {self.url}"
            return Collected(problem=f"no span of its trace came within {wait:g} s. {mend}")
        if missing := trace.missing():
            return Collected(problem=f"{count(missing, 'span')} of its trace did not come within {wait:g} s")
        try:
            return Collected(transcript_of(trace.spans))
        except UnknownShape as error:
            return Collected(problem=f"its trace was not understood: {error}")
