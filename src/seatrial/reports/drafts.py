"""Drafts, for the terminal."""

from collections.abc import Iterable, Iterator, Sequence

from seatrial.reports.lines import BLANK, OUTCOME_TONES, SIGNS, Line, Span, line
from seatrial.results import CheckResult
from seatrial.values import clip, count

_LONGEST_LINE = 2000


def in_full(name: str, source: str, written: str, replaced: Sequence[tuple[str, str, int]]) -> Iterator[Line]:
    """`replaced` has each stand-in's kind, its text and how often it was put in."""
    yield line(Span(f"draft {name}", "strong"), f" · {source}")
    for text in written.rstrip("\n").split("\n"):
        rest = len(text) - _LONGEST_LINE
        yield line("  ", clip(text, _LONGEST_LINE), Span(f" and {count(rest, 'character')} more" * (rest > 0), "faint"))
    if replaced:
        yield from (BLANK, line("Replaced:"))
        yield from (line(f"  {kind:<5} → {by} ({count(times, 'place')})") for kind, by, times in replaced)


def finding(results: Iterable[CheckResult], obstacle: str | None) -> Iterator[Line]:
    for number, result in enumerate(results):
        if not number:
            yield from (BLANK, line("On the bad transcript:"))
        yield line("  ", Span(SIGNS[result.outcome], OUTCOME_TONES[result.outcome]), f" {clip(str(result), 400)}")
    if obstacle:
        yield from (BLANK, line(Span("It cannot be accepted yet: ", "unsure"), obstacle))
