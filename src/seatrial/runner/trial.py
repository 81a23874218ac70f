"""One trial, from calling the agent to its graded result. It runs in a worker."""

import time
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder
from msgspec.structs import replace

from seatrial.agents.python import PythonAgent
from seatrial.errors import AgentFailed, CannotEvaluate, Refusal, describe
from seatrial.formats.replies import read_reply
from seatrial.grading import grade
from seatrial.grading.evidence import Evidence
from seatrial.host.usercode import UserCode, users_traceback
from seatrial.results import CheckResult, mark_of, ran_past
from seatrial.runner.board import AGENT, CHECKS
from seatrial.runner.protocol import NO_TRANSCRIPT, Done, Job, Progress, Setup
from seatrial.runner.seat import Seat
from seatrial.suite.model import Case
from seatrial.transcript import Transcript
from seatrial.values import clip, encode, plain, valid_text
from seatrial.world.trial import Trial

MAX_REPLY_BYTES = 16_000_000

# A reply that took this long was paid for, so it is sent ahead of checks that might hang.
_WORTH_KEEPING = 0.01

_case, _transcript = Decoder(Case).decode, Decoder(Transcript).decode


class BadReference(Exception):
    def __init__(self, reference: str | None, problem: str) -> None:
        self.reference = reference
        self.problem = problem


class Bench:
    """The agent and the user's other code, imported once and ready for any number of trials."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._code = UserCode(Path(setup.folder), setup.pickles)
        reference = None
        try:
            self.agent = None if setup.agent is None else PythonAgent(self._code[setup.agent])
            for reference in setup.references:
                if not callable(self._code[reference]):
                    raise Refusal("it is not a function")
        except Refusal as refusal:
            raise BadReference(reference, valid_text(str(refusal))) from None

    async def perform(self, job: Job, seat: Seat) -> None:
        case = _case(job.case)
        trial = Trial(f"{self._setup.run}-{job.position}-{job.index}", case.id, job.index, plain(case.given.state))
        if job.transcript == NO_TRANSCRIPT:
            transcript, fault = await self._ask(case, trial, seat)
        else:
            transcript, fault = _transcript(job.transcript), None
        data = Raw(encode(transcript))
        if len(data) > MAX_REPLY_BYTES and len(data) - len(encode(case.input)) > MAX_REPLY_BYTES:
            transcript = Transcript(input=case.input, seconds=transcript.seconds, usage=transcript.usage)
            problem = f"its reply is {len(data) / 1e6:.0f} MB, and the limit is {MAX_REPLY_BYTES // 10**6} MB"
            data, fault = Raw(encode(transcript)), CheckResult("agent", "error", problem)
        if not seat.open:
            return
        checks = [fault] if fault else await self._grade(case, trial, transcript, data, seat)
        seat.finish(Done(seat.slot, mark_of(job.index, checks, transcript), checks, data))

    async def _ask(self, case: Case, trial: Trial, seat: Seat) -> tuple[Transcript, CheckResult | None]:
        assert self.agent
        given, transcript, fault = plain(case.input), Transcript(), None
        seat.enter(AGENT, case.timeout)
        started = time.perf_counter()
        try:
            reply = await self.agent(given, trial)
        except BaseException as error:
            seat.log(users_traceback(error))
            fault = CheckResult("agent", "fail", clip(valid_text(f"it raised {describe(error)}"), 1000))
        seconds = time.perf_counter() - started
        seat.enter(CHECKS, case.timeout)
        state = None
        try:
            if not fault:
                if seconds - seat.stalled > case.timeout:
                    raise AgentFailed(ran_past(case.timeout))
                transcript = read_reply(reply, case.input)
            state = _end_state(trial)
        except (AgentFailed, CannotEvaluate) as error:
            fault = fault or CheckResult("agent", "fail" if isinstance(error, AgentFailed) else "error", str(error))
        return replace(transcript, input=case.input, state=state, seconds=seconds, stalled=seat.stalled), fault

    async def _grade(
        self, case: Case, trial: Trial, transcript: Transcript, data: Raw, seat: Seat
    ) -> list[CheckResult]:
        def keep(results: list[CheckResult]) -> None:
            seat.enter(CHECKS, case.timeout)
            seat.tell(Progress(seat.slot, results, data))

        if (transcript.seconds or 0) > _WORTH_KEEPING:
            keep([])
        else:
            seat.enter(CHECKS, case.timeout)
        evidence = Evidence(transcript, case.given.state, trial, self._code, self._setup.sources)
        return await grade(case.checks, evidence, keep)


def _end_state(trial: Trial) -> Any:
    try:
        return plain(trial.state)
    except (TypeError, ValueError) as error:
        raise CannotEvaluate(valid_text(f"`trial.state` cannot be read: {error}. Keep it to JSON values")) from None
