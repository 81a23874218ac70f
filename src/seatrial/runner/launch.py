"""Turns a request into sessions, and runs them in turn. Every refusal comes before the first trial of any."""

import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from seatrial.errors import Interrupted, Refusal
from seatrial.host import git
from seatrial.results import Options, Run
from seatrial.runner import runs
from seatrial.runner.experiment import Observer
from seatrial.runner.lineup import Lineup
from seatrial.runner.session import Stopped
from seatrial.runner.spawning import IN_WORKER, Spare
from seatrial.store.runs import RunRecord, Store
from seatrial.suite import MAX_TRIALS, spec
from seatrial.suite.entries import is_own_file
from seatrial.suite.loader import SuiteSource, default_suites, load
from seatrial.suite.model import Suite
from seatrial.suite.selection import refuse_idle_filters, select


class Request(Struct, frozen=True, kw_only=True):
    """`resume` is a run's id, or `runs.LATEST`.

    `vet` sees each suite before anything starts. It may refuse it, or give an earlier run to stand in for this one.
    """

    sources: Sequence[SuiteSource] = ()
    options: Options = Options()
    concurrency: int | None = None
    failed: bool = False
    resume: str | None = None
    stop_early: bool = False
    cluster: str | None = None
    vet: Callable[[Suite], Run | None] | None = None
    spare: Spare | None = None


# A suite, with the runs that it resumes: one for each side.
_Choice = tuple[Suite, Options, list[RunRecord]]


def launch(request: Request, stopped: Stopped, observer: Observer | None = None) -> Generator[tuple[Suite, Run]]:
    """Yields each run as it ends. A suite has one for each variant but the first."""
    if os.environ.get(IN_WORKER) == str(os.getppid()):
        raise Refusal('it starts a run when it is imported. Put that under `if __name__ == "__main__":`')
    with ExitStack() as stack:
        spare = stack.enter_context(closing(request.spare or Spare()))
        vetted = [(choice, request.vet and request.vet(choice[0])) for choice in choose(request)]
        own_stacks = [stack.enter_context(ExitStack()) for _ in vetted]
        lineups = [
            (Lineup(*choice, request.concurrency, spare, own), own)
            for (choice, stand_in), own in zip(vetted, own_stacks, strict=True)
            if not stand_in
        ]
        store, started = Store(create=True), time.time()
        for lineup, _ in lineups:
            lineup.check(started, stopped, request.cluster)
        if stopped():
            raise Interrupted([])
        for lineup, _ in lineups:
            lineup.begin(store)
        yield from ((choice[0], stand_in) for choice, stand_in in vetted if stand_in)
        for number, (lineup, own) in enumerate(lineups):
            results = lineup.start(stop_early=request.stop_early).conduct(stopped, observer)
            if results is None:
                raise Interrupted([unfinished.id for unfinished, _ in lineups[number:]])
            own.close()
            yield from ((lineup.suite, run) for run in results)


def choose(request: Request) -> list[_Choice]:
    options = request.options
    spec.check_option("trials", options.trials, spec.TRIALS)
    spec.check_option("concurrency", request.concurrency, spec.CONCURRENCY)
    if options.stub and options.record:
        raise Refusal("--record needs the live model, and --stub uses none. Give one of them")
    if options.judge_all and (options.no_judge or options.stub):
        raise Refusal("--judge-all asks for the judge, which --no-judge and --stub skip. Give one of them")
    if options.baseline and (options.against or options.stub):
        raise Refusal(f"--baseline cannot go with {'--stub' if options.stub else '--against'}. Give one of them")
    if request.cluster and (options.against or options.record):
        raise Refusal(f"--cluster cannot go with {'--record' if options.record else '--against'}. Give one of them")
    choices = _to_resume(request, request.resume) if request.resume else _to_start(request)
    if selected := [choice for choice in choices if select(choice[0].cases, choice[1])]:
        return selected
    raise Refusal("the filters select no case. Drop one of them")


def _to_start(request: Request) -> list[_Choice]:
    # A shell's `evals/*.yaml` takes in the drafts too.
    named = [source for source in request.sources if isinstance(source, Mapping) or not is_own_file(os.fspath(source))]
    suites = [load(source, request.options) for source in named or request.sources or default_suites()]
    names = [suite.name for suite in suites]
    for suite in suites:
        if names.count(suite.name) > 1:
            raise Refusal(f"{suite.source.place(['name'])}: two suites are named {suite.name}. Give one a `name`")
    refuse_idle_filters(suites, request.options)
    if not request.failed:
        return [(suite, _pinned(suite, request.options), []) for suite in suites]
    store = Store(create=False)
    failures = [(suite, _failures(store, suite, request.options)) for suite in suites]
    if not any(ids for _, ids in failures):
        raise Refusal("--failed selects no case: none failed in the latest run. Run without it")
    return [(suite, replace(_pinned(suite, request.options), cases=ids), []) for suite, ids in failures if ids]


def _pinned(suite: Suite, options: Options) -> Options:
    """A branch may move, and another run become the latest, before this one is resumed."""
    if options.baseline:
        return replace(options, baseline=runs.find(Store(create=False), options.baseline, suite.name).info.id)
    if options.against is None:
        return options
    if not (commit := git.commit(suite.folder, options.against)):
        advice = "In CI, fetch it first, as `fetch-depth: 0` does"
        raise Refusal(f"--against: `{options.against}` is no commit of a git repository that holds the suite. {advice}")
    return replace(options, against=commit)


def _failures(store: Store, suite: Suite, options: Options) -> tuple[str, ...]:
    latest = runs.latest(store, suite.name)
    if latest and latest.info.path and suite.path and Path(latest.info.path).resolve() != suite.path.resolve():
        problem = f"--failed: the latest run of {suite.name} was of another file, {latest.info.path}"
        raise Refusal(f"{problem}. Name that one, or give each suite its own `name`")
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
        together = {old.info.suite: old for old in _started_with(store, found)} if name == runs.LATEST else {"": found}
        pairs = [(_path_of(old), old) for old in together.values()]
    for _, old in pairs:
        if old.info.graded_from:
            raise Refusal(f"run {old.info.id} only graded run {old.info.graded_from}. Resume that one")
        if request.failed or request.options not in (Options(), old.info.options):
            raise Refusal("a resumed run keeps its trials, threshold, filters and mode. Drop those options")
    return [
        (load(source, old.info.options), old.info.options, _started_with(store, old, old.info.suite))
        for source, old in pairs
    ]


def _started_with(store: Store, record: RunRecord, suite: str | None = None) -> list[RunRecord]:
    return [other for other in store.history(suite) if other.info.started == record.info.started]


def name_of(source: SuiteSource) -> str:
    """The name that a suite's runs are stored under."""
    return load(source, Options(trials=MAX_TRIALS)).name  # Enough for any `pass^K`.


def _path_of(record: RunRecord) -> SuiteSource:
    if record.info.path is None:
        raise Refusal(f"run {record.info.id} was built in Python. Resume it with `seatrial.run(suite, resume=...)`")
    return record.info.path
