"""A case's judge checks as questions, and the answers to those as results."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby
from typing import Any

from msgspec import Struct

from seatrial.results import CheckResult, Outcome
from seatrial.suite.model import Case, Checks
from seatrial.values import brief, clip, digest

FALSE_TRUE = ("false", "true")
_OUTCOMES: dict[int | None, Outcome] = {None: "error", 0: "fail", 1: "pass"}


class Question(Struct, frozen=True):
    """Every answer is a level, from 0. A criterion's levels are false and true.

    `judges` are as written. A rubric's questions carry the whole `rubric`, with its `name`.
    """

    check: str
    name: str
    text: str
    levels: tuple[str, ...]
    judges: list[dict[str, Any]]
    turn: int | None = None
    rubric: dict[str, Any] | None = None

    @property
    def key(self) -> str:
        """The same for as long as what is asked is the same, whoever is asked."""
        return digest([self.check, self.text, self.levels, self.turn], 16)


class Answer(Struct, frozen=True):
    """`level` is None where there is no verdict, and `evidence` then says why."""

    level: int | None
    evidence: str


def questions_of(case: Case) -> list[Question]:
    scopes: list[tuple[int | None, Checks]] = [
        *((n, turn.checks) for n, turn in enumerate(case.turns, 1)),
        (None, case.checks),
    ]
    found = (question for turn, checks in scopes for key, value in checks for question in _ask(key, value, case, turn))
    # What `defaults` and the case both ask is asked once.
    return list({(question.key, question.name): question for question in found}.values())


def _ask(key: str, value: Any, case: Case, turn: int | None) -> Iterator[Question]:
    about = f"In the agent's turn {turn}: " if turn else ""
    if key == "criteria":
        yield from (Question(key, text, about + text, FALSE_TRUE, case.judges, turn) for text in value)
    elif key == "reference":
        text = f"{about}The agent's answer agrees in substance with this reference answer, in whatever words: {value}"
        yield Question(key, f"agrees with {brief(value, 60)}", text, FALSE_TRUE, case.judges, turn)
    elif key == "rubric":
        for name, criterion in value["criteria"].items():
            judges, levels = value.get("judge") or case.judges, tuple(criterion["levels"])
            yield Question(key, f"{value['name']}.{name}", about + name, levels, judges, turn, value)


def results_of(questions: Sequence[Question], answers: Sequence[Answer]) -> tuple[list[CheckResult], Fraction | None]:
    """Also the mean score of the rubrics, if there are any and each has one."""
    results: list[CheckResult] = []
    scores: list[Fraction | None] = []
    answered = zip(questions, answers, strict=True)
    for (turn, rubric), group in groupby(answered, lambda pair: (pair[0].turn, pair[0].rubric)):
        where = f"turn {turn}: " if turn else ""
        if rubric is None:
            for question, answer in group:
                reason = f"{where}{clip(question.name, 200)}: {answer.evidence}"
                results.append(CheckResult(question.check, _OUTCOMES[answer.level], reason))
        else:
            outcome, reason, score = _score(rubric, [answer for _, answer in group])
            results.append(CheckResult("rubric", outcome, f"{where}{rubric['name']} {reason}"))
            scores.append(score)
    known = [score for score in scores if score is not None]
    return results, sum(known, Fraction()) / len(known) if known and len(known) == len(scores) else None


def _score(rubric: dict[str, Any], answers: list[Answer]) -> tuple[Outcome, str, Fraction | None]:
    graded = [
        (name, criterion, answer) for (name, criterion), answer in zip(rubric["criteria"].items(), answers, strict=True)
    ]
    for name, _, answer in graded:
        if answer.level is None:
            return "error", f"has no level for {name}: {answer.evidence}", None
    top = len(graded[0][1]["levels"]) - 1
    weighed = [(Fraction(criterion.get("weight", "1")), answer.level or 0) for _, criterion, answer in graded]
    earned = sum((weight * level for weight, level in weighed), Fraction())
    score = earned / (top * sum(weight for weight, _ in weighed))
    needed = Fraction(rubric["pass_at"])
    low = [
        f"{name} is below {c['at_least']}" for name, c, answer in graded if (answer.level or 0) < c.get("at_least", 0)
    ]
    verdict = [
        f"scores {float(score * 100):.4g}%",
        *[f"expected at least {float(needed * 100):.4g}%"] * (score < needed),
        *low,
    ]
    lowest_first = sorted(graded, key=lambda each: each[2].level or 0)
    levels = (f"{name} {answer.level}/{top}: {answer.evidence}" for name, _, answer in lowest_first)
    return "fail" if low or score < needed else "pass", f"{', '.join(verdict)}. {'; '.join(levels)}", score


def majority(answers: Sequence[Answer]) -> Answer:
    """The level that more than half put at least this high, and more than half at most this high.

    A judge with no verdict could have given any, so it never helps to make a majority.
    """
    if len(answers) == 1:
        return answers[0]
    given = sorted(answer.level for answer in answers if answer.level is not None)
    missing = len(answers) - len(given)
    low, high = ([-1] * missing + given)[(len(answers) - 1) // 2], (given + [10**6] * missing)[len(answers) // 2]
    if low != high:
        votes = ", ".join("no verdict" if answer.level is None else str(answer.level) for answer in answers)
        cause = next((f": {answer.evidence}" for answer in answers if answer.level is None), "")
        return Answer(None, f"the judges {'have no majority' if missing else 'tie'} (levels {votes}){cause}")
    agreeing = [answer for answer in answers if answer.level == low]
    return Answer(low, f"{agreeing[0].evidence} ({len(agreeing)} of {len(answers)} judges)")
