"""`@seatrial.tool`. Agents import this in production, so it stays light and does nothing outside a trial."""

import functools
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, overload

from seatrial.errors import ToolError
from seatrial.host.signatures import signature

TOOLS_URL = "SEATRIAL_TOOLS_URL"

# The real body of each decorated function, by the name of its tool.
DECORATED: dict[str, Callable[..., Any]] = {}

# What frameworks pass to a tool beside the model's arguments.
_INJECTED = ("RunContext", "RunContextWrapper", "ToolContext", "ToolRuntime", "Context")


class Tools(Protocol):
    def call(self, name: str, args: dict[str, Any], body: Callable[[], Any]) -> Any: ...
    async def acall(self, name: str, args: dict[str, Any], body: Callable[[], Any]) -> Any: ...


_interceptors: dict[int, Callable[[], Tools | None] | None] = {}


def intercept(find: Callable[[], Tools | None] | None) -> None:
    """None while a worker imports the agent, which is outside any trial.

    It is kept by process, since a forked child has only a copy of the trial and must call back to the real one.
    """
    _interceptors[os.getpid()] = find


@overload
def tool[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def tool[F: Callable[..., Any]](*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Marks a function as one of the agent's tools.

    Inside a trial its calls are recorded and answered from the suite's `tools`, and its real body runs
    only if the suite marks it `live`. Put it nearest the function, below any framework's decorator.
    """
    if function is None:
        return functools.partial(tool, name=name)
    if not inspect.isroutine(function):
        raise TypeError("@seatrial.tool takes a plain function. Put it below any other decorator, next to the `def`")
    called = name or function.__name__
    DECORATED[called] = function

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        body = functools.partial(function, *args, **kwargs)
        tools = _tools(called)
        return tools.call(called, _named(function, args, kwargs), body) if tools else body()

    @functools.wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        body = functools.partial(function, *args, **kwargs)
        tools = _tools(called)
        return await (tools.acall(called, _named(function, args, kwargs), body) if tools else body())

    return awaited if inspect.iscoroutinefunction(function) else plain


def _tools(name: str) -> Tools | None:
    """None only outside a trial."""
    if os.getpid() in _interceptors:
        if (find := _interceptors[os.getpid()]) is None:
            return None
        if (tools := find()) is None:
            raise ToolError(f"{name} was not run, because its call belongs to no trial that is in progress")
        return tools
    if url := os.environ.get(TOOLS_URL) or _inherited_url(os.getpid()):
        from seatrial.world.remote import RemoteTools

        return RemoteTools(url)
    return None


@functools.cache
def _inherited_url(pid: int) -> str | None:
    """An agent may start a child with an emptied environment, as MCP clients do. Its ancestors still have it."""
    prefix = f"{TOOLS_URL}=".encode()
    try:
        while pid > 1 and sys.platform == "linux":
            for entry in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                if entry.startswith(prefix):
                    return entry.removeprefix(prefix).decode()
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    except OSError:
        pass  # Another user's process, so not a trial of ours.
    return None


def _named(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    declared = signature(function)
    named: dict[str, Any] = {}
    for key, value in declared.bind(*args, **kwargs).arguments.items():
        if declared.parameters[key].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif key not in ("self", "cls") and type(value).__name__ not in _INJECTED:
            named[key] = value
    return named
