"""The providers' wire formats, behind one interface.

Readers raise `UnknownShape` for what they do not understand, and `BrokenResponse` for a response that is cut short or
holds an error. Writers give fresh ids, and write unknown token counts as 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from seatrial.formats import anthropic, chat, responses
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.sse import BrokenResponse
from seatrial.formats.turns import Json, Request, Turn

__all__ = ["CLIENT_WIRES", "WIRES", "BrokenResponse", "ClientWire", "Request", "Turn", "UnknownShape", "Wire"]


class Wire(Protocol):
    PATH: str

    def read_request(self, body: Json) -> Request: ...

    def read_response(self, body: Json) -> Turn: ...

    def assemble(self, events: list[Json]) -> Json:
        """A stream's events as the plain response."""

    def write_response(self, turn: Turn, model: str) -> Json: ...

    def write_stream(self, turn: Turn, model: str, request_body: Json) -> bytes: ...

    def write_error(self, status: int, message: str) -> Json: ...


class ClientWire(Wire, Protocol):
    """A format in which seatrial also asks."""

    def write_request(
        self,
        model: str,
        system: str | None,
        messages: Sequence[Json],
        tools: Iterable[Mapping[str, Any]] = (),
        schema: Json | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> Json:
        """`schema` asks for structured output. It must be closed, with every property required."""

    def user_message(self, text: str) -> Json: ...

    def assistant_message(self, response_body: Json) -> Json:
        """The provider's own message, so that thinking and signatures go back as they came."""

    def result_messages(self, results: Iterable[tuple[str | None, str, bool]]) -> list[Json]:
        """Each result is (call id, text, whether it is an error)."""


WIRES: dict[str, Wire] = {"chat": chat, "responses": responses, "anthropic": anthropic}
CLIENT_WIRES: dict[str, ClientWire] = {"chat": chat, "anthropic": anthropic}
