"""Each metric and its interval, against its definition."""

from itertools import combinations
from statistics import mean

import pytest
from harness import BLOCK, INCONCLUSIVE, SHIP
from scipy import stats

from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.results import Mark
from seatrial.suite.model import Case, Clause

SCRIPTED = """
def run(input, trial):
    return {"P": "good", "F": "bad", "E": "unclear"}[input[trial.index]]

def check(transcript):
    return {"good": True, "bad": False}.get(transcript.output)
"""
SPENDING = """
import seatrial

def run(input, trial):
    return seatrial.Reply("good", usage=input[trial.index])
"""


def scripted(project, scripts, labels=None):
    cases = [
        {"id": number, "input": script, "trials": len(script), **(labels or {}).get(script, {})}
        for number, script in enumerate(scripts)
    ]
    project.suite(cases, SCRIPTED, defaults={"expect": {"python": "agent.py:check"}})
    return project.run().run


def by_definition(scripts):
    """pass^K and pass@K are the chances that all, or any, of K trials drawn from a case passed."""
    passes = [[letter == "P" for letter in script] for script in scripts]
    metrics = {"cases_passed": mean(map(all, passes)), "pass_rate": mean(map(mean, passes))}
    for k in range(1, min(map(len, scripts)) + 1):
        for sign, needed in (("^", all), ("@", any)):
            metrics[f"pass{sign}{k}"] = mean(mean(map(needed, combinations(case, k))) for case in passes)
    return metrics | {"failed_trials": "".join(scripts).count("F"), "errors": "".join(scripts).count("E")}


def test_metrics_overall_and_by_bucket_and_tag(project):
    labels = {
        "PPP": {"tags": ["core", "core"]},
        "PFPE": {"tags": ["core", "slow"], "bucket": "edge"},
        "FFPPPPPP": {"bucket": "edge"},
        "FFF": {},
        "EPF": {"tags": "core", "bucket": "hidden", "known_failure": "a bug"},
    }
    run = scripted(project, labels, labels)
    assert (list(run["buckets"]), list(run["tags"])) == (["common", "edge"], ["core", "slow"])
    for figures, scripts in [
        (run, "PPP PFPE FFPPPPPP FFF"),
        (run["buckets"]["common"], "PPP FFF"),
        (run["buckets"]["edge"], "PFPE FFPPPPPP"),
        (run["tags"]["core"], "PPP PFPE"),
        (run["tags"]["slow"], "PFPE"),
    ]:
        found = {name: value for name, value in figures["metrics"].items() if not name.startswith("latency")}
        assert found == pytest.approx(by_definition(scripts.split()))


@pytest.mark.parametrize(("passing", "cases"), [(0, 4), (1, 1), (17, 20)])
def test_the_interval_is_wilsons_over_cases(project, passing, cases):
    run = scripted(project, ["PP"] * passing + ["FF"] * (cases - passing))
    expected = stats.binomtest(passing, cases).proportion_ci(method="wilson")
    for metric in ("cases_passed", "pass_rate", "pass^2", "pass@2"):
        assert run["intervals"][metric] == pytest.approx(list(expected))


def test_more_trials_of_the_same_cases_do_not_shrink_the_interval(project):
    scripts = ["PP", "PF", "FF", "PP"]
    few, many, wider = (
        scripted(project, listed)["intervals"]["pass_rate"]
        for listed in (scripts, [script * 10 for script in scripts], scripts * 10)
    )
    assert many == pytest.approx(few)
    assert few[0] < wider[0] < 0.625 < wider[1] < few[1]


def spend(project, usages, *rule):
    cases = [{"id": number, "input": own, "trials": len(own)} for number, own in enumerate(usages)]
    project.suite(cases, SPENDING, defaults={"expect": {"contains": "good"}}, **({"ship_if": rule} if rule else {}))
    return project.run()


