"""What the run can tell of a trial that did not finish: its log, and whose fault that was."""

from typing import NamedTuple

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.results import CheckResult, mark_of, ran_past
from seatrial.runner.board import AGENT, CHECKS
from seatrial.runner.protocol import NO_TRANSCRIPT, Job, Progress
from seatrial.store.runs import TrialRecord
from seatrial.suite.model import Case
from seatrial.transcript import Transcript
from seatrial.values import encode

_LOG_HALF = 32_000


class Log:
    """The start and the end of some output, however much there is."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = False

    def add(self, data: bytes) -> None:
        room = _LOG_HALF - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > _LOG_HALF:
            del self._tail[:-_LOG_HALF]
            self._cut = True

    def text(self) -> str:
        # The end resumes at a line's start, so that it cannot open with the second half of a secret.
        rest = "…\n[output left out]\n".encode() + self._tail.partition(b"\n")[2] if self._cut else self._tail
        return (self._head + rest).decode(errors="backslashreplace")


class Loss(NamedTuple):
    """Why a trial did not finish. `death` is None for a timeout. Only the one `at_fault` can fail by it."""

    death: str | None
    at_fault: bool


def lost(job: Job, loss: Loss, stage: int, elapsed: float, progress: Progress | None, log: str) -> TrialRecord:
    case = decode(job.case, type=Case)
    known = progress.transcript if progress else job.transcript
    transcript = Transcript(input=case.input) if known == NO_TRANSCRIPT else decode(known, type=Transcript)
    if not loss.at_fault:
        cause = f"the process {loss.death}" if loss.death else "the event loop was stuck"
        end = CheckResult("agent", "error", f"it was lost among other trials in one worker, when {cause}")
    elif stage == AGENT:
        reason = f"its process {loss.death} before it replied" if loss.death else ran_past(case.timeout)
        end, transcript = CheckResult("agent", "fail", reason), replace(transcript, seconds=elapsed)
    else:
        reason = f"its process {loss.death}" if loss.death else ran_past(case.timeout)
        end = CheckResult("checks", "error", f"a check did not finish: {reason}")
        end = end if stage == CHECKS else CheckResult("setup", "error", reason)
    checks = [*(progress.checks if progress else ()), end]
    return TrialRecord(job.position, mark_of(job.index, checks, transcript), checks, encode(transcript), log)


def unstarted(job: Job, problem: str) -> TrialRecord:
    checks = [CheckResult("setup", "error", f"no worker could be started for it: {problem}")]
    transcript = Transcript(input=decode(job.case, type=Case).input)
    return TrialRecord(job.position, mark_of(job.index, checks, transcript), checks, encode(transcript), "")
