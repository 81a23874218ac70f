"""Whole runs as results, just finished or read back from the store."""

from collections.abc import Sequence

from msgspec.structs import asdict

from seatrial.decision.verdict import decide
from seatrial.errors import Refusal
from seatrial.results import CaseResult, Decision, Mark, Run, RunInfo
from seatrial.store.runs import RunRecord, Store, StoredTrials
from seatrial.suite.model import Case

LATEST = "latest"


def assemble(
    store: Store,
    info: RunInfo,
    seconds: float | None,
    decision: Decision,
    cases: Sequence[Case],
    marks: Sequence[Sequence[Mark]],
) -> Run:
    results = [
        CaseResult(
            case.id,
            case.bucket,
            tuple(case.tags),
            case.why,
            case.skip,
            case.known_failure,
            tuple(case.skipped_checks),
            case.trials if case.skip is None else 0,
            own,
            StoredTrials(store, info.id, position, len(own)),
        )
        for position, (case, own) in enumerate(zip(cases, marks, strict=True))
    ]
    return Run(**asdict(info), seconds=seconds, decision=decision, cases=results)


def read(store: Store, record: RunRecord) -> Run:
    """A run that never finished is decided on what it has, with the rest unknown."""
    cases = store.cases(record.info.id)
    marks = store.marks(record.info.id, len(cases))
    decision = record.decision or decide(record.rule, cases, marks)
    return assemble(store, record.info, record.seconds, decision, cases, marks)


def find(store: Store, name: str, suite: str | None = None, *, called_agent: bool = False) -> RunRecord:
    """By the start of its id, or the latest: of one suite, and not made by `grade`, if those are asked for."""
    if name == LATEST:
        history = store.history(suite, limit=None if called_agent else 1)
        record = next((run for run in history if not (called_agent and run.info.graded_from)), None)
    else:
        record = store.find(name)
    if record is None:
        wanted = f"run `{name}`" if name != LATEST else f"run of {suite}" if suite else "run"
        raise Refusal(f"the store has no {wanted}. `seatrial runs` lists those that it has")
    return record
