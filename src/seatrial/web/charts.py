"""Trends as charts. Places are in percent of the plot, so that it fits any width."""

from collections.abc import Callable, Sequence
from itertools import groupby
from math import floor, log10
from typing import NamedTuple

from seatrial.reports import trends
from seatrial.reports.lines import dollars, duration
from seatrial.store.history import Appearance, Summary
from seatrial.values import percent


class Point(NamedTuple):
    """A run with no value breaks the line."""

    run: Summary
    href: str
    value: float | None
    tone: str


class Placed(NamedTuple):
    point: Point
    left: float
    x: float
    y: float | None


class Chart(NamedTuple):
    title: str
    written: Callable[[float], str]
    latest: float
    top: float
    width: float
    placed: list[Placed]
    path: str


def pass_rate(series: Sequence[Summary]) -> Chart | None:
    return _chart("Pass rate", _points(series, lambda run: run.pass_rate), percent, 1)


def of_suite(series: Sequence[Summary]) -> list[Chart]:
    """pass^k is drawn at the latest run's k, since another k is another measure."""
    k = series[-1].k if series else None
    reliability = _points(series, lambda run: run.pass_k if run.k == k != 1 else None)
    charts = [
        pass_rate(series),
        _chart(f"pass^{k}: {k} passes in a row", reliability, percent, 1),
        _chart("Latency p90", _points(series, lambda run: run.latency_p90), duration),
        _chart("Cost a trial", _points(series, lambda run: run.cost), dollars),
    ]
    return [chart for chart in charts if chart]


def of_case(appearances: Sequence[Appearance]) -> Chart | None:
    points = [
        Point(run, f"/runs/{run.id}/{position}", own.passed / own.planned, trends.outcome(own))
        for run, position, _, own in reversed(appearances)
        if own.planned and own.done == own.planned and not run.stub
    ]
    return _chart("Trials passed", points, percent, 1)


def _points(series: Sequence[Summary], value: Callable[[Summary], float | None]) -> list[Point]:
    return [Point(run, f"/runs/{run.id}", value(run), trends.state(run)) for run in series]


def _chart(title: str, points: list[Point], written: Callable[[float], str], top: float | None = None) -> Chart | None:
    """From zero, so that a small change looks small."""
    if not (known := [point.value for point in points if point.value is not None]):
        return None
    top, width = top or _round_above(max(known)), 100 / len(points)
    heights = [None if point.value is None else round(100 - 100 * point.value / top, 2) for point in points]
    placed = [
        Placed(point, round(n * width, 2), round((n + 0.5) * width, 2), heights[n]) for n, point in enumerate(points)
    ]
    stretches = groupby(placed, lambda each: each.y is not None)
    path = "".join("M" + " ".join(f"{each.x},{each.y}" for each in own) for is_known, own in stretches if is_known)
    return Chart(title, written, known[-1], top, round(width, 2), placed, path)


def _round_above(value: float) -> float:
    unit: float = 10.0 ** floor(log10(value or 1))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * unit >= value)
