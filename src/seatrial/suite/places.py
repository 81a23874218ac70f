"""Where a suite's cases are written. No run stores that, since it changes while the cases do not."""

from collections.abc import Collection
from pathlib import Path

from seatrial.errors import Invalid, Refusal
from seatrial.suite.documents import Document
from seatrial.suite.entries import entries
from seatrial.suite.shapes import Context
from seatrial.values import as_typed


def places_of(suite: Path, ids: Collection[str]) -> dict[str, tuple[Path, int]]:
    """The file and line of each of these cases that can still be found."""
    try:
        document = Document.open(suite)
        written = document.parse()
        listed = entries(isinstance(written, dict) and written.get("cases"), Context(document, document, {}, {}))
    except Refusal, Invalid:
        return {}
    places = {}
    for case, within, path in listed:
        if isinstance(case, dict) and (name := as_typed(case.get("id", ""))) in ids:
            file, _, line = within.document.place(path).rpartition(":")
            if line.isdigit():
                places[name] = Path(file), int(line)
    return places
