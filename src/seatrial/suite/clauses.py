"""Reads the rule, and refuses a clause that cannot mean anything for these cases."""

import re
from decimal import Context, Decimal
from typing import Any

from seatrial.errors import Invalid, suggestion
from seatrial.suite.model import NO_REGRESSION, Case, Clause, is_percentage, trials_needed

_ON_OUTCOMES = ("cases_passed", "pass_rate", "pass^K", "failed_trials", "errors")
_ON_MEASURES = ("latency_p50", "latency_p90", "latency_p99", "tokens", "cost", "score", "judge_agreement")
_BOUND = re.compile(r"([-+]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})(?:[eE][-+]?\d{1,2})?)\s*(%?)")


def read_clause(written: dict[str, Any], cases: list[Case]) -> Clause:
    clause = _no_regression(written) if written["metric"] == NO_REGRESSION else _on_metric(written)
    _refuse_unfit(clause, cases)
    return clause


def _no_regression(written: dict[str, Any]) -> Clause:
    for key in written.keys() - {"metric", "tag", "bucket", "otherwise"}:
        raise Invalid(f"`{key}` has no bearing on no_regression, which takes `tag`, `bucket` and `otherwise`", key)
    scope = "".join(f" for {key} {written[key]}" for key in ("tag", "bucket") if key in written)
    return Clause(text=NO_REGRESSION + scope, bound="0", at_least=True, **written)


def _on_metric(written: dict[str, Any]) -> Clause:
    sides = [side for side in ("at_least", "at_most") if side in written]
    if len(sides) != 1:
        raise Invalid("a clause takes either `at_least` or `at_most`. For both, write two clauses")
    [side] = sides
    metric, scope = written["metric"], [key for key in ("tag", "bucket", "check") if key in written]
    _refuse_unknown(metric)
    if "check" in written and metric in _ON_MEASURES:
        raise Invalid(f"`check` has no bearing on {metric}. Remove it", "check")
    of = written.get("of", "candidate")
    if of != "candidate" and metric == "judge_agreement":
        raise Invalid("judge_agreement is the judge's, so `of` has no bearing on it. Remove it", "of")
    try:
        bound = read_bound(written[side], metric, signed=of == "change")
    except Invalid as invalid:
        raise invalid.under(side) from None
    subject = {"candidate": metric, "baseline": f"the baseline's {metric}", "change": f"the change in {metric}"}[of]
    return Clause(
        text=f"{subject} {side.replace('_', ' ')} {written[side]}"
        + "".join(f" for {key} {written[key]}" for key in scope)
        + (" in each case" if written.get("each_case") else ""),
        metric=metric,
        bound=bound,
        at_least=side == "at_least",
        each_case=written.get("each_case", False),
        of=of,
        otherwise=written.get("otherwise", "block"),
        **{key: written[key] for key in scope},
    )


def _refuse_unknown(metric: str) -> None:
    if metric.startswith("pass@"):
        advice = f"one lucky trial would satisfy it. Use {metric.replace('@', '^')}, which needs them all"
        raise Invalid(f"no clause may use {metric}: {advice}", "metric")
    known = [*_ON_OUTCOMES, *_ON_MEASURES, NO_REGRESSION]
    if metric == "pass^K" or not (metric in known or re.fullmatch(r"pass\^[1-9][0-9]{0,8}", metric)):
        advice = suggestion(metric, [name.replace("^K", "^3") for name in known])
        raise Invalid(f"unknown metric `{metric}`. {advice}", "metric")


def read_bound(typed: str, metric: str, *, signed: bool = False) -> str:
    found = _BOUND.fullmatch(typed.strip())
    if not found:
        raise Invalid(f"found `{typed}`, expected a number{', or a share such as 90%' * is_percentage(metric)}")
    number, in_percent = Decimal(found[1]), bool(found[2])
    if in_percent and not is_percentage(metric):
        raise Invalid(f"{metric} is not a share, so `{typed}` has no meaning. Write a number without `%`")
    bound = number.scaleb(-2, Context(prec=len(typed))) if in_percent else number
    if is_percentage(metric) and not -signed <= bound <= 1:
        meant_percent = not in_percent and -100 * signed <= number <= 100
        mend = f"Did you mean `{typed}%`?" if meant_percent else "Write it like `90%`"
        raise Invalid(f"`{typed}` is outside {-100 * signed} to 100%. {mend}")
    if bound < 0 and not signed:
        raise Invalid(f"{metric} is never below 0. Write a number of 0 or more")
    return str(bound)


def _refuse_unfit(clause: Clause, cases: list[Case]) -> None:
    selected = [case for case in cases if clause.selects(case)]
    if not selected:
        known = {
            "tag": {tag for case in cases for tag in case.tags},
            "bucket": {case.bucket for case in cases},
            "check": {name for case in cases for key, _ in case.all_checks for name in (key, *case.results_of(key))},
        }
        for key, names in known.items():
            if (name := getattr(clause, key)) is not None and name not in names:
                problem = f"this clause selects no case: none has the {key} `{name}`"
                raise Invalid(f"{problem}. {suggestion(name, sorted(names))}", key)
        if clause.metric in ("score", "judge_agreement"):
            needed = "`rubric`" if clause.metric == "score" else "check that a judge grades"
            raise Invalid(f"this clause selects no case: {clause.metric} needs one with a {needed}", "metric")
        raise Invalid("this clause selects no case: none meets all its conditions. Remove one of them")
    if (k := trials_needed(clause.metric)) > 1:
        for case in selected:
            if case.counts and case.trials < k:
                problem = f"{clause.metric} needs {k} trials, and case `{case.id}` has {case.trials}"
                raise Invalid(f"{problem}. Raise the trials, or lower the {k}", "metric")
