"""Puts a trial's questions to the agent, and makes a transcript of each answer."""

import time
from typing import Any

from msgspec.structs import replace

from seatrial.agents.base import MAX_REPLY_BYTES, TOO_LONG
from seatrial.errors import AgentFailed, CannotEvaluate, describe
from seatrial.formats.replies import read_reply
from seatrial.host import leftovers
from seatrial.host.usercode import settled
from seatrial.results import CheckResult, Outcome, ran_past
from seatrial.runner.bench import Bench
from seatrial.runner.board import AGENT, CHECKS
from seatrial.runner.seat import SEAT, Seat
from seatrial.runner.tapping import with_tapped
from seatrial.runner.turns import without_earlier_turns
from seatrial.transcript import Transcript
from seatrial.values import as_text, clip, encode, plain, valid_text
from seatrial.world import witness
from seatrial.world.decorator import DECORATED
from seatrial.world.scene import Scene
from seatrial.world.tracing import Tracing

_NOTHING = Transcript()
_SURELY_FITS = MAX_REPLY_BYTES // 100


class Dialogue:
    """`ending` says why the trial cannot come to its checks, once that is so."""

    def __init__(self, bench: Bench, scene: Scene, seat: Seat) -> None:
        self._bench, self._scene, self._seat = bench, scene, seat
        self._seconds_left = scene.case.timeout
        self._last_told: Transcript | None = None  # The previous turn's reply, whole.
        self.ending: CheckResult | None = None

    def end(self, stage: str, outcome: Outcome, reason: str) -> None:
        self.ending = self.ending or CheckResult(stage, outcome, clip(valid_text(reason), 1000))

    async def ask(self, question: Any, start: Any) -> Transcript:
        """`start` is the state before this turn."""
        agent, scene, seat = self._bench.agent, self._scene, self._seat
        assert agent
        given, reply, earlier_calls = plain(question), None, scene.begin_turn()
        receiving = self._bench.setup.receiving
        scene.tracing = Tracing(receiving) if receiving else None
        seat.enter(AGENT, self._seconds_left)
        started, stalled, excused = time.perf_counter(), seat.stalled, seat.excused
        try:
            reply = await agent.reply(given, scene)
        except (AgentFailed, CannotEvaluate) as error:
            self._end_by(error)
        except BaseException as error:
            seat.log_traceback(error)
            self.end("agent", "fail", f"it raised {describe(error)}")
        seconds, stalled = max(time.perf_counter() - started - (seat.excused - excused), 0.0), seat.stalled - stalled
        self._seconds_left -= seconds - stalled
        if agent.in_process and (DECORATED or scene.stage.has_tools or scene.wiretap):
            seat.enter(CHECKS, 60)
            if seat.shared:
                await leftovers.outlast_tasks(SEAT)
            else:
                self._bench.spent |= leftovers.outlast(self._bench.residents)
        seat.enter(CHECKS, scene.case.timeout)
        scene.listening = False
        transcript, state = _NOTHING, None
        try:
            state = state_of(scene)
            if not self.ending:
                transcript = self._read(reply, question)
        except (AgentFailed, CannotEvaluate) as error:
            self._end_by(error)
        if scene.tracing and receiving:
            seat.enter(CHECKS, receiving.wait + 60)
            transcript = await self._with_traced(transcript, scene.tracing)
            seat.enter(CHECKS, scene.case.timeout)
        if scene.wiretap:
            transcript = self._with_tapped(transcript)
        transcript = witness.with_what_was_seen(transcript, scene, earlier_calls, agent.takes_trial)
        return transcript.between(start, state, input=question, seconds=seconds, stalled=stalled, observations={})

    def _read(self, reply: Any, question: Any) -> Transcript:
        if self._seconds_left < 0:
            raise AgentFailed(ran_past(self._scene.case.timeout))
        told = read_reply(reply, question)
        is_brief = type(reply) is str and len(reply) < _SURELY_FITS
        if not is_brief and len(encode(told)) > MAX_REPLY_BYTES:
            raise CannotEvaluate(TOO_LONG)
        earlier, self._last_told = self._last_told, told
        return told if earlier is None else without_earlier_turns(told, as_text(question), earlier)

    async def _with_traced(self, transcript: Transcript, tracing: Tracing) -> Transcript:
        collected = await settled(tracing.collect(self._bench.http, patiently=not self.ending))
        if collected.transcript:
            traced = collected.transcript
            usage = traced.usage if traced.usage.total_tokens else transcript.usage
            return with_tapped(transcript, replace(traced, usage=usage))
        if not self.ending:
            self._scene.fault("error", collected.problem)
        return transcript

    def _with_tapped(self, transcript: Transcript) -> Transcript:
        scene = self._scene
        tapped, problem = scene.wiretap.take_turn(agent_failed=self.ending is not None)
        if problem:  # Whatever the agent made of that is no evidence about the agent.
            self.ending = None
            self.end("agent", "error", problem)
        if tapped is None:
            return transcript
        transcript = replace(transcript, usage=sum(scene.nested_usage, transcript.usage))
        scene.nested_usage = []  # The tap has seen those calls too.
        return with_tapped(transcript, tapped)

    def _end_by(self, error: AgentFailed | CannotEvaluate) -> None:
        self.end("agent", "fail" if isinstance(error, AgentFailed) else "error", str(error))


def state_of(scene: Scene) -> Any:
    try:
        return plain(scene.trial.state)
    except (TypeError, ValueError) as error:
        raise CannotEvaluate(f"`trial.state` cannot be read: {error}. Keep it to JSON values") from None
