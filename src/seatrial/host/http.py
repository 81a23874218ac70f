"""The one HTTP client."""

from urllib.request import getproxies

import aiohttp

MAX_REQUEST_BYTES = 64_000_000


class Client:
    """Its session is made on first use, inside the event loop that uses it."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                # We drop an idle connection before a server would: losing that race looks like its crash.
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
                cookie_jar=aiohttp.DummyCookieJar(),  # No trial may inherit another's session.
                timeout=aiohttp.ClientTimeout(),
                trust_env=bool(getproxies().keys() & {"http", "https"}),  # It costs a thread for each request.
            )
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()
