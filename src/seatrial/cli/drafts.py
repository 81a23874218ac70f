"""What `promote` and `accept` print of a draft."""

from collections.abc import Iterable, Iterator

from seatrial.curate.drafting.drafts import Draft
from seatrial.reports.lines import BLANK, OUTCOME_TONES, SIGNS, Line, Span, line
from seatrial.results import CheckResult
from seatrial.values import clip, count

_LONGEST_LINE = 2000


def in_full(draft: Draft) -> Iterator[Line]:
    yield line(Span(f"draft {draft.id}", "strong"), f" · {draft.source}")
    for text in draft.yaml.rstrip("\n").split("\n"):
        rest = len(text) - _LONGEST_LINE
        yield line("  ", clip(text, _LONGEST_LINE), Span(f" and {count(rest, 'character')} more" * (rest > 0), "faint"))
    if draft.replaced:
        yield from (BLANK, line("Replaced:"))
        yield from (line(f"  {each.kind:<5} → {each.by} ({count(each.times, 'place')})") for each in draft.replaced)


def finding(results: Iterable[CheckResult], obstacle: str | None) -> Iterator[Line]:
    for number, result in enumerate(results):
        if not number:
            yield from (BLANK, line("On the bad transcript:"))
        yield line("  ", Span(SIGNS[result.outcome], OUTCOME_TONES[result.outcome]), f" {clip(str(result), 400)}")
    if obstacle:
        yield from (BLANK, line(Span("It cannot be accepted yet: ", "unsure"), obstacle))
