"""Takes each request to a worker's server to its trial, or refuses it."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

from aiohttp import web

from seatrial.host.http import MAX_REQUEST_BYTES
from seatrial.world.address import ToolsAddress, refusal
from seatrial.world.scene import Scene, Stage

Handler = Callable[[Scene | None, str, web.BaseRequest], Awaitable[web.StreamResponse]]


def serve(stage: Stage, listener: socket.socket, tap: Handler | None) -> None:
    tools, own_token = ToolsAddress(), stage.token

    async def route(request: web.Request) -> web.StreamResponse:
        """The path starts with a trial's token, or with the worker's for whichever trial it is running."""
        path = request.rel_url.raw_path.lstrip("/")
        handler = tap if tap and path.startswith("tap/") else tools
        token, _, rest = (path.removeprefix("tap/") if handler is tap else path).partition("/")
        if tap and handler is tap and token == own_token and stage.is_importing:
            return await tap(None, rest.strip("/"), request)
        scene = stage.owner() if token == own_token else stage.scenes.get(token)
        if scene is None:
            return refusal(404, "this is not the address of a trial that is in progress")
        try:
            return await handler(scene, rest.strip("/"), request)
        except web.HTTPRequestEntityTooLarge:
            problem = f"a request was larger than the limit of {MAX_REQUEST_BYTES // 10**6} MB"
            scene.fault("error", problem)
            return refusal(413, problem)

    async def run() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(max_workers=1024))
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_route("*", "/{path:.*}", route)
        runner = web.AppRunner(application, access_log=None)
        await runner.setup()
        await web.SockSite(runner, listener, backlog=socket.SOMAXCONN).start()
        await asyncio.Event().wait()

    threading.Thread(target=lambda: asyncio.run(run()), name="seatrial-server", daemon=True).start()
