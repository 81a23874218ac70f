"""Agents of the OpenAI Agents SDK."""

import os
import sys
from functools import wraps
from typing import Any

from seatrial.agents.frameworks.ledger import UNNAMED, Ledger
from seatrial.agents.placeholders import is_chat
from seatrial.errors import CannotEvaluate
from seatrial.formats.conversation import Conversation
from seatrial.formats.frameworks.openai_agents import read_response, read_result, read_usage
from seatrial.values import as_text
from seatrial.world.scene import Scene, Stage


async def run_turn(agent: Any, given: Any, scene: Scene) -> Any:
    items = given if is_chat(given) else [{"role": "user", "content": as_text(given)}]
    if earlier := scene.notes.get("result"):
        if getattr(earlier, "interruptions", None):
            raise CannotEvaluate("its last turn awaits an approval. Give it in a function that runs the agent")
        agent, items = earlier.last_agent, [*earlier.to_input_list(), *items]
    scene.notes["result"] = await sys.modules["agents"].Runner.run(agent, items)
    return scene.notes["result"]


def watch(stage: Stage) -> None:
    """Each run gets hooks of ours around its own. A trace processor would go blind once tracing is off."""
    sdk: Any = sys.modules["agents"]
    if not (hasattr(sdk, "Runner") and hasattr(sdk, "RunHooks")):
        return  # A package of the user's that has the same name.
    _keep_traces_local(sdk)

    def watched(run: Any) -> Any:
        @wraps(run)
        def start(*args: Any, hooks: Any = None, **options: Any) -> Any:
            ledger = Ledger(stage)
            with ledger.running():
                return run(*args, hooks=_hooks(sdk, hooks, ledger), **options)

        return staticmethod(start)

    run = sdk.Runner.run

    @wraps(run)
    async def awaited(*args: Any, hooks: Any = None, **options: Any) -> Any:
        ledger = Ledger(stage)
        with ledger.running():
            return await run(*args, hooks=_hooks(sdk, hooks, ledger), **options)

    sdk.Runner.run = staticmethod(awaited)
    sdk.Runner.run_sync = watched(sdk.Runner.run_sync)
    sdk.Runner.run_streamed = watched(sdk.Runner.run_streamed)


def _hooks(sdk: Any, theirs: Any, ledger: Ledger) -> Any:
    ours, conversation = sdk.RunHooks(), Conversation()
    if theirs is None:
        theirs = sdk.RunHooks()
    elif not isinstance(theirs, type(ours)):
        return theirs  # The SDK refuses these in its own words.
    names: list[str] = []

    async def on_llm_end(context: Any, agent: Any, response: Any) -> None:
        with ledger.guarded():
            names.append(agent.name or UNNAMED)
            read_response(response, conversation, names[-1] if ledger.nested or names[-1] != names[0] else None)
            ledger.enter(conversation.calls)
            ledger.spend(read_usage(response.usage))
        await theirs.on_llm_end(context, agent, response)

    def returned(result: Any, call_id: Any) -> None:
        # A resumed run gets the results of calls that it did not make.
        if any(call.id == call_id for call in conversation.calls):
            read_result(result, call_id, conversation)
            ledger.enter(conversation.calls)

    async def on_tool_end(context: Any, agent: Any, tool: Any, result: Any) -> None:
        with ledger.guarded():
            returned(result, getattr(context, "tool_call_id", ""))
        await theirs.on_tool_end(context, agent, tool, result)

    async def on_handoff(context: Any, from_agent: Any, to_agent: Any) -> None:
        with ledger.guarded():
            # The tools of its batch have ended by now.
            for call in [call for call in conversation.calls if call.returned_at is None][-1:]:
                returned({"assistant": to_agent.name}, call.id)
        await theirs.on_handoff(context, from_agent, to_agent)

    vars(ours).update({name: getattr(theirs, name) for name in dir(ours) if name.startswith("on_")})
    vars(ours).update(on_llm_end=on_llm_end, on_tool_end=on_tool_end, on_handoff=on_handoff)
    return ours


def _keep_traces_local(sdk: Any) -> None:
    """By default the SDK uploads every run. Trials stay out of the user's dashboard, unless tracing was set up."""
    tracing = sdk.tracing
    if "OPENAI_AGENTS_DISABLE_TRACING" in os.environ or not hasattr(tracing, "get_trace_processors"):
        return
    untouched = list(tracing.get_trace_processors()) == [tracing.processors.default_processor()]
    if untouched and not getattr(tracing.processors.default_exporter(), "_api_key", None):
        sdk.set_trace_processors([])
