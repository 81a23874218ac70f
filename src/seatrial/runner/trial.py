"""One trial, from its setup to its graded result. It runs in a worker."""

import os
import time
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder
from msgspec.structs import replace

from seatrial.agents.base import MAX_REPLY_BYTES, TOO_LONG
from seatrial.errors import AgentFailed, CannotEvaluate, describe
from seatrial.formats.replies import read_reply
from seatrial.grading import FORBIDDING, LOOKS_OUTSIDE, grade
from seatrial.grading.evidence import Evidence
from seatrial.host import leftovers
from seatrial.host.usercode import settled, users_traceback
from seatrial.results import CheckResult, Outcome, mark_of, ran_past
from seatrial.runner.bench import Bench
from seatrial.runner.board import AGENT, CHECKS, SETUP, TEARDOWN
from seatrial.runner.protocol import Done, Job, Progress
from seatrial.runner.seat import Seat
from seatrial.runner.turns import as_history, joined, without_earlier_turns
from seatrial.suite.model import Case, Checks
from seatrial.transcript import Transcript
from seatrial.values import as_text, clip, encode, plain, valid_text
from seatrial.world import witness
from seatrial.world.decorator import DECORATED
from seatrial.world.scene import Scene

# A reply that took this long was paid for, so it is sent ahead of checks that might hang.
_WORTH_KEEPING = 0.01
_COPYING_SECONDS = 600

_case, _transcript = Decoder(Case).decode, Decoder(Transcript).decode


async def perform(job: Job, seat: Seat, bench: Bench) -> None:
    case = _case(job.case)
    trial_id = f"{bench.setup.run}-{job.position}-{job.index}"
    with Scene(bench.stage, trial_id, case, job.index, seat, live=job.task != "grade") as scene:
        attempt = _Attempt(bench, scene, seat)
        if job.task == "run":
            await attempt.run()
        else:
            attempt.recall(_transcript(job.transcript))
            await (attempt.regrade(job.kept) if job.task == "grade" else attempt.tear_down())
        if scene.has("workdir"):
            await scene.blocking(scene.workdir.remove)
    transcript, results = attempt.transcript, attempt.results
    seat.finish(Done(seat.slot, mark_of(job.index, results, transcript), results, Raw(encode(transcript))))


