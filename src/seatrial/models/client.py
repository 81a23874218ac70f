"""The one model client, and the one layer of retries."""

import asyncio
import random
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import aiohttp
from msgspec.structs import replace

from seatrial.errors import CannotEvaluate, describe
from seatrial.formats.wire import CLIENT_WIRES, BrokenResponse, Turn, UnknownShape
from seatrial.host.http import Client
from seatrial.host.secrets import Secrets
from seatrial.models import prices, trouble
from seatrial.models.pauses import Pauses
from seatrial.suite import providers
from seatrial.suite.model import Model
from seatrial.transcript import Usage
from seatrial.values import digest, encode, parsed

_ATTEMPTS = 5
_ATTEMPTS_IN_A_QUEUE = 30
_FIRST_WAIT = 0.5
_LONGEST_WAIT = 60.0
_REQUEST_SECONDS = 600

# After this many requests in a row have used up their attempts, the provider is taken to be down.
_DOWN_AFTER = 3


class ModelUnavailable(CannotEvaluate):
    """The provider is down, or refuses the key or the bill."""


class RequestRefused(CannotEvaluate):
    """The provider will not take this request as it is, or a planned fault has defeated it."""


class ModelClient:
    """All requests to one model share its pauses, as do those of other processes with the same `scratch` folder."""

    def __init__(self, model: Model, env: Mapping[str, str], scratch: Path | None = None) -> None:
        self.model = model
        self.wire = CLIENT_WIRES[providers.wire_of(model)]
        self.base_url = providers.base_url(model, env)
        key = providers.api_key(model, env)
        self._headers = {"Content-Type": "application/json", **_credentials(model, key)}
        self._secrets = Secrets({providers.key_variables(model)[0]: key} if key else {})
        self._http = Client()
        self._pauses = Pauses(scratch and scratch / f"pauses-{digest([str(model), model.base_url], 12)}")
        self._answered = 0
        self._exhausted = 0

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
        wait, sent, failures, answered = 0.0, 0, 0, self._answered
        while failures < _ATTEMPTS and sent < _ATTEMPTS_IN_A_QUEUE:
            await self._wait(wait, waiting)
            status, headers, text = await self._post(url, body)
            if 200 <= status < 300:
                self._answered, self._exhausted = self._answered + 1, 0
                return self._read(text)
            problem = trouble.described(status, text) if status else text
            kind = trouble.kind_of(status, headers, text) if status else "passing"
            asked = trouble.asked_wait(headers, text)
            is_planned = "Seatrial-Fault" in headers  # It is one trial's own, and says nothing of the provider.
            if kind == "request" or (is_planned and kind != "passing"):
                raise RequestRefused(f"{self.model} refused the request with {problem}")
            if kind == "lasting" or (asked or 0) > _LONGEST_WAIT:
                raise self._stop(f"{self.model} answered {problem}" + (f" (wait {asked:.0f} s)" if asked else ""))
            if kind == "final":
                raise ModelUnavailable(f"{self.model} answered {problem}")
            wait = _FIRST_WAIT * 2**failures * random.uniform(0.75, 1) if asked is None else asked
            if status in (429, 503, 529) and not is_planned:
                self._pauses.pause(wait)
            # While other requests get through a rate limit, this one is only waiting for its turn.
            is_queueing = status == 429 and not is_planned and self._answered > answered
            sent, failures, answered = sent + 1, failures + (not is_queueing), self._answered
        problem = f"{self.model} failed {sent} times, last with {problem}"
        if is_planned:
            raise RequestRefused(problem)
        self._exhausted += 1
        raise self._stop(problem) if self._exhausted >= _DOWN_AFTER else ModelUnavailable(problem)

    def usage_of(self, turn: Turn, own_prices: prices.Prices) -> Usage:
        """With its cost, if that is known."""
        names = [turn.model, self.model.name]
        return replace(turn.usage, cost=prices.cost(turn.usage, names, self.model.provider, own_prices))

    async def close(self) -> None:
        await self._http.close()

    def _stop(self, reason: str) -> ModelUnavailable:
        self._pauses.stop(self._secrets.redact(reason))
        return ModelUnavailable(reason)

    async def _wait(self, seconds: float, waiting: Callable[[float], None] | None) -> None:
        until = time.monotonic() + seconds
        while (left := max(self._pauses.seconds_left(), until - time.monotonic())) > 0 and not self._pauses.stopped:
            if waiting:
                waiting(min(left, 1))
            await asyncio.sleep(min(left, 1))  # Another request may meanwhile find that there is no point.
        if self._pauses.stopped:
            raise ModelUnavailable(self._pauses.stopped)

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
