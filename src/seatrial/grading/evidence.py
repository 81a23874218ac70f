"""All that a check may look at."""

import inspect
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from seatrial.errors import CannotEvaluate
from seatrial.host.usercode import UserCode
from seatrial.transcript import Transcript
from seatrial.values import encode
from seatrial.world.scene import Scene
from seatrial.world.trial import Trial

_LARGEST_KEPT = 100_000


class Evidence(Struct, frozen=True):
    """`sources` is the suite's JSONPath to the cited sources. With `has_tools`, the loader has checked tools' names."""

    transcript: Transcript
    scene: Scene
    sources: str | None
    has_tools: bool = False

    @property
    def trial(self) -> Trial:
        return self.scene.trial

    @property
    def code(self) -> UserCode:
        return self.scene.stage.code

    async def observe(self, what: str, look: Callable[[], Any]) -> Any:
        """Something outside the transcript. It is kept there, since a stored trial's world is gone."""
        kept = self.transcript.observations
        if what in kept:
            return kept[what]
        if not self.scene.live:
            raise CannotEvaluate(f"the {what} was not kept when this trial ran. Run it again")
        seen = await (look() if inspect.iscoroutinefunction(look) else self.scene.blocking(look))
        if len(encode(seen)) <= _LARGEST_KEPT:
            kept[what] = seen
        return seen
