"""Blind labels, and feedback on a trial whose grades are in sight."""

import os
import threading
from dataclasses import dataclass, field

from aiohttp import web

from seatrial.curate import labels
from seatrial.judging.calibration import A_PERSON
from seatrial.web.rendering import page, redirect
from seatrial.web.visit import NotFound, Visit

_OFFERS = 20
_LABELS_A_PAGE = 30

_writing = threading.Lock()


@dataclass
class _Sitting:
    """The browser knows a trial only by its number here, so no address or field can lead to its verdict."""

    suite: str
    review: labels.Review
    offers: list[labels.Offer]
    answers: dict[int, list[int]] = field(default_factory=dict)


def overview(visit: Visit) -> web.Response:
    given = list(reversed(labels.read(visit.suite(visit.text("suite"))).values()))
    return page("labels", suite=visit.text("suite"), paged=visit.paged(given, _LABELS_A_PAGE))


def begin(visit: Visit) -> web.Response:
    name, key = visit.text("suite"), os.urandom(8).hex()
    review = labels.Review(visit.suite(name), visit.text("by", "").strip() or A_PERSON)
    visit.site.jobs.start(("label", key), lambda: _Sitting(name, review, review.offers(_OFFERS)))
    return redirect(f"/label/{key}/1")


def offer(visit: Visit) -> web.Response:
    if (sitting := _sitting(visit)) is None:
        return page("waiting", text="Looking for trials that have no label yet.")
    number = visit.number("number")
    known = {"suite": sitting.suite, "number": number, "total": len(sitting.offers), "key": visit.text("sitting")}
    if not 1 <= number <= len(sitting.offers):
        return page("labelled", **known, saved=len(sitting.answers))
    found, given = sitting.offers[number - 1], sitting.answers.get(number)
    # The template is never handed what it must not show.
    revealed = {"given": given, "judged": found.judged} if given is not None else None
    return page("label", **known, case=found.case, transcript=found.transcript, asked=found.questions, seen=revealed)


def answer(visit: Visit) -> web.Response:
    """A second answer would be given with the verdict in sight, so the first stands."""
    sitting, number = _sitting(visit), visit.number("number")
    if sitting is None or not 1 <= number <= len(sitting.offers):
        raise NotFound("no such trial was offered")
    found = sitting.offers[number - 1]
    levels = [visit.number(f"answer{n}") for n in range(len(found.questions))]
    with _writing:
        if number not in sitting.answers:
            sitting.review.add(found, levels, visit.text("note", ""))
            sitting.answers[number] = levels
    return redirect(f"/label/{visit.text('sitting')}/{number}")


def feedback(visit: Visit) -> web.Response:
    entry = visit.entry(visit.number("position"))
    trial, suite, run = visit.trial(entry, visit.number("trial")), visit.suite(entry.info.suite), entry.info.id
    with _writing:
        review = labels.Review(suite)
        review.feedback(entry.case, run, trial, did_well=bool(visit.number("well")), note=visit.text("note", ""))
    return redirect(f"/runs/{run}/{entry.position}/{trial.index}?saved#review")


def _sitting(visit: Visit) -> _Sitting | None:
    """None while its trials are being drawn."""
    if (job := visit.site.jobs.find(("label", visit.text("sitting")))) is None:
        raise NotFound("that sitting is over. Its labels are saved: start another from the suite's page")
    return job.result() if job.done() else None
