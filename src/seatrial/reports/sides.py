"""Two transcripts, step beside step."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

from seatrial.reports.trials import Said, timeline
from seatrial.results import Mark
from seatrial.transcript import Call, Transcript
from seatrial.values import digest

Event = Said | Call

_WORD = re.compile(r"[\w']+|\W")


class Row(NamedTuple):
    """A side is None where only the other has such a step. `flag` is on the rows where the two first part."""

    before: Event | None
    after: Event | None
    differs: bool
    flag: str = ""


def telling_pair(before: Sequence[Mark], after: Sequence[Mark]) -> tuple[int, int]:
    """The two trials that best show a change: a pass beside a failure, the way round that the case has moved."""
    was, now = (sum(mark.outcome == "pass" for mark in marks) / len(marks) for marks in (before, after))
    first, second = ("pass", "fail") if now <= was else ("fail", "pass")
    return (
        min(before, key=lambda mark: mark.outcome != first).index,
        min(after, key=lambda mark: mark.outcome != second).index,
    )


def aligned(before: Transcript, after: Transcript) -> list[Row]:
    """Models seldom say the same twice, so the first difference in what was called is flagged too."""
    old, new = _steps(before), _steps(after)
    rows = [Row(a, b, _content(a) != _content(b)) for a, b in _pairs(old, new)]
    calls = zip_longest(*([event for event in side if isinstance(event, Call)] for side in (old, new)))
    parted = next(((a, b) for a, b in calls if not (a and b) or _asked(a) != _asked(b)), (None, None))
    in_calls = (n for n, row in enumerate(rows) if any(c and c is own for c, own in zip(parted, row, strict=False)))
    in_all = (n for n, row in enumerate(rows) if row.differs)
    for found, flag in ((in_calls, "First difference in the calls"), (in_all, "First difference")):
        if (at := next(found, None)) is not None:
            rows[at] = rows[at]._replace(flag=flag)
    return rows


def split_at_difference(text: str, other: str) -> tuple[str, str, str]:
    """The words that both begin with, those that are its own, and those that both end with."""
    words, others = _WORD.findall(text), _WORD.findall(other)
    head = _shared(words, others)
    end = len(words) - _shared(words[head:][::-1], others[head:][::-1])
    return "".join(words[:head]), "".join(words[head:end]), "".join(words[end:])


def _steps(transcript: Transcript) -> list[Event]:
    """Calls of one batch have no order, so they are given one."""
    batches = groupby(timeline(transcript), lambda event: event.step if isinstance(event, Call) else None)
    return [event for step, own in batches for event in (own if step is None else sorted(own, key=_content))]


def _pairs(old: list[Event], new: list[Event]) -> Iterator[tuple[Event | None, Event | None]]:
    """In step for as long as they are of a kind, so that the first difference is never matched away."""
    kinds = [[f"call {event.name}" if isinstance(event, Call) else event.role for event in side] for side in (old, new)]
    head = _shared(*kinds)
    yield from zip(old[:head], new[:head], strict=True)
    for _, a, a_end, b, b_end in SequenceMatcher(None, kinds[0][head:], kinds[1][head:]).get_opcodes():
        yield from zip_longest(old[head + a : head + a_end], new[head + b : head + b_end])


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


def _asked(call: Call) -> str:
    return call.name + digest(call.args)


def _content(event: Event | None) -> str:
    return _asked(event) + digest([event.result, event.error]) if isinstance(event, Call) else digest(event)
