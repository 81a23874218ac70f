"""The user's own `python` checks."""

from copy import copy
from typing import Any

import msgspec

from seatrial.errors import CannotEvaluate, describe
from seatrial.grading.evidence import Evidence
from seatrial.host.usercode import settled, takes_trial
from seatrial.results import CheckResult, Fail, NotEvaluated, Outcome, Pass
from seatrial.transcript import Transcript
from seatrial.values import clip, encode, valid_text

_OF_THE_WORLD = ("state", "start", "start_state", "changes", "workdir")


class _Recording(Transcript, frozen=True):
    """A check that reads what was not captured must not get None, and pass on it."""

    def __getattribute__(self, name: str) -> Any:
        if name == "output":
            self.require_output()
        elif name in _OF_THE_WORLD:
            self.require_world()
        return super().__getattribute__(name)


class _RecordedTrial:
    def __init__(self, trial: Any, transcript: Transcript) -> None:
        self._trial, self._transcript = trial, transcript

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_WORLD:
            self._transcript.require_world()
        return getattr(self._trial, name)


_OUTCOMES: dict[type, Outcome] = {Pass: "pass", Fail: "fail", NotEvaluated: "error"}


async def run(row: str, reference: str, evidence: Evidence) -> CheckResult:
    outcome, reason = await _verdict(reference, evidence)
    return CheckResult(row, outcome, clip(valid_text(reason), 2000))


async def _verdict(reference: str, evidence: Evidence) -> tuple[Outcome, str]:
    name = reference.rpartition(":")[2]
    # Each check gets a copy, so that one which sorts or pops cannot change what the next one sees.
    seen = evidence.transcript
    kind = Transcript if seen.output_observed and seen.origin is None else _Recording
    transcript = msgspec.json.decode(encode(seen), type=kind)
    trial: Any = copy(evidence.trial)
    if seen.origin is None:
        trial.state = transcript.state
    else:
        trial = _RecordedTrial(trial, seen)
    try:
        check = evidence.code[reference]
        result = await settled(check(transcript, trial=trial) if takes_trial(check) else check(transcript))
    except AssertionError as error:
        return "fail", str(error) or _failed_line(error)
    except CannotEvaluate as error:
        return "error", str(error)
    except BaseException as error:
        return "error", f"{name} raised {describe(error)}, in {_failed_line(error)}"
    return _read(result, name)


def _read(result: Any, name: str) -> tuple[Outcome, str]:
    if type(result).__name__ in ("bool", "bool_"):  # NumPy has a boolean of its own.
        return ("pass", "") if result else ("fail", f"{name} returned False")
    if outcome := _OUTCOMES.get(type(result)):
        unexplained = "" if outcome == "pass" else f"{name} returned {type(result).__name__}"
        return outcome, str(result.evidence or unexplained)
    expected = "True, False, Pass(), Fail() or NotEvaluated()"
    return "error", f"{name} returned {clip(repr(result), 80)}, expected {expected}"


def _failed_line(error: BaseException) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"`{frame.line}` ({frame.filename.rpartition('/')[2]}:{frame.lineno})"
