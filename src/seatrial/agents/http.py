"""An agent that is already running, behind a URL."""

from typing import Any

import aiohttp
from yarl import URL

from seatrial.agents.base import MAX_REPLY_BYTES, TOO_LONG, Agent
from seatrial.agents.placeholders import filled
from seatrial.errors import AgentFailed, CannotEvaluate, Refusal, describe
from seatrial.formats.replies import from_event_stream, from_text
from seatrial.host.http import Client
from seatrial.host.usercode import settled
from seatrial.values import as_text, brief, encode
from seatrial.world.scene import Scene, Stage

_NOT_ITS_FAULT = (401, 403, 407)


class HttpAgent(Agent):
    def __init__(self, written: dict[str, Any], stage: Stage) -> None:
        http = written["http"]
        try:
            self._url = URL(http["url"])
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise Refusal("its `url` is not one such as http://localhost:8000/chat")
        headers = http.get("headers", {})
        has_type = "content-type" in map(str.lower, headers)
        self._headers = headers if has_type else {"Content-Type": "application/json", **headers}
        self._body = http.get("body", {"input": "$input"})
        self._output = http.get("output")
        self._client = Client()
        if self._output:
            import jsonpath

            self._path = jsonpath.compile(self._output, strict=True)

    async def reply(self, given: Any, scene: Scene) -> Any:
        return await settled(self._post(given, scene))

    async def _post(self, given: Any, scene: Scene) -> Any:
        headers = {name: as_text(value) for name, value in filled(self._headers, given, scene.trial).items()}
        headers |= {"traceparent": scene.tracing.traceparent} if scene.tracing else {}
        body, data = encode(filled(self._body, given, scene.trial)), bytearray()
        try:
            request = self._client.session.post(self._url, data=body, headers=headers, allow_redirects=False)
            async with request as response:
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > MAX_REPLY_BYTES:
                        raise CannotEvaluate(TOO_LONG)
        except aiohttp.ClientConnectorError as error:
            raise CannotEvaluate(f"it is unreachable: {error}") from None
        except aiohttp.ClientError as error:
            raise AgentFailed(f"it broke off before its reply was complete: {describe(error)}") from None
        except ValueError as error:
            raise CannotEvaluate(f"the request could not be made: {error}") from None
        try:
            text = data.decode(response.charset or "utf-8", errors="backslashreplace")
        except LookupError:
            text = data.decode(errors="backslashreplace")
        _raise_for_status(response, text)
        if text.strip() in ("", "null"):  # Web frameworks send `null` for a handler that returned nothing.
            raise AgentFailed(f"it gave no reply: it answered HTTP {response.status} with an empty or null body")
        return from_event_stream(bytes(data)) if response.content_type == "text/event-stream" else self._picked(text)

    def _picked(self, text: str) -> Any:
        reply = from_text(text, quoted=True)
        if not self._output:
            return reply
        found = self._path.findall(reply) if isinstance(reply, (dict, list)) else []
        if not found:
            raise AgentFailed(f"its reply has nothing at {self._output}: {brief(reply)}")
        output = found[0] if len(found) == 1 else found
        carries_calls = isinstance(reply, dict) and isinstance(reply.get("calls"), list) and output is not reply
        return {**reply, "output": output} if carries_calls else output


def _raise_for_status(response: aiohttp.ClientResponse, text: str) -> None:
    answer = f"HTTP {response.status}{f' {brief(text, 200)}' if text.strip() else ''}"
    if response.status in _NOT_ITS_FAULT:
        raise CannotEvaluate(f"it refused our credentials with {answer}. Check `headers`")
    if response.status >= 400:
        raise AgentFailed(f"it answered {answer}")
    if response.status >= 300:
        raise CannotEvaluate(f"it redirects to {response.headers.get('Location')}. Put that in `url`")
