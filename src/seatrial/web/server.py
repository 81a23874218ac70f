"""Listens, lets the guard see each request, and hands it to its page."""

import asyncio
import os
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from seatrial.errors import Refusal
from seatrial.host.secrets import Secrets, credentials, url_passwords
from seatrial.store import database
from seatrial.store.runs import Store
from seatrial.web import rendering
from seatrial.web.guards import HEADERS, Guard
from seatrial.web.jobs import in_thread
from seatrial.web.rendering import page
from seatrial.web.routes import ROUTES
from seatrial.web.visit import NotFound, Page, Site, Visit

_USUAL_PORT = 7357
_MOST_BYTES = 64_000_000
_LONGEST_ADDRESS = 65_536


def serve(
    host: str, port: int | None, other_names: Sequence[str], suites: Sequence[str], announce: Callable[[str], None]
) -> None:
    """Until Ctrl-C or SIGTERM."""
    guard = Guard(host, other_names)
    if database.exists():
        Store(create=False)  # One that cannot be opened is refused now, and not on every page.
    with _listen(host, port) as listener:
        templates = rendering.environment()
        for name in templates.list_templates(["html"]):
            templates.get_template(name)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        address = str(URL.build(scheme="http", host=shown, port=listener.getsockname()[1], path="/"))
        web.run_app(
            _application(guard, Site(suites)),
            sock=listener,
            print=lambda _: announce(address),
            access_log=None,
            shutdown_timeout=2,
        )


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, _USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise Refusal(f"cannot listen: {error.strerror}. Choose another --port or --host") from None


def _application(guard: Guard, site: Site) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        guard.check_source(request)
        if asset := rendering.assets().get(request.path):
            return web.Response(text=asset[0], content_type=asset[1])
        if not guard.admits(request):
            return await _sign_in(guard, request)
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return page("problem", 404, message="there is no such page")

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    app = web.Application(
        middlewares=[guarded],
        client_max_size=_MOST_BYTES,
        handler_args={"max_line_size": _LONGEST_ADDRESS, "max_field_size": _LONGEST_ADDRESS},
    )
    app.on_response_prepare.append(add_headers)
    app.add_routes(web.route(method, path, _handler(site, answer)) for method, path, answer in ROUTES)
    return app


async def _sign_in(guard: Guard, request: web.Request) -> web.Response:
    """The form stands in for whichever page was asked for, and leads back to it."""
    typed = (await _form(request)).get("token") if request.method == "POST" else None
    back = rendering.redirect("/" + request.rel_url.raw_path_qs.lstrip("/\\"))  # Two slashes would name another site.
    if typed is not None and guard.sign_in(request, typed, back):
        return back
    return page("sign_in", 401, is_wrong=typed is not None)


async def _form(request: web.Request) -> dict[str, str]:
    if request.content_type != "application/x-www-form-urlencoded":
        return {}
    try:
        return {name: str(value).replace("\r\n", "\n") for name, value in (await request.post()).items()}
    except ValueError, LookupError:
        raise web.HTTPBadRequest(text="The form is not in UTF-8.") from None


def _handler(site: Site, answer: Page) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        given = {**request.query, **await _form(request), **request.match_info}
        return await asyncio.wrap_future(in_thread(lambda: _answer(answer, Visit(site, given))))

    return handle


def _answer(answer: Page, visit: Visit) -> web.Response:
    try:
        return answer(visit)
    except Refusal as refusal:
        return page("problem", 404 if isinstance(refusal, NotFound) else 400, message=str(refusal))
    except Exception:
        secrets = Secrets()
        secrets.add(credentials(os.environ) | url_passwords(os.environ))
        print(secrets.redact(traceback.format_exc()), file=sys.stderr)
        return page("problem", 500, message="this is a fault in seatrial. Please report what `seatrial view` printed")
    finally:
        visit.close()
