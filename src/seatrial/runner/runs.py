"""Whole runs as results, just finished or read back from the store."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter
from sys import maxsize

from msgspec.structs import asdict, replace

from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.errors import Refusal
from seatrial.results import CaseResult, Decision, Mark, Run, RunInfo
from seatrial.store.runs import RunRecord, Store, StoredTrials
from seatrial.suite.model import Case

LATEST = "latest"

_INDEX = attrgetter("index")


def assemble(
    store: Store,
    info: RunInfo,
    seconds: float | None,
    decision: Decision,
    cases: Sequence[Case],
    marks: Sequence[Sequence[Mark]],
) -> Run:
    def result(position: int, case: Case, own: Sequence[Mark]) -> CaseResult:
        further: Sequence[Mark] = ()
        if len(own) > 1 or (own and own[0].index):
            own = sorted(own, key=_INDEX)
            planned = bisect_left(own, case.trials, key=_INDEX)
            own, further = own[:planned], own[planned:]
        return CaseResult(
            case.id,
            case.bucket,
            tuple(case.tags),
            case.why,
            case.skip,
            case.known_failure,
            tuple(case.skipped_checks),
            case.trials if case.skip is None else 0,
            own,
            StoredTrials(store, info.id, position, range(case.trials), len(own)),
            further,
            StoredTrials(store, info.id, position, range(case.trials, maxsize), len(further)) if further else (),
        )

    results = [
        result(position, case, marks[position]) for position, case in list(enumerate(cases))[info.options.own_cases]
    ]
    return Run(**asdict(info), seconds=seconds, decision=decision, cases=results)


def read(store: Store, record: RunRecord) -> Run:
    """A run that never finished is decided on what it has, with the rest unknown."""
    cases = store.cases(record.info.id)
    marks = store.marks(record.info.id, len(cases))
    decision = record.decision
    if decision is None:
        decision = decide(record.rule, count_up(cases, marks))
        if decision.verdict != "block" and any(clause.needs_baseline for clause in record.rule):
            decision = replace(decision, reason="it has not finished")
    run = assemble(store, record.info, record.seconds, decision, cases, marks)
    beside = store.find(record.info.beside) if record.info.beside else None
    return replace(run, baseline=read(store, beside)) if beside else run


def latest(store: Store, suite: str | None = None, *, called_agent: bool = False) -> RunRecord | None:
    """A run that was only there beside another is passed over."""
    for limit in (10, None):
        for record in store.history(suite, limit):
            info = record.info
            if not (called_agent and info.graded_from) and (info.options.for_baseline or not info.is_baseline):
                return record
    return None


def find(store: Store, name: str, suite: str | None = None, *, called_agent: bool = False) -> RunRecord:
    """By the start of its id, or the latest: of one suite, and not made by `grade`, if those are asked for."""
    record = latest(store, suite, called_agent=called_agent) if name == LATEST else store.find(name)
    if record is None:
        wanted = f"run `{name}`" if name != LATEST else f"run of {suite}" if suite else "run"
        raise Refusal(f"the store has no {wanted}. `seatrial runs` lists those that it has")
    return record
