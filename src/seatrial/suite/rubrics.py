"""Judges, rubrics and the simulated user as they are written."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

from msgspec.structs import replace

from seatrial.errors import Invalid, suggestion
from seatrial.results import JUDGED
from seatrial.suite.clauses import read_bound
from seatrial.suite.model import Case, Checks
from seatrial.suite.models import MODEL
from seatrial.suite.shapes import TEXT, Context, many, mapping, record, shape, unexpected, whole
from seatrial.values import as_text, exact, is_number

_MODELS = many(MODEL)


@shape(**_MODELS.schema)
def JUDGES(value: Any, context: Context) -> Any:
    judges = _MODELS.read(value, context)
    if any(judges.count(judge) > 1 for judge in judges):
        raise Invalid("a judge is listed twice, and would only repeat itself. List each once")
    return judges


@shape(type="number", exclusiveMinimum=0)
def _WEIGHT(value: Any, _: Context) -> str:
    if not is_number(value) or not 1e-9 < value < 1e9:
        raise unexpected(value, "a number above 0")
    return str(exact(value))


@shape(type=["number", "string"])
def _SHARE(value: Any, context: Context) -> str:
    return read_bound(TEXT.read(value, context), "score")


class Criterion(TypedDict, total=False):
    levels: Annotated[Sequence[str], many(TEXT), "What scores 0, 1, 2 and so on, from the worst."]
    weight: Annotated[float, _WEIGHT, "Its weight among the criteria (1)."]
    at_least: Annotated[int, whole(0), "The lowest level that passes, whatever the total."]


class Rubric(TypedDict, total=False):
    pass_at: Annotated[float | str, _SHARE, "The weighted share of the top score that passes, such as 70%."]
    criteria: Annotated[
        Mapping[str, Criterion],
        mapping(record(Criterion, "a criterion", required=("levels",)), "{tone: {levels: [Rude, Polite]}}"),
        "Each criterion by its name.",
    ]
    judge: Annotated[Any, JUDGES, "Its own judge, or a list that votes."]


_RUBRIC_KEYS = record(Rubric, "a rubric", required=("pass_at", "criteria"))


@shape(**_RUBRIC_KEYS.schema)
def _RUBRIC(value: Any, context: Context) -> Any:
    rubric = _RUBRIC_KEYS.read(value, context)
    criteria = rubric["criteria"]
    first, size = next((name, len(criterion["levels"])) for name, criterion in criteria.items())
    for name, criterion in criteria.items():
        levels = len(criterion["levels"])
        if levels < 2:
            raise Invalid(f"`{name}` has one level. List at least two, from the worst", "criteria", name)
        if levels != size:
            raise Invalid(
                f"`{name}` has {levels} levels, and `{first}` has {size}. Give them equally many", "criteria", name
            )
        if criterion.get("at_least", 0) >= levels:
            raise Invalid(f"`{name}` has the levels 0 to {levels - 1}. Lower `at_least`", "criteria", name, "at_least")
        if "weight" not in criterion and any("weight" in other for other in criteria.values()):
            raise Invalid(f"`{name}` has no `weight`, and others do. Give one to all, or to none", "criteria", name)
    if not float(rubric["pass_at"]) and not any(criterion.get("at_least") for criterion in criteria.values()):
        raise Invalid("with `pass_at` at 0 this rubric could never fail. Raise it", "pass_at")
    return rubric


RUBRICS = mapping(_RUBRIC, "{support: {pass_at: 70%, criteria: {...}}}")


class User(TypedDict, total=False):
    goal: Annotated[str, TEXT, "What the user wants, with the facts that they know."]
    persona: Annotated[str, TEXT, "Who they are and how they write."]
    max_turns: Annotated[int, whole(1, 100), "The most messages that they send (10)."]
    model: Annotated[Any, MODEL, "The model that plays them (the case's judge)."]


USER = record(User, "`user`", required=("goal",))


def with_judges(case: Case, judges: list[dict[str, Any]], rubrics: Mapping[str, Any]) -> Case:
    """Puts into the case all that it is judged by, so that its hash covers that."""

    def resolved(checks: Checks) -> Checks:
        for key, value in checks:
            if key == "rubric" and value not in rubrics:
                raise Invalid(f"there is no rubric `{value}`. {suggestion(value, rubrics)}", "expect", key)
        named = [(key, {"name": value, **rubrics[value]} if key == "rubric" else value) for key, value in checks]
        return [(key, value) for key, value in named if key != "judge_context"]

    context = [as_text(value) for key, value in case.all_checks if key == "judge_context" and value is not None]
    turns = [replace(turn, checks=resolved(turn.checks)) for turn in case.turns]
    case = replace(case, checks=resolved(case.checks), turns=turns, judge_context=context)
    if not case.all_checks:
        raise Invalid(f"case `{case.id}` has no check, so it could never fail. Add `criteria` beside `judge_context`")
    if case.user and "model" not in case.user:
        if not judges:
            raise Invalid("no model plays this `user`. Give it a `model`, or the suite a `judge`", "user")
        case = replace(case, user={**case.user, "model": judges[0]})
    for key, value in (check for check in case.all_checks if check[0] in JUDGED):
        if not (own := judges or (key == "rubric" and value.get("judge"))):
            raise Invalid(f"`{key}` needs a judge. Add one to the suite, such as `judge: openai:MODEL`", "expect", key)
        case = replace(case, judges=own)
    return case
