"""What the run and its workers say to each other, as one line of JSON each."""

from typing import Any

from msgspec import Raw, Struct

from seatrial.results import CheckResult, Mark

NO_TRANSCRIPT = Raw(b"null")


class Setup(Struct, frozen=True):
    """A worker's first message. Without an `agent`, it only grades. `places` is 1 where it may not share."""

    run: str
    folder: str
    path: list[str]
    agent: Any
    references: list[str]
    pickles: dict[str, bytes]
    sources: str | None
    places: int


class Job(Struct, array_like=True, gc=False):
    """One trial. `slot` is its place on the worker's board. With a `transcript`, it is only graded."""

    position: int
    index: int
    case: Raw
    transcript: Raw = NO_TRANSCRIPT
    slot: int = -1


class _Event(Struct, frozen=True, tag=True, array_like=True, gc=False):
    pass


class Ready(_Event, frozen=True):
    """`credentials` are those in the worker's environment, to which importing the agent may have added."""

    shared: bool
    files: list[str]
    credentials: dict[str, str]


class Refused(_Event, frozen=True):
    reference: str | None
    problem: str
    credentials: dict[str, str]


class Logged(_Event, frozen=True):
    slot: int
    data: bytes


class Progress(_Event, frozen=True):
    """What there is of a trial so far, in case the worker does not live to finish it."""

    slot: int
    checks: list[CheckResult]
    transcript: Raw


class Done(_Event, frozen=True):
    slot: int
    mark: Mark
    checks: list[CheckResult]
    transcript: Raw


class Overdue(_Event, frozen=True):
    """A shared worker has cancelled this trial at its deadline."""

    slot: int


class Returned(_Event, frozen=True):
    """Jobs that the worker will not start. A `crowded` one has found that its trials block each other."""

    slots: list[int]
    crowded: bool = False


Event = Ready | Refused | Logged | Progress | Done | Overdue | Returned
