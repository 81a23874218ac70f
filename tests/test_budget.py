"""Tokens and cost: their checks, their metrics, prices, and `budget`."""

import json
import time

import pytest
from harness import BLOCK, INCONCLUSIVE, SHIP, case
from judge_server import JUDGE, JudgeServer, judged
from model_server import ModelServer, Turn

from seatrial.models import prices
from seatrial.results import CheckResult, Mark
from seatrial.runner.budget import Budget
from seatrial.transcript import Served, Usage

# At these prices, a turn of 1,000 tokens in and 500 out costs ten cents.
PRICES = {"m": {"input": 50, "output": "$100"}}
DIME = (1000, 500)
TOOLS = {"look": {"returns": "seen"}}


@pytest.fixture
def server():
    def model(request):
        if "response_format" in request.body:
            return Turn(json.dumps({"message": "hi", "done": True}), usage=DIME)
        if request.question.startswith("thrice") and request.turn < 2:
            return Turn(calls=[("look", {})], usage=DIME)
        return Turn("ok", usage=None if request.question.startswith("unmetered") else DIME)

    with ModelServer(model) as server:
        yield server


def suite(project, cases, model="openai:m", **keys):
    project.suite(cases, agent={"model": model}, **{"prices": PRICES, "tools": TOOLS, **keys})


def test_limits_hold_to_the_token_and_the_cent(project, server):
    limits = {
        "thrice-at-tokens": ({"max_total_tokens": 4500}, "pass"),
        "thrice-over-tokens": ({"max_total_tokens": 4499}, "fail"),
        "thrice-at-cost": ({"max_cost": 0.3}, "pass"),
        "thrice-over-cost": ({"max_cost": "$0.29"}, "fail"),
        "unmetered-tokens": ({"max_total_tokens": 10**6}, "error"),
        "unmetered-cost": ({"max_cost": 100}, "error"),
    }
    suite(project, [case(id, expect=expect) for id, (expect, _) in limits.items()])
    result = project.run(env=server.env)
    assert result.outcomes() == {id: [outcome] for id, (_, outcome) in limits.items()}
    assert "4,500 tokens, expected at most 4,499" in result.reasons("thrice-over-tokens")
    assert "$1.20 or more" in result.err


def test_an_unknown_price_is_not_zero(project, server):
    rule = [{"metric": "cost", "at_most": 100}]
    suite(project, [case("a", expect={"max_cost": 100}), case("b")], "openai:private", ship_if=rule)
    result = project.run(env=server.env)
    assert result.code == INCONCLUSIVE and result.run["clauses"][0]["holds"] is None
    assert "the price of private is unknown. Add it to `prices`" in result.reasons("a")
    assert "cost" not in result.run["metrics"]


def test_usage_that_was_not_observed_is_an_error(project):
    project.suite([case("tokens", expect={"max_total_tokens": 9}), case("cost", expect={"max_cost": 9})])
    assert project.run().outcomes() == {"tokens": ["error"], "cost": ["error"]}


@pytest.mark.parametrize(
    ("second", "tokens", "cost", "code"),
    [("b", 3000, 0.2, SHIP), ("b", 2999, 0.2, BLOCK), ("b", 3000, 0.19, BLOCK), ("unmetered", 9000, 9, INCONCLUSIVE)],
)
def test_the_metrics_are_means_per_trial(project, server, second, tokens, cost, code):
    rule = [{"metric": "tokens", "at_most": tokens}, {"metric": "cost", "at_most": cost}]
    suite(project, [case("thrice"), case(second)], ship_if=rule)
    assert project.run(env=server.env).code == code


