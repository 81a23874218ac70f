"""seatrial tells a team whether a change to their AI agent may ship."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from seatrial.api import arun as arun
    from seatrial.api import run as run
    from seatrial.api.grading import grade as grade
    from seatrial.api.shipping import rollback as rollback
    from seatrial.api.shipping import verify as verify
    from seatrial.api.stored import compare as compare
    from seatrial.errors import Interrupted as Interrupted
    from seatrial.errors import Refusal as Refusal
    from seatrial.errors import ToolError as ToolError
    from seatrial.results import CaseResult as CaseResult
    from seatrial.results import CheckResult as CheckResult
    from seatrial.results import Fail as Fail
    from seatrial.results import NotEvaluated as NotEvaluated
    from seatrial.results import Pass as Pass
    from seatrial.results import Run as Run
    from seatrial.results import TrialResult as TrialResult
    from seatrial.suite.spec import Case as Case
    from seatrial.suite.spec import Suite as Suite
    from seatrial.transcript import Call as Call
    from seatrial.transcript import Reply as Reply
    from seatrial.transcript import Transcript as Transcript
    from seatrial.transcript import Usage as Usage
    from seatrial.world.decorator import tool as tool
    from seatrial.world.trial import Trial as Trial

# Names load on first use: agents import this package in production, and must not pay for the runner.
_EXPORTS = {
    "api": ("arun", "run"),
    "api.grading": ("grade",),
    "api.shipping": ("rollback", "verify"),
    "api.stored": ("compare",),
    "errors": ("Interrupted", "Refusal", "ToolError"),
    "results": ("CaseResult", "CheckResult", "Fail", "NotEvaluated", "Pass", "Run", "TrialResult"),
    "suite.spec": ("Case", "Suite"),
    "transcript": ("Call", "Reply", "Transcript", "Usage"),
    "world.decorator": ("tool",),
    "world.trial": ("Trial",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'seatrial' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"seatrial.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
