"""What a run would take and what its rule could tell, from earlier trials. It starts, calls and stores nothing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from math import ceil
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.decision.power import Power, power
from seatrial.errors import Refusal
from seatrial.results import NEW_BASELINE, Mark, Options
from seatrial.runner import baselines
from seatrial.runner.launch import Request, choose
from seatrial.runner.lineup import fixed_baseline
from seatrial.runner.plan import Plan
from seatrial.runner.recorder import redacted_case
from seatrial.runner.sides import sides
from seatrial.store import database
from seatrial.store.runs import Store
from seatrial.suite.model import Case, Suite
from seatrial.suite.selection import select
from seatrial.values import count, digest, encode

_MOST_RUNS, _ENOUGH_TRIALS = 20, 20_000


class Forecast(Struct, frozen=True, kw_only=True):
    """`trials` are the planned ones of all `sides`. What no earlier trial speaks of is None.

    `cost` and `seconds` include the likely `confirmations`. `history` names where the earlier trials are from.
    """

    suite: str
    cases: int
    sides: int
    trials: int
    concurrency: int
    history: str | None
    confirmations: int | None
    cost: float | None
    seconds: float | None
    power: Power | None
    notes: list[str]


class _History(NamedTuple):
    source: str | None
    marks: Mapping[str, Sequence[Mark]]


def forecasts(request: Request) -> list[Forecast]:
    if request.resume or request.options.shard:
        raise Refusal(f"--plan is of a whole new run. Drop {'--resume' if request.resume else '--shard'}")
    return [_forecast(suite, options, request.concurrency) for suite, options, _ in choose(request)]


def _forecast(suite: Suite, options: Options, concurrency: int | None) -> Forecast:
    # The agent of another commit is taken to be like today's, so it is not checked out.
    forms = [suite, suite] if options.against and not suite.variants else sides(suite, options, ExitStack())
    plan = Plan.of("", forms[0], select(forms[0].cases, options), options, concurrency, True)
    cases = [redacted_case(case, plan.secrets) if plan.secrets.may_be_in(encode(case)) else case for case in plan.cases]
    running, live = [case for case in cases if case.skip is None], len(forms) > 1
    baseline = None if live else fixed_baseline(suite, options)
    baseline = baseline and baseline.matched(cases, digest(suite.tools), filtered=len(cases) < len(suite.cases))
    histories = [_history(form, cases, options, baseline) for form in forms]
    counted, history = [case for case in cases if case.counts], histories[0]
    rule = [
        c for c in suite.rule if c.metric != "judge_agreement" and (live or not (options.stub and c.needs_baseline))
    ]
    found = power(rule, counted, history.marks, baseline, live=live) if history.marks else None

    each_side = sum(case.trials for case in running)
    further = round(found.confirmations * len(counted) * max(len(forms) - 1, 1)) if found else None
    scale = 1 + (further or 0) / max(each_side * len(forms), 1)
    cost = 0.0 if options.stub else _total(running, histories, _cost)
    seconds = _total(running, histories, attrgetter("seconds"))
    if seconds is not None:
        trials = each_side * len(forms)
        seconds *= scale / trials * ceil(trials / plan.setup.places)
    forecast = Forecast(
        suite=suite.name,
        cases=len(running),
        sides=len(forms),
        trials=each_side * len(forms),
        concurrency=plan.setup.places,
        history=history.source,
        confirmations=further,
        cost=cost and round(cost * scale, 12),
        seconds=seconds,
        power=found,
        notes=[],
    )
    lacks_baseline = not (baseline or live) and any(clause.needs_baseline for clause in rule)
    return replace(forecast, notes=list(_caveats(forecast, suite, counted, history, lacks_baseline)))


def _history(suite: Suite, cases: list[Case], options: Options, baseline: Baseline | None) -> _History:
    """The baseline's trials, or else each case's in the stored runs of the last agent that ran it."""
    if baseline and (marks := _graded(baseline)):
        return _History(baseline.name, marks)
    if not database.exists():
        return _History(None, {})
    store, wanted = Store(create=False), (suite.variant and suite.variant.name, "stub" if options.stub else "real")
    found: dict[str, list[Mark]] = {}
    agents: dict[str, str] = {}
    used = []
    for info, *_ in store.history(suite.name, _MOST_RUNS):
        if (info.variant, info.mode) != wanted or info.graded_from or (info.is_baseline and info.options.against):
            continue
        graded = _graded(baselines.stored(store, info).matched(cases, digest(suite.tools)))
        same_agent = [name for name in graded if agents.setdefault(name, info.hashes.agent) == info.hashes.agent]
        for name in same_agent:
            found.setdefault(name, []).extend(graded[name])
        used += [info.id] * bool(same_agent)
        if sum(map(len, found.values())) > _ENOUGH_TRIALS:
            break
    return _History(None if not used else f"run {used[0]}" if len(used) == 1 else count(len(used), "run"), found)


def _graded(baseline: Baseline) -> dict[str, list[Mark]]:
    graded = {name: [mark for mark in case.marks if mark.outcome != "error"] for name, case in baseline.cases.items()}
    return {name: marks for name, marks in graded.items() if marks}


def _cost(mark: Mark) -> float | None:
    return None if mark.cost is None else mark.cost + (mark.judge_usage.cost or 0) + (mark.user_usage.cost or 0)


def _total(cases: list[Case], histories: list[_History], measure: Callable[[Mark], float | None]) -> float | None:
    """Over the planned trials of all sides. A case that was never measured is taken to be like those that were."""
    total = 0.0
    for history in histories:
        amounts = {name: [a for a in map(measure, marks) if a is not None] for name, marks in history.marks.items()}
        means = {name: fmean(known) for name, known in amounts.items() if known}
        if not means:
            return None
        usual = fmean(means.values())
        total += sum(case.trials * means.get(case.id, usual) for case in cases)
    return total


def _caveats(
    forecast: Forecast, suite: Suite, counted: list[Case], history: _History, lacks_baseline: bool
) -> Iterator[str]:
    if lacks_baseline:
        yield f"The rule needs a baseline, and nothing ships without one: {NEW_BASELINE}."
    if not forecast.power:
        yield "No earlier trial of these cases is on record. Run the suite once, and then plan again."
        return
    if unseen := len(counted) - len(history.marks):
        yield f"There is no earlier trial of {count(unseen, 'case')}, taken to be like the others."
    if forecast.power.cases < len(counted):
        yield (
            f"Blocks and drops are those of a sample of {count(forecast.power.cases, 'case')}. The whole suite would "
            "detect a smaller drop, and fail more often a rule that counts failures or takes each case alone."
        )
    if any(clause.metric == "judge_agreement" for clause in suite.rule):
        yield "The clause on `judge_agreement` is taken to hold."
    usages = (usage for marks in history.marks.values() for m in marks for usage in (m.judge_usage, m.user_usage))
    if forecast.cost and any(case.judges or case.user for case in counted) and not any(one.cost for one in usages):
        yield "The cost is the agent's alone: that of the judge or the simulated user is not on record."
    if suite.budget is not None and (forecast.cost or 0) > suite.budget:
        yield "That is more than the suite's `budget`, which would stop the run."
