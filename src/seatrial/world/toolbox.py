"""One trial's tools: what each does when it is called, and the record of those calls."""

import builtins
import inspect
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from seatrial.errors import ToolError, describe, suggestion
from seatrial.host.usercode import block_on
from seatrial.patterns.matcher import match
from seatrial.patterns.schemas import violation
from seatrial.suite.model import Behaviour, Raises, Tool
from seatrial.transcript import Call
from seatrial.values import brief, clip, plain, valid_text
from seatrial.world.decorator import DECORATED

if TYPE_CHECKING:
    from seatrial.world.scene import Scene

Body = Callable[[], Any]


class Toolbox:
    """`reached` says that the agent has shown that its calls come through here, if only by listing the tools."""

    def __init__(self, tools: Mapping[str, Tool], scene: Scene) -> None:
        self.tools = tools
        self.calls: list[Call] = []
        self.reached = False
        self._scene, self._code, self._fault = scene, scene.stage.code, scene.fault
        self._uses: Counter[tuple[str, int]] = Counter()
        self._lock = threading.RLock()

    def call(self, name: str, args: Mapping[str, Any], body: Body | None = None) -> Any:
        """`body` is the real function, if the call came through one. It runs only if the tool is `live`."""
        with self._attempt(name, args, body) as (behaviour, outcome):
            result = block_on(outcome[0]) if inspect.isawaitable(outcome[0]) else outcome[0]
            if behaviour.delay:
                time.sleep(behaviour.delay)
            outcome[0] = result
        return result

    async def acall(self, name: str, args: Mapping[str, Any], body: Body | None = None) -> Any:
        with self._attempt(name, args, body) as (behaviour, outcome):
            result = await outcome[0] if inspect.isawaitable(outcome[0]) else outcome[0]
            if behaviour.delay:
                import asyncio

                await asyncio.sleep(behaviour.delay)
            outcome[0] = result
        return result

    def begin(self, name: str, args: Any, agent: str | None = None) -> int:
        """Records that a call was made, and returns its number."""
        with self._lock:
            call = Call(valid_text(str(name)), plain(args, lenient=True), step=len(self.calls) + 1, agent=agent)
            self.calls.append(call)
        self._scene.voice.called(call)
        return call.step - 1

    def end(self, number: int, result: Any = None, error: str | None = None) -> None:
        with self._lock:
            result, error = plain(result, lenient=True), error and clip(valid_text(error), 1000)
            self.calls[number] = replace(self.calls[number], result=result, error=error, returned_at=len(self.calls))

    def unused(self, name: str) -> list[Behaviour]:
        return [reply for number, reply in enumerate(self.tools[name].replies) if not self._uses[name, number]]

    @contextmanager
    def _attempt(self, name: str, args: Mapping[str, Any], body: Body | None) -> Iterator[tuple[Behaviour, list[Any]]]:
        """The effect comes first, then the caller's wait, and last any error: the order that makes retries unsafe."""
        if not self._scene.listening:
            raise ToolError(f"{name} was not run, because the agent's turn is not in progress")
        self.reached |= body is None
        number = self.begin(name, args)
        try:
            behaviour = self._choose(self.calls[number])
            outcome = [self._effect(behaviour, self.calls[number], body)]
            yield behaviour, outcome
            if behaviour.raises:
                raise self._exception(behaviour.raises)
        except Exception as error:
            self.end(number, error=describe(error))
            raise
        self.end(number, outcome[0])

    def _choose(self, call: Call) -> Behaviour:
        tool = self.tools.get(call.name)
        if tool is None:
            self._fault("error", f"{call.name} was called, and is not in `tools`. {suggestion(call.name, self.tools)}")
            raise ToolError(f"there is no tool named {call.name}")
        problem = None if isinstance(call.args, dict) else "they are not a JSON object"
        if tool.parameters and (problem := problem or violation(tool.parameters, call.args, "the arguments")):
            self._fault("fail", f"{call.name} was called at step {call.step} against its `parameters`: {problem}")
        if problem:
            raise ToolError(f"invalid arguments: {problem}")
        with self._lock:
            for number, reply in enumerate(tool.replies):
                used_up = reply.times is not None and self._uses[call.name, number] >= reply.times
                if not used_up and (reply.when is None or not match(reply.when, call.args)):
                    self._uses[call.name, number] += 1
                    return reply
        self._fault("error", f"none of the `replies` of {call.name} is left for {brief(call.args)}. Add one")
        raise ToolError(f"{call.name} has no reply to these arguments")

    def _effect(self, behaviour: Behaviour, call: Call, body: Body | None) -> Any:
        if behaviour.python:
            with self._lock:  # Calls from several threads must not interleave their changes to the state.
                return self._code[behaviour.python](self._scene.trial.state, **plain(call.args))
        if not behaviour.live:
            return plain(behaviour.returns)
        if body:
            return body()
        if call.name not in DECORATED:
            self._fault("error", f"{call.name} is `live`, but no function of that name has `@seatrial.tool`")
            raise ToolError(f"{call.name} is not available")
        return DECORATED[call.name](**plain(call.args))

    def _exception(self, raises: Raises) -> BaseException:
        kind = self._code[raises.type] if ":" in raises.type else exception_named(raises.type)
        if not (isinstance(kind, type) and issubclass(kind, Exception)):
            self._fault("error", f"`raises` names {raises.type}, which is not an exception class")
            kind = ToolError
        return exception_saying(kind, raises.message)


def exception_saying(kind: type[Exception], message: str) -> Exception:
    try:
        return kind(message)
    except Exception:  # Many libraries' errors want more than a message to be made.
        error = kind.__new__(kind)
        error.args = (message,)
        return error


def exception_named(name: str) -> type[Exception]:
    """The built-in exception, or else a `ToolError` that goes by this name."""
    found = getattr(builtins, name, None)
    if isinstance(found, type) and issubclass(found, Exception):
        return found
    return ToolError if name == "ToolError" else type(name, (ToolError,), {})
