"""Every address. Only a POST changes anything or costs money."""

from seatrial.web.pages import compare, drafts, health, labelling, runs, suites
from seatrial.web.visit import Page

_TRIAL = "/runs/{run}/{position}/{trial}"

ROUTES: list[tuple[str, str, Page]] = [
    ("GET", "/", suites.index),
    ("GET", "/suite", suites.suite),
    ("GET", "/case", suites.case),
    ("GET", "/runs/{run}", runs.run),
    ("GET", "/runs/{run}/{position}", runs.trial),
    ("GET", _TRIAL, runs.trial),
    ("GET", f"{_TRIAL}/json", runs.trial_as_json),
    ("POST", f"{_TRIAL}/feedback", labelling.feedback),
    ("POST", f"{_TRIAL}/promote", drafts.promote),
    ("GET", "/compare", compare.runs),
    ("GET", "/compare/case", compare.transcripts),
    ("GET", "/label", labelling.overview),
    ("POST", "/label", labelling.begin),
    ("GET", "/label/{sitting}/{number}", labelling.offer),
    ("POST", "/label/{sitting}/{number}", labelling.answer),
    ("GET", "/drafts", drafts.listed),
    ("GET", "/draft", drafts.draft),
    ("POST", "/draft", drafts.decide),
    ("GET", "/judge", health.judge),
    ("POST", "/judge", health.calibrate),
    ("GET", "/doctor", health.doctor),
    ("POST", "/doctor", health.examine),
]
