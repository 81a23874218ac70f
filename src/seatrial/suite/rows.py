"""Sources with one case to a row: JSONL, CSV and a query."""

import io
import os
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from seatrial.errors import CannotEvaluate, Invalid, Refusal
from seatrial.host import tables
from seatrial.suite.cells import case_of, columns_of
from seatrial.suite.documents import Document
from seatrial.suite.spec import MAX_CASES


class _Rows(Document):
    """Once it is parsed, `_lines[i]` is where row `i` starts."""

    _lines: list[int]

    def place(self, path: Sequence[str | int]) -> str:
        return f"{self.name}:{self._lines[int(path[0])]}" if path else self.name

    def place_of(self, typed: str) -> str:
        before, found, _ = (self.text or "").partition(typed)
        line = before.count("\n") + 1
        return f"{self.name}:{line}" if found else self.name

    def _cases(self, titles: Sequence[str], rows: Sequence[Sequence[Any]], header: str) -> list[Any]:
        cases: list[Any] = []
        try:
            columns = columns_of(titles)
        except Invalid as invalid:
            raise Refusal(f"{header}: {invalid.message}") from None
        try:
            for row in rows:
                cases.append(case_of(columns, row))
        except Invalid as invalid:
            raise self.refusal(invalid.under(len(cases))) from None
        return cases


class JsonLines(_Rows):
    suffixes = (".jsonl", ".ndjson")

    def parse(self) -> list[Any]:
        numbered = enumerate(io.StringIO(self.text), 1)
        # One case more than the limit is enough for the suite to be refused.
        lines = dict(islice(((n, line.rstrip("\n")) for n, line in numbered if line.strip()), MAX_CASES + 1))
        self._lines = list(lines)
        return [self.parse_part(line, number) for number, line in lines.items()]

    @property
    def _is_json(self) -> bool:
        return True


class Sheet(_Rows):
    suffixes = (".csv", ".tsv")

    def parse(self) -> list[Any]:
        table = tables.parse(self.name, self.text or "", lambda cells: "id" in cells, "a column named `id`").titled()
        self._lines = [row.line for row in table.rows]
        return self._cases(table.header.cells, [row.cells for row in table.rows], f"{self.name}:{table.header.line}")


class Query(_Rows):
    """Its rows have no lines of their own, so each is placed where the suite names the query."""

    def __init__(self, written: dict[str, str], suite: Document, path: Sequence[str | int]) -> None:
        super().__init__(suite.name, suite.folder)
        self._written, self._suite, self._path = written, suite, path

    def parse(self) -> list[Any]:
        from seatrial.host.databases import query

        name, here = self._written["url_env"], self.place(())
        if not (url := os.environ.get(name)):
            problem = f"the variable {name} is not set" if name.isidentifier() else "`url_env` is not a variable's name"
            raise Refusal(f"{here}: {problem}. Export one that holds the database's URL")
        try:
            titles, rows = query(url, self._written["query"], [self.folder, Path()])
        except CannotEvaluate as error:
            raise Refusal(f"{here}: {error}") from None
        if not rows:
            raise Refusal(f"{here}: the query gives no rows, so no cases. Mend it, or remove it")
        return self._cases(titles, rows, here)

    def refusal(self, invalid: Invalid) -> Refusal:
        return Refusal(f"{self.place(())}: row {int(invalid.path[0]) + 1} of the query: {invalid.message}")

    def place(self, path: Sequence[str | int]) -> str:
        return self._suite.place(self._path)

    def place_of(self, typed: str) -> str:
        return self.place(())
