"""Turns a request into sessions, and runs them in turn. Every refusal comes before the first trial of any."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

from msgspec import Struct
from msgspec.structs import replace

from seatrial.errors import Interrupted, Refusal
from seatrial.host import git
from seatrial.results import Options, Run
from seatrial.runner import runs
from seatrial.runner.experiment import Observer, conduct
from seatrial.runner.link import IN_WORKER
from seatrial.runner.pool import Spare
from seatrial.runner.session import Session, Stopped
from seatrial.store.runs import RunRecord, Store
from seatrial.suite import spec
from seatrial.suite.loader import SuiteSource, default_suites, load
from seatrial.suite.model import Suite
from seatrial.suite.selection import refuse_idle_filters, select


class Request(Struct, frozen=True, kw_only=True):
    """`resume` is a run's id, or `runs.LATEST`."""

    sources: Sequence[SuiteSource] = ()
    options: Options = Options()
    concurrency: int | None = None
    failed: bool = False
    resume: str | None = None


_Choice = tuple[Suite, Options, RunRecord | None]


def launch(request: Request, stopped: Stopped, observer: Observer | None = None) -> Generator[Run, None, None]:
    if os.environ.get(IN_WORKER) == str(os.getppid()):
        raise Refusal('it starts a run when it is imported. Put that under `if __name__ == "__main__":`')
    spec.check_option("trials", request.options.trials, spec.TRIALS)
    spec.check_option("concurrency", request.concurrency, spec.CONCURRENCY)
    if request.options.stub and request.options.record:
        raise Refusal("--record needs the live model, and --stub uses none. Give one of them")
    if request.options.judge_all and (request.options.no_judge or request.options.stub):
        raise Refusal("--judge-all asks for the judge, which --no-judge and --stub skip. Give one of them")
    with ExitStack() as stack:
        spare = stack.enter_context(closing(Spare(git.without_repository(os.environ))))
        choices = _to_resume(request, request.resume) if request.resume else _to_start(request)
        sessions = [
            stack.enter_context(
                closing(Session(suite, cases, options, concurrency=request.concurrency, resumed=old, spare=spare))
            )
            for suite, options, old in choices
            if (cases := select(suite.cases, options))
        ]
        if not sessions:
            raise Refusal("the filters select no case. Drop one of them")
        store, started = Store(create=True), time.time()
        for session in sessions:
            session.check(started, stopped)
        if stopped():
            raise Interrupted([])
        for session in sessions:
            session.begin(store)
        for number, session in enumerate(sessions):
            session.start()
            run = conduct(session, stopped, observer)
            if run is None:
                raise Interrupted([unfinished.id for unfinished in sessions[number:]])
            session.close()
            yield run


def _to_start(request: Request) -> list[_Choice]:
    suites = [load(source, request.options) for source in request.sources or default_suites()]
    names = [suite.name for suite in suites]
    for suite in suites:
        if names.count(suite.name) > 1:
            raise Refusal(f"{suite.source.place(['name'])}: two suites are named {suite.name}. Give one a `name`")
    refuse_idle_filters(suites, request.options)
    if not request.failed:
        return [(suite, request.options, None) for suite in suites]
    store = Store(create=False)
    failures = [(suite, _failures(store, suite, request.options)) for suite in suites]
    if not any(ids for _, ids in failures):
        raise Refusal("--failed selects no case: none failed in the latest run. Run without it")
    return [(suite, replace(request.options, cases=ids), None) for suite, ids in failures if ids]


def _failures(store: Store, suite: Suite, options: Options) -> tuple[str, ...]:
    latest = next(store.history(suite.name, limit=1), None)
    cases = runs.read(store, latest).cases if latest else []
    failed = {case.id for case in cases if case.passed < case.planned}
    return tuple(case.id for case in select(suite.cases, options) if case.id in failed and case.counts)


def _to_resume(request: Request, name: str) -> list[_Choice]:
    store = Store(create=False)
    if name != runs.LATEST and len(request.sources) > 1:
        raise Refusal("a run is of one suite. Name one suite, or none")
    if request.sources:
        pairs = [(source, runs.find(store, name, name_of(source), called_agent=True)) for source in request.sources]
    else:
        found = runs.find(store, name, called_agent=True)
        together = [old for old in store.history(limit=1000) if old.info.started == found.info.started]
        pairs = [(_path_of(old), old) for old in (together if name == runs.LATEST else [found])]
    for _, old in pairs:
        if old.info.graded_from:
            raise Refusal(f"run {old.info.id} only graded run {old.info.graded_from}. Resume that one")
        if request.failed or request.options not in (Options(), old.info.options):
            raise Refusal("a resumed run keeps its trials, threshold, filters and mode. Drop those options")
    return [(load(source, old.info.options), old.info.options, old) for source, old in pairs]


def name_of(source: SuiteSource) -> str:
    """The name that a suite's runs are stored under."""
    return load(source, Options(trials=1000)).name  # Enough trials for any `pass^K`.


def _path_of(record: RunRecord) -> SuiteSource:
    if record.info.path is None:
        raise Refusal(f"run {record.info.id} was built in Python. Resume it with `seatrial.run(suite, resume=...)`")
    return record.info.path
