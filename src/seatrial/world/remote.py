"""A decorated tool in a process that the agent started: it asks the trial what to do, at the tools address."""

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from typing import Any
from urllib.parse import quote, urlsplit

from seatrial.errors import ToolError, describe
from seatrial.values import decode, encode, plain
from seatrial.world.toolbox import exception_named, exception_saying

# The caller sends this header to offer its real body. If that is wanted, the answer is 202 with a ticket.
# The caller then sends the ticket in the same header, with what came of running it.
BODY_HEADER, OFFERED, RUN_IT = "Seatrial-Body", "offered", 202


class RemoteTools:
    def __init__(self, url: str) -> None:
        self._url = urlsplit(url)

    def call(self, name: str, args: dict[str, Any], body: Callable[[], Any]) -> Any:
        status, answer = self._post(name, args, OFFERED)
        if status != RUN_IT:
            return answer
        with self._reporting(name, answer) as outcome:
            outcome["result"] = body()
        return outcome["result"]

    async def acall(self, name: str, args: dict[str, Any], body: Callable[[], Any]) -> Any:
        status, answer = await asyncio.to_thread(self._post, name, args, OFFERED)
        if status != RUN_IT:
            return answer
        with self._reporting(name, answer) as outcome:
            result = body()
            outcome["result"] = await result if inspect.isawaitable(result) else result
        return outcome["result"]

    def ask(self, name: str, args: dict[str, Any]) -> Any:
        """A call with no body to offer."""
        return self._post(name, args, None)[1]

    @contextmanager
    def _reporting(self, name: str, ticket: str) -> Iterator[dict[str, Any]]:
        outcome: dict[str, Any] = {}
        try:
            yield outcome
        except Exception as error:
            self._post(name, {"error": {"type": type(error).__name__, "message": str(error)}}, ticket)
            raise
        self._post(name, outcome, ticket)

    def _post(self, name: str, payload: dict[str, Any], body_header: str | None) -> tuple[int, Any]:
        connection = HTTPConnection(self._url.netloc)
        try:
            path = f"{self._url.path}/{quote(name, safe='')}"
            headers = {BODY_HEADER: body_header} if body_header else {}
            connection.request("POST", path, encode(plain(payload, lenient=True)), headers)
            response = connection.getresponse()
            answer = decode(response.read())
        except (OSError, HTTPException, ValueError) as error:
            raise ToolError(f"{name} was not run, because its trial did not answer: {describe(error)}") from None
        finally:
            connection.close()
        if response.status >= 400:
            raise exception_saying(exception_named(answer["error"]["type"]), answer["error"]["message"])
        return response.status, answer
