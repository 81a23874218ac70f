"""Across runs: every suite, one suite, and one case."""

from aiohttp import web

from seatrial.reports import trends
from seatrial.store import database, history
from seatrial.values import brief
from seatrial.web.rendering import page
from seatrial.web.visit import NotFound, Visit

_SUITES_A_PAGE = 24
_RUNS_A_PAGE = 30
_MOST_IN_A_TREND = 100
_MOST_VERSIONS = 30


def index(visit: Visit) -> web.Response:
    suites = history.suites(visit.store) if database.exists() else []
    return page("index", paged=visit.paged(suites, _SUITES_A_PAGE))


def suite(visit: Visit) -> web.Response:
    name = visit.text("suite")
    if not (runs := history.runs(visit.store, name)):
        raise NotFound(f"the store has no run of {brief(name)}")
    standing = trends.standing(runs)
    variants = list(dict.fromkeys(run.variant for run in runs if trends.is_whole(run)))
    variant = visit.text("variant", "") or None if "variant" in visit.given else standing.variant
    series = trends.series(runs, variant)
    return page(
        "suite",
        suite=name,
        standing=standing,
        variants=variants,
        variant=variant,
        series=series[-_MOST_IN_A_TREND:],
        changes=trends.changes(series),
        paged=visit.paged(runs, _RUNS_A_PAGE),
    )


def case(visit: Visit) -> web.Response:
    suite, name = visit.text("suite"), visit.text("case")
    if not (versions := history.versions(visit.store, suite, name)):
        raise NotFound(f"the store has no case {brief(name)} of {brief(suite)}")
    appearances = history.appearances(visit.store, suite, name)
    return page(
        "case",
        suite=suite,
        name=name,
        appearances=appearances,
        steadiness=trends.steadiness(appearances),
        numbers={version.hash: number for number, version in enumerate(reversed(versions), 1)},
        versions=list(zip(versions[:_MOST_VERSIONS], trends.edits(versions[: _MOST_VERSIONS + 1]), strict=False)),
        paged=visit.paged(appearances, _RUNS_A_PAGE),
    )
