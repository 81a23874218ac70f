"""Stored runs: reading them, comparing them, and making a baseline or a whole run of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from seatrial.api import notified
from seatrial.errors import Refusal, suggestion
from seatrial.results import CaseResult, Comparison, Run
from seatrial.runner import runs
from seatrial.runner.launch import name_of
from seatrial.store import database
from seatrial.store.runs import RunRecord, Store
from seatrial.suite.loader import SuiteSource, load


def write_baseline(suite: SuiteSource, run: str = runs.LATEST) -> Path:
    """Writes `NAME.baseline.json` from a stored run."""
    from seatrial.runner.afterwards import write_baseline

    return write_baseline(suite, run)


def compare(before: str, after: str = runs.LATEST) -> Comparison:
    """Two stored runs side by side. `before` may also be the path of a baseline."""
    from seatrial.runner.afterwards import compare_runs

    return compare_runs(before, after)


def find(run: str | None = None, case: str | None = None) -> tuple[Run, CaseResult | None]:
    """A stored run (the latest), and one of its cases. A case of the latest run may be named alone."""
    store = Store(create=False)
    if run and case is None:
        latest = runs.read(store, runs.find(store, runs.LATEST))
        if (named := next((found for found in latest.cases if found.id == run), None)) and run != latest.id:
            return latest, named
    result = runs.read(store, runs.find(store, run or runs.LATEST))
    cases = {found.id: found for found in result.cases}
    if case is not None and case not in cases:
        raise Refusal(f"run {result.id} has no case `{case}`. {suggestion(case, cases)}")
    return result, None if case is None else cases[case]


def history(suite: str | None, limit: int) -> list[RunRecord]:
    """The stored runs, the latest first. `suite` is a name, or a suite's file."""
    if suite and Path(suite).is_file():
        suite = name_of(suite)
    return list(Store(create=False).history(suite, limit)) if database.exists() else []


def merge(shards: Sequence[str]) -> list[Run]:
    """Joins shards into whole runs. A suite's `notify` is told, if its file is here."""
    from seatrial.runner.merge import merge

    def told(result: Run) -> Run:
        if result.verdict != "ship" and result.path:
            with suppress(Refusal):
                return notified(load(result.path, result.options), result)
        return result

    return list(map(told, merge(shards)))
