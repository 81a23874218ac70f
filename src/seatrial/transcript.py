"""What an agent did in one trial, whatever form its reply took."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET, Struct, field
from msgspec.structs import astuple, replace

from seatrial.errors import CannotEvaluate
from seatrial.values import brief, clip, encode

Role = Literal["system", "user", "assistant", "tool"]


class Call(Struct, frozen=True, omit_defaults=True):
    """One tool call.

    `args` is text when the model's arguments were not valid JSON. Calls issued in one batch share a
    `step` (from 1). `returned_at` is the latest step when the result came back, or None if it never did.
    `args_observed` is false where the record leaves the arguments out.
    """

    name: str
    args: Any = field(default_factory=dict)
    result: Any = None
    error: str | None = None
    step: int = 1
    returned_at: int | None = None
    id: str | None = None
    agent: str | None = None
    args_observed: bool = True

    def moved(self, steps: int) -> Call:
        returned_at = None if self.returned_at is None else self.returned_at + steps
        return replace(self, step=self.step + steps, returned_at=returned_at)

    def __str__(self) -> str:
        if not isinstance(self.args, dict):
            return f"{self.name}({brief(self.args)})"
        listed = ", ".join(f"{key}={brief(value, 40)}" for key, value in self.args.items())
        return f"{self.name}({clip(listed, 120)})"


class Message(Struct, frozen=True, omit_defaults=True):
    """One message. An assistant's has the `step` of its turn, unless the turns before it were not observed."""

    role: Role
    text: str = ""
    thinking: str = ""
    step: int | None = None


class Usage(Struct, frozen=True, omit_defaults=True):
    """Tokens, and their cost in US dollars. None is unknown, not zero.

    Whatever the provider, the input includes the cached tokens, and the output includes the reasoning.
    """

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cost: float | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None

    def __add__(self, other: Usage) -> Usage:
        """A sum with an unknown part is unknown. The three details are only ever left out when they are none."""
        if other is NO_USAGE:
            return self
        pairs = list(zip(astuple(self), astuple(other), strict=True))
        totals = [None if a is None or b is None else a + b for a, b in pairs[:4]]
        if totals[3] is not None:
            totals[3] = round(totals[3], 12)  # So that 0.1 + 0.2 is within a limit of 0.3.
        return Usage(*totals, *[b if a is None else a + (b or 0) for a, b in pairs[4:]])


NO_USAGE = Usage(0, 0, 0, 0.0)


class Served(Struct, frozen=True, omit_defaults=True, gc=False):
    """The model that answered a request, and the hashes of the request's system prompt and tool schemas."""

    model: str | None = None
    prompt: str | None = None
    tools: str | None = None


class ModelCall(Struct, frozen=True, omit_defaults=True):
    """One request that the tap saw. `status` is None if its answer never came."""

    requested: str
    served: Served
    status: int | None = None
    usage: Usage = Usage()


class Transcript(Struct, frozen=True, omit_defaults=True):
    """One trial as the checks see it.

    `state` is the state at the end. `stalled` is the part of `seconds` in which other trials were
    blocking a shared worker, so the agent's own time lies between `seconds - stalled` and `seconds`.
    Where only decorated tools were observed, `watched` names them and `unwatched` the other declared ones.
    `changes` are those to the working folder, and `observations` what checks read from outside.
    `output_observed` is false where a log or a trace did not capture the output. `origin` is the place of
    such a recording, which has no state, folder or database.
    """

    input: Any = None
    output: Any = None
    messages: tuple[Message, ...] = ()
    observed_calls: tuple[Call, ...] | None = None
    watched: tuple[str, ...] | None = None
    unwatched: tuple[str, ...] = ()
    sources: tuple[Any, ...] | None = None
    state: Any = None
    start_state: Any = UNSET
    changes: dict[str, str] = field(default_factory=dict)
    observations: dict[str, Any] = field(default_factory=dict)
    usage: Usage = Usage()
    model_calls: tuple[ModelCall, ...] = ()
    seconds: float | None = None
    stalled: float = 0.0
    turns: tuple[Transcript, ...] = ()
    ended: str | None = None  # Why a simulated user's conversation did.
    user_usage: Usage = NO_USAGE
    output_observed: bool = True
    origin: str | None = None

    @property
    def calls(self) -> list[Call]:
        """The tool calls. Raises if they were not observed, so that no check takes that for "no calls"."""
        return self.calls_to(self.unwatched)

    def calls_to(self, names: Iterable[str]) -> list[Call]:
        """All the calls, provided that any to these tools would be among them."""
        if self.observed_calls is None:
            raise CannotEvaluate(
                "the agent's calls were not observed. Return its messages or `seatrial.Reply(output, calls=[...])`, "
                "set `tap: true`, put `@seatrial.tool` on its tools, or have it reach them through the trial"
            )
        for name in () if self.watched is None else names:
            if name not in (self.watched or ()):
                raise CannotEvaluate(f"calls to {name} were not observed. Put `@seatrial.tool` on it too")
        return list(self.observed_calls)

    def require_output(self) -> None:
        """Raises if the output was not captured, so that no check takes that for saying nothing."""
        if not self.output_observed:
            raise CannotEvaluate("the agent's output was not observed. Have its log or trace capture message content")

    def require_world(self) -> None:
        """Raises for a recording, so that no check takes its lack of a state for one that did not change."""
        if self.origin is not None:
            raise CannotEvaluate("a log or a trace has no state, working folder or database. `seatrial run` has")

    @property
    def start(self) -> Any:
        """The state at the start. It is stored only where it differs from that at the end."""
        return self.state if self.start_state is UNSET else self.start_state

    def between(self, start: Any, end: Any, **changes: Any) -> Transcript:
        is_same = start == end == {} or encode(start) == encode(end)  # As JSON, in which `true` is not `1`.
        return replace(self, state=end, start_state=UNSET if is_same else start, **changes)


class Reply(Struct, frozen=True):
    """An agent's answer, with what it did to get there.

    Each call is `{"name", "args", "result"}`, with `error` if it went wrong, `agent` if a sub-agent made
    it, and a shared `step` for calls issued in one batch. `calls=[]` says that there were none; leaving it
    out says nothing. `usage` has `input_tokens`, `output_tokens` and `cost`.
    """

    output: Any
    calls: Sequence[Mapping[str, Any] | Call] | None = None
    usage: Any = None
    sources: Sequence[Any] | None = None
