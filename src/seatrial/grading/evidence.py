"""All that a check may look at."""

from typing import Any

from msgspec import Struct

from seatrial.host.usercode import UserCode
from seatrial.transcript import Transcript
from seatrial.world.trial import Trial


class Evidence(Struct, frozen=True):
    """`sources` is the suite's JSONPath to the cited sources."""

    transcript: Transcript
    start_state: Any
    trial: Trial
    code: UserCode
    sources: str | None
