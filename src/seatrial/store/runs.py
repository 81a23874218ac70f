"""Writes and reads runs, their cases and their trials."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, overload

from msgspec.json import Decoder
from peewee import EXCLUDED, SQL, Insert, Table

from seatrial.errors import Refusal
from seatrial.results import CheckResult, Decision, Mark, RunInfo, TrialResult
from seatrial.store.database import connect
from seatrial.store.files import Files
from seatrial.suite.model import Case, Clause
from seatrial.transcript import Transcript
from seatrial.values import decode, encode, valid_text

_info, _rule, _decision = Decoder(RunInfo).decode, Decoder(list[Clause]).decode, Decoder(Decision).decode
_case, _mark = Decoder(Case).decode, Decoder(Mark).decode
_checks, _transcript = Decoder(tuple[CheckResult, ...]).decode, Decoder(Transcript).decode


class TrialRecord(NamedTuple):
    """`position` is the case's place in its run. The transcript is already JSON."""

    position: int
    mark: Mark
    checks: Sequence[CheckResult]
    transcript: bytes
    log: str
    recording: bytes = b""


class RunRecord(NamedTuple):
    """`seconds` and `decision` are None until the run has finished."""

    info: RunInfo
    rule: list[Clause]
    seconds: float | None
    decision: Decision | None


