"""Checks on the state that the agent left."""

from typing import Any

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence
from seatrial.patterns.matcher import literal, match


def matches(pattern: Any, evidence: Evidence) -> str | None:
    mismatch = match(pattern, evidence.transcript.state)
    return mismatch.describe("the state") if mismatch else None


def unchanged(keys: bool | list[str], evidence: Evidence) -> str | None:
    start, end = evidence.transcript.start, evidence.transcript.state
    if isinstance(keys, list):
        start, end = _part(start, keys), _part(end, keys)
    if mismatch := match(literal(start), end):
        return f"{mismatch.describe('the state')} as at the start"
    for key in keys if isinstance(keys, list) else ():
        if not isinstance(start, dict) or key not in start:
            raise CannotEvaluate(f"`given.state` has no key `{key}`. To keep one from being added, use `$absent`")
    if evidence.transcript.observed_calls is None:
        raise CannotEvaluate(
            "nothing shows that the agent acted on this state rather than elsewhere, as its calls were not "
            "observed. Return its messages, or `seatrial.Reply(output, calls=[...])`"
        )
    evidence.transcript.calls_to(evidence.transcript.unwatched)
    return None


def _part(state: Any, keys: list[str]) -> Any:
    return {key: state[key] for key in keys if key in state} if isinstance(state, dict) else state
