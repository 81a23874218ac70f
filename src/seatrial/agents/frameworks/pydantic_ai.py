"""Pydantic AI agents."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import wraps
from typing import Any

from msgspec.structs import replace

from seatrial.agents.frameworks.ledger import UNNAMED, Ledger
from seatrial.formats.frameworks.pydantic_ai import read_messages
from seatrial.values import as_text
from seatrial.world.scene import Scene, Stage


async def run_turn(agent: Any, given: Any, scene: Scene) -> Any:
    result = await agent.run(as_text(given), message_history=scene.notes.get("messages"), infer_name=False)
    scene.notes["messages"] = result.all_messages()
    return result


class _Run(Ledger):
    agent: Any = None
    run: Any = None

    def catch_up(self, finished: bool = False) -> None:
        if self.run is None:
            return
        with self.guarded():
            conversation, _, usages = read_messages(self.run.new_messages())
            name = (self.agent.name or UNNAMED) if self.nested else None
            self.enter([replace(call, agent=name) for call in conversation.calls])
            for usage in usages if finished else ():
                self.spend(usage)


def watch(stage: Stage) -> None:
    """Every way of running an agent goes through `Agent.iter`. There is no hook for all agents."""
    kind = sys.modules["pydantic_ai"].Agent
    original = kind.iter

    # The library names an agent after its caller's variable, and looks past frames whose first parameter is `self`.
    @wraps(original)
    @asynccontextmanager
    async def watched(self: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        ledger = _Run(stage)
        try:
            with ledger.running():
                async with original(self, *args, **options) as run:
                    ledger.agent, ledger.run = self, run
                    yield run
        finally:
            ledger.catch_up(finished=True)

    kind.iter = watched
