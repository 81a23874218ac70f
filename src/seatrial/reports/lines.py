"""Lines for a terminal or a log. Users' and agents' text only ever enters one as a span, never as markup."""

import re
from typing import Literal, NamedTuple

from seatrial.results import Outcome, Verdict

Tone = Literal["plain", "strong", "faint", "good", "bad", "unsure"]

OUTCOME_TONES: dict[Outcome, Tone] = {"pass": "good", "fail": "bad", "error": "unsure"}
VERDICT_TONES: dict[Verdict, Tone] = {"ship": "good", "block": "bad", "inconclusive": "unsure"}
SIGNS: dict[Outcome, str] = {"pass": "✓", "fail": "✗", "error": "!"}

# Control characters, line breaks, the marks that reorder text, and what XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Span(NamedTuple):
    text: str
    tone: Tone = "plain"


Line = list[Span]
BLANK: Line = []


def line(*parts: str | Span) -> Line:
    return [Span(part) if isinstance(part, str) else part for part in parts]


def unstyled(spans: Line) -> str:
    return "".join(span.text for span in spans).rstrip()


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 or not amount else f"${amount:.2g}"
