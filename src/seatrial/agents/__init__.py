"""Reaching the agent. Each kind is imported only if it is used."""

from importlib import import_module
from typing import Any

from seatrial.agents.base import Agent
from seatrial.host.usercode import standard_library_first
from seatrial.world.scene import Stage

# The key under `agent`, and what makes one in the module of that name. Text names a Python agent.
KINDS = {
    "python": "PythonAgent",
    "command": "CommandAgent",
    "http": "HttpAgent",
    "model": "ModelAgent",
    "old": "old_agent",
}


def connect(written: Any, stage: Stage) -> Agent:
    kind = "python" if isinstance(written, str) else next(kind for kind in KINDS if kind in written)
    with standard_library_first():
        module = import_module(f"{__name__}.{kind}")
    agent: Agent = getattr(module, KINDS[kind])(written, stage)
    return agent
