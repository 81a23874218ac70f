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
            is_anthropic = "anthropic-version" in request.headers or "x-api-key" in request.headers
            route = "anthropic" if is_anthropic else "groq" if path.startswith("openai/v1/") else "openai"
        # Clients disagree on whether `/v1` is part of a base URL.
        if route in ("openai", "anthropic"):
            path = f"{'v1/' if route == 'anthropic' else ''}{path.removeprefix('v1/').removeprefix('v1/')}"
        return route, f"/{path}"

    async def _forward(self, base_url: str, exchange: Exchange, request: web.BaseRequest) -> web.StreamResponse:
        query = request.rel_url.raw_query_string
        url = URL(str(URL(base_url)).rstrip("/") + exchange.path + f"?{query}" * bool(query), encoded=True)
        headers = _passed(request.headers)
        headers["Accept-Encoding"] = "identity"
        try:
            upstream = await self._client.session.request(
                request.method,
                url,
                data=exchange.data or None,
                headers=headers,
                timeout=_CONNECTING,
                allow_redirects=False,
                skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            exchange.outage = f"it is unreachable ({describe(error)})"
            return _error(exchange, 502, exchange.outage)
        async with upstream:
            return await _relay(upstream, exchange, request)


async def _relay(upstream: aiohttp.ClientResponse, exchange: Exchange, request: web.BaseRequest) -> web.StreamResponse:
    exchange.status, exchange.streamed = upstream.status, upstream.content_type == "text/event-stream"
    response = web.StreamResponse(status=upstream.status, reason=upstream.reason, headers=_passed(upstream.headers))
    if upstream.status >= 400:
        # Judged before the agent hears of it, since it may give up at once.
        text = await upstream.text("utf-8", "replace")
        if trouble.kind_of(upstream.status, upstream.headers, text) != "request":
            exchange.outage = trouble.described(upstream.status, text)
        return web.Response(status=upstream.status, headers=response.headers, body=await upstream.read())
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
