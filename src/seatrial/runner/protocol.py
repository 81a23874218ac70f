"""What the run and its workers say to each other, as one line of JSON each."""

from typing import Any, Literal

from msgspec import Raw, Struct, field

from seatrial.results import CheckResult, Mark
from seatrial.suite.model import Model, Tool
from seatrial.transcript import Call, Usage
from seatrial.world.tracing import Receiving

NO_TRANSCRIPT = Raw(b"null")


class TapSetup(Struct, frozen=True):
    """`variables` gives the route for each variable that is to point at the tap. `stubs` is the recordings' folder."""

    upstreams: dict[str, str]
    variables: dict[str, str]
    stubs: str | None
    record: bool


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
    tools: dict[str, Tool]
    scratch: str
    workdir_env: dict[str, str]
    has_tools: bool
    has_files: bool
    has_hooks: bool
    tap: TapSetup | None
    users: dict[str, Model]
    prices: dict[str, dict[str, float]]
    receiving: Receiving | None = None
    cwd: str | None = None  # Where that is not the run's own.


class Job(Struct, array_like=True, gc=False):
    """One trial. `slot` is its place on the worker's board. Any other task than to run it starts
    from its `transcript`, and grading it again keeps the results in `kept`.
    """

    position: int
    index: int
    case: Raw
    transcript: Raw = NO_TRANSCRIPT
    task: Literal["run", "grade", "tear down"] = "run"
    kept: list[CheckResult] = field(default_factory=list)
    slot: int = -1


class _Event(Struct, frozen=True, tag=True, array_like=True, gc=False):
    pass


class Ready(_Event, frozen=True):
    """`credentials` are those in the worker's environment, to which importing the agent may have added."""

    shared: bool
    files: list[str]
    version: str | None
    credentials: dict[str, str]


class Refused(_Event, frozen=True):
    reference: str | None
    problem: str
    credentials: dict[str, str]


class Logged(_Event, frozen=True):
    slot: int
    data: bytes


class Called(_Event, frozen=True):
    slot: int
    call: Call


class Spent(_Event, frozen=True):
    """A trial's usage so far, and how its provider is failing it, if it is."""

    slot: int
    usage: Usage
    outage: str | None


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
    recording: bytes = b""
    cpu: float = 0.0  # The processor time so far of a worker that is not shared.


class Overdue(_Event, frozen=True):
    """A shared worker has cancelled this trial at its deadline."""

    slot: int


class Returned(_Event, frozen=True):
    """Jobs that the worker will not start. A `crowded` one has found that its trials block each other."""

    slots: list[int]
    crowded: bool = False


Event = Ready | Refused | Logged | Called | Spent | Progress | Done | Overdue | Returned
