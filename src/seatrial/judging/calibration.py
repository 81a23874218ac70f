"""How far each of a suite's judges has earned trust. The record is a file beside the suite, for git."""

import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from fractions import Fraction
from pathlib import Path

from msgspec import Struct

from seatrial.host import versioned
from seatrial.judging.prompt import SYSTEM
from seatrial.judging.questions import Question, questions_of
from seatrial.results import Standing
from seatrial.suite.model import Case, Model, Suite
from seatrial.values import digest, percent

FORMAT = 1
LEAST_AGREEMENT = Fraction(85, 100)
FEWEST_LABELS = 20
LIFE_IN_DAYS = 90


class Calibration(Struct, frozen=True):
    """One judge, or one list that votes, measured on enough labels of both verdicts.

    `setup` is its `Panel.setup` at the time, and `questions` the keys of those on which it was measured.
    """

    judge: str
    setup: str
    questions: list[str]
    date: date
    labels: int
    agreed: int
    kappa: float | None
    labelled_by: list[str]


class Calibrations(Struct, frozen=True):
    format: int
    judges: list[Calibration]


class Panel(Struct, frozen=True):
    """A judge or a list of them, with the questions that the suite puts to it.

    `setup` covers the models, their settings, our prompt and the rubrics. A new case does not change it.
    """

    name: str
    setup: str
    questions: set[str]


def panels(cases: Iterable[Case], models: Mapping[str, Model]) -> dict[str, Panel]:
    """By the digest of `Question.judges`."""
    asked: dict[str, dict[str, Question]] = {}
    for question in (question for case in cases for question in questions_of(case)):
        asked.setdefault(digest(question.judges), {})[question.key + question.name] = question
    found = {}
    for key, questions in asked.items():
        written = next(iter(questions.values())).judges
        if not all(digest(judge) in models for judge in written):
            continue  # No case of this run asks it.
        members = [models[digest(judge)] for judge in written]
        rubrics = sorted({digest(question.rubric) for question in questions.values() if question.rubric})
        setup = digest([[[model.provider, model.name, model.params] for model in members], SYSTEM, rubrics], 16)
        found[key] = Panel(" + ".join(map(str, members)), setup, {question.key for question in questions.values()})
    return found


def path_of(suite: Suite) -> Path:
    return suite.beside("calibration.json")


def read(suite: Suite) -> list[Calibration]:
    path = path_of(suite)
    return versioned.read(path, Calibrations, FORMAT, "Run `seatrial calibrate` again").judges if path.exists() else []


def write(suite: Suite, calibrations: Sequence[Calibration]) -> None:
    versioned.write(path_of(suite), Calibrations(FORMAT, list(calibrations)))


def standing(panel: Panel, calibrations: Sequence[Calibration]) -> Standing:
    same = [found for found in calibrations if found.setup == panel.setup and set(found.questions) <= panel.questions]
    if not same:
        if not any(found.judge == panel.name or found.setup == panel.setup for found in calibrations):
            return Standing(panel.name, "uncalibrated", "has not been calibrated")
        return Standing(
            panel.name, "lapsed", "has a lapsed calibration: the judge, its prompt or its rubric has changed"
        )
    latest = max(same, key=lambda found: found.date)
    share = Fraction(latest.agreed, latest.labels)
    by = "".join(f", {name}" for name in latest.labelled_by if name != "person")
    measured = f"agreed with {latest.agreed} of {latest.labels} labels ({percent(float(share))}{by}) on {latest.date}"
    if share < LEAST_AGREEMENT:  # Age does not make a poor judge any better.
        return Standing(panel.name, "short", f"{measured}, under 85%, so its verdicts are errors", str(share))
    if (date.fromtimestamp(time.time()) - latest.date).days > LIFE_IN_DAYS:
        return Standing(panel.name, "lapsed", f"has a lapsed calibration: it {measured}, over {LIFE_IN_DAYS} days ago")
    return Standing(panel.name, "calibrated", measured, str(share))
