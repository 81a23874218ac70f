"""How far each of a suite's judges has earned trust. The record is a file beside the suite, for git."""

import datetime
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from seatrial.host import versioned
from seatrial.judging.prompt import fingerprint
from seatrial.judging.questions import Question, questions_of
from seatrial.results import Standing
from seatrial.suite.model import Case, Model, Suite
from seatrial.values import digest, percent

FORMAT = 1
LEAST_AGREEMENT = Fraction(85, 100)
FEWEST_LABELS = 20
LIFE_IN_DAYS = 90
A_PERSON = "person"


class Calibration(Struct, frozen=True):
    """One judge, or one list that votes, measured on enough labels of both verdicts.

    `setup` is its `Panel.setup` at the time, and `questions` the keys of those on which it was measured.
    """

    judge: str
    setup: str
    questions: list[str]
    date: datetime.date
    labels: Annotated[int, Meta(ge=FEWEST_LABELS)]
    agreed: Annotated[int, Meta(ge=0)]
    kappa: float | None
    labelled_by: list[str]

    @property
    def share(self) -> Fraction:
        return Fraction(self.agreed, self.labels)

    def covers(self, panel: Panel) -> bool:
        """A shortfall outlasts an edit to some of the questions, or deleting one case would clear a poor judge."""
        still_asked = [key in panel.questions for key in self.questions]
        return self.setup == panel.setup and (any if self.share < LEAST_AGREEMENT else all)(still_asked)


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


def key_of(question: Question, case: Case) -> str:
    """The same for as long as the judge is asked the same, with the same background."""
    return digest([question.key, case.judge_context], 16)


def panels(cases: Iterable[Case], models: Mapping[str, Model]) -> dict[str, Panel]:
    """By the digest of `Question.judges`."""
    asked: dict[str, dict[tuple[str, str], Question]] = {}
    for case in cases:
        for question in questions_of(case):
            asked.setdefault(digest(question.judges), {})[key_of(question, case), question.name] = question
    found = {}
    for key, questions in asked.items():
        written = next(iter(questions.values())).judges
        if not all(digest(judge) in models for judge in written):
            continue  # No case of this run asks it.
        members = [models[digest(judge)] for judge in written]
        # The address is taken as written: one from the environment may differ between a laptop and CI.
        judges = sorted(
            digest([model.provider, model.name, model.params, judge.get("base_url")])
            for model, judge in zip(members, written, strict=True)
        )
        rubrics = [{**question.rubric, "judge": None} for question in questions.values() if question.rubric]
        setup = digest([judges, fingerprint(), sorted(set(map(digest, rubrics)))], 16)
        found[key] = Panel(" + ".join(map(str, members)), setup, {asked_key for asked_key, _ in questions})
    return found


def path_of(suite: Suite) -> Path:
    return suite.beside("calibration.json")


def read(suite: Suite) -> list[Calibration]:
    path, mend = path_of(suite), "Restore it from git, or delete it and run `seatrial calibrate`"
    return versioned.read(path, Calibrations, FORMAT, mend).judges if path.exists() else []


def record(suite: Suite, panel: Panel, new: Calibration) -> None:
    """Those of other setups stay, so that going back to a judge brings back what is known of it."""
    kept = [old for old in read(suite) if old.setup != panel.setup or panel.questions.isdisjoint(old.questions)]
    versioned.write(path_of(suite), Calibrations(FORMAT, [new, *kept]))


def standings(suite: Suite, models: Mapping[str, Model]) -> list[Standing]:
    """Of each of the suite's panels, as it is recorded now."""
    known = read(suite) if models else []
    return [standing(panel, known) for panel in panels(suite.cases, models).values()]


def standing(panel: Panel, calibrations: Sequence[Calibration]) -> Standing:
    same = [found for found in calibrations if found.covers(panel)]
    if not same:
        if any(old.judge == panel.name or not panel.questions.isdisjoint(old.questions) for old in calibrations):
            cause = "the judge, its prompt or its rubric has changed"
            return Standing(panel.name, "lapsed", f"has a lapsed calibration: {cause}")
        return Standing(panel.name, "uncalibrated", "has not been calibrated")
    latest = max(same, key=lambda found: found.date)
    share = latest.share
    by = "".join(f", {name}" for name in latest.labelled_by if name != A_PERSON)
    measured = f"agreed with {latest.agreed} of {latest.labels} labels ({percent(float(share))}{by}) on {latest.date}"
    if share < LEAST_AGREEMENT:  # Age does not make a poor judge any better.
        return Standing(panel.name, "short", f"{measured}, under 85%, so its verdicts are errors", str(share))
    if (datetime.date.today() - latest.date).days > LIFE_IN_DAYS:
        return Standing(panel.name, "lapsed", f"has a lapsed calibration: it {measured}, over {LIFE_IN_DAYS} days ago")
    return Standing(panel.name, "calibrated", measured, str(share))
