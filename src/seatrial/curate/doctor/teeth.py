"""Whether the checks can fail: on an agent that does nothing, and on faults planted in trials that passed."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from random import Random
from typing import Any, NamedTuple

from seatrial.curate.doctor import faults
from seatrial.runner.mock_trials import OUT_OF_REACH, outcomes
from seatrial.runner.turns import joined
from seatrial.suite.health import Catch, Finding, Item
from seatrial.suite.model import Case, Suite
from seatrial.transcript import NO_USAGE, Message, Transcript
from seatrial.values import count

# Of each kind in one case, and in the whole suite, though every case gets one.
_MOST_IN_A_CASE, _MOST_IN_ALL = 20, 4000

# Always to alter the first field would flatter a large suite that checks only that one.
_FEWEST_TO_DRAW_FROM = 6

# Of the calls that other cases forbid.
_MOST_BORROWED = 20
_STAND_IN = ("some_other_tool", None)
_ADVICE = {
    "dropped_call": ("a dropped call", "List the calls that matter under `calls` or `calls_in_order`"),
    "repeated_call": ("a repeated call", "Add `call_counts` for a tool that must not run twice, or `max_calls`"),
    "null_field": ("a field that turns null", "Name it under `fields`, or in a pattern on the output, state or call"),
    "changed_number": (
        "a wrong number",
        "Put the right one under `contains`, or in a pattern on the output, state or call",
    ),
    "forbidden_call": ("a call that should not be made", "Add `never_calls`, or list what is allowed in `only_calls`"),
}


class Planting(NamedTuple):
    """`cases` had a stored trial that passes today's checks, and those trials `called` these tools."""

    cases: int
    called: set[str]
    catches: dict[str, Catch]
    findings: list[Finding]


def idle(suite: Suite, cases: list[Case]) -> Iterator[Finding]:
    testable = [case for case in cases if OUT_OF_REACH.isdisjoint(_keys(case))]
    results = outcomes(suite, ((case, _idling(case)) for case in testable))
    items = [
        Item(case.id, f"its checks are {', '.join(_keys(case))}")
        for case, outcome in zip(testable, results, strict=True)
        if outcome == "pass"
    ]
    advice = "Add a check on what must happen, such as `contains`, `calls`, `state` or `criteria`"
    message = f"An idle agent, which says and does nothing, passes {count(len(items), 'case')}"
    yield Finding("idle", message, advice, items)


def _keys(case: Case) -> list[str]:
    return list(dict.fromkeys(key for key, _ in case.all_checks))


def _idling(case: Case) -> Transcript:
    def silence(asked: Any) -> Transcript:
        said = (Message("assistant", step=1),)
        return Transcript(asked, "", said, (), state=case.given.state, usage=NO_USAGE, seconds=0)

    return joined([silence(turn.input) for turn in case.turns]) if case.turns else silence(case.input)


def plant(suite: Suite, cases: list[Case], passing: Mapping[str, Callable[[], Transcript]]) -> Planting:
    stored = [case for case in cases if case.id in passing]
    most = min(max(_MOST_IN_ALL // max(len(stored), 1), 1), _MOST_IN_A_CASE)
    by_name = {name: (name, args) for case in cases for name, args in _forbidden(case) if not args}
    elsewhere = list(by_name.values())[:_MOST_BORROWED]
    called: set[str] = set()
    chance = Random(0)
    planted: list[tuple[Case, str, str, bool]] = []

    def trials() -> Iterator[tuple[Case, Transcript]]:
        """Each case's own transcript comes first, with no kind. Only one at a time is held in memory."""
        for case in stored:
            transcript, keys = passing[case.id](), _keys(case)
            called.update(call.name for call in transcript.observed_calls or ())
            planted.append((case, "", "", False))
            yield case, transcript
            has_more = not OUT_OF_REACH.isdisjoint(keys)
            checks_effects = "state" in keys and transcript.state != transcript.start
            for kind, planter in faults.planters([*_forbidden(case), *elsewhere, _STAND_IN]).items():
                choice = list(islice(faults.in_any_turn(planter, transcript), max(most, _FEWEST_TO_DRAW_FROM)))
                for what, altered in choice if len(choice) <= most else chance.sample(choice, most):
                    planted.append((case, kind, what, has_more or (checks_effects and kind in faults.ON_CALLS)))
                    yield case, altered

    results = outcomes(suite, trials())
    catches = {kind: Catch() for kind in _ADVICE}
    missed: dict[str, dict[str, list[str]]] = {kind: {} for kind in _ADVICE}
    sound: set[str] = set()
    for (case, kind, what, may_be_told), outcome in zip(planted, results, strict=True):
        if not kind and outcome == "pass":
            sound.add(case.id)
        elif case.id not in sound:
            continue  # The checks have changed, and would fail it with or without a fault.
        elif outcome != "pass":
            catches[kind].caught += 1
        elif may_be_told:
            catches[kind].untested += 1
        else:
            catches[kind].missed += 1
            missed[kind].setdefault(case.id, []).append(what)
    return Planting(len(sound), called, catches, [_missed(kind, own) for kind, own in missed.items()])


def _missed(kind: str, by_case: dict[str, list[str]]) -> Finding:
    fault, advice = _ADVICE[kind]
    items = [Item(name, "it passes if " + ", or if ".join(dict.fromkeys(whats))) for name, whats in by_case.items()]
    return Finding("missed_fault", f"The checks miss {fault} in {count(len(items), 'case')}", advice, items)


def _forbidden(case: Case) -> list[tuple[str, Any]]:
    """Those whose arguments can be read off their patterns, which have no operator."""
    listed = (call for key, calls in case.all_checks if key == "never_calls" for call in calls)
    return [(name, args) for name, args in listed if "'$" not in repr(args)]
