"""Writes and reads runs, their cases and their trials."""

import time
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, overload

from msgspec import Struct
from msgspec.json import Decoder
from peewee import EXCLUDED, SQL

from seatrial.errors import Refusal
from seatrial.results import CheckResult, Decision, Mark, RunInfo, TrialResult
from seatrial.store import summaries
from seatrial.store.connection import StoreFailed, insert
from seatrial.store.database import connect
from seatrial.store.files import Files
from seatrial.store.tables import CASES, RUN_CASES, RUNS, TRIALS, VERDICTS, label
from seatrial.suite.model import Case, Clause
from seatrial.transcript import Transcript
from seatrial.values import decode, encode

# A run says this often that it is alive, and is believed for this long.
_PULSE_SECONDS, _ALIVE_SECONDS = 5, 30

# Transcripts may be large, so only so many are held at once.
_READ_AT_ONCE, _WRITTEN_AT_ONCE = 10, 50


class _Heading(Struct, gc=False):
    """What the tables say of a case outside its JSON."""

    id: str
    trials: int
    skip: str | None = None


_info, _rule, _decision = Decoder(RunInfo).decode, Decoder(list[Clause]).decode, Decoder(Decision).decode
_case, _heading, _mark = Decoder(Case).decode, Decoder(_Heading).decode, Decoder(Mark).decode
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
    """Threads may share one. A method that finds the database away waits for it, unless it says otherwise."""

    def __init__(self, *, create: bool, url: str | None = None) -> None:
        self.database = database = connect(create=create, url=url)
        weakref.finalize(self, database.close)  # Results read their trials for as long as they live.
        self.files = Files(database)
        self._unfinished: set[str] = set()
        self._next_pulse = time.monotonic() + _PULSE_SECONDS
        trial = TRIALS.c
        self._select_trials = database.sql_of(
            TRIALS.select(trial.trial, trial.outcome, trial.checks, trial.transcript, trial.log)
            .where((trial.run == "") & (trial.position == 0) & (trial.trial > 0))
            .order_by(trial.trial)
            .limit(_READ_AT_ONCE)
        )
        self._select_verdicts = database.sql_of(VERDICTS.select(VERDICTS.c.verdicts).where(VERDICTS.c.hash == ""))

    def begin(self, info: RunInfo, rule: list[Clause], cases: Sequence[tuple[str, bytes]]) -> None:
        """Each case is its hash and its JSON."""
        database, suite = self.database, label(info.suite)
        places = []
        for position, (digest, body) in enumerate(cases):
            case = _heading(body)
            places.append((info.id, position, label(case.id), digest, case.trials if case.skip is None else 0))
        by_name = sorted(places, key=itemgetter(2))  # Runs that take their locks in one order cannot deadlock.
        row = summaries.at_start(info, [place[-1] for place in places[info.options.own_cases]])
        row |= {"info": _json(info), "rule": _json(rule), "alive_until": database.now + _ALIVE_SECONDS}

        def write() -> None:
            if found := database.rows(RUNS.select(RUNS.c.info).where(RUNS.c.id == info.id)):
                if found[0][0] != row["info"]:
                    raise Refusal(f"by chance another run has the id {info.id}. Run it again")
                return
            database.run(RUNS.insert({RUNS.c[name]: value for name, value in row.items()}))
            versions = (
                (suite, name, digest, info.started, cases[at][1].decode()) for _, at, name, digest, _ in by_name
            )
            database.many(insert(CASES, "suite case_id hash first_seen body").on_conflict_ignore(), versions)
            database.many(insert(RUN_CASES, "run position case_id hash planned"), places)

        database.write(write)
        self._unfinished.add(info.id)

    def add(self, run: str, trials: Iterable[TrialRecord], *, wait: bool = True) -> None:
        """A stored trial is replaced only if it was an error, or by a failure. So adding one twice does no harm."""
        key, rest = "run position trial", "outcome models mark checks log transcript"
        column = TRIALS.c
        upsert = insert(TRIALS, f"{key} {rest}").on_conflict(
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
                _json([served.model for served in mark.served if served.model]) if mark.served else None,
                _json(mark),
                _json(checks),
                _json(log) if log else None,
                data.decode(),
            )
            for at, mark, checks, data, log, _ in trials
        )
        at_once = None if isinstance(trials, list) else _WRITTEN_AT_ONCE
        while batch := list(islice(rows, at_once)):
            self.database.write(lambda: self.database.many(upsert, batch), wait=wait)

    def conclude(self, run: str, seconds: float | None, decision: Decision | None) -> None:
        """Records the decision, or with None takes it back while the run is resumed."""
        database, trial = self.database, TRIALS.c
        answered = TRIALS.select(trial.models).where((trial.run == run) & trial.models.is_null(False)).distinct()

        def write() -> None:
            models = sorted({model for (names,) in database.rows(answered) for model in decode(names)})
            row = summaries.at_end(decision, models) | {"seconds": seconds, "decision": decision and _json(decision)}
            row["alive_until"] = None if decision else database.now + _ALIVE_SECONDS
            database.run(RUNS.update({RUNS.c[name]: value for name, value in row.items()}).where(RUNS.c.id == run))

        database.write(write)
        (self._unfinished.discard if decision else self._unfinished.add)(run)

    def pulse(self) -> None:
        """Says now and then that the runs begun here are alive, those that wait their turn too. It never waits."""
        if time.monotonic() > self._next_pulse:
            database = self.database
            alive = RUNS.update({RUNS.c.alive_until: database.now + _ALIVE_SECONDS})
            with suppress(StoreFailed):
                database.write(lambda: database.run(alive.where(RUNS.c.id.in_(self._unfinished))), wait=False)
            self._next_pulse = time.monotonic() + _PULSE_SECONDS

    def history(self, suite: str | None = None, limit: int | None = None) -> Iterator[RunRecord]:
        """The latest first."""
        return self._records(None if suite is None else RUNS.c.suite == label(suite), limit)

    def find(self, prefix: str) -> RunRecord | None:
        if not prefix or prefix.strip("0123456789abcdef"):
            return None
        found = list(self._records((RUNS.c.id >= prefix) & (RUNS.c.id < prefix + "g"), 5))
        if len(found) > 1:
            raise Refusal(f"`{prefix}` could be {' or '.join(run.info.id for run in found)}. Type more of it")
        return found[0] if found else None

    def cases(self, run: str) -> list[Case]:
        place, case = RUN_CASES.c, CASES.c
        suite = RUNS.select(RUNS.c.suite).where(RUNS.c.id == run)
        # Not a join, which PostgreSQL may plan in quadratic time while it lacks statistics of a new suite.
        body = CASES.select(case.body).where(
            (case.suite == suite) & (case.case_id == place.case_id) & (case.hash == place.hash)
        )
        query = RUN_CASES.select(body).where(place.run == run).order_by(place.position)
        return [_case(body) for (body,) in self.database.rows(query)]

    def marks(self, run: str, cases: int) -> list[list[Mark]]:
        trial = TRIALS.c
        marks: list[list[Mark]] = [[] for _ in range(cases)]
        query = TRIALS.select(trial.position, trial.mark).where(trial.run == run)
        for position, mark in self.database.rows(query.order_by(trial.position, trial.trial)):
            marks[position].append(_mark(mark))
        return marks

    def trials(self, run: str, position: int) -> Iterator[TrialResult]:
        index = -1
        while True:
            rows = self.database.rows(self._select_trials, (run, position, index, _READ_AT_ONCE))
            for index, outcome, checks, transcript, log in rows:
                yield TrialResult(index, outcome, _checks(checks), _transcript(transcript), decode(log) if log else "")
            if len(rows) < _READ_AT_ONCE:
                return

    def verdicts(self, key: str) -> str | None:
        """What a judge answered to exactly this before, as JSON. The judge can do without, so this never waits."""
        with suppress(StoreFailed):
            return next((found for (found,) in self.database.rows(self._select_verdicts, [key], wait=False)), None)
        return None

    def keep_verdicts(self, key: str, verdicts: str) -> None:
        statement = insert(VERDICTS, "hash verdicts").on_conflict_ignore()
        with suppress(StoreFailed):
            self.database.write(lambda: self.database.many(statement, [(key, verdicts)]), wait=False)

    def _records(self, condition: Any, limit: int | None) -> Iterator[RunRecord]:
        run = RUNS.c
        query = RUNS.select(run.info, run.rule, run.seconds, run.decision)
        query = query if condition is None else query.where(condition)
        query = query.order_by(*summaries.LATEST_FIRST).limit(limit)
        for info, rule, seconds, decision in self.database.rows(query):
            yield RunRecord(_info(info), _rule(rule), seconds, _decision(decision) if decision else None)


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


def _json(value: Any) -> str:
    return encode(value).decode()
