"""Copies one store into another, which keeps what it has."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from peewee import EXCLUDED, SQL, Insert, Table, Tuple

from seatrial.store.connection import Connection, Row, insert
from seatrial.store.pruning import delete_rows
from seatrial.store.runs import Store
from seatrial.store.tables import CASES, FILES, RUN_CASES, RUNS, TRIALS, VERDICTS

# Rows at a time, by how large they may be.
_SMALL, _LARGE, _HUGE = 2000, 200, 1


class Copied(NamedTuple):
    """Ids of runs. Those that `differ` are in both stores, and each has an outcome that the other lacks."""

    new: list[str]
    already: list[str]
    differ: list[str]


def copy(source: Store, target: Store) -> Copied:
    """The latest runs go first and each goes whole, so a copy that is cut short has no SHIP without a later BLOCK."""
    copier = _Copier(source.database, target.database)
    # Listed first, since a run that begins meanwhile may have cases that are not copied.
    ids = [run for (run,) in source.database.rows(RUNS.select(RUNS.c.id).order_by(RUNS.c.started.desc()))]
    notes: dict[str, list[str]] = {run: [] for run in ids}
    known, files = target.files.stored(), list[str]()
    for key in sorted(source.files.stored()):
        notes.get(key.partition(":")[2], files).append(key)
    copier.cases()
    copier.rows(VERDICTS, "hash", _SMALL)
    copier.files([key for key in files if key not in known])
    copied = Copied([], [], [])
    for run in ids:
        state = target.database.write(partial(copier.run, run, notes[run]))
        if state:
            getattr(copied, state).append(run)
    return copied


class _Copier:
    def __init__(self, source: Connection, target: Connection) -> None:
        self._source, self._target = source, target
        self._columns = {
            table: source.attempt(partial(_columns, source, table), wait=True)
            for table in (RUNS, CASES, RUN_CASES, TRIALS, VERDICTS, FILES)
        }

    def cases(self) -> None:
        case = CASES.c
        earliest = self._insert(CASES).on_conflict(
            conflict_target=[case.suite, case.case_id, case.hash],
            update={case.first_seen: EXCLUDED.first_seen},
            where=EXCLUDED.first_seen < case.first_seen,
        )
        self.rows(CASES, "suite case_id hash", _LARGE, statement=earliest)

    def files(self, keys: list[str]) -> None:
        for key in keys:
            self.rows(FILES, "hash", _HUGE, FILES.c.hash == key)

    def run(self, run: str, notes: list[str]) -> str | None:
        """Within a transaction of the target's. Returns the field of `Copied` that the run belongs in."""
        self._target.exclude_others()
        heading = RUNS.select(RUNS.c.info, RUNS.c.seconds).where(RUNS.c.id == run)
        ours, theirs = self._source.rows(heading), self._target.rows(heading)
        if not ours:
            return None  # It has just been pruned.
        if theirs:
            (info, seconds), (their_info, their_seconds) = ours[0], theirs[0]
            if info != their_info:
                return "differ"
            if seconds is not None and seconds == their_seconds:
                self.files(notes)
                return "already"
            settled, their_settled = _settled(self._source, run), _settled(self._target, run)
            if not their_settled <= settled:
                return "already" if settled <= their_settled else "differ"
            if settled == their_settled and (seconds is None or their_seconds is not None):
                return "already"
            delete_rows(self._target, run)
            self._target.run(FILES.delete().where(FILES.c.hash.endswith(f":{run}")))
        # The verdict is read before the trials, so it never speaks of more than was copied.
        self.rows(RUNS, "id", _SMALL, RUNS.c.id == run)
        self._target.run(RUNS.update({RUNS.c.alive_until: None}).where(RUNS.c.id == run))
        self.rows(RUN_CASES, "position", _SMALL, RUN_CASES.c.run == run)
        self.rows(TRIALS, "position trial", _LARGE, TRIALS.c.run == run)
        self.files(notes)
        return "new"

    def rows(self, table: Table, key: str, at_once: int, only: Any = None, statement: Insert | None = None) -> None:
        statement = self._insert(table).on_conflict_ignore() if statement is None else statement
        for page in self._pages(table, key.split(), at_once, only):
            self._target.write(partial(self._target.many, statement, page))

    def _insert(self, table: Table) -> Insert:
        return insert(table, " ".join(self._columns[table]))

    def _pages(self, table: Table, key: list[str], at_once: int, only: Any) -> Iterator[list[Row]]:
        names, order = self._columns[table], [table.c[name] for name in key]
        query = table.select(*(table.c[name] for name in names)).order_by(*order).limit(at_once)
        rest = query = query if only is None else query.where(only)
        while page := self._source.rows(rest):
            yield page
            if len(page) < at_once:
                return
            rest = query.where(Tuple(*order) > Tuple(*(page[-1][names.index(name)] for name in key)))


def _columns(database: Connection, table: Table) -> list[str]:
    """Asked of the database, so that a column which a migration adds is copied too."""
    return [column[0] for column in database.run(table.select(SQL("*")).limit(0)).description]


def _settled(database: Connection, run: str) -> set[Row]:
    """An error may yet be replaced, when the run is resumed."""
    trial = TRIALS.c
    query = TRIALS.select(trial.position, trial.trial, trial.outcome)
    return set(database.rows(query.where((trial.run == run) & (trial.outcome != "error"))))
