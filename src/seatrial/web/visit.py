"""One request as a page sees it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from seatrial.curate.labels import open_suite
from seatrial.errors import Refusal
from seatrial.results import TrialResult
from seatrial.store import database, history, lookup
from seatrial.store.history import Summary
from seatrial.store.lookup import Entry
from seatrial.store.runs import RunRecord, Store
from seatrial.store.tables import label
from seatrial.suite.model import Case, Suite
from seatrial.values import brief
from seatrial.web.jobs import Jobs

_MOST_DIGITS = 9


class NotFound(Refusal):
    pass


@dataclass
class Site:
    """What lasts from one request to the next. `suites` are the files named on the command line."""

    suites: Sequence[str]
    jobs: Jobs = field(default_factory=Jobs)
    cases: dict[str, list[Case]] = field(default_factory=dict)


class _Reader(Store):
    """A run's cases never change, so those read last serve its other pages, and each update while it is live."""

    def __init__(self, site: Site) -> None:
        super().__init__(create=False)
        self._site = site

    def cases(self, run: str) -> list[Case]:
        kept = self._site.cases
        if run not in kept:
            self._site.cases = kept = dict(list(kept.items())[-1:]) | {run: super().cases(run)}
        return kept[run]


class Paged[T](NamedTuple):
    rows: Sequence[T]
    number: int
    pages: int
    total: int


class Visit:
    """`given` has the values of the path, the query and the form."""

    def __init__(self, site: Site, given: Mapping[str, str]) -> None:
        self.site, self.given = site, given

    @cached_property
    def store(self) -> Store:
        """A connection of its own, so that no page waits on another's query."""
        return _Reader(self.site)

    def close(self) -> None:
        """Now, and not when the last result that holds it is collected: a server allows only so many connections."""
        if "store" in vars(self):
            self.store.database.close()

    def text(self, name: str, default: str | None = None) -> str:
        if (value := self.given.get(name, default)) is None:
            raise Refusal(f"`{name}` is missing from the request")
        return value

    def query(self, *names: str) -> dict[str, str]:
        return {name: self.text(name, "") for name in names}

    def number(self, name: str, default: int | None = None) -> int:
        typed = self.text(name, None if default is None else str(default))
        if not (typed.isascii() and typed.isdigit() and len(typed) <= _MOST_DIGITS):
            raise Refusal(f"`{name}` is {brief(typed, 40)}, and must be a whole number")
        return int(typed)

    def record(self, name: str = "run") -> RunRecord:
        """Only ever by its id: the commands take a file in a run's place too, which a browser must not name."""
        if (record := self.store.find(self.text(name))) is None:
            raise NotFound(f"the store has no run {brief(self.text(name), 40)}")
        return record

    def summary(self, name: str) -> Summary:
        found = history.summary(self.store, self.text(name)) or history.summary(self.store, self.record(name).info.id)
        assert found
        return found

    def entry(self, which: int | str, run: str = "run") -> Entry:
        info = self.record(run).info
        if (found := lookup.entry(self.store, info, which)) is None:
            raise NotFound(f"run {info.id} has no case {brief(which)}")
        return found

    def trial(self, entry: Entry, index: int) -> TrialResult:
        if (found := lookup.trial(self.store, entry, index)) is None:
            raise NotFound(f"{entry.case.id} has no trial {index} in run {entry.info.id}")
        return found

    def suite(self, name: str) -> Suite:
        """As its file is today. The browser gives only a name, and a shared store's paths are others' words."""
        stored = [record.info.path for record in self.store.history(name, 1)] if database.exists() else []
        own = [path for path in stored if path and Path(path).resolve().is_relative_to(Path.cwd().resolve())]
        for path in [*self.site.suites, *filter(os.path.isfile, own)]:
            if label((suite := open_suite(path)).name) == label(name):
                return suite
        raise NotFound(f"the file of the suite {brief(name)} is not in this folder. Name it: `seatrial view SUITE`")

    def paged[T](self, rows: Sequence[T], size: int) -> Paged[T]:
        pages = max(-(-len(rows) // size), 1)
        number = min(max(self.number("page", 1), 1), pages)
        return Paged(rows[(number - 1) * size : number * size], number, pages, len(rows))


Page = Callable[[Visit], web.Response]
