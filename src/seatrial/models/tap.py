"""The tap: passes an agent's requests on to its provider and the answers back, each chunk as it comes."""

from collections.abc import Mapping

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from seatrial.errors import CannotEvaluate, describe
from seatrial.formats.wire import WIRES
from seatrial.host.http import MAX_REQUEST_BYTES, Client
from seatrial.models import trouble
from seatrial.models.exchanges import Exchange
from seatrial.models.prices import Prices
from seatrial.models.wiretap import Wiretap
from seatrial.values import encode

# These describe one connection, or an encoding that the HTTP library has undone.
_NOT_PASSED = {"host", "connection", "keep-alive", "proxy-authorization", "te", "trailer", "upgrade", "expect"}
_NOT_PASSED |= {"transfer-encoding", "content-length", "content-encoding", "accept-encoding"}

_CREDENTIALS, _SHORTEST_KEY = ("Authorization", "X-Api-Key", "Api-Key"), 8

_CONNECTING = aiohttp.ClientTimeout(sock_connect=30)


class Tap:
    """`upstreams` has the base URL for each route, which is the first part of a request's path."""

    def __init__(self, upstreams: Mapping[str, str], prices: Prices) -> None:
        self._upstreams, self._prices = upstreams, prices
        self._client = Client()

    async def __call__(self, wiretap: Wiretap, rest: str, request: web.BaseRequest) -> web.StreamResponse:
        route, path = self._route(rest, request)
        exchange = Exchange(route.removeprefix("own-"), path, await request.read(), self._prices)
        fault = wiretap.begin(exchange)
        try:
            if route not in self._upstreams:
                exchange.problem = "the tap passes requests to OpenAI, Anthropic and Groq, and this is for another"
                return _error(exchange, 400, exchange.problem)
            if fault:
                # The short wait lets the agent's own retries run without slowing the suite.
                return _error(exchange, fault, "a planned fault", {"retry-after-ms": "10", "Seatrial-Fault": "1"})
            if wiretap.is_stub:
                return _stub(wiretap, exchange)
            return await self._forward(self._upstreams[route], exchange, request)
        finally:
            wiretap.end(exchange)

    def _route(self, rest: str, request: web.BaseRequest) -> tuple[str, str]:
        """`$tap_url` has no provider in it, so there the request itself must show whose it is."""
        route, _, path = rest.partition("/")
        if route not in self._upstreams:
            if "anthropic-version" in request.headers or path in ("messages", "v1/messages"):
                route = "anthropic"
            elif "x-goog-api-key" not in request.headers and not path.startswith("v1beta/"):
                route = "groq" if path.startswith("openai/v1/") else "openai"
        # Clients disagree on whether `/v1` is part of a base URL.
        if self._upstreams.get(route, "").endswith("/v1"):
            path = path.removeprefix("v1/")
        elif route == "anthropic":
            path = f"v1/{path.removeprefix('v1/').removeprefix('v1/')}"
        return route, f"/{path}"

    async def _forward(self, base_url: str, exchange: Exchange, request: web.BaseRequest) -> web.StreamResponse:
        query = request.rel_url.raw_query_string
        headers = _passed(request.headers)
        headers["Accept-Encoding"] = "identity"
        try:
            upstream = await self._client.session.request(
                request.method,
                URL(str(URL(base_url)).rstrip("/") + exchange.path + f"?{query}" * bool(query), encoded=True),
                data=exchange.data or None,
                headers=headers,
                timeout=_CONNECTING,
                allow_redirects=False,
                skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            )
            async with upstream:
                exchange.status, exchange.streamed = upstream.status, upstream.content_type == "text/event-stream"
                exchange.is_heard = request.transport is not None
                return await (_relay if upstream.status < 300 else _relay_refusal)(upstream, exchange, request)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            exchange.outage = f"it is unreachable ({describe(error)})"
            return _error(exchange, 502, exchange.outage)


async def _relay(upstream: aiohttp.ClientResponse, exchange: Exchange, request: web.BaseRequest) -> web.StreamResponse:
    if upstream.content.is_eof():  # It has all come, so one write will do.
        exchange.received += await upstream.read()
        exchange.is_over = True
        return await _whole(upstream)
    response = web.StreamResponse(status=upstream.status, reason=upstream.reason, headers=_passed(upstream.headers))
    try:
        await response.prepare(request)
        while chunk := await _next_chunk(upstream, exchange):
            if len(exchange.received) <= MAX_REQUEST_BYTES:
                exchange.received += chunk
            await response.write(chunk)
        if exchange.outage and request.transport:
            request.transport.close()  # The agent must see the break as it was, not a tidy end.
        else:
            await response.write_eof()
    except ConnectionError:
        pass  # The agent has hung up.
    return response


async def _relay_refusal(
    upstream: aiohttp.ClientResponse, exchange: Exchange, request: web.BaseRequest
) -> web.StreamResponse:
    """It is judged before the agent hears of it, since the agent may give up at once."""
    if upstream.status < 400 and (location := upstream.headers.get("Location")):
        # The agent would follow it, past the tap.
        exchange.problem = f"its provider redirects to {location.partition('?')[0]}. Make that the base URL"
        return _error(exchange, 400, exchange.problem)
    text = await upstream.text("utf-8", "replace")
    if trouble.kind_of(upstream.status, upstream.headers, text) != "request":
        for name in _CREDENTIALS:  # Some servers quote the key that they refuse.
            if len(key := request.headers.get(name, "").rpartition(" ")[2]) >= _SHORTEST_KEY:
                text = text.replace(key, "[key]")
        exchange.outage = trouble.described(upstream.status, text)
    return await _whole(upstream)


async def _whole(upstream: aiohttp.ClientResponse) -> web.Response:
    body = await upstream.read()
    return web.Response(status=upstream.status, reason=upstream.reason, headers=_passed(upstream.headers), body=body)


async def _next_chunk(upstream: aiohttp.ClientResponse, exchange: Exchange) -> bytes:
    try:
        chunk = await upstream.content.readany()
    except (aiohttp.ClientError, ConnectionError) as error:
        chunk, exchange.outage = b"", f"it broke off its answer ({describe(error)})"
    exchange.is_over = not chunk
    return chunk


def _stub(wiretap: Wiretap, exchange: Exchange) -> web.Response:
    try:
        answer = wiretap.stub_answer(exchange)
    except CannotEvaluate as error:
        exchange.problem = str(error)
        return _error(exchange, 400, exchange.problem)
    exchange.status = 200
    if not (answer.turn and exchange.wire):
        return web.Response(body=encode(answer.body), content_type="application/json")
    exchange.answer(answer.turn)
    model = answer.turn.model or "stub"
    if exchange.body.get("stream"):
        stream = exchange.wire.write_stream(answer.turn, model, exchange.body)
        return web.Response(body=stream, content_type="text/event-stream")
    return web.Response(body=encode(exchange.wire.write_response(answer.turn, model)), content_type="application/json")


def _error(exchange: Exchange, status: int, message: str, headers: Mapping[str, str] | None = None) -> web.Response:
    exchange.status = status
    body = (exchange.wire or WIRES["chat"]).write_error(status, f"seatrial: {message}")
    return web.Response(status=status, body=encode(body), content_type="application/json", headers=headers)


def _passed(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _NOT_PASSED)
