"""Checks on the tool calls. A listed call is a name and a pattern on its arguments (None for any)."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import Any

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence
from seatrial.patterns.matcher import Mismatch, match
from seatrial.patterns.pairing import first_out_of_order, unpaired
from seatrial.suite.model import tools_named
from seatrial.transcript import Call
from seatrial.values import brief, clip, count

Listed = Sequence[Any]


def calls(listed: list[Listed], evidence: Evidence) -> str | None:
    actual = evidence.transcript.calls_to(tools_named("calls", listed))
    return _first_missing(listed, _options(listed, actual), actual)


def calls_in_order(listed: list[Listed], evidence: Evidence) -> str | None:
    actual = evidence.transcript.calls_to(tools_named("calls_in_order", listed))
    options = _options(listed, actual)
    late = first_out_of_order(options, [call.step for call in actual])
    if late is None:
        return None
    return _first_missing(listed, options, actual) or (
        f"{_label(listed[late])} was not called after {_label(listed[late - 1])}; {_made(actual)}"
    )


def only_calls(listed: list[Listed], evidence: Evidence) -> str | None:
    for call in evidence.transcript.calls:
        mismatches = [_mismatch(pattern, call) for name, pattern in listed if name == call.name]
        if not mismatches:
            allowed = ", ".join(dict.fromkeys(name for name, _ in listed))
            return f"{_called(call)}, expected {f'only {allowed}' if allowed else 'no calls'}"
        if all(mismatches):
            return _misfit(call, mismatches[0])
    return None


def never_calls(listed: list[Listed], evidence: Evidence) -> str | None:
    for call in _calls_for("never_calls", listed, evidence):
        for name, pattern in listed:
            if name == call.name:
                mismatch = _mismatch(pattern, call)
                if mismatch is None:
                    return _called(call) + (f" with {brief(call.args)}" if pattern else "")
                if mismatch.wrong_type:
                    return _misfit(call, mismatch)
    return None


def before(pairs: list[Sequence[Listed]], evidence: Evidence) -> str | None:
    actual = _calls_for("before", pairs, evidence)
    for first, (name, pattern) in pairs:
        earlier = [actual[i] for i in _options([first], actual)[0]]
        returned = [call.returned_at for call in earlier if call.error is None and call.returned_at is not None]
        for call in (call for call in actual if call.name == name):
            mismatch = _mismatch(pattern, call)
            if mismatch and mismatch.wrong_type:
                return _misfit(call, mismatch)
            if not mismatch and not any(step < call.step for step in returned):
                issued = any(other.step <= call.step and other is not call for other in earlier)
                lack = f"{_label(first)} had returned without error" if issued else f"any call of {_label(first)}"
                return f"{_called(call)}, before {lack}"
    return None


def every_call(patterns: dict[str, Any], evidence: Evidence) -> str | None:
    actual = evidence.transcript.calls_to(tools_named("every_call", patterns))
    for name, pattern in patterns.items():
        named = [call for call in actual if call.name == name]
        if not named:
            return f"{name} was never called; {_made(actual)}"
        for call in named:
            if mismatch := _mismatch(pattern, call):
                return _misfit(call, mismatch)
    return None


def call_counts(patterns: dict[str, Any], evidence: Evidence) -> str | None:
    actual = _calls_for("call_counts", patterns, evidence)
    for name, pattern in patterns.items():
        times = sum(call.name == name for call in actual)
        if mismatch := match(pattern, times):
            return f"{name} was called {count(times, 'time')}, expected {mismatch.expected}"
    return None


def max_calls(limit: int, evidence: Evidence) -> str | None:
    made = len(evidence.transcript.calls)
    return f"the agent made {count(made, 'call')}, expected at most {limit}" if made > limit else None


def max_steps(limit: int, evidence: Evidence) -> str | None:
    turns = [message.step for message in evidence.transcript.messages if message.role == "assistant"]
    steps = len(turns)
    if not turns or None in turns:
        raise CannotEvaluate("the model's turns were not observed. Return the agent's messages")
    return f"the model took {count(steps, 'turn')}, expected at most {limit}" if steps > limit else None


def _calls_for(check: str, value: Any, evidence: Evidence) -> list[Call]:
    """For a check that a tool's absence can pass, and so a name that is spelt otherwise too."""
    names = tools_named(check, value)
    actual = evidence.transcript.calls_to(names)
    if actual and not evidence.has_tools:
        called = {call.name for call in actual}
        for name, other in product(set(names) - called, called - set(names)):
            if _bare(name) == _bare(other) or ("*" in name and fnmatchcase(other, name)):
                raise CannotEvaluate(f"it names `{name}`, and the agent called `{other}`. Names must match exactly")
    return actual


def _bare(name: str) -> str:
    return name.strip().lower().replace("_", "").replace("-", "")


def _mismatch(pattern: Any, call: Call) -> Mismatch | None:
    if pattern is None:
        return None
    if not call.args_observed and pattern not in ({}, {"$exact": {}}):
        raise CannotEvaluate(f"{_called(call)}, but its arguments were not observed. Give each call its `args`")
    if not isinstance(call.args, dict):
        return Mismatch(call.args, "a JSON object", wrong_type=True)
    return match(pattern, call.args)


def _options(listed: list[Listed], actual: list[Call]) -> list[list[int]]:
    return [
        [i for i, call in enumerate(actual) if call.name == name and not _mismatch(pattern, call)]
        for name, pattern in listed
    ]


def _first_missing(listed: list[Listed], options: list[list[int]], actual: list[Call]) -> str | None:
    left = unpaired(options)
    if not left:
        return None
    name, pattern = wanted = listed[left[0]]
    named = [call for call in actual if call.name == name]
    if not named:
        return f"{name} was never called; {_made(actual)}"
    if fitting := len(options[left[0]]):
        return f"{_label(wanted)} was called {count(fitting, 'time')}, too few to give each listed call its own"
    claimed = {i for other in options for i in other}
    nearest = next((call for i, call in enumerate(actual) if call.name == name and i not in claimed), named[0])
    return _misfit(nearest, _mismatch(pattern, nearest))


def _label(listed: Listed) -> str:
    name, pattern = listed
    return f"{name} with {brief(pattern, 60)}" if pattern else str(name)


def _called(call: Call) -> str:
    return f"{call.name} was called{f' by {call.agent}' if call.agent else ''} at step {call.step}"


def _misfit(call: Call, mismatch: Mismatch | None) -> str:
    assert mismatch
    return f"{_called(call)}, where {mismatch.describe('args')}"


def _made(actual: list[Call]) -> str:
    names = clip(" → ".join(call.name for call in actual), 200)
    return f"the calls were {names}" if actual else "the agent made no calls"
