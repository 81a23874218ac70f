"""One trial, from its setup to its graded result. It runs in a worker."""

import os
import time
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.json import Decoder
from msgspec.structs import replace

from seatrial.errors import CannotEvaluate, describe
from seatrial.grading import FORBIDDING, LOOKS_OUTSIDE, grade
from seatrial.grading.evidence import Evidence
from seatrial.host.usercode import settled
from seatrial.results import CheckResult, mark_of
from seatrial.runner.bench import Bench
from seatrial.runner.board import CHECKS, SETUP, TEARDOWN
from seatrial.runner.dialogue import Dialogue, state_of
from seatrial.runner.protocol import Done, Job, Progress
from seatrial.runner.seat import Seat
from seatrial.runner.turns import as_history, joined
from seatrial.suite.model import Case, Checks
from seatrial.transcript import Transcript
from seatrial.values import clip, encode, plain, valid_text
from seatrial.world import witness
from seatrial.world.scene import Scene

# A reply that took this long was paid for, so it is sent ahead of checks that might hang.
_WORTH_KEEPING = 0.01
_COPYING_SECONDS = 600
_USER_SECONDS = 3600  # Its client has limits of its own.

_case, _transcript = Decoder(Case).decode, Decoder(Transcript).decode


async def perform(job: Job, seat: Seat, bench: Bench) -> None:
    case = _case(job.case)
    trial_id = f"{bench.setup.run}-{job.position}-{job.index}"
    with Scene(bench.stage, trial_id, case, job.index, seat, live=job.task != "grade") as scene:
        attempt = _Attempt(bench, scene, seat)
        if job.task == "run":
            scene.wiretap = bench.new_wiretap and bench.new_wiretap(case, seat.spent)
            await attempt.run()
        else:
            attempt.recall(_transcript(job.transcript))
            await (attempt.regrade(job.kept) if job.task == "grade" else attempt.tear_down())
        if scene.has("workdir"):
            await scene.blocking(scene.workdir.remove)
    transcript, results = attempt.transcript, attempt.results
    recorded = scene.wiretap.recording() if scene.wiretap and bench.setup.tap and bench.setup.tap.record else None
    mark, recording = mark_of(job.index, results, transcript), encode(recorded) if recorded else b""
    cpu = 0.0 if seat.shared else time.process_time()
    seat.finish(Done(seat.slot, mark, results, Raw(encode(transcript)), recording, cpu))


