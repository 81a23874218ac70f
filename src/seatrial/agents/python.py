"""An agent that is a Python function."""

import inspect
from typing import Any

from seatrial.errors import Refusal
from seatrial.host.usercode import is_async, settled, takes_trial
from seatrial.world.trial import Trial


class PythonAgent:
    def __init__(self, function: Any) -> None:
        if not callable(function):
            raise Refusal(f"it is a {type(function).__name__}, not a function. Wrap it in `def run(input)`")
        self._function = function
        self._takes_trial = takes_trial(function)
        self.can_share_worker = is_async(function)
        try:
            inspect.signature(function).bind(None, **({"trial": None} if self._takes_trial else {}))
        except TypeError as error:
            raise Refusal(f"{error}. An agent takes `(input)` or `(input, trial)`") from None
        except ValueError:
            pass  # A built-in function may have no signature to check.

    async def __call__(self, given: Any, trial: Trial) -> Any:
        return await settled(self._function(given, trial=trial) if self._takes_trial else self._function(given))
