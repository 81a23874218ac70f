"""A trial's tools as a stateless MCP server on the official SDK, which speaks every version of the protocol."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from aiohttp import web
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from seatrial.errors import describe
from seatrial.host.http import MAX_REQUEST_BYTES
from seatrial.values import as_text, valid_text

RunTool = Callable[[str, dict[str, Any]], Awaitable[Any]]


async def answer_mcp(tools: list[dict[str, Any]], run: RunTool, request: web.BaseRequest, body: bytes) -> web.Response:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        listed = [types.Tool(name=t["name"], description=t["description"], input_schema=t["parameters"]) for t in tools]
        return types.ListToolsResult(tools=listed)

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await run(params.name, params.arguments or {})
        except Exception as error:
            return types.CallToolResult(content=[types.TextContent(text=valid_text(describe(error)))], is_error=True)
        structured = result if isinstance(result, dict) else None
        return types.CallToolResult(content=[types.TextContent(text=as_text(result))], structured_content=structured)

    server: Server[Any] = Server("seatrial", on_list_tools=list_tools, on_call_tool=call_tool)
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=MAX_REQUEST_BYTES
    )
    async with manager.run():
        return await _through_asgi(manager.handle_request, request, body)


async def _through_asgi(app: Callable[..., Awaitable[None]], request: web.BaseRequest, body: bytes) -> web.Response:
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[MutableMapping[str, Any]] = []

    async def send(message: MutableMapping[str, Any]) -> None:
        sent.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": headers}
    await app(scope, incoming.get, send)
    return web.Response(
        status=sent[0]["status"],
        headers=[(name.decode(), value.decode()) for name, value in sent[0].get("headers", ())],
        body=b"".join(message.get("body", b"") for message in sent[1:]),
    )