class _Attempt:
    def __init__(self, bench: Bench, scene: Scene, seat: Seat) -> None:
        self._bench, self._scene, self._seat, self._case = bench, scene, seat, scene.case
        self.transcript = Transcript(input=scene.case.input)
        self.results: list[CheckResult] = []
        self._dialogue = Dialogue(bench, scene, seat)

    def recall(self, transcript: Transcript) -> None:
        self.transcript = transcript
        if transcript.state is not None:
            self._scene.trial.state = transcript.state

    async def run(self) -> None:
        case, scene = self._case, self._scene
        start = await self._set_up() if case.needs_preparing or scene.stage.workdir_env else case.given.state
        if not self._dialogue.ending:
            if case.turns:
                await self._converse(start)
            elif case.user:
                await self._converse_freely(case.user, start)
            else:
                self.transcript = await self._dialogue.ask(case.input, start)
            if not self._seat.open:
                return
            if scene.has("workdir") or (scene.stage.has_files and case.needs_folder):
                self._seat.enter(CHECKS, _COPYING_SECONDS)
                self.transcript = replace(self.transcript, changes=await scene.blocking(scene.workdir.changes))
                self._seat.enter(CHECKS, case.timeout)
            await self._conclude()
        else:
            self.results.append(self._dialogue.ending)
        if case.given.teardown:
            self._keep(self.results)
            await self.tear_down()

    async def regrade(self, kept: list[CheckResult]) -> None:
        self._seat.enter(CHECKS, self._case.timeout)
        for number, turn in enumerate(self.transcript.turns):
            self._scene.trial.state = plain(turn.state)
            await self._grade(self._case.turns[number].checks if self._case.turns else [], turn, number)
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
                state = state_of(scene)
                self.transcript = replace(self.transcript, state=state)
                self._keep([])  # If the trial is lost, its teardown will need this state.
            if scene.has("workdir"):
                await scene.blocking(scene.workdir.remember)
        except CannotEvaluate as error:
            self._dialogue.end("setup", "error", str(error))
        except OSError as error:
            self._dialogue.end("setup", "error", f"its files could not be made: {error}")
        return state

    async def _hook(self, reference: str) -> str | None:
        try:
            await settled(self._scene.stage.code[reference](self._scene.trial))
        except BaseException as error:
            self._seat.log_traceback(error)
            return clip(valid_text(f"{reference} raised {describe(error)}"), 1000)
        return None

    async def _converse(self, state: Any) -> None:
        turns: list[Transcript] = []
        scene = self._scene
        for number, turn in enumerate(self._case.turns):
            turns.append(said := await self._dialogue.ask(turn.input, state))
            self.transcript = joined(turns)
            if not self._seat.open:
                return
            if self._dialogue.ending:
                break
            self._keep(self.results)
            await self._grade([check for check in turn.checks if check[0] in LOOKS_OUTSIDE], said, number)
            state = said.state
            scene.trial.history += as_history(said)
        # The other checks wait until now, since a later turn may be what shows that calls are being observed.
        turns = [witness.in_hindsight(said, scene) for said in turns]
        self.transcript = joined(turns)
        for number, (turn, said) in enumerate(zip(self._case.turns, turns, strict=False)):
            if self._dialogue.ending and number == len(turns) - 1:
                await self._grade_forbidden(turn.checks, said, number)
                self._dialogue.ending = replace(
                    self._dialogue.ending, reason=f"turn {number + 1}: {self._dialogue.ending.reason}"
                )
            else:
                await self._grade([check for check in turn.checks if check[0] not in LOOKS_OUTSIDE], said, number)

    async def _converse_freely(self, written: dict[str, Any], state: Any) -> None:
        scene, dialogue, user = self._scene, self._dialogue, self._bench.new_user(written)
        turns: list[Transcript] = []
        ended = "it reached `max_turns`"
        for _ in range(written.get("max_turns", 10)):
            self._seat.enter(SETUP, _USER_SECONDS)
            try:
                move = await settled(user.move(scene.trial.history))
            except CannotEvaluate as error:
                dialogue.end("user", "error", f"the simulated user broke: {error}")
            else:
                if move.message:  # Even its last words must reach the agent: they may be the yes that it waits for.
                    turns.append(said := await dialogue.ask(move.message, state))
                    state, self.transcript = said.state, joined(turns)
                    scene.trial.history += as_history(said)
                    self._keep([])
            if dialogue.ending or not self._seat.open or move.done:
                ended = f"the {dialogue.ending.check} broke off" if dialogue.ending else "the user was done"
                break
        self._seat.enter(CHECKS, self._case.timeout)
        whole = joined([witness.in_hindsight(said, scene) for said in turns]) if turns else self.transcript
        self.transcript = replace(whole, ended=ended, user_usage=user.usage)

    async def _conclude(self) -> None:
        scene, ending = self._scene, self._dialogue.ending
        omitted = scene.wiretap.omissions() if scene.wiretap else []
        scene.faults += [fault for fault in omitted if fault.check == "agent"]
        if ending is None and not (scene.faults and any(fault.check == "agent" for fault in scene.faults)):
            if (self.transcript.seconds or 0) > _WORTH_KEEPING:
                self._keep(self.results)
            await self._grade(self._case.checks, self.transcript)
            self.results += scene.faults
            self.results += omitted
            if scene.stage.has_tools:
                self.results += witness.unreached_mocks(self.transcript, scene)
            elif scene.wiretap and (offered := scene.wiretap.offered_tools()):
                self.results += witness.misspelt_tools(self._case, offered)
            if scene.has("toolbox"):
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
        setup = self._bench.setup
        evidence = Evidence(transcript, self._scene, setup.sources, setup.has_tools)
        self.results += _of_turn(turn, await grade(checks, evidence, partial(self._before_risk, turn)))

    def _before_risk(self, turn: int | None, results: list[CheckResult]) -> None:
        self._seat.enter(CHECKS, self._case.timeout)
        self._keep([*self.results, *_of_turn(turn, results)])

    def _keep(self, results: list[CheckResult]) -> None:
        self._seat.tell(Progress(self._seat.slot, results, Raw(encode(self.transcript))))


def _of_turn(turn: int | None, results: list[CheckResult]) -> list[CheckResult]:
    if turn is None:
        return results
    return [replace(result, reason=f"turn {turn + 1}: {result.reason}".rstrip(": ")) for result in results]
