"""Questions across runs, and about a live one. None decodes a decision or a transcript, so all stay quick."""

from collections import Counter
from typing import Any, NamedTuple

from msgspec import Struct, convert, json
from peewee import SQL, Case, fn

from seatrial.results import Verdict
from seatrial.store.connection import Row
from seatrial.store.runs import Store
from seatrial.store.summaries import LATEST_FIRST
from seatrial.store.tables import CASES, RUN_CASES, RUNS, TRIALS, label
from seatrial.suite import model


class Summary(Struct, frozen=True):
    """From `seconds` on, a field is None or empty until the run has finished, or where it was not measured.

    `cases` and `trials` are those that it planned to run. `pass_k` is pass^`k`, at the most trials that every case has.
    `cost` is US dollars a trial, `bundle` is the bundle's hash, and `models` are those that answered the agent.
    """

    id: str
    suite: str
    variant: str | None
    started: float
    is_baseline: bool
    filtered: bool
    stub: bool
    post_hoc: bool
    shard: str | None
    graded_from: str | None
    git_commit: str | None
    bundle: str | None
    cases: int
    trials: int
    is_alive: bool
    seconds: float | None
    verdict: Verdict | None
    reason: str | None
    cases_passed: int | None
    pass_rate: float | None
    k: int | None
    pass_k: float | None
    latency_p50: float | None
    latency_p90: float | None
    cost: float | None
    models: list[str]
    no_judge: bool  # Read from the run's options, since it has no column of its own.


_FIELDS = Summary.__struct_fields__
_OUTCOMES = ("pass", "fail", "error")


class SuiteRuns(NamedTuple):
    """`runs` is how many it has in all."""

    name: str
    runs: int
    latest: list[Summary]


class Outcomes(NamedTuple):
    """Of planned trials. Those that confirm a regression are left out, as they are of every metric."""

    planned: int
    passed: int
    failed: int
    errors: int

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errors

    @property
    def flaky(self) -> bool:
        return self.passed > 0 and self.failed > 0


class Appearance(NamedTuple):
    """A case in one run. `hash` says which version of it, and `position` finds its trials."""

    run: Summary
    position: int
    hash: str
    outcomes: Outcomes


class Version(NamedTuple):
    hash: str
    first_seen: float
    case: model.Case


class Progress(NamedTuple):
    """A run with no verdict that is not alive was stopped or killed, and can be resumed."""

    run: Summary
    outcomes: Outcomes


def suites(store: Store, latest: int = 30) -> list[SuiteRuns]:
    """Every suite with its latest runs, and the one that ran last first."""
    run = RUNS.c
    query = RUNS.select(run.suite, fn.COUNT(run.id)).group_by(run.suite).order_by(fn.MAX(run.started).desc(), run.suite)
    return [SuiteRuns(name, total, runs(store, name, latest)) for name, total in store.database.rows(query)]


def runs(store: Store, suite: str | None = None, limit: int | None = None, skip: int = 0) -> list[Summary]:
    """The latest first."""
    query = RUNS.select(*_columns(store)).order_by(*LATEST_FIRST).limit(limit).offset(skip or None)
    query = query if suite is None else query.where(RUNS.c.suite == label(suite))
    return [_summary(row) for row in store.database.rows(query)]


def summary(store: Store, run: str) -> Summary | None:
    """`run` is a whole id."""
    found = store.database.rows(RUNS.select(*_columns(store)).where(RUNS.c.id == label(run)))
    return _summary(found[0]) if found else None


def appearances(store: Store, suite: str, case: str, limit: int | None = 200) -> list[Appearance]:
    """The runs that had this case, the latest first."""
    place, trial = RUN_CASES.c, TRIALS.c
    own = (trial.run == place.run) & (trial.position == place.position) & (trial.trial < place.planned)
    counts = [TRIALS.select(fn.COUNT(SQL("*"))).where(own & (trial.outcome == each)) for each in _OUTCOMES]
    query = (
        RUNS.select(place.position, place.hash, place.planned, *counts, *_columns(store))
        .join(RUN_CASES, on=(place.run == RUNS.c.id) & (place.case_id == label(case)))
        .where(RUNS.c.suite == label(suite))
        .order_by(*LATEST_FIRST)
        .limit(limit)
    )
    return [Appearance(_summary(row[6:]), row[0], row[1], Outcomes(*row[2:6])) for row in store.database.rows(query)]


def versions(store: Store, suite: str, case: str) -> list[Version]:
    """The newest first. They outlive the runs that had them."""
    column = CASES.c
    query = (
        CASES.select(column.hash, column.first_seen, column.body)
        .where((column.suite == label(suite)) & (column.case_id == label(case)))
        .order_by(column.first_seen.desc(), column.hash)
    )
    return [Version(name, seen, json.decode(body, type=model.Case)) for name, seen, body in store.database.rows(query)]


def progress(store: Store, run: str) -> Progress | None:
    """`run` is a whole id."""
    if not (found := summary(store, run)):
        return None
    place, trial = RUN_CASES.c, TRIALS.c
    # Joined here: PostgreSQL has no statistics of a live run, and then picks a plan of quadratic time.
    rows = store.database.rows(TRIALS.select(trial.position, trial.trial, trial.outcome).where(trial.run == found.id))
    plan = store.database.rows(RUN_CASES.select(place.position, place.planned).where(place.run == found.id))
    planned = dict[int, int](plan)
    counts = Counter(outcome for position, index, outcome in rows if index < planned.get(position, 0))
    return Progress(found, Outcomes(found.trials, *(counts[each] for each in _OUTCOMES)))


def _columns(store: Store) -> list[Any]:
    # Inside a JSON text the quotes would be escaped, so only the option itself can match.
    flags = {"is_alive": RUNS.c.alive_until > store.database.now, "no_judge": RUNS.c.info.contains('"no_judge":true')}
    return [Case(None, [(flags[name], SQL("1"))], SQL("0")) if name in flags else RUNS.c[name] for name in _FIELDS]


def _summary(row: Row) -> Summary:
    fields = dict(zip(_FIELDS, row, strict=True))
    return convert(fields | {"models": json.decode(fields["models"] or "[]")}, Summary, strict=False)
