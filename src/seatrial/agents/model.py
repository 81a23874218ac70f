"""The built-in agent: a model, a system prompt, and a loop over the suite's tools."""

import asyncio
import os
from typing import Any

from seatrial.agents.base import Agent
from seatrial.agents.placeholders import is_chat
from seatrial.errors import AgentFailed, Refusal, describe
from seatrial.host.usercode import settled
from seatrial.models.client import ModelClient, RequestRefused
from seatrial.suite.models import resolve
from seatrial.transcript import Call
from seatrial.values import as_text, plain
from seatrial.world.address import listing
from seatrial.world.scene import Scene, Stage


class ModelAgent(Agent):
    """It asks through the tap like any other agent, which is what gives it its transcript, cost, stubs and faults."""

    def __init__(self, written: dict[str, Any], stage: Stage) -> None:
        self._client = ModelClient(resolve(written["model"]), os.environ, stage.scratch)
        self._max_steps = written.get("max_steps", 20)
        self._system = None
        if "system" in written:
            self.files = [str(path := stage.folder / written["system"])]
            try:
                self._system = path.read_text(encoding="utf-8-sig")
            except (OSError, ValueError) as error:
                raise Refusal(f"`system` is a UTF-8 file with the prompt, which cannot be read: {error}") from None

    async def reply(self, given: Any, scene: Scene) -> Any:
        return await settled(self._loop(given, scene))

    async def _loop(self, given: Any, scene: Scene) -> str:
        wire, messages = self._client.wire, scene.notes.setdefault("messages", [])
        messages += given if is_chat(given) else [wire.user_message(as_text(given))]
        via = f"{scene.tap_url.rpartition('/')[0]}/{self._client.model.route}"
        for _ in range(self._max_steps):
            try:
                turn, body = await self._client.ask(
                    self._system, messages, tools=listing(scene), via=via, waiting=scene.voice.excuse
                )
            except RequestRefused as refused:
                raise AgentFailed(str(refused)) from None
            messages.append(wire.assistant_message(body))
            calls = [call for call in turn.calls if call.returned_at is None]
            if turn.stop == "length":
                raise AgentFailed("the model's answer was cut off at its token limit. Raise that under `params`")
            if not calls:
                if not turn.text.strip():
                    raise AgentFailed(f"the model {'refused' if turn.stop == 'refusal' else 'gave an empty answer'}")
                return turn.text
            messages += wire.result_messages(await asyncio.gather(*(_run(call, scene) for call in calls)))
        raise AgentFailed(f"it was still calling tools after {self._max_steps} model turns, its `max_steps`")


async def _run(call: Call, scene: Scene) -> tuple[str | None, str, bool]:
    try:
        if not isinstance(call.args, dict):
            raise ValueError("the arguments are not a JSON object")
        return call.id, as_text(plain(await scene.toolbox.acall(call.name, call.args), lenient=True)), False
    except Exception as error:
        return call.id, f"Error: {describe(error)}", True
