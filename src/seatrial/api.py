"""What every front end calls."""

import signal
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from seatrial.errors import Interrupted, Refusal, suggestion
from seatrial.release.launching import launch_gated, with_notes
from seatrial.results import CaseResult, Comparison, Options, Run, worst
from seatrial.runner import runs
from seatrial.runner.experiment import Observer
from seatrial.runner.launch import Request, launch, name_of
from seatrial.runner.session import Stopped
from seatrial.store import database
from seatrial.store.runs import RunRecord, Store
from seatrial.suite.loader import SuiteSource, default_suites, load
from seatrial.suite.model import Suite
from seatrial.suite.selection import read_shard

if TYPE_CHECKING:
    from seatrial.release.rollback import Restoration
    from seatrial.release.verification import Verification


class RunOptions(TypedDict, total=False):
    """The flags of `seatrial run`. `resume` is True for the latest run, or a run's id."""

    trials: int | None
    threshold: str | float | None
    concurrency: int | None
    case: str | Sequence[str]
    tag: str | Sequence[str]
    bucket: str | Sequence[str]
    stub: bool
    record: bool
    no_judge: bool
    judge_all: bool
    failed: bool
    resume: bool | str | None
    baseline: str | None
    against: str | None
    stop_early: bool
    shard: str | None
    cluster: str | None
    changed: bool
    rollback: bool


def run(suite: SuiteSource, **options: Unpack[RunOptions]) -> Run:
    """Runs a suite (a path, or a `Suite`), saves its trials and returns the verdict with all that led to it.

    Raises `Refusal` before any agent call if it cannot start, and `Interrupted` on Ctrl-C. Of several variants
    beside the first, it returns the one with the worst verdict.
    """
    return _worst(list(run_all([suite], None, **options)))


async def arun(suite: SuiteSource, **options: Unpack[RunOptions]) -> Run:
    """`run`, without blocking the event loop. Cancelling it stops the run and keeps its finished trials."""
    import asyncio

    stop, request = threading.Event(), request_of([suite], options)
    running = asyncio.get_running_loop().run_in_executor(None, _run_one, request, options, stop)
    try:
        result = await asyncio.shield(running)
    except asyncio.CancelledError:
        stop.set()
        await asyncio.wait([running])
        raise
    assert result
    return result


def run_all(
    suites: Sequence[SuiteSource], observer: Observer | None, **options: Unpack[RunOptions]
) -> Generator[Run, None, None]:
    """Yields each suite's run as it ends. With no suites, those in `evals/`."""
    with _stopping_on_signals() as stopped:
        yield from _results(request_of(suites, options), options, stopped, observer)


def verify(suite: SuiteSource) -> "Verification":
    """Whether exactly this bundle, these cases and this rule have shipped in a full run. The result is true if so."""
    from seatrial.release.verification import verify

    return verify(load(suite, Options()))


def rollback(suite: SuiteSource, *, undo: bool = False) -> "Restoration":
    """Restores the bundle that last shipped, or with `undo` what the last rollback replaced."""
    from seatrial.release import rollback

    return (rollback.undo if undo else rollback.roll_back)(load(suite, Options()))


def grade(
    suite: SuiteSource,
    run: str = runs.LATEST,
    *,
    threshold: str | float | None = None,
    no_judge: bool = False,
    judge_all: bool = False,
) -> Run:
    """Grades a stored run's transcripts by this suite, as a new run. The agent is not called."""
    from seatrial.runner.regrade import regrade

    return _graded(partial(regrade, suite, run), threshold, no_judge, judge_all)


def grade_files(
    suite: SuiteSource,
    files: Sequence[str],
    *,
    threshold: str | float | None = None,
    no_judge: bool = False,
    judge_all: bool = False,
) -> Run:
    """Grades the transcripts in message logs and traces by this suite, as a new run."""
    from seatrial.runner import recorded

    return _graded(partial(recorded.grade_files, suite, files), threshold, no_judge, judge_all)


