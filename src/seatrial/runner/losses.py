"""What the run can tell of a trial that did not finish, and whose fault that was."""

from msgspec import Raw, Struct, field
from msgspec.json import decode
from msgspec.structs import replace

from seatrial.host.logs import Log
from seatrial.results import CheckResult, mark_of, ran_past
from seatrial.runner.board import AGENT, CHECKS, SETUP, TEARDOWN
from seatrial.runner.protocol import NO_TRANSCRIPT, Job, Progress, Spent
from seatrial.store.runs import TrialRecord
from seatrial.suite.model import Case
from seatrial.transcript import Call, Transcript
from seatrial.values import encode


class Traces(Struct):
    """What a worker has told of a trial in flight. `calls` are those since the `progress`."""

    log: Log = field(default_factory=Log)
    progress: Progress | None = None
    spent: Spent | None = None
    calls: list[Call] = field(default_factory=list)


class Loss(Struct, frozen=True):
    """`death` is None for a timeout. Only the trial `at_fault` can fail by it."""

    death: str | None
    at_fault: bool
    stage: int
    elapsed: float


def lost(job: Job, loss: Loss, traces: Traces) -> TrialRecord:
    case = decode(job.case, type=Case)
    transcript = _known(job, case, traces)
    cause = f"its process {loss.death}" if loss.death else ran_past(case.timeout)
    if not loss.at_fault:
        cause = f"the process {loss.death}" if loss.death else "the event loop was stuck"
        end = CheckResult("agent", "error", f"it was lost among other trials in one worker, when {cause}")
    elif loss.stage == AGENT and traces.spent and traces.spent.outage:
        end = CheckResult("agent", "error", f"{cause}, after {traces.spent.outage}")
    elif loss.stage == AGENT:
        end = CheckResult("agent", "fail", f"{cause} before it replied" if loss.death else cause)
        transcript = replace(transcript, seconds=(transcript.seconds or 0) + loss.elapsed)
    elif loss.stage == CHECKS:
        end = CheckResult("checks", "error", f"a check did not finish: {cause}")
    else:
        end = CheckResult("teardown" if loss.stage == TEARDOWN else "setup", "error", cause)
    results = [*(traces.progress.checks if traces.progress else ()), end]
    return ungraded(job.position, job.index, results, transcript, traces.log.text())


def teardown_of(job: Job, traces: Traces, last_stage: int, stage: int) -> Job | None:
    """The job that undoes a lost trial's setup, if it has a teardown and had not got past `last_stage`."""
    case = decode(job.case, type=Case)
    if job.task != "run" or not case.given.teardown or not SETUP <= stage <= last_stage:
        return None
    return Job(job.position, job.index, job.case, Raw(encode(_known(job, case, traces))), task="tear down")


def unstarted(job: Job, problem: str) -> TrialRecord:
    checks = [CheckResult("setup", "error", f"no worker could be started for it: {problem}")]
    return ungraded(job.position, job.index, checks, Transcript(input=decode(job.case, type=Case).input))


def ungraded(
    position: int, index: int, results: list[CheckResult], transcript: Transcript, log: str = ""
) -> TrialRecord:
    """A trial whose checks cannot be run, with the results that say why."""
    return TrialRecord(position, mark_of(index, results, transcript), results, encode(transcript), log)


def _known(job: Job, case: Case, traces: Traces) -> Transcript:
    known = traces.progress.transcript if traces.progress else job.transcript
    transcript = Transcript(input=case.input) if known == NO_TRANSCRIPT else decode(known, type=Transcript)
    if traces.spent:
        transcript = replace(transcript, usage=traces.spent.usage)
    if not traces.calls:
        return transcript
    earlier = transcript.observed_calls or ()
    by = max((call.step for call in earlier), default=0) + 1 - traces.calls[0].step
    return replace(transcript, observed_calls=(*earlier, *(call.moved(by) for call in traces.calls)))
