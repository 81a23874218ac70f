"""LangGraph graphs, and LangChain's tools wherever they run."""

from contextvars import ContextVar
from importlib import import_module
from typing import Any
from uuid import UUID, uuid4

from msgspec.structs import replace

from seatrial.agents.frameworks.ledger import RUNNING, UNNAMED, Ledger
from seatrial.errors import CannotEvaluate, describe
from seatrial.formats.frameworks.common import data, failure, get, is_a
from seatrial.formats.frameworks.langchain import INTERRUPT, read_usage
from seatrial.transcript import Call
from seatrial.values import plain
from seatrial.world.scene import Scene, Stage


async def run_turn(graph: Any, given: Any, scene: Scene) -> Any:
    config = {"configurable": {"thread_id": scene.notes.setdefault("thread", str(uuid4()))}}
    earlier, saver = scene.notes.get("state", {}), graph.checkpointer
    history, asked = _messages(earlier), []
    if earlier.get(INTERRUPT):
        if not saver:
            raise CannotEvaluate("its last turn ended in an interrupt, and it has no checkpointer to resume from")
        update = import_module("langgraph.types").Command(resume=given)
    else:
        update = _update(graph, given)
        asked = _messages(update)
        if not saver and "messages" in earlier:
            update = {**earlier, **update, "messages": [*history, *asked]}
            update.pop("structured_response", None)
    if await _is_sync(saver, config):
        import asyncio

        state = await asyncio.to_thread(graph.invoke, update, config)
    else:
        state = await graph.ainvoke(update, config)
    if not isinstance(state, dict):
        return state
    scene.notes["state"] = state
    if not (messages := _messages(state)):
        return state
    # The reader is left the last message of the input, by which it knows where the turn starts.
    old = [*history, *asked[:-1]]
    ids = {get(message, "id") for message in old} - {None}
    new = messages[len(old) :] if messages[: len(old)] == old else [m for m in messages if get(m, "id") not in ids]
    return {**state, "messages": new}


def _messages(state: Any) -> list[Any]:
    messages = state.get("messages") if isinstance(state, dict) else None
    return messages if isinstance(messages, list) else []


def _update(graph: Any, given: Any) -> Any:
    channels = getattr(graph, "channels", {})
    if "messages" not in channels:
        if hasattr(graph, "builder") and not isinstance(given, dict) and "__root__" not in channels:
            raise CannotEvaluate("its state has no `messages` to put the input in. Give the state's keys as `input`")
        return plain(given)
    update = plain(given if isinstance(given, dict) else {"messages": given})
    if "messages" in update:
        listed = update["messages"] if isinstance(update["messages"], list) else [update["messages"]]
        try:
            update["messages"] = import_module("langchain_core.messages").convert_to_messages(listed)
        except (ValueError, NotImplementedError) as error:
            raise CannotEvaluate(f"the input is not text, messages or a state: {describe(error)}") from None
        for message in update["messages"]:
            message.id = message.id or str(uuid4())
    return update


async def _is_sync(saver: Any, config: dict[str, Any]) -> bool:
    try:
        if hasattr(saver, "aget_tuple"):
            await saver.aget_tuple(config)
    except NotImplementedError:
        return True
    return False


def watch(stage: Stage) -> None:
    """A handler that is its variable's default is found from any thread."""
    base = import_module("langchain_core.callbacks").BaseCallbackHandler
    handler = type("Watcher", (_Watcher, base), {})(stage)
    variable = ContextVar("watcher", default=handler)
    import_module("langchain_core.tracers.context").register_configure_hook(variable, inheritable=True)


class _Watcher:
    run_inline = True

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._open: dict[UUID, tuple[Ledger, Call]] = {}
        # Each run that is a tool or inside one, with the name of the agent that called the tool.
        self._callers: dict[UUID | None, str | None] = {}

    def on_chain_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        if parent_run_id in self._callers:
            self._callers[run_id] = self._callers[parent_run_id]

    def on_chain_end(self, *_: Any, run_id: UUID, **__: Any) -> None:
        self._callers.pop(run_id, None)

    on_chain_error = on_chain_end

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        """Without this, LangChain turns every prompt into text for `on_llm_start`."""

    def on_llm_end(self, response: Any, *, parent_run_id: UUID | None = None, **_: Any) -> None:
        ledger = Ledger(self._stage, nested=parent_run_id in self._callers)
        with ledger.guarded():
            for choices in response.generations:
                ledger.spend(read_usage(getattr(choices[0], "message", None)))

    def on_tool_start(self, tool: Any, text: str, *, run_id: UUID, parent_run_id: Any = None, **run: Any) -> None:
        ledger = Ledger(self._stage, nested=parent_run_id in self._callers)
        with ledger.guarded():
            if caller := RUNNING.get():
                caller.catch_up()
            # An agent with no name of its own inherits that of its caller.
            name = self._callers[run_id] = (run.get("metadata") or {}).get("lc_agent_name")
            agent = name if name and name != self._callers.get(parent_run_id) else UNNAMED
            args = data(text if run.get("inputs") is None else run["inputs"])
            call = Call(tool["name"], args, id=run.get("tool_call_id"), agent=agent if ledger.nested else None)
            self._open[run_id] = ledger, call
            ledger.enter([call])

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        is_message = is_a(output, "langchain_core", "ToolMessage")
        result = data(output.content if is_message else output)
        self._close(run_id, result, failure(result) if is_message and output.status == "error" else None)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._close(run_id, None, data(describe(error)))

    def _close(self, run_id: UUID, result: Any, error: str | None) -> None:
        self._callers.pop(run_id, None)
        if opened := self._open.pop(run_id, None):
            ledger, call = opened
            ledger.enter([replace(call, result=result, error=error, returned_at=call.step)])
