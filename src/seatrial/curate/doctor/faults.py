"""Ways in which a passing trial might have gone wrong."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from seatrial.runner.turns import joined
from seatrial.transcript import Call, Transcript
from seatrial.values import as_text, brief, is_number, parsed

# What was done, in words, and the transcript after it.
Fault = tuple[str, Transcript]
Planter = Callable[[Transcript], Iterator[Fault]]

# For a value that is neither a list nor an object: each change to it in words, and the new value.
Change = Callable[[Any], Iterator[tuple[str, Any]]]

# A real fault of these kinds might have left another state, which a transcript cannot show.
ON_CALLS = ("dropped_call", "repeated_call", "forbidden_call")

_NUMBER = re.compile(r"(?<![\w.,-])\d{1,15}(?![^\W_])")
_NEW: Any = object()


def planters(forbidden: Sequence[tuple[str, Any]]) -> dict[str, Planter]:
    """`forbidden` are calls to choose from, the fittest first."""
    return {
        "dropped_call": _dropped,
        "repeated_call": _repeated,
        "null_field": partial(_altered, _nulled),
        "changed_number": partial(_altered, _increased),
        "forbidden_call": partial(_added, forbidden),
    }


def in_any_turn(planter: Planter, transcript: Transcript) -> Iterator[Fault]:
    if not (turns := transcript.turns):
        return planter(transcript)

    def of_turn(at: int) -> Iterator[Fault]:
        for what, turn in planter(turns[at]):
            whole = joined([*turns[:at], turn, *turns[at + 1 :]])
            yield f"turn {at + 1}: {what}", replace(whole, observations=transcript.observations, ended=transcript.ended)

    return _by_turns(*map(of_turn, reversed(range(len(turns)))))


def _by_turns(*sources: Iterator[Fault]) -> Iterator[Fault]:
    """So that the first few are of every source."""
    return (fault for faults in zip_longest(*sources) for fault in faults if fault)


def _with_calls(transcript: Transcript, at: int, *calls: Call) -> Transcript:
    old = transcript.observed_calls or ()
    return replace(transcript, observed_calls=(*old[:at], *calls, *old[at + 1 :]))


def _last_first(transcript: Transcript) -> list[tuple[int, Call]]:
    """The last calls are more often those that act, and the first those that look."""
    return list(enumerate(transcript.observed_calls or ()))[::-1]


def _dropped(transcript: Transcript) -> Iterator[Fault]:
    for at, call in _last_first(transcript):
        yield f"{call.name} is not called", _with_calls(transcript, at)


def _repeated(transcript: Transcript) -> Iterator[Fault]:
    for at, call in _last_first(transcript):
        yield f"{call.name} is called once more", _with_calls(transcript, at, call, call)


def _added(forbidden: Sequence[tuple[str, Any]], transcript: Transcript) -> Iterator[Fault]:
    if (calls := transcript.observed_calls) is not None:
        made, step = {call.name for call in calls}, max((call.step for call in calls), default=0) + 1
        for name, args in forbidden:
            if args or name not in made:
                call = Call(name, args or {}, step=step, returned_at=step)
                yield f"{name} is called as well", _with_calls(transcript, len(calls), call)
                return


def _altered(change: Change, transcript: Transcript) -> Iterator[Fault]:
    def in_output() -> Iterator[Fault]:
        output = transcript.output
        structure = parsed(output, None) if isinstance(output, str) and output.lstrip()[:1] in ("{", "[") else None
        if structure is not None:
            for what, new in _changes(change, structure, "output"):
                yield what, replace(transcript, output=as_text(new))
        elif isinstance(output, (dict, list)) or change is _increased:  # A whole output is not a field.
            for what, new in _changes(change, output, "output"):
                yield what, replace(transcript, output=new)

    def in_state() -> Iterator[Fault]:
        for what, new in _changes(change, transcript.state, "state", transcript.start):
            yield what, replace(transcript, state=new, start_state=transcript.start)

    def in_arguments() -> Iterator[Fault]:
        # Where the calls have left a state, it is the state that tells whether their arguments were right.
        for at, call in _last_first(transcript) if transcript.state == transcript.start else ():
            for what, new in _changes(change, call.args, call.name) if isinstance(call.args, dict) else ():
                yield what, _with_calls(transcript, at, replace(call, args=new))

    return _by_turns(in_output(), in_state(), in_arguments())


def _changes(change: Change, value: Any, path: str, start: Any = _NEW) -> Iterator[tuple[str, Any]]:
    """Copies of the value with one part changed. Parts that are as at the `start` were not the agent's doing."""
    if value == start:
        return
    if isinstance(value, dict):
        for key, item in value.items():
            before = start.get(key, _NEW) if isinstance(start, dict) else _NEW
            yield from ((what, {**value, key: new}) for what, new in _changes(change, item, f"{path}.{key}", before))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            before = start[at] if isinstance(start, list) and at < len(start) else _NEW
            for what, new in _changes(change, item, f"{path}[{at}]", before):
                yield what, [*value[:at], new, *value[at + 1 :]]
    else:
        yield from ((f"{path} {what}", new) for what, new in change(value))


def _nulled(value: Any) -> Iterator[tuple[str, Any]]:
    if value is not None:
        yield "is null", None


def _increased(value: Any) -> Iterator[tuple[str, Any]]:
    if is_number(value):
        new = value + 1 if value + 1 != value else value / 2
        yield f"is {brief(new)}, not {brief(value)}", new
    elif isinstance(value, str):
        for old in dict.fromkeys(_NUMBER.findall(value)):
            other = str(int(old) + 1).zfill(len(old))
            yield f"says {other}, not {old}", _NUMBER.sub(partial(_swapped, old, other), value)


def _swapped(old: str, new: str, found: re.Match[str]) -> str:
    return new if found[0] == old else found[0]
