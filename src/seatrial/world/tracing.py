"""A trial's side of `traces`: it tells the agent which trace it is in, and fetches what the receiver made of that."""

import os
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.json import decode

from seatrial.transcript import Transcript

if TYPE_CHECKING:
    from seatrial.host.http import Client

# The span under which an agent's own are expected. It is never sent itself.
OUR_SPAN = "5ea7a1a15ea7a1a1"


class Receiving(Struct, frozen=True):
    """The receiver at `url` keeps the traces whose ids start with `prefix`, and gives them to whoever has the `key`."""

    url: str
    prefix: str
    key: str
    wait: float


class Collected(Struct, frozen=True):
    transcript: Transcript | None = None
    problem: str | None = None


class Tracing:
    """One turn's trace."""

    def __init__(self, receiving: Receiving) -> None:
        self._receiving = receiving
        self._id = receiving.prefix + os.urandom(8).hex()
        self.traceparent = f"00-{self._id}-{OUR_SPAN}-01"

    def environment(self) -> dict[str, str]:
        """Few SDKs read TRACEPARENT by themselves, so a program also gets an endpoint that is this trace's alone."""
        endpoint = f"{self._receiving.url}/{self._id}"
        return {
            "TRACEPARENT": self.traceparent,
            "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{endpoint}/v1/traces",
            "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT": f"{endpoint}/v1/logs",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_TRACES_SAMPLER": "always_on",
        }

    async def collect(self, client: Client, *, patiently: bool) -> Collected:
        query = {"key": self._receiving.key, "wait": str(self._receiving.wait * patiently)}
        async with client.session.get(f"{self._receiving.url}/{self._id}", params=query) as response:
            return decode(await response.read(), type=Collected)
