"""The tools address: each trial's tools over plain HTTP and MCP, under a path that cannot be guessed."""

import asyncio
import os
import time
from contextvars import copy_context
from typing import Any
from urllib.parse import unquote

from aiohttp import web

from seatrial.errors import ToolError
from seatrial.values import encode, parsed, plain, valid_text
from seatrial.world.remote import BODY_HEADER, OFFERED, RUN_IT
from seatrial.world.scene import CURRENT, Scene
from seatrial.world.toolbox import Body, exception_named, exception_saying

_NO_PARAMETERS = {"type": "object"}


class ToolsAddress:
    def __init__(self) -> None:
        # For each real body that another process is running: where its outcome goes, and the call that awaits it.
        self._tickets: dict[str, tuple[asyncio.Future[Any], asyncio.Task[web.Response]]] = {}

    async def __call__(self, scene: Scene, name: str, request: web.BaseRequest) -> web.StreamResponse:
        body, ticket = await request.read(), request.headers.get(BODY_HEADER)
        scene.toolbox.reached |= ticket is None
        if name in ("", "mcp") and name not in scene.toolbox.tools:
            if request.method == "POST":
                return await self._mcp(scene, request, body)
            if request.method == "GET" and "text/event-stream" not in request.headers.get("Accept", ""):
                return _json({"tools": listing(scene)})
        if request.method != "POST":
            return refusal(405, "POST a tool's arguments to its name, or GET the address for the list")
        name = unquote(name)
        args = parsed(text, default=text) if (text := body.decode(errors="backslashreplace")).strip() else {}
        if ticket == OFFERED:
            return await self._offer(scene, name, args)
        if ticket in self._tickets:
            outcome, call = self._tickets.pop(ticket)
            outcome.set_result(args)
            response = await call
            return _json(None) if "error" in args else response
        return await _answer(scene, name, args)

    async def _offer(self, scene: Scene, name: str, args: dict[str, Any]) -> web.Response:
        """The call goes the usual way. If that comes to the real body, the caller is asked to run it."""
        loop = asyncio.get_running_loop()
        wanted, outcome = asyncio.Event(), loop.create_future()

        async def ask() -> Any:
            wanted.set()
            return await outcome

        def body() -> Any:
            reported = asyncio.run_coroutine_threadsafe(ask(), loop).result()
            if "error" in reported:
                raise exception_saying(exception_named(reported["error"]["type"]), reported["error"]["message"])
            return reported.get("result")

        call, asked = asyncio.create_task(_answer(scene, name, args, body)), asyncio.create_task(wanted.wait())
        await asyncio.wait([call, asked], return_when=asyncio.FIRST_COMPLETED)
        asked.cancel()
        if call.done():
            return call.result()
        self._tickets[ticket := os.urandom(8).hex()] = outcome, call
        return _json(ticket, RUN_IT)

    async def _mcp(self, scene: Scene, request: web.BaseRequest, body: bytes) -> web.StreamResponse:
        started = time.perf_counter()
        try:
            from seatrial.world.mcp_server import answer_mcp
        except ModuleNotFoundError:
            problem = "the agent spoke MCP, which needs seatrial's `mcp` extra. Install `/path/to/seatrial[mcp]`"
            scene.fault("error", problem, check="agent")
            return refusal(501, problem)
        scene.stage.excuse(time.perf_counter() - started)
        return await answer_mcp(listing(scene), lambda name, args: run_tool(scene, name, args), request, body)


def listing(scene: Scene) -> list[dict[str, Any]]:
    return [
        {"name": name, "description": tool.description or "", "parameters": _NO_PARAMETERS | (tool.parameters or {})}
        for name, tool in scene.toolbox.tools.items()
    ]


async def run_tool(scene: Scene, name: str, args: Any, body: Body | None = None) -> Any:
    """In a thread, so that a slow tool holds up no other trial."""
    context = copy_context()
    context.run(CURRENT.set, scene)
    result = await asyncio.to_thread(context.run, scene.toolbox.call, name, args, body)
    return plain(result, lenient=True)


async def _answer(scene: Scene, name: str, args: Any, body: Body | None = None) -> web.Response:
    try:
        return _json(await run_tool(scene, name, args, body))
    except Exception as error:
        status = 404 if name not in scene.toolbox.tools else 504 if isinstance(error, TimeoutError) else 500
        invalid = isinstance(error, ToolError) and str(error).startswith("invalid arguments")
        return refusal(400 if invalid else status, str(error), type(error).__name__)


def refusal(status: int, message: str, kind: str = "ToolError") -> web.Response:
    return _json({"error": {"type": kind, "message": valid_text(message)}}, status)


def _json(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=encode(value), status=status, content_type="application/json")