class _Attempt:
    def __init__(self, bench: Bench, scene: Scene, seat: Seat) -> None:
        self._bench, self._scene, self._seat, self._case = bench, scene, seat, scene.case
        self.transcript = Transcript(input=scene.case.input)
        self.results: list[CheckResult] = []
        self._ending: CheckResult | None = None  # Why it did not come to its checks.
        self._last_told: Transcript | None = None  # The previous turn's reply, whole.

    def recall(self, transcript: Transcript) -> None:
        self.transcript = transcript
        if transcript.state is not None:
            self._scene.trial.state = transcript.state

    async def run(self) -> None:
        case, scene = self._case, self._scene
        start = await self._set_up() if case.needs_preparing or scene.stage.workdir_env else case.given.state
        if not self._ending:
            if case.turns:
                await self._converse(start)
            else:
                self.transcript = await self._ask(case.input, start, case.timeout)
            if not self._seat.open:
                return
            if case.needs_folder or scene.has("workdir"):
                self.transcript = replace(self.transcript, changes=await scene.blocking(scene.workdir.changes))
            await self._conclude()
        else:
            self.results.append(self._ending)
        if case.given.teardown:
            self._keep(self.results)
            await self.tear_down()

    async def regrade(self, kept: list[CheckResult]) -> None:
        for number, turn in enumerate(self.transcript.turns):
            self._scene.trial.state = plain(turn.state)
            await self._grade(self._case.turns[number].checks, turn, number)
            self._scene.trial.history += as_history(turn)
        await self._grade(self._case.checks, self.transcript)
        self.results += kept

    async def tear_down(self) -> None:
        assert self._case.given.teardown
        self._seat.enter(TEARDOWN, self._case.timeout)
        os.environ.update(self._scene.own_variables())  # After a lost trial, this is a new worker.
        if problem := await self._hook(self._case.given.teardown):
            self.results.append(CheckResult("teardown", "error", problem))

    async def _set_up(self) -> Any:
        """Returns the state that the agent starts from."""
        case, scene, state = self._case, self._scene, self._case.given.state
        try:
            self._seat.enter(SETUP, _COPYING_SECONDS)
            if files := case.given.files:
                await scene.blocking(lambda: scene.workdir.fill(files, scene.stage.folder))
            if not self._seat.shared:
                os.environ.update(scene.own_variables())
            if case.given.setup:
                self._seat.enter(SETUP, case.timeout)
                if problem := await self._hook(case.given.setup):
                    raise CannotEvaluate(problem)
                state = _state_of(scene)
                self.transcript = replace(self.transcript, state=state)
                self._keep([])  # If the trial is lost, its teardown will need this state.
            if scene.has("workdir"):
                await scene.blocking(scene.workdir.remember)
        except CannotEvaluate as error:
            self._end("setup", "error", str(error))
        except OSError as error:
            self._end("setup", "error", f"its files could not be made: {error}")
        return state

    async def _hook(self, reference: str) -> str | None:
        try:
            await settled(self._scene.stage.code[reference](self._scene.trial))
        except BaseException as error:
            self._log_traceback(error)
            return clip(valid_text(f"{reference} raised {describe(error)}"), 1000)
        return None

    async def _converse(self, state: Any) -> None:
        turns: list[Transcript] = []
        scene, left = self._scene, self._case.timeout
        for number, turn in enumerate(self._case.turns):
            turns.append(said := await self._ask(turn.input, state, left))
            self.transcript = joined(turns)
            if not self._seat.open:
                return
            if self._ending:
                break
            self._keep(self.results)
            await self._grade([check for check in turn.checks if check[0] in LOOKS_OUTSIDE], said, number)
            state, left = said.state, left - (said.seconds or 0) + said.stalled
            scene.trial.history += as_history(said)
        # The other checks wait until now, since a later turn may be what shows that calls are being observed.
        turns = [witness.in_hindsight(said, scene) for said in turns]
        self.transcript = joined(turns)
        for number, (turn, said) in enumerate(zip(self._case.turns, turns, strict=False)):
            if self._ending and number == len(turns) - 1:
                await self._grade_forbidden(turn.checks, said, number)
                self._ending = replace(self._ending, reason=f"turn {number + 1}: {self._ending.reason}")
            else:
                await self._grade([check for check in turn.checks if check[0] not in LOOKS_OUTSIDE], said, number)

    async def _ask(self, question: Any, start: Any, seconds_left: float) -> Transcript:
        agent, scene, seat = self._bench.agent, self._scene, self._seat
        assert agent
        given, transcript, state = plain(question), Transcript(), None
        turn = scene.begin_turn()
        seat.enter(AGENT, seconds_left)
        started, stalled, excused = time.perf_counter(), seat.stalled, seat.excused
        try:
            reply = await agent.reply(given, scene)
        except AgentFailed as error:
            self._end("agent", "fail", str(error))
        except CannotEvaluate as error:
            self._end("agent", "error", str(error))
        except BaseException as error:
            self._log_traceback(error)
            self._end("agent", "fail", f"it raised {describe(error)}")
        seconds, stalled = max(time.perf_counter() - started - (seat.excused - excused), 0.0), seat.stalled - stalled
        seat.enter(CHECKS, self._case.timeout + 2)
        if agent.in_process and not seat.shared and (DECORATED or scene.stage.has_tools):
            self._bench.spent |= leftovers.outlast(self._bench.residents)
        scene.listening = False
        try:
            state = _state_of(scene)
            if not self._ending:
                if seconds - stalled > seconds_left:
                    raise AgentFailed(ran_past(self._case.timeout))
                transcript = told = _read(reply, question)
                if self._last_told is not None:
                    transcript = without_earlier_turns(told, as_text(question), self._last_told)
                self._last_told = told
        except (AgentFailed, CannotEvaluate) as error:
            self._end("agent", "fail" if isinstance(error, AgentFailed) else "error", str(error))
        transcript = witness.with_what_was_seen(transcript, scene, turn, agent.takes_trial)
        return replace(transcript, input=question, seconds=seconds, stalled=stalled).between(start, state)

    async def _conclude(self) -> None:
        scene, ending = self._scene, self._ending
        if ending is None and not any(fault.check == "agent" for fault in scene.faults):
            if (self.transcript.seconds or 0) > _WORTH_KEEPING:
                self._keep(self.results)
            await self._grade(self._case.checks, self.transcript)
            self.results += scene.faults
            self.results += witness.unfired_faults(scene)
            return
        await self._grade_forbidden(self._case.checks, self.transcript)
        if ending:
            is_excused = any(fault.outcome == "error" for fault in scene.faults)
            self.results += [*scene.faults, replace(ending, outcome="error") if is_excused else ending]
        else:
            self.results += scene.faults

    async def _grade_forbidden(self, checks: Checks, transcript: Transcript, turn: int | None = None) -> None:
        """There is no reply to grade, but what the agent was seen to do can still be what it must never do."""
        graded = len(self.results)
        await self._grade([check for check in checks if check[0] in FORBIDDING], transcript, turn)
        self.results[graded:] = [result for result in self.results[graded:] if result.outcome == "fail"]

    async def _grade(self, checks: Checks, transcript: Transcript, turn: int | None = None) -> None:
        def of_turn(results: list[CheckResult]) -> list[CheckResult]:
            if turn is None:
                return results
            return [replace(result, reason=f"turn {turn + 1}: {result.reason}".rstrip(": ")) for result in results]

        self._seat.enter(CHECKS, self._case.timeout)
        evidence = Evidence(transcript, self._scene, self._bench.setup.sources)
        self.results += of_turn(await grade(checks, evidence, lambda so_far: self._before_risk(of_turn(so_far))))

    def _before_risk(self, results: list[CheckResult]) -> None:
        self._seat.enter(CHECKS, self._case.timeout)
        self._keep([*self.results, *results])

    def _keep(self, results: list[CheckResult]) -> None:
        self._seat.tell(Progress(self._seat.slot, results, Raw(encode(self.transcript))))

    def _end(self, stage: str, outcome: Outcome, reason: str) -> None:
        self._ending = self._ending or CheckResult(stage, outcome, clip(valid_text(reason), 1000))

    def _log_traceback(self, error: BaseException) -> None:
        self._seat.log(users_traceback(error).encode(errors="backslashreplace"))


def _read(reply: Any, question: Any) -> Transcript:
    transcript = read_reply(reply, question)
    if len(encode(transcript)) > MAX_REPLY_BYTES:
        raise CannotEvaluate(TOO_LONG)
    return transcript


def _state_of(scene: Scene) -> Any:
    try:
        return plain(scene.trial.state)
    except (TypeError, ValueError) as error:
        raise CannotEvaluate(f"`trial.state` cannot be read: {error}. Keep it to JSON values") from None
