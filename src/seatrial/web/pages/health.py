"""How far the judge and the suite itself can be trusted. Each takes a while, so it is a job."""

from concurrent.futures import Future
from typing import Any

from aiohttp import web

from seatrial.curate import calibrate as calibrating
from seatrial.curate import doctor as doctoring
from seatrial.curate import labels
from seatrial.curate.doctor import coverage
from seatrial.errors import Refusal
from seatrial.judging import calibration
from seatrial.reports.calibration import summary
from seatrial.web.rendering import page, redirect
from seatrial.web.visit import Visit


def judge(visit: Visit) -> web.Response:
    suite = visit.suite(visit.text("suite"))
    return page(
        "judge",
        suite=suite.name,
        has_judge=any(case.judges for case in suite.cases),
        doubted=[item for finding in coverage.calibrations(suite, suite.cases) for item in finding.items],
        recorded=calibration.read(suite),
        labels=len(labels.read(suite)),
        **_state(visit.site.jobs.find(("calibrate", suite.name))),
    )


def calibrate(visit: Visit) -> web.Response:
    suite = visit.suite(visit.text("suite"))
    visit.site.jobs.start(("calibrate", suite.name), lambda: list(summary(calibrating.of_suite(suite))))
    return redirect("/judge", suite=suite.name)


def doctor(visit: Visit) -> web.Response:
    name = visit.text("suite")
    return page("doctor", suite=name, **_state(visit.site.jobs.find(("doctor", name))))


def examine(visit: Visit) -> web.Response:
    name = visit.text("suite")
    visit.site.jobs.start(("doctor", name), lambda: doctoring.examine(str(visit.suite(name).path)))
    return redirect("/doctor", suite=name)


def _state(job: Future[Any] | None) -> dict[str, Any]:
    is_live = job is not None and not job.done()
    state = {"live": is_live, "found": None, "problem": ""}
    try:
        return state | {"found": job.result()} if job and not is_live else state
    except Refusal as refusal:
        return state | {"problem": str(refusal)}
