"""An agent that is a Python function, or a framework's agent object."""

import os
from contextlib import chdir
from pathlib import Path
from typing import Any

from seatrial.agents import frameworks
from seatrial.agents.base import Agent
from seatrial.errors import Refusal
from seatrial.host.leftovers import watch_pools
from seatrial.host.signatures import signature
from seatrial.host.usercode import imported_files, is_async, settled, takes_trial
from seatrial.world.decorator import DECORATED, TOOLS_URL
from seatrial.world.scene import Scene, Stage


class PythonAgent(Agent):
    in_process = True

    def __init__(self, reference: str, stage: Stage) -> None:
        watch_pools()
        found = stage.code[reference]
        self._adapted = frameworks.adapt(found)
        self._function = found
        frameworks.watch_sub_agents(stage)
        if not self._adapted:
            self.takes_trial = takes_trial(found)
            _refuse_unless_callable(found, self.takes_trial)
        # A decorated tool or the worker's own address cannot tell one trial from another in the same process.
        finds_its_trial = not DECORATED and not (stage.has_tools and (not self.takes_trial or _reads_address()))
        self.can_share_worker = (bool(self._adapted) or is_async(found)) and finds_its_trial

    async def reply(self, given: Any, scene: Scene) -> Any:
        if scene.stage.has_files and scene.case.needs_folder:
            with chdir(scene.workdir.path):
                return await settled(self._call(given, scene))
        return await settled(self._call(given, scene))

    def _call(self, given: Any, scene: Scene) -> Any:
        if self._adapted:
            return self._adapted(given, scene)
        return self._function(given, trial=scene.trial) if self.takes_trial else self._function(given)


def _reads_address() -> bool:
    return any(os.fsencode(TOOLS_URL) in Path(file).read_bytes() for file in imported_files() if Path(file).is_file())


def _refuse_unless_callable(function: Any, with_trial: bool) -> None:
    if not callable(function):
        raise Refusal(f"it is a {type(function).__name__}, not a function. Wrap it in `def run(input)`")
    try:
        signature(function).bind(None, **({"trial": None} if with_trial else {}))
    except TypeError as error:
        raise Refusal(f"{error}. An agent takes `(input)` or `(input, trial)`") from None
    except ValueError:
        pass  # A built-in function may have no signature to check.
