"""Each metric, as far as it was observed and as far as the unknown trials could move it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from math import ceil, comb, inf

from seatrial.decision.tally import Tally
from seatrial.results import Mark
from seatrial.suite.model import is_share
from seatrial.values import exact

Value = Fraction | float

# How many cases had each number of passes, out of each number of planned trials.
Histogram = Counter[tuple[int, int]]

LATENCIES = {f"latency_p{rank}": Fraction(rank, 100) for rank in (50, 90, 99)}
MEANS = ("tokens", "cost")


def histogram(tallies: Iterable[Tally]) -> Histogram:
    return Counter((tally.passed, tally.case.trials) for tally in tallies)


def share(metric: str, cases: Histogram) -> Fraction:
    total = sum((_case_share(metric, *counts) * times for counts, times in cases.items()), Fraction())
    return total / cases.total()


def _case_share(metric: str, passed: int, trials: int) -> Fraction:
    if metric == "cases_passed":
        return Fraction(passed == trials)
    if metric == "pass_rate":
        return Fraction(passed, trials)
    k = int(metric[len("pass^") :])
    if metric.startswith("pass@"):
        return 1 - Fraction(comb(trials - passed, k), comb(trials, k))
    return Fraction(comb(passed, k), comb(trials, k))


def latencies(tallies: Iterable[Tally]) -> list[float]:
    return sorted(mark.seconds for tally in tallies for mark in tally.marks if mark.seconds is not None)


def percentile(ordered: Sequence[float], rank: Value) -> float:
    """By nearest rank: always a time that some trial took."""
    return ordered[max(ceil(rank * len(ordered)), 1) - 1]


def amounts(metric: str, marks: Iterable[Mark]) -> list[float]:
    return [amount for mark in marks if (amount := getattr(mark, metric)) is not None]


def observed(metric: str, tallies: Sequence[Tally]) -> Value | None:
    """The value to report. In a share, a trial that errored or never ran counts as not passed."""
    if metric in LATENCIES:
        times = latencies(tallies)
        return percentile(times, LATENCIES[metric]) if times else None
    if metric == "score":
        scores = [score for tally in tallies for mark in tally.marks if (score := _score(mark)) is not None]
        return sum(scores, Fraction()) / len(scores) if scores else None
    if metric in MEANS:
        known = amounts(metric, (mark for tally in tallies for mark in tally.marks))
        return _total(known) / len(known) if known else None
    return bounds(metric, tallies)[0]


def bounds(metric: str, tallies: Sequence[Tally]) -> tuple[Value, Value]:
    """The lowest and highest value over every way in which the unknown trials could have gone."""
    if is_share(metric):
        best = Counter((tally.planned - tally.failed, tally.planned) for tally in tallies)
        return share(metric, histogram(tallies)), share(metric, best)
    if metric == "failed_trials":
        failed = sum(tally.failed for tally in tallies)
        return failed, failed + sum(tally.unknown for tally in tallies)
    if metric == "errors":
        errors = sum(tally.errors for tally in tallies)
        return errors, errors + sum(tally.unrun for tally in tallies)
    planned = sum(tally.planned for tally in tallies)
    marks = [mark for tally in tallies for mark in tally.marks]
    if metric == "score":
        scores = [score for mark in marks if (score := _score(mark)) is not None]
        return (earned := sum(scores, Fraction())) / planned, (earned + planned - len(scores)) / planned
    if metric in MEANS:
        known = amounts(metric, marks)
        least = _total(known) / planned
        return least, least if len(known) == planned else inf
    timed = [(mark.seconds - mark.stalled, mark.seconds) for mark in marks if mark.seconds is not None]
    timed += [(0.0, inf)] * (planned - len(timed))
    low, high = (percentile(sorted(side), LATENCIES[metric]) for side in zip(*timed, strict=True))
    return low, high


def observed_change(metric: str, tallies: Sequence[Tally]) -> Value | None:
    change: Value = Fraction()
    for part, weight, now, before, scale in _like_with_like(metric, tallies):
        ours, theirs = observed(part, now), observed(part, before)
        if ours is None or theirs is None:
            return None
        change += weight * (ours - scale * theirs)
    return change


def change_bounds(metric: str, tallies: Sequence[Tally]) -> tuple[Value, Value]:
    lowest: Value = Fraction()
    highest: Value = Fraction()
    for part, weight, now, before, scale in _like_with_like(metric, tallies):
        (low, high), (low_before, high_before) = bounds(part, now), bounds(part, before)
        lowest += weight * (low - scale * high_before)
        highest += weight * (high - scale * low_before)
    return lowest, highest


def _like_with_like(
    metric: str, tallies: Sequence[Tally]
) -> Iterator[tuple[str, Fraction, Sequence[Tally], Sequence[Tally], Fraction]]:
    """The parts of a change: a metric, its weight, both sides, and a scale for the baseline's.

    A side with more trials has more chances to fail, which must not make the other look better.
    """
    groups: dict[tuple[int, int], list[tuple[Tally, Tally]]] = defaultdict(list)
    is_count = metric in ("failed_trials", "errors")
    for now in tallies:
        assert now.before
        trials = (now.planned, now.before.planned) if is_count or metric == "cases_passed" else (1, 1)
        groups[trials].append((now, now.before))
    for trials, pairs in groups.items():
        ours, theirs = zip(*pairs, strict=True)
        if is_count:
            yield metric, Fraction(1), ours, theirs, Fraction(*trials)
        else:
            part = f"pass^{min(trials)}" if metric == "cases_passed" else metric
            yield part, Fraction(len(pairs), len(tallies)), ours, theirs, Fraction(1)


def _score(mark: Mark) -> Fraction | None:
    """An agent that failed to reply has earned nothing."""
    if mark.score is not None:
        return Fraction(mark.score)
    return Fraction() if any(fault.check == "agent" and fault.outcome == "fail" for fault in mark.faults) else None


def _total(known: Iterable[float]) -> Fraction:
    return sum((Fraction(exact(amount)) * times for amount, times in Counter(known).items()), Fraction())
