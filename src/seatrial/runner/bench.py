"""The agent and the user's other code, imported once in a worker and ready for any number of trials."""

import os
import socket
from pathlib import Path

from seatrial import agents
from seatrial.errors import Refusal
from seatrial.host import leftovers
from seatrial.host.usercode import UserCode
from seatrial.runner.protocol import Setup
from seatrial.values import valid_text
from seatrial.world import decorator, server
from seatrial.world.scene import Stage


class BadReference(Exception):
    """`reference` is None for the agent itself."""

    def __init__(self, reference: str | None, problem: str) -> None:
        self.reference = reference
        self.problem = problem


class Bench:
    """`spent` is set once a trial has left code running that the next one must not meet."""

    def __init__(self, setup: Setup, listener: socket.socket) -> None:
        self.setup = setup
        self.spent = False
        folder = Path(setup.folder)
        self.stage = stage = Stage(
            code=UserCode(folder, setup.pickles),
            tools=setup.tools,
            has_tools=setup.has_tools,
            folder=folder,
            scratch=Path(setup.scratch),
            url=os.environ[decorator.TOOLS_URL],
            workdir_env=setup.workdir_env,
        )
        decorator.intercept(None)
        address = server.Server(stage, listener)
        reference = None
        try:
            self.agent = None if setup.agent is None else agents.connect(setup.agent, stage)
            for reference in setup.references:
                if not callable(stage.code[reference]):
                    raise Refusal("it is not a function")
        except Refusal as refusal:
            raise BadReference(reference, valid_text(str(refusal))) from None
        if self.agent and setup.has_tools and not self.agent.in_process:
            address.start()
        decorator.intercept(stage.toolbox)
        self.residents = leftovers.running()

    @property
    def shared(self) -> bool:
        agent, setup = self.agent, self.setup
        if not agent or setup.places == 1 or setup.has_hooks:
            return False
        return agent.can_share_worker and not (agent.in_process and (setup.has_files or setup.workdir_env))
