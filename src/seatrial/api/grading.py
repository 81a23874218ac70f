"""Grading what an agent did earlier, without calling it."""

from collections.abc import Callable, Sequence
from functools import partial

from seatrial.api import stopping_on_signals
from seatrial.errors import Interrupted
from seatrial.results import Options, Run
from seatrial.runner import runs
from seatrial.runner.regrade import regrade
from seatrial.runner.session import Stopped
from seatrial.suite.loader import SuiteSource


def grade(
    suite: SuiteSource,
    run: str = runs.LATEST,
    *,
    threshold: str | float | None = None,
    no_judge: bool = False,
    judge_all: bool = False,
) -> Run:
    """Grades a stored run's transcripts by this suite, as a new run. The agent is not called."""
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
    typed = None if threshold is None else str(threshold)
    with stopping_on_signals() as stopped:
        result = grading(Options(threshold=typed, no_judge=no_judge, judge_all=judge_all), stopped)
    if result is None:
        raise Interrupted([])
    return result
