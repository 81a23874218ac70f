"""All that is set up for one trial, and the register by which a stray call finds its trial."""

import os
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

from msgspec import Struct, field

from seatrial.errors import CannotEvaluate
from seatrial.host.usercode import UserCode
from seatrial.results import CheckResult, Outcome
from seatrial.suite.model import Case, Tool
from seatrial.transcript import Call, Usage
from seatrial.values import plain
from seatrial.world.decorator import DECORATED, TOOLS_URL
from seatrial.world.toolbox import Toolbox
from seatrial.world.tracing import Tracing
from seatrial.world.trial import Trial
from seatrial.world.workdir import Workdir

# The trial on whose behalf this code runs. Tasks inherit it; threads and child processes do not.
CURRENT: ContextVar[Scene | None] = ContextVar("scene", default=None)

_MOST_FAULTS = 20


class Stage(Struct, kw_only=True):
    """What a worker's trials have in common, and those that are in flight by their tokens.

    `tools` are the suite's. `url` is the worker's own tools address, and `scratch` holds the working folders.
    """

    code: UserCode
    tools: Mapping[str, Tool]
    has_tools: bool
    has_files: bool
    folder: Path
    scratch: Path
    url: str
    workdir_env: Mapping[str, str]
    tap_variables: Mapping[str, str]
    is_importing: bool = True
    scenes: dict[str, Scene] = field(default_factory=dict)

    def tap_environment(self, token: str) -> dict[str, str]:
        return {name: f"{self.origin}/tap/{token}/{route}" for name, route in self.tap_variables.items()}

    @property
    def origin(self) -> str:
        return self.url.rpartition("/")[0]

    @property
    def token(self) -> str:
        return self.url.rpartition("/")[2]

    def owner(self) -> Scene | None:
        """The trial of a call that carries no address. Where that is in doubt, every trial in flight is."""
        if (scene := CURRENT.get()) and scene.token in self.scenes:
            return scene
        scenes = list(self.scenes.values())
        if len(scenes) == 1 and not (scene and scene.voice.shared):
            return scenes[0]
        for suspect in scenes:
            suspect.fault(
                "error",
                "a call came that could be any of several trials'. "
                "In an async agent, use `trial.acall` or `trial.tools_url`, or make it a plain `def`",
            )
        return None

    def toolbox(self) -> Toolbox | None:
        return scene.toolbox if (scene := self.owner()) else None

    def excuse(self, seconds: float) -> None:
        """Our own start-up has kept the agents waiting, which is no part of their time."""
        for scene in list(self.scenes.values()):
            scene.voice.excuse(seconds)


class Voice(Protocol):
    """How a scene tells the run of things at once, in case its worker does not survive."""

    shared: bool

    def called(self, call: Call) -> None: ...
    def log(self, data: bytes) -> None: ...
    def excuse(self, seconds: float) -> None: ...


class Scene:
    """A stored trial that is graded again is not `live`: it has no world around it any more.

    Tools answer only while it is `listening`, in the agent's turn. `notes` are the agent's adapter's, between turns.
    """

    def __init__(self, stage: Stage, trial_id: str, case: Case, index: int, voice: Voice, *, live: bool) -> None:
        self.stage, self.case, self.voice, self.live = stage, case, voice, live
        self.trial = Trial(trial_id, case.id, index, plain(case.given.state), self)
        self.token = os.urandom(16).hex()
        self.listening = False
        self.wiretap: Any = None  # What the tap has seen of it, if the tap is on.
        self.tracing: Tracing | None = None  # That of the current turn, if traces are received.
        self.faults: list[CheckResult] = []
        self.notes: dict[str, Any] = {}
        self.nested_calls: list[Call] = []
        self.nested_usage: list[Usage] = []

    def __enter__(self) -> Self:
        self.stage.scenes[self.token] = self
        CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        del self.stage.scenes[self.token]
        del self.trial  # Each holds the other, which would leave both to the collector.

    @cached_property
    def workdir(self) -> Workdir:
        if not self.live:
            raise CannotEvaluate("a stored trial's working folder is gone. Run it again")
        return Workdir(self.stage.scratch / self.trial.id)

    @cached_property
    def toolbox(self) -> Toolbox:
        return Toolbox({**self.stage.tools, **self.case.tools}, self)

    @property
    def url(self) -> str:
        return f"{self.stage.origin}/{self.token}"

    @property
    def tap_url(self) -> str:
        if not self.wiretap:
            raise CannotEvaluate("the tap is off. Set `tap: true` in the suite")
        return f"{self.stage.origin}/tap/{self.token}/any"

    def has(self, part: str) -> bool:
        """Whether the workdir or the toolbox was ever asked for. A quick trial makes neither."""
        return part in self.__dict__

    def begin_turn(self) -> int:
        """Returns how many calls had been recorded before it."""
        self.nested_calls, self.nested_usage = [], []
        # Made now if it may be needed, since two threads that each made one would split the record.
        earlier = len(self.toolbox.calls) if self.stage.has_tools or DECORATED or self.has("toolbox") else 0
        self.listening = True
        return earlier

    def own_variables(self) -> dict[str, str]:
        """The suite's `env` entries that mention `$workdir`."""
        return {name: text.replace("$workdir", str(self.workdir.path)) for name, text in self.stage.workdir_env.items()}

    def environment(self) -> dict[str, str]:
        """For a program that this trial starts."""
        ours = {TOOLS_URL: self.url, "SEATRIAL_TRIAL_ID": self.trial.id, "SEATRIAL_CASE_ID": self.case.id}
        ours |= self.tracing.environment() if self.tracing else {}
        return {**os.environ, **self.own_variables(), **self.stage.tap_environment(self.token), **ours}

    def fault(self, outcome: Outcome, reason: str, check: str = "tools") -> None:
        """One under the name `agent` means that the agent had no fair chance, so its reply is not graded."""
        if (fault := CheckResult(check, outcome, reason)) not in self.faults and len(self.faults) < _MOST_FAULTS:
            self.faults.append(fault)

    async def blocking[T](self, work: Callable[[], T]) -> T:
        """Slow work of ours, kept off a loop that other trials share."""
        if not self.voice.shared:
            return work()
        import asyncio

        return await asyncio.to_thread(work)