def test_prices():
    million = Usage(10**6, 10**6, cache_read_tokens=400_000)
    own = {"input": 2, "output": 8}
    assert prices.cost(Usage(10**6, 10**6), ["gpt-4o-mini-2024-07-18"], "openai", {}) == 0.15 + 0.6
    assert prices.cost(million, ["gpt-4o-mini"], "openai", {}) == pytest.approx(0.6 * 0.15 + 0.4 * 0.075 + 0.6)
    assert prices.cost(million, ["gpt-4o-mini-2024-07-18", "gpt-4o-mini"], "openai", {"gpt-4o-mini": own}) == 10
    assert prices.cost(million, ["m"], "openai", {"openai:m": own | {"cache_read": 0}}) == 9.2
    assert prices.cost(million, ["m"], "groq", {"openai:m": own}) is None
    assert prices.cost(million, ["deepseek-chat"], "ollama", {}) is None
    assert prices.cost(Usage(input_tokens=5), ["m"], None, {"m": own}) is None


def test_a_budget_stops_the_run_and_a_larger_one_finishes_it(project, server):
    cases = [case(f"c{n}") for n in range(10)]
    suite(project, cases, budget=0.35)
    result = project.run(env=server.env)
    assert (result.code, result.run["counts"]["unrun"], len(server.requests)) == (INCONCLUSIVE, 6, 4)
    assert "stopped at its budget of $0.35, having spent $0.4" in result.err
    assert (project.run("--resume", env=server.env).code, len(server.requests)) == (INCONCLUSIVE, 4)
    suite(project, cases, budget=1)
    assert (project.run("--resume", env=server.env).code, len(server.requests)) == (SHIP, 10)


def test_a_budget_that_cannot_be_kept_stops_after_one_trial(project, server):
    suite(project, [case("thrice"), case("thrice again")], "openai:private", budget=5)
    project.write("suite.json", (project.root / "suite.json").read_text().replace('"model"', '"max_steps": 1, "model"'))
    result = project.run(env=server.env)
    assert result.outcomes() == {"thrice": ["fail"], "thrice again": []}
    assert "cost is unknown" in result.err


def test_the_simulated_user_spends_from_the_budget(project, server):
    user = {"goal": "Say hi", "model": "openai:m"}
    suite(project, [{"id": n, "user": user, "expect": {"contains": "ok"}} for n in range(6)], budget=0.4)
    result = project.run(env=server.env)
    assert (result.code, result.run["counts"]["unrun"], len(server.requests)) == (INCONCLUSIVE, 4, 4)


@pytest.mark.parametrize(
    ("mark", "allowed"),
    [
        ({"cost": 0.1}, 9),
        ({"cost": 0.1, "judge_usage": Usage(cost=0.4)}, 1),
        ({"cost": 0.1, "judge_usage": Usage(cost=0.4), "user_usage": Usage(cost=0.5)}, 0),
        ({"cost": 0.1, "judge_usage": Usage(9, 9, 18)}, 0),
        ({"faults": (CheckResult("setup", "error"),)}, 1),
        ({"faults": (CheckResult("user", "error"),), "user_usage": Usage(cost=0.5)}, 1),
        ({"faults": (CheckResult("user", "error"),), "user_usage": Usage(cost=1)}, 0),
        ({"faults": (CheckResult("agent", "fail"),), "served": (Served("m"),)}, 0),
    ],
)
def test_what_a_dollar_still_pays_for(mark, allowed):
    budget = Budget(1)
    budget.add([Mark(0, "pass", **mark)])
    assert budget.allowed_in_flight() == allowed


def test_trials_that_wait_for_the_judge_count_against_the_budget(project):
    agent = "from seatrial import Reply\nrun = lambda input: Reply(f'good {input}', usage={'cost': 0})"
    prices = {"gpt-4o-mini": {"input": 100, "output": 0}}
    project.suite([judged(f"c{n}") for n in range(60)], agent, judge=JUDGE, prices=prices, budget=0.3)
    with JudgeServer(lambda *_: time.sleep(0.1) or True) as judge:
        result = project.run(env=judge.env)
    assert (result.code, len(judge.requests)) == (INCONCLUSIVE, 3), result.err