class Store:
    def __init__(self, *, create: bool, url: str | None = None) -> None:
        self._database = database = connect(create=create, url=url)
        weakref.finalize(self, database.close)  # Results read their trials for as long as they live.
        self._runs, self._cases, self._run_cases, self._trials = (
            Table(f"seatrial_{name}").bind(database) for name in ("runs", "cases", "run_cases", "trials")
        )
        self._verdicts = Table("seatrial_verdicts").bind(database)
        self.files = Files(database)
        trial = self._trials.c
        self._select_trials = (
            self._trials.select(trial.trial, trial.outcome, trial.checks, trial.transcript, trial.log)
            .where((trial.run == "") & (trial.position == 0))
            .order_by(trial.trial)
            .sql()[0]
        )

    def begin(self, info: RunInfo, rule: list[Clause], cases: Sequence[tuple[str, bytes]]) -> None:
        """Each case is its hash and its JSON."""
        with self._database.atomic():
            row = (info.id, _name(info.suite), info.started, _json(info), _json(rule))
            self._many(_insert(self._runs, "id suite started info rule"), [row])
            bodies = ((digest, body.decode()) for digest, body in sorted(cases, key=itemgetter(0)))
            self._many(_insert(self._cases, "hash body").on_conflict_ignore(), bodies)
            places = ((info.id, position, digest) for position, (digest, _) in enumerate(cases))
            self._many(_insert(self._run_cases, "run position hash"), places)

    def add(self, run: str, trials: Iterable[TrialRecord]) -> None:
        """A stored trial is replaced only if it was an error, or by a failure."""
        key, rest = "run position trial", "outcome mark checks log transcript"
        column = self._trials.c
        upsert = _insert(self._trials, f"{key} {rest}").on_conflict(
            conflict_target=[column[name] for name in key.split()],
            update={column[name]: EXCLUDED[name] for name in rest.split()},
            where=(column.outcome == SQL("'error'")) | (EXCLUDED.outcome == SQL("'fail'")),
        )
        rows = (
            (
                run,
                at,
                mark.index,
                mark.outcome,
                _json(mark),
                _json(checks),
                _json(log) if log else None,
                data.decode(),
            )
            for at, mark, checks, data, log, _ in trials
        )
        with self._database.atomic():
            self._many(upsert, rows)

    def conclude(self, run: str, seconds: float | None, decision: Decision | None) -> None:
        """Records the decision, or with None takes it back while the run is resumed."""
        column = self._runs.c
        values = {
            column.seconds: seconds,
            column.verdict: decision and decision.verdict,
            column.decision: decision and _json(decision),
        }
        self._runs.update(values).where(column.id == run).execute()

    def history(self, suite: str | None = None, limit: int | None = None) -> Iterator[RunRecord]:
        """The latest first."""
        return self._records(None if suite is None else self._runs.c.suite == _name(suite), limit)

    def find(self, prefix: str) -> RunRecord | None:
        if not prefix or prefix.strip("0123456789abcdef"):
            return None
        found = list(self._records((self._runs.c.id >= prefix) & (self._runs.c.id < prefix + "g"), 5))
        if len(found) > 1:
            raise Refusal(f"`{prefix}` could be {' or '.join(run.info.id for run in found)}. Type more of it")
        return found[0] if found else None

    def cases(self, run: str) -> list[Case]:
        place, case = self._run_cases.c, self._cases.c
        query = self._run_cases.select(case.body).join(self._cases, on=place.hash == case.hash)
        return [_case(body) for (body,) in self._rows(query.where(place.run == run).order_by(place.position))]

    def marks(self, run: str, cases: int) -> list[list[Mark]]:
        trial = self._trials.c
        marks: list[list[Mark]] = [[] for _ in range(cases)]
        query = self._trials.select(trial.position, trial.mark).where(trial.run == run)
        for position, mark in self._rows(query.order_by(trial.position, trial.trial)):
            marks[position].append(_mark(mark))
        return marks

    def trials(self, run: str, position: int) -> Iterator[TrialResult]:
        rows = self._database.execute_sql(self._select_trials, (run, position))
        for index, outcome, checks, transcript, log in rows:
            yield TrialResult(index, outcome, _checks(checks), _transcript(transcript), decode(log) if log else "")

    def verdicts(self, key: str) -> str | None:
        """What a judge answered to exactly this before, as JSON."""
        column = self._verdicts.c
        rows = self._rows(self._verdicts.select(column.verdicts).where(column.hash == key)).fetchall()
        return rows[0][0] if rows else None

    def keep_verdicts(self, key: str, verdicts: str) -> None:
        self._many(_insert(self._verdicts, "hash verdicts").on_conflict_ignore(), [(key, verdicts)])

    def _records(self, condition: Any, limit: int | None) -> Iterator[RunRecord]:
        run = self._runs.c
        query = self._runs.select(run.info, run.rule, run.seconds, run.decision)
        query = query if condition is None else query.where(condition)
        for info, rule, seconds, decision in self._rows(query.order_by(run.started.desc()).limit(limit)).fetchall():
            yield RunRecord(_info(info), _rule(rule), seconds, _decision(decision) if decision else None)

    def _rows(self, query: Any) -> Any:
        return self._database.execute(query)

    def _many(self, query: Insert, rows: Iterable[Sequence[Any]]) -> None:
        """The SQL is built once: building it for each row would take longer than the trials do."""
        self._database.cursor().executemany(query.sql()[0], rows)


class StoredTrials(Sequence[TrialResult]):
    """One case's trials, read from the store each time, so that a run's memory does not grow with them."""

    __slots__ = ("_indexes", "_length", "_position", "_run", "_store")

    def __init__(self, store: Store, run: str, position: int, indexes: range, length: int) -> None:
        self._indexes = indexes
        self._store, self._run, self._position, self._length = store, run, position, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[TrialResult]:
        return (trial for trial in self._store.trials(self._run, self._position) if trial.index in self._indexes)

    @overload
    def __getitem__(self, index: int) -> TrialResult: ...
    @overload
    def __getitem__(self, index: slice) -> list[TrialResult]: ...
    def __getitem__(self, index: int | slice) -> TrialResult | list[TrialResult]:
        return list(self)[index]

    def __repr__(self) -> str:
        return f"<{self._length} stored trials>"


def _insert(table: Table, columns: str) -> Insert:
    names = columns.split()
    return table.insert([[None] * len(names)], columns=[table.c[name] for name in names])


def _json(value: Any) -> str:
    return encode(value).decode()


def _name(suite: str) -> str:
    return valid_text(suite).replace("\0", "\\0")
