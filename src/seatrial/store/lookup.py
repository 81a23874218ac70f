"""One case of one run, found without reading the rest of it."""

from typing import NamedTuple

from msgspec import json

from seatrial.results import CheckResult, Mark, RunInfo, TrialResult
from seatrial.store.runs import Store
from seatrial.store.summaries import LATEST_FIRST
from seatrial.store.tables import CASES, RUN_CASES, RUNS, TRIALS, label
from seatrial.suite.model import Case
from seatrial.transcript import Transcript


class Entry(NamedTuple):
    """`marks` include those of the confirmation trials."""

    info: RunInfo
    position: int
    case: Case
    marks: list[Mark]


def run_before(store: Store, info: RunInfo) -> str | None:
    """The id of the last finished run of the whole suite that this one can be compared with."""
    run = RUNS.c
    is_alike = (run.suite == label(info.suite)) & (run.stub == int(info.mode == "stub")) & (run.filtered == 0)
    query = RUNS.select(run.id).where(is_alike & run.verdict.is_null(False) & (run.started < info.started))
    return next((name for (name,) in store.database.rows(query.order_by(*LATEST_FIRST).limit(1))), None)


def entry(store: Store, info: RunInfo, which: int | str) -> Entry | None:
    """By the case's position, or its id."""
    place, case, trial = RUN_CASES.c, CASES.c, TRIALS.c
    is_wanted = place.position == which if isinstance(which, int) else place.case_id == label(which)
    body = CASES.select(case.body).where(
        (case.suite == label(info.suite)) & (case.case_id == place.case_id) & (case.hash == place.hash)
    )
    found = store.database.rows(RUN_CASES.select(place.position, body).where((place.run == info.id) & is_wanted))
    if not found:
        return None
    position, written = found[0]
    query = TRIALS.select(trial.mark).where((trial.run == info.id) & (trial.position == position))
    marks = [json.decode(mark, type=Mark) for (mark,) in store.database.rows(query.order_by(trial.trial))]
    return Entry(info, position, json.decode(written, type=Case), marks)


def trial(store: Store, of: Entry, index: int) -> TrialResult | None:
    column = TRIALS.c
    query = TRIALS.select(column.outcome, column.checks, column.transcript, column.log).where(
        (column.run == of.info.id) & (column.position == of.position) & (column.trial == index)
    )
    for outcome, checks, transcript, log in store.database.rows(query):
        results = json.decode(checks, type=tuple[CheckResult, ...])
        return TrialResult(index, outcome, results, json.decode(transcript, type=Transcript), json.decode(log or '""'))
    return None