def _graded(
    grading: Callable[[Options, Stopped], Run | None], threshold: str | float | None, no_judge: bool, judge_all: bool
) -> Run:
    with _stopping_on_signals() as stopped:
        result = grading(Options(threshold=_text(threshold), no_judge=no_judge, judge_all=judge_all), stopped)
    if result is None:
        raise Interrupted([])
    return result


def merge(shards: Sequence[str]) -> list[Run]:
    """Joins shards into whole runs. A suite's `notify` is told, if its file is here."""
    from seatrial.runner.merge import merge

    def notified(result: Run) -> Run:
        if result.verdict != "ship" and result.path:
            with suppress(Refusal):
                return _notified(load(result.path, result.options), result)
        return result

    return list(map(notified, merge(shards)))


def named_or_default(suite: str | None) -> Sequence[SuiteSource]:
    return [suite] if suite else default_suites()


def run_for_baseline(
    suite: SuiteSource, observer: Observer | None, *, trials: int | None, concurrency: int | None
) -> Run:
    request = Request(sources=[suite], options=Options(trials, for_baseline=True), concurrency=concurrency)
    with _stopping_on_signals() as stopped:
        [(_, result)] = launch(request, stopped, observer)
    return result


def write_baseline(suite: SuiteSource, run: str = runs.LATEST) -> Path:
    """Writes `NAME.baseline.json` from a stored run."""
    from seatrial.runner.afterwards import write_baseline

    return write_baseline(suite, run)


def compare(before: str, after: str = runs.LATEST) -> Comparison:
    """Two stored runs side by side. `before` may also be the path of a baseline."""
    from seatrial.runner.afterwards import compare_runs

    return compare_runs(before, after)


def stored(run: str | None = None, case: str | None = None) -> tuple[Run, CaseResult | None]:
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


def request_of(suites: Sequence[SuiteSource], options: RunOptions) -> Request:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unknown option `{name}`. {suggestion(name, RunOptions.__annotations__)}")
    resume = options.get("resume")
    cases, tags, buckets = (_texts(options.get(key)) for key in ("case", "tag", "bucket"))
    return Request(
        sources=suites,
        options=Options(
            options.get("trials"),
            _text(options.get("threshold")),
            cases,
            tags,
            buckets,
            stub=options.get("stub", False),
            record=options.get("record", False),
            no_judge=options.get("no_judge", False),
            judge_all=options.get("judge_all", False),
            baseline=options.get("baseline"),
            against=options.get("against"),
            shard=read_shard(options.get("shard")),
        ),
        concurrency=options.get("concurrency"),
        failed=options.get("failed", False),
        resume=runs.LATEST if resume is True else resume or None,
        stop_early=options.get("stop_early", False),
        cluster=options.get("cluster"),
    )


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _texts(values: object) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(str, values))
    return () if values is None else (str(values),)


def _results(request: Request, options: RunOptions, stopped: Stopped, observer: Observer | None) -> Iterator[Run]:
    changed, rollback = options.get("changed", False), options.get("rollback", False)
    with closing(launch_gated(request, stopped, observer, changed=changed, rollback=rollback)) as results:
        for suite, result in results:
            is_waiting = result.options.shard and result.verdict == "inconclusive"  # For the other shards.
            yield result if is_waiting else _notified(suite, result)


def _notified(suite: Suite, result: Run) -> Run:
    if suite.notify is None or result.verdict == "ship":
        return result
    from seatrial.release import notify
    from seatrial.reports import slack

    return with_notes(result, notify.post(suite, slack.message(result)))


def _run_one(request: Request, options: RunOptions, stop: threading.Event) -> Run | None:
    try:
        return _worst(list(_results(request, options, stop.is_set, None)))
    except Interrupted:
        return None


def _worst(results: list[Run]) -> Run:
    verdict = worst(result.verdict for result in results)
    return next(result for result in results if result.verdict == verdict)


@contextmanager
def _stopping_on_signals() -> Iterator[Stopped]:
    """Ctrl-C ends a run between two steps, where no finished trial can be lost. A second one ends it at once."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    ours = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in ours}
    try:
        yield stop.is_set
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
