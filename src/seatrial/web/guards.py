"""Who may ask, from where, and what a browser may do with the answer."""

import hmac
import os
from collections.abc import Iterable
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from seatrial.errors import Refusal

TOKEN = "SEATRIAL_VIEW_TOKEN"
_SHORTEST_TOKEN = 16

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # Under `no-referrer`, our own forms would post with `Origin: null`.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, host: str, other_names: Iterable[str]) -> None:
        self._names = {name.lower() for name in (host, *other_names)}
        self._token = os.environ.get(TOKEN, "").strip()
        mend = f"Set {TOKEN} to a secret of at least {_SHORTEST_TOKEN} characters, such as `openssl rand -hex 16` gives"
        if self._token and len(self._token) < _SHORTEST_TOKEN:
            raise Refusal(f"the token is short enough to guess. {mend}")
        if not self._token and (exposed := sorted(name for name in self._names if not _is_loopback(name))):
            raise Refusal(f"at `{exposed[0]}`, others could read every transcript and edit your suites. {mend}")
        # The cookie also goes to other ports of the host, so it holds neither the token nor anything that lasts.
        self._cookie, self._pass = f"seatrial-{os.urandom(4).hex()}", os.urandom(32).hex()

    def check_source(self, request: web.Request) -> None:
        """A strange Host is how DNS rebinding looks, and a strange Origin is another site's form or script."""
        host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
        if not self._answers_to(host):
            raise web.HTTPForbidden(text="This dashboard does not answer to that name. See --allow-host.")
        may_lack_origin = origin is None and request.method in ("GET", "HEAD")
        if not may_lack_origin and origin not in (f"http://{host}", f"https://{host}"):
            raise web.HTTPForbidden(text="This dashboard takes requests only from its own pages.")

    def admits(self, request: web.Request) -> bool:
        return not self._token or _same(request.cookies.get(self._cookie, ""), self._pass)

    def sign_in(self, request: web.Request, typed: str, response: web.StreamResponse) -> bool:
        if is_right := _same(typed.strip(), self._token):
            is_secure = request.headers["Origin"].startswith("https:")
            response.set_cookie(self._cookie, self._pass, httponly=True, samesite="Lax", secure=is_secure)
        return is_right

    def _answers_to(self, authority: str) -> bool:
        """Any port will do, as one may be forwarded. An address, unlike a name, cannot be rebound."""
        try:
            name = URL.build(scheme="http", authority=authority).raw_host or ""
            return "@" not in authority and (
                name in self._names or _is_loopback(name) or bool(self._token and ip_address(name))
            )
        except ValueError:
            return False


def _is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="backslashreplace"), secret.encode(errors="backslashreplace"))
