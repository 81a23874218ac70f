"""Measures a suite's judges against its labels, or the verdicts in a table against each other."""

import asyncio
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from seatrial.curate import labels
from seatrial.errors import Refusal
from seatrial.host import tables
from seatrial.judging import calibration
from seatrial.judging.agreement import Findings, Pair, measure
from seatrial.judging.calibration import Calibration
from seatrial.judging.questions import Answer, Question, questions_of, results_of
from seatrial.results import Options, outcome_of
from seatrial.runner.plan import Plan
from seatrial.suite.model import Case, Suite
from seatrial.transcript import NO_USAGE, Usage
from seatrial.values import brief, digest

_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true", "1", "1.0"), 1),
    **dict.fromkeys(("fail", "failed", "no", "n", "false", "0", "0.0"), 0),
}


class _Labelled(NamedTuple):
    """A label that answers all of today's questions about its case."""

    label: labels.Label
    case: Case
    questions: list[Question]
    human: list[Answer]


def of_suite(suite: Suite) -> Findings:
    """Has today's judges grade the labelled trials, and records what is then known of each beside the suite."""
    plan = Plan.of("", suite, suite.cases, Options(), None, calls_agent=False)
    panels = calibration.panels(suite.cases, plan.judges)
    if not panels:
        raise Refusal(f"no judge checks a case of {suite.name}. Give one `criteria`, a `reference` or a `rubric`")
    calibration.read(suite)  # A record that cannot be read is refused before anything is spent.
    everything = labels.read(suite).values()
    cases = {case.id: case for case in suite.cases}
    usable = []
    for label in everything:
        questions = questions_of(cases[label.case]) if label.case in cases else []
        levels = labels.levels_in(label, questions, plan.secrets)
        if questions and None not in levels and all(digest(question.judges) in panels for question in questions):
            usable.append(_Labelled(label, cases[label.case], questions, [Answer(level, "") for level in levels]))
    answers, usage = asyncio.run(_assess(usable, plan, suite))
    judges = []
    for key, panel in panels.items():
        pairs, in_detail, asked, by = [], [], set(), set()
        for trial, given in zip(usable, answers, strict=True):
            if own := [n for n, question in enumerate(trial.questions) if digest(question.judges) == key]:
                pairs.append(_on_the_whole(trial, given, own))
                in_detail += [_on_question(trial, given, n) for n in own]
                asked |= {calibration.key_of(trial.questions[n], trial.case) for n in own}
                by.add(trial.label.by)
        found = measure(plan.secrets.redact(panel.name), pairs, plan.secrets.redact_data(in_detail))
        judges.append(found)
        if found.status != "inconclusive":
            figures = found.overall.labels, found.overall.agreed, found.overall.kappa
            measured = Calibration(found.judge, panel.setup, sorted(asked), date.today(), *figures, sorted(by))
            calibration.record(suite, panel, measured)
    is_recorded = any(judge.status != "inconclusive" for judge in judges)
    return Findings(
        suite.name,
        judges,
        left_out=len(everything) - len(usable),
        labelled_by=sorted({trial.label.by for trial in usable}),
        cost=usage.cost,
        saved_to=os.path.relpath(calibration.path_of(suite)) if is_recorded else None,
    )


def of_table(path: Path) -> Findings:
    """A row with no `human` verdict is not labelled yet. One with no `judge` verdict is not agreed with."""
    name, needed = str(path), {"human", "judge"}
    table = tables.parse(name, tables.read_text(path), needed.issubset, "the columns `human` and `judge`")
    columns = {title: table.column(title) for title in (*needed, "id", "criterion", "note")}
    pairs = []
    for row in table.rows:
        cells = {title: "" if at is None else row.cells[at].strip() for title, at in columns.items()}
        for title in ("human", "judge"):
            if cells[title] and cells[title].lower() not in _VERDICTS:
                raise Refusal(
                    f"{name}:{row.line}: `{title}` is {brief(cells[title], 40)}. "
                    "Write pass or fail, yes or no, true or false, or 1 or 0"
                )
        if cells["human"]:
            where = f"{cells['id']} (line {row.line})" if cells["id"] else f"line {row.line}"
            human, judge = _VERDICTS[cells["human"].lower()], _VERDICTS.get(cells["judge"].lower())
            pairs.append(Pair(where, human, judge, cells["criterion"] or None, note=cells["note"]))
    return Findings(name, [measure("the judge", pairs, pairs)], left_out=len(table.rows) - len(pairs))


async def _assess(trials: Sequence[_Labelled], plan: Plan, suite: Suite) -> tuple[list[list[Answer]], Usage]:
    from seatrial.judging.judges import Judges

    # No cache: a model can change behind its name, and old verdicts would renew a calibration unmeasured.
    judges = Judges(plan.judges, plan.env, suite.prices, cache=None)
    try:
        assessments = await asyncio.gather(
            *(judges.assess(trial.questions, trial.label.transcript, trial.case.judge_context) for trial in trials)
        )
    finally:
        await judges.close()
    return [found.answers for found in assessments], sum((found.usage for found in assessments), NO_USAGE)


def _on_the_whole(trial: _Labelled, given: Sequence[Answer], numbers: Sequence[int]) -> Pair:
    """Whether these questions pass the trial, by the label's answers and by the judge's."""

    def verdict(answers: Sequence[Answer]) -> int | None:
        results, _ = results_of([trial.questions[n] for n in numbers], [answers[n] for n in numbers])
        return {"pass": 1, "fail": 0}.get(outcome_of(results))

    return Pair(_where(trial.label), verdict(trial.human) or 0, verdict(given))


def _on_question(trial: _Labelled, given: Sequence[Answer], number: int) -> Pair:
    question, answer, label = trial.questions[number], given[number], trial.label
    # Each case has a reference of its own, and one row for them all says more than a row for each.
    name = "reference" if question.check == "reference" else question.name
    human, on_scale = trial.human[number].level or 0, question.rubric is not None
    return Pair(_where(label), human, answer.level, name, on_scale, answer.evidence, label.note)


def _where(label: labels.Label) -> str:
    return f"{label.case} (run {label.run}, trial {label.trial})"
