"""The `trial` that agents, checks, `setup` and `teardown` may ask for."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatrial.world.scene import Scene


class Trial:
    """One attempt at one case.

    `index` counts from 0. `state` is a fresh copy that is free to change. `history` has the earlier
    turns as chat messages: `{"role": "user" or "assistant", "content": ...}`.
    """

    def __init__(self, id: str, case_id: str, index: int, state: Any, scene: Scene) -> None:
        self.id = id
        self.case_id = case_id
        self.index = index
        self.state = state
        self.history: list[dict[str, Any]] = []
        self._scene = scene
        self._pid = os.getpid()

    @property
    def workdir(self) -> Path:
        """A folder of this trial's own, outside the project, with the case's `given.files` in it."""
        return self._scene.workdir.path

    @property
    def tools_url(self) -> str:
        """Where this trial's tools answer, over plain HTTP and MCP."""
        return self._scene.url

    @property
    def tap_url(self) -> str:
        """A base URL for any model client, whose requests then count as this trial's. It needs `tap: true`."""
        return self._scene.tap_url

    def call(self, name: str, /, **args: Any) -> Any:
        """Runs one of the case's tools, and records the call."""
        if os.getpid() != self._pid:  # A forked child has only a copy of the trial, so it calls back to the real one.
            from seatrial.world.remote import RemoteTools

            return RemoteTools(self.tools_url).ask(name, args)
        return self._scene.toolbox.call(name, args)

    async def acall(self, name: str, /, **args: Any) -> Any:
        """`call`, for async code."""
        if os.getpid() != self._pid:
            import asyncio

            return await asyncio.to_thread(self.call, name, **args)
        return await self._scene.toolbox.acall(name, args)

    def __repr__(self) -> str:
        return f"<Trial {self.index} of {self.case_id}>"
