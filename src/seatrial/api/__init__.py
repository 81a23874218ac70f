"""What front ends call. Running a suite is here, and each other job has a module that a run never imports."""

import signal
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypedDict, Unpack

from msgspec.structs import replace

from seatrial.errors import Interrupted, suggestion
from seatrial.release.launching import launch_gated, with_notes
from seatrial.results import Options, Run, worst
from seatrial.runner import runs
from seatrial.runner.experiment import Observer
from seatrial.runner.launch import Request, launch
from seatrial.runner.session import Stopped
from seatrial.runner.spawning import Spare
from seatrial.suite.loader import SuiteSource, default_suites
from seatrial.suite.model import Suite
from seatrial.suite.selection import read_shard

if TYPE_CHECKING:
    from seatrial.runner.forecast import Forecast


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
    suites: Sequence[SuiteSource],
    observer: Observer | None,
    spare: Spare | None = None,
    /,
    **options: Unpack[RunOptions],
) -> Generator[Run]:
    """Yields each suite's run as it ends. With no suites, those in `evals/`."""
    with stopping_on_signals() as stopped:
        yield from _results(replace(request_of(suites, options), spare=spare), options, stopped, observer)


def plan(suites: Sequence[SuiteSource], **options: Unpack[RunOptions]) -> list[Forecast]:
    """What `run_all` would cost, and what each rule can detect. No agent is called."""
    from seatrial.runner.forecast import forecasts

    return forecasts(request_of(suites, options))


def named_or_default(suite: str | None) -> Sequence[SuiteSource]:
    return [suite] if suite else default_suites()


def run_for_baseline(
    suite: SuiteSource, observer: Observer | None, *, trials: int | None, concurrency: int | None
) -> Run:
    request = Request(sources=[suite], options=Options(trials, for_baseline=True), concurrency=concurrency)
    with stopping_on_signals() as stopped:
        [(_, result)] = launch(request, stopped, observer)
    return result


def request_of(suites: Sequence[SuiteSource], options: RunOptions) -> Request:
    for name in options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"unknown option `{name}`. {suggestion(name, RunOptions.__annotations__)}")
    resume, threshold = options.get("resume"), options.get("threshold")
    cases, tags, buckets = (_texts(options.get(key)) for key in ("case", "tag", "bucket"))
    return Request(
        sources=suites,
        options=Options(
            options.get("trials"),
            None if threshold is None else str(threshold),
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


def _texts(values: object) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(str, values))
    return () if values is None else (str(values),)


def _results(request: Request, options: RunOptions, stopped: Stopped, observer: Observer | None) -> Iterator[Run]:
    changed, rollback = options.get("changed", False), options.get("rollback", False)
    with closing(launch_gated(request, stopped, observer, changed=changed, rollback=rollback)) as results:
        for suite, result in results:
            is_waiting = result.options.shard and result.verdict == "inconclusive"  # For the other shards.
            yield result if is_waiting else notified(suite, result)


def notified(suite: Suite, result: Run) -> Run:
    """Tells the suite's `notify` of any verdict but SHIP, and notes what came of that."""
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
def stopping_on_signals() -> Iterator[Stopped]:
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
