"""The agent and the user's other code, imported once in a worker and ready for any number of trials."""

import os
import socket
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from seatrial import agents
from seatrial.errors import Refusal
from seatrial.host import leftovers
from seatrial.host.usercode import UserCode, standard_library_first
from seatrial.runner.protocol import Setup, TapSetup
from seatrial.suite.model import Case
from seatrial.values import digest, valid_text
from seatrial.world import decorator, server
from seatrial.world.scene import Scene, Stage

if TYPE_CHECKING:
    from seatrial.host.http import Client
    from seatrial.models.client import ModelClient
    from seatrial.models.user import SimulatedUser
    from seatrial.world.routes import Handler


_NO_CASE = Case(id="", checks=[], trials=0, timeout=0)


class BadReference(Exception):
    """`reference` is None for the agent itself."""

    def __init__(self, reference: str | None, problem: str) -> None:
        self.reference = reference
        self.problem = problem


def _restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


class Bench:
    """`spent` is set once a trial has left code running that the next one must not meet."""

    def __init__(self, setup: Setup, listener: socket.socket) -> None:
        self.setup = setup
        self.spent = False
        self.new_wiretap: Callable[[Case, Any], Any] | None = None
        folder = Path(setup.folder)
        self.stage = stage = Stage(
            code=UserCode(folder, setup.pickles),
            tools=setup.tools,
            has_tools=setup.has_tools,
            has_files=setup.has_files,
            folder=folder,
            scratch=Path(setup.scratch),
            url=os.environ[decorator.TOOLS_URL],
            workdir_env=setup.workdir_env,
            tap_variables=setup.tap.variables if setup.tap else {},
        )
        decorator.intercept(None)
        untapped = {name: os.environ.get(name) for name in stage.tap_variables}
        os.environ.update(stage.tap_environment(stage.token))  # Before the import, where clients are made.
        address = server.Server(stage, listener, self._tap(setup.tap) if setup.tap else None)
        self._user_clients: dict[str, ModelClient] = {}
        if setup.users:
            with standard_library_first():
                from seatrial.models import client, user
            self._user_clients = {
                key: client.ModelClient(model, os.environ, stage.scratch) for key, model in setup.users.items()
            }
            self._user = user.SimulatedUser
        reference = None
        try:
            self.agent = None if setup.agent is None else agents.connect(setup.agent, stage)
            if self.shared and setup.tap and not setup.tap.stubs:
                # Each trial has an address of its own then. A check's request to the worker's would put all in doubt.
                _restore(untapped)
            for reference in setup.references:
                if not callable(stage.code[reference]):
                    raise Refusal("it is not a function")
        except Refusal as refusal:
            raise BadReference(reference, valid_text(str(refusal))) from None
        if self.agent and (setup.tap or (setup.has_tools and not self.agent.in_process)):
            address.start()
        stage.is_importing = False
        decorator.intercept(stage.toolbox)
        self.residents = leftovers.running()

    @cached_property
    def http(self) -> Client:
        with standard_library_first():
            from seatrial.host.http import Client
        return Client()

    def new_user(self, written: dict[str, Any]) -> SimulatedUser:
        return self._user(written, self._user_clients[digest(written["model"])], self.setup.prices)

    def _tap(self, setup: TapSetup) -> Handler:
        with standard_library_first():
            from seatrial.models.tap import Tap
            from seatrial.models.wiretap import Wiretap
        tap, stubs = Tap(setup.upstreams, self.setup.prices), Path(setup.stubs) if setup.stubs else None
        self.new_wiretap = lambda case, spent: Wiretap(case, stubs, spent)

        def handle(scene: Scene | None, rest: str, request: Any) -> Any:
            if scene and scene.listening:
                return tap(scene.wiretap, rest, request)
            # From the agent's import, `setup` or a check, say. It is served, but is no part of what the agent did.
            return tap(
                Wiretap(replace(scene.case, model_faults=[]) if scene else _NO_CASE, stubs, lambda *_: None),
                rest,
                request,
            )

        return handle

    @property
    def shared(self) -> bool:
        agent, setup = self.agent, self.setup
        if not agent or setup.places == 1 or setup.has_hooks:
            return False
        return agent.can_share_worker and not (agent.in_process and (setup.has_files or setup.workdir_env or setup.tap))
