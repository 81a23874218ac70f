"""CSV files as people and spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from seatrial.errors import Refusal
from seatrial.values import count

MAX_BYTES = 100_000_000

_DELIMITERS = ",;\t"
_MOST_TITLE_ROWS = 50


class Row(NamedTuple):
    """`line` is where it starts, from 1. Its `cells` are as typed."""

    line: int
    cells: list[str]


class Table(NamedTuple):
    """The `header`'s cells are trimmed. Every row has as many cells as it, and none is wholly empty."""

    name: str
    header: Row
    rows: list[Row]

    def column(self, title: str) -> int | None:
        """The place of the column with this title, in any letter case."""
        places = [at for at, cell in enumerate(self.header.cells) if cell.casefold() == title.casefold()]
        if len(places) > 1:
            raise Refusal(f"{self.name}:{self.header.line}: two columns are named `{title}`. Rename one")
        return places[0] if places else None

    def titled(self) -> Table:
        """Without the columns that have no title. They must be empty, or be the row numbers that pandas writes."""
        kept = [at for at, title in enumerate(self.header.cells) if title]
        for at in set(range(len(self.header.cells))).difference(kept):
            for row in self.rows:
                if (cell := row.cells[at].strip()) and not (at == 0 and cell.isdecimal()):
                    raise Refusal(f"{self.name}:{row.line}: column {at + 1} has a value and no title. Give it one")
        header, *rows = (Row(row.line, [row.cells[at] for at in kept]) for row in (self.header, *self.rows))
        return Table(self.name, header, [row for row in rows if "".join(row.cells).strip()])


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise Refusal(f"{path}: it is larger than {MAX_BYTES // 10**6} MB. Split it")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Refusal(f"{path}:{line}: this is not UTF-8 text. Save the file as UTF-8") from None


def parse(name: str, text: str, is_header: Callable[[set[str]], bool], wanted: str) -> Table:
    """`is_header` is given a row's cells, trimmed and in lower case. `wanted` says in words what it looks for.

    Rows above the header are titles. The delimiter is the one that finds the header soonest, and then widest.
    """
    csv.field_size_limit(MAX_BYTES)
    found = [
        (row.line, -len(row.cells), delimiter, _is_spaced(row))
        for delimiter in _DELIMITERS
        for row in islice(_rows(name, text, delimiter, strict=False), _MOST_TITLE_ROWS)
        if is_header({cell.strip().casefold() for cell in row.cells})
    ]
    if not found:
        raise Refusal(f"{name}: no row near the top has {wanted}. Add a header row that does")
    line, _, delimiter, spaced = min(found, key=lambda place: place[:2])
    header, *rows = _rows(name, text, delimiter, strict=True, first=line, spaced=spaced)
    width = len(header.cells)
    for row in rows:
        if "".join(row.cells[width:]).strip():
            problem = f"this row has {count(len(row.cells), 'cell')}, and the header has {width}"
            raise Refusal(f"{name}:{row.line}: {problem}. Put a cell that holds {delimiter!r} in double quotes")
        row.cells[:] = row.cells[:width] + [""] * (width - len(row.cells))
    return Table(name, Row(line, [cell.strip() for cell in header.cells]), rows)


def _is_spaced(header: Row) -> bool:
    """Whoever types a space after each delimiter of the header does not mean it as part of a cell."""
    return len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])


def _rows(name: str, text: str, delimiter: str, *, strict: bool, first: int = 1, spaced: bool = False) -> Iterator[Row]:
    lines = islice(io.StringIO(text, newline=""), first - 1, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=strict, skipinitialspace=spaced)
    line = first
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield Row(line, cells)
            line = first + reader.line_num
    except csv.Error as error:
        raise Refusal(f'{name}:{line}: {error}. Close each quoted cell, and write a " inside one as ""') from None
