"""What the runner needs of any kind of agent."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from seatrial.world.scene import Scene

MAX_REPLY_BYTES = 16_000_000
TOO_LONG = f"its reply is too long: the limit is {MAX_REPLY_BYTES // 10**6} MB"


class Agent(ABC):
    """Making one raises `Refusal` if the agent cannot be reached at all."""

    # Whether several trials may be in flight in one worker.
    can_share_worker = True
    # Whether it runs in the worker's own process, and so sees its folder and environment.
    in_process = False
    takes_trial = False
    # What identifies it, beside the Python files that were imported.
    files: Sequence[str] = ()
    version: str | None = None

    @abstractmethod
    async def reply(self, given: Any, scene: Scene) -> Any:
        """Anything that `formats.replies` reads. Raises `AgentFailed`, or `CannotEvaluate` if it is not to blame."""
