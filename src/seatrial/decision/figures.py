"""The metrics that a report shows, with 95% intervals in which the case is the unit.

Trials of one case are alike, so repeating a case says nothing new about the cases that were not written.
"""

from collections.abc import Sequence
from math import sqrt

from seatrial.decision import metrics
from seatrial.decision.tally import Tally
from seatrial.results import Counts, Figures

Z = 1.959963984540054
_T = (12.7062, 4.3027, 3.1824, 2.7764, 2.5706)
_EVERY_K_UP_TO = 10


def figures(tallies: Sequence[Tally]) -> Figures:
    cases = metrics.histogram(tallies)
    counts = _count(tallies, cases)
    values: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    if not tallies:
        return Figures(counts, values, intervals)
    fewest = min(trials for _, trials in cases)
    ks = sorted({*range(1, min(fewest, _EVERY_K_UP_TO) + 1), fewest})
    for metric in ("cases_passed", "pass_rate", *(f"pass{sign}{k}" for sign in "^@" for k in ks)):
        values[metric] = float(metrics.share(metric, cases))
        intervals[metric] = wilson(values[metric], len(tallies))
    values |= {"failed_trials": counts.failed, "errors": counts.errors}
    if times := metrics.latencies(tallies):
        for metric, rank in metrics.LATENCIES.items():
            low, high = wilson(float(rank), len(tallies))
            values[metric] = metrics.percentile(times, rank)
            intervals[metric] = metrics.percentile(times, low), metrics.percentile(times, high)
    scored = [tally for tally in tallies if tally.case.judges and tally.case.results_of("rubric")]
    if (score := metrics.observed("score", scored)) is not None:
        values["score"], intervals["score"] = float(score), wilson(float(score), len(scored))
    for metric in metrics.MEANS:
        if (mean := metrics.observed(metric, tallies)) is not None:
            values[metric] = float(mean)
            clusters = [known for tally in tallies if (known := metrics.amounts(metric, tally.marks))]
            if len(clusters) > 1:
                intervals[metric] = _clustered(float(mean), clusters)
    return Figures(counts, values, intervals)


def wilson(share: float, units: int) -> tuple[float, float]:
    """Wilson's interval. A case's share of passes varies no more than a coin does, so it errs wide."""
    weight = Z * Z / units
    centre = (share + weight / 2) / (1 + weight)
    reach = sqrt(weight * share * (1 - share) + weight * weight / 4) / (1 + weight)
    return (centre - reach if share > 0 else 0.0), (centre + reach if share < 1 else 1.0)


def _clustered(mean: float, clusters: list[list[float]]) -> tuple[float, float]:
    """Student's interval, with the standard error clustered by case."""
    spread = sum((sum(cluster) - mean * len(cluster)) ** 2 for cluster in clusters)
    freedom = len(clusters) - 1
    reach = _student(freedom) * sqrt(spread * len(clusters) / freedom) / sum(map(len, clusters))
    return max(mean - reach, 0.0), mean + reach


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t. Past the table, its expansion in 1 / freedom is right to 0.1%."""
    if freedom <= len(_T):
        return _T[freedom - 1]
    return Z + 2.37227 / freedom + 2.82250 / freedom**2 + 2.55585 / freedom**3


def _count(tallies: Sequence[Tally], cases: metrics.Histogram) -> Counts:
    trials = sum(planned * times for (_, planned), times in cases.items())
    passed = sum(passes * times for (passes, _), times in cases.items())
    failed, errors = sum(tally.failed for tally in tallies), sum(tally.errors for tally in tallies)
    whole = sum(times for (passes, planned), times in cases.items() if passes == planned)
    return Counts(len(tallies), whole, trials, passed, failed, errors, trials - passed - failed - errors)
