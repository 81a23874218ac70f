"""The one model client, and the one layer of retries."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import aiohttp

from seatrial.errors import CannotEvaluate, describe
from seatrial.formats.wire import CLIENT_WIRES, BrokenResponse, Turn, UnknownShape
from seatrial.host.http import Client
from seatrial.models import trouble
from seatrial.suite import providers
from seatrial.suite.model import Model
from seatrial.values import encode, parsed

_ATTEMPTS = 5
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60.0
_REQUEST_SECONDS = 600

# After this many requests in a row have used up their attempts, the provider is taken to be down.
_DOWN_AFTER = 3


class ModelUnavailable(CannotEvaluate):
    """The provider is down, or refuses the key or the bill."""


class RequestRefused(CannotEvaluate):
    """The provider will not take this request as it is."""


class ModelClient:
    """All requests to one model share its pauses, so a rate limit slows them down together."""

    def __init__(self, model: Model, env: Mapping[str, str]) -> None:
        self.model = model
        self.wire = CLIENT_WIRES[providers.wire_of(model)]
        self.base_url = providers.base_url(model, env)
        self._headers = {"Content-Type": "application/json", **_credentials(model, providers.api_key(model, env))}
        self._http = Client()
        self._paused_until = 0.0
        self._exhausted = 0
        self._stopped: str | None = None

    async def ask(
        self,
        system: str | None,
        messages: Sequence[dict[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] = (),
        schema: dict[str, Any] | None = None,
        via: str | None = None,
        waiting: Callable[[float], None] | None = None,
    ) -> tuple[Turn, dict[str, Any]]:
        """The model's turn, and the response as it came. `waiting` is told of each pause before it starts."""
        body = encode(self.wire.write_request(self.model.name, system, messages, tools, schema, self.model.params))
        url = (via or self.base_url) + self.wire.PATH
        for attempt in range(_ATTEMPTS):
            await self._wait(self._paused_until, waiting)
            status, headers, text = await self._post(url, body)
            if 200 <= status < 300:
                self._exhausted = 0
                return self._read(text)
            problem = trouble.described(status, text) if status else text
            kind = trouble.kind_of(status, headers, text) if status else "passing"
            asked = trouble.asked_wait(headers, text)
            if kind == "request":
                raise RequestRefused(f"{self.model} refused the request with {problem}")
            if kind == "lasting" or (asked or 0) > _LONGEST_WAIT:
                self._stopped = f"{self.model} answered {problem}" + (f" (wait {asked:.0f} s)" if asked else "")
                raise ModelUnavailable(self._stopped)
            if attempt < _ATTEMPTS - 1:
                wait = _FIRST_WAIT * 2**attempt * random.uniform(0.75, 1) if asked is None else asked
                if status in (429, 503, 529) and "Seatrial-Fault" not in headers:
                    self._paused_until = max(self._paused_until, time.monotonic() + wait)
                await self._wait(time.monotonic() + wait, waiting)
        self._exhausted += "Seatrial-Fault" not in headers
        problem = f"{self.model} failed {_ATTEMPTS} times, last with {problem}"
        self._stopped = self._stopped or (problem if self._exhausted >= _DOWN_AFTER else None)
        raise ModelUnavailable(problem)

    async def close(self) -> None:
        await self._http.close()

    async def _wait(self, until: float, waiting: Callable[[float], None] | None) -> None:
        while not self._stopped and (left := max(until, self._paused_until) - time.monotonic()) > 0:
            if waiting:
                waiting(left)
            await asyncio.sleep(left)
        if self._stopped:
            raise ModelUnavailable(self._stopped)

    async def _post(self, url: str, body: bytes) -> tuple[int, Mapping[str, str], str]:
        """The status is 0 where there was no response."""
        timeout = aiohttp.ClientTimeout(total=_REQUEST_SECONDS, sock_connect=10)
        try:
            request = self._http.session.post(
                url, data=body, headers=self._headers, timeout=timeout, allow_redirects=False
            )
            async with request as response:
                return response.status, response.headers, await response.text("utf-8", "replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, {}, describe(error)

    def _read(self, text: str) -> tuple[Turn, dict[str, Any]]:
        body = parsed(text, default=None)
        try:
            if not isinstance(body, dict):
                raise UnknownShape("it is not a JSON object")
            return self.wire.read_response(body), body
        except (UnknownShape, BrokenResponse) as error:
            raise CannotEvaluate(f"the response of {self.model} cannot be read: {error}") from None


def _credentials(model: Model, key: str | None) -> dict[str, str]:
    if providers.wire_of(model) == "anthropic":
        return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}
    return {"Authorization": f"Bearer {key}"} if key else {}
