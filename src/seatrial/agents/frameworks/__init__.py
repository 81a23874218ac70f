"""Frameworks' agent objects, and the calls that their results leave out. None of them is imported first here."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from seatrial.agents.frameworks import langgraph, openai_agents, pydantic_ai
from seatrial.formats.frameworks.common import is_a
from seatrial.world.scene import Scene, Stage


def adapt(found: Any) -> Callable[[Any, Scene], Awaitable[Any]] | None:
    """A function that runs one turn, or None if this is no framework's agent."""
    if is_a(found, "langgraph", "StateGraph"):
        found = found.compile()
    if is_a(found, "langgraph", "Pregel") or is_a(getattr(found, "bound", None), "langgraph", "Pregel"):
        return partial(langgraph.run_turn, found)
    if is_a(found, "pydantic_ai", "AbstractAgent"):
        return partial(pydantic_ai.run_turn, found)
    if is_a(found, "agents", "Agent") and is_a(found, "agents", "AgentBase"):
        return partial(openai_agents.run_turn, found)
    return None


def watch_sub_agents(stage: Stage) -> None:
    """Hooks each framework that is imported, and any other as soon as it is."""
    waiting: dict[str, Callable[[], None]] = {}
    for package, trigger, watch in (
        ("langchain_core", "langchain_core.tracers.context", langgraph.watch),
        ("pydantic_ai", "pydantic_ai", pydantic_ai.watch),
        ("agents", "agents", openai_agents.watch),
    ):
        if package in sys.modules:
            watch(stage)
        else:
            waiting[trigger] = partial(watch, stage)
    sys.meta_path.insert(0, _AfterImport(waiting))


class _AfterImport:
    """An agent may import its framework inside a function, and its sub-agents must not go unseen for that."""

    def __init__(self, waiting: dict[str, Callable[[], None]]) -> None:
        self._waiting = waiting

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (then := self._waiting.pop(name, None)) is None:
            return None
        try:
            spec = find_spec(name)
        finally:
            self._waiting[name] = then  # Asking whether a package is installed does not import it.
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) == name:
            execute = loader.exec_module

            def execute_and_watch(module: ModuleType) -> None:
                execute(module)
                if self._waiting.pop(name, None):
                    then()

            loader.exec_module = execute_and_watch
        return spec
