"""The one span model that every trace format is read into."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace


class Span(Struct, frozen=True):
    """Times are in nanoseconds, and 0 if unknown.

    A span may come in pieces that share its id, as a log record or a later update does.
    """

    trace: str
    id: str
    parent: str | None = None
    name: str = ""
    start: int = 0
    end: int = 0
    attributes: dict[str, Any] = {}
    events: list[tuple[str, dict[str, Any]]] = []
    error: str | None = None

    def overlaps(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end


class Tree:
    """One trace's spans, each whole and each once, in the order in which they started."""

    def __init__(self, pieces: Iterable[Span]) -> None:
        self._by_id: dict[str, Span] = {}
        for piece in pieces:
            known = self._by_id.get(piece.id)
            self._by_id[piece.id] = piece if known is None else _joined(known, piece)
        self.spans = sorted(self._by_id.values(), key=lambda span: (span.start, span.end))

    def above(self, span: Span) -> Iterator[Span]:
        """Its ancestors, the nearest first."""
        seen = {span.id}
        while span.parent in self._by_id and span.parent not in seen:
            span = self._by_id[span.parent]
            seen.add(span.id)
            yield span


def _joined(first: Span, second: Span) -> Span:
    # An exporter that retries sends the same span twice.
    events = first.events + [event for event in second.events if event not in first.events]
    return replace(
        first,
        parent=first.parent or second.parent,
        name=first.name or second.name,
        start=min(first.start or second.start, second.start or first.start),
        end=max(first.end, second.end),
        attributes=first.attributes | second.attributes,
        events=events,
        error=first.error or second.error,
    )
