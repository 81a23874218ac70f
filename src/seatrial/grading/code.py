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


class _WithoutOutput(Transcript, frozen=True):
    """A check that reads an output which was not captured must not get None, and pass on it."""

    def __getattribute__(self, name: str) -> Any:
        if name == "output":
            self.require_output()
        return super().__getattribute__(name)


_OUTCOMES: dict[type, Outcome] = {Pass: "pass", Fail: "fail", NotEvaluated: "error"}


async def run(row: str, reference: str, evidence: Evidence) -> CheckResult:
    outcome, reason = await _verdict(reference, evidence)
    return CheckResult(row, outcome, clip(valid_text(reason), 2000))


async def _verdict(reference: str, evidence: Evidence) -> tuple[Outcome, str]:
    name = reference.rpartition(":")[2]
    # Each check gets a copy, so that one which sorts or pops cannot change what the next one sees.
    kind = Transcript if evidence.transcript.output_observed else _WithoutOutput
    transcript, trial = msgspec.json.decode(encode(evidence.transcript), type=kind), copy(evidence.trial)
    trial.state = transcript.state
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
    return (
        "error",
        f"{name} returned {clip(repr(result), 80)}, expected True, False, Pass(), Fail() or NotEvaluated()",
    )


def _failed_line(error: BaseException) -> str:
    import traceback

    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"`{frame.line}` ({frame.filename.rpartition('/')[2]}:{frame.lineno})"