def test_tokens_and_cost_are_exact_means_per_trial(project):
    usages = [[{"total_tokens": 10, "cost": 0.1}] * 2, [{"input_tokens": 30, "output_tokens": 10, "cost": 0.1}]]
    result = spend(project, usages, {"metric": "cost", "at_most": 0.1}, {"metric": "tokens", "at_most": 20})
    assert (result.code, result.run["metrics"]["tokens"], result.run["metrics"]["cost"]) == (SHIP, 20, 0.1)


@pytest.mark.parametrize(("limit", "code"), [(1000, INCONCLUSIVE), (49, BLOCK)])
def test_unknown_usage_is_not_zero(project, limit, code):
    result = spend(project, [[{"total_tokens": 100}, None]], {"metric": "tokens", "at_most": limit})
    assert (result.code, result.run["metrics"]["tokens"]) == (code, 100)
    assert "cost" not in result.run["metrics"]


@pytest.mark.parametrize("trials", [1, 6])
def test_the_interval_of_a_mean_is_clustered_by_case(project, trials):
    amounts = [100, 120, 90, 140, 110]
    run = spend(project, [[{"total_tokens": amount}] * trials for amount in amounts]).run
    expected = stats.t.interval(0.95, len(amounts) - 1, mean(amounts), stats.sem(amounts))
    assert run["intervals"]["tokens"] == pytest.approx(expected, rel=1e-3)


def test_a_slow_agent_misses_a_clause_on_latency(project):
    code = "import time\ndef run(input):\n    time.sleep(0.05)\n    return input\n"
    rule = {"metric": "latency_p50", "at_most": 0.04}
    project.suite([{"id": "a", "input": "hi", "expect": {"contains": "hi"}}], code, ship_if=rule)
    result = project.run()
    assert (result.code, result.run["metrics"]["latency_p50"]) == (BLOCK, result.trial()["seconds"])


def measured(cases, *rule):
    """The decision on cases whose passing trials had these fields. None is a trial that never ran."""
    listed = [Case(id=str(i), input="", checks=[], trials=len(own), timeout=1) for i, own in enumerate(cases)]
    marks = [[Mark(i, "pass", **m) for i, m in enumerate(own) if m is not None] for own in cases]
    return decide(rule, count_up(listed, marks))


@pytest.mark.parametrize("cases", [2, 3, 4, 5, 6, 7, 30, 500])
def test_few_cases_widen_the_interval_of_a_mean_as_students_t_does(cases):
    amounts = [10_000 + 7 * number for number in range(cases)]
    low, high = measured([[{"tokens": amount}] for amount in amounts]).overall.intervals["tokens"]
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, cases - 1) * stats.sem(amounts), rel=1e-3)


@pytest.mark.parametrize("trials", [1, 10, 37, 100])
def test_percentiles_are_by_nearest_rank(trials):
    times = [float(number * 11 % 101) for number in range(trials)]
    once, repeated = (measured([[{"seconds": time}] * repeats for time in times]).overall for repeats in (1, 5))
    for rank in (50, 90, 99):
        name = f"latency_p{rank}"
        assert once.metrics[name] == min(t for t in times if 100 * sum(u <= t for u in times) >= rank * trials)
        assert once.intervals[name][0] <= once.metrics[name] <= once.intervals[name][1]
        assert repeated.intervals[name] == once.intervals[name]


@pytest.mark.parametrize(
    ("metric", "trials", "held"),
    [
        ("latency_p50", [{"seconds": 0.1}, {"seconds": 0.1}, None], True),
        ("latency_p90", [{"seconds": 0.05}, {"seconds": 0.05}, None], None),
        ("latency_p90", [{"seconds": 0.05}, {}], None),
        ("latency_p90", [{"seconds": 0.2}, None], False),
        ("latency_p50", [{"seconds": 3.0, "stalled": 2.95}], None),
    ],
)
def test_a_time_that_is_unknown_could_be_anything(metric, trials, held):
    clause = Clause(text="", metric=metric, bound="0.1", at_least=False)
    assert measured([trials], clause).clauses[0].holds is held
