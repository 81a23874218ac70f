"""`run --plan`: what a run would take, and how its rule would err."""

import pytest
from harness import BLOCK, INVALID, SHIP, case, git, lines_of

# The case `n` fails its first n trials in every ten. Each trial costs a cent.
AGENT = """
import seatrial

with open("seen.txt", "a") as seen:
    print("imported", file=seen)

def run(input, trial):
    return seatrial.Reply("no" if trial.index % 10 < input else "ok", usage={"total_tokens": 9, "cost": 0.01})
"""


def suite(project, failures, **keys):
    project.suite([case(f"c{n}", number) for n, number in enumerate(failures)], AGENT, **{"trials": 3} | keys)


def plan(project, *args):
    """Every plan is checked to have no verdict, and to leave the agent and the store alone."""
    before = lines_of(project.root / "seen.txt"), project.stored_bytes()
    result = project.run("--plan", *args)
    assert result.code == 0, result.text
    assert list(result.report) == ["format", "plans"]
    assert "no verdict" in result.err
    assert "ship " not in result.text.lower()
    assert (lines_of(project.root / "seen.txt"), project.stored_bytes()) == before
    [found] = result.report["plans"]
    return found, result.err


def test_with_no_history_only_the_trials_are_known(project):
    cases = [case("a"), case("b", trials=7), case("c", skip="later"), case("d", known_failure="a bug")]
    project.suite(cases, AGENT, trials=3, ship_if=["no_regression"])
    found, text = plan(project)
    assert (found["cases"], found["trials"]) == (3, 13)
    assert [found[key] for key in ("history", "confirmations", "cost", "seconds", "power")] == [None] * 5
    assert text.count("unknown") == 4
    assert "seatrial baseline" in text
    assert not (project.root / ".seatrial").exists()
    assert plan(project, "--case", "a", "--trials", "5")[0]["trials"] == 5


def test_a_baseline_gives_the_cost_and_the_error_rates(project):
    suite(project, [0] * 18 + [1, 2], ship_if=["no_regression"], budget=5)
    assert project.seatrial("baseline", "suite.json").code == SHIP
    suite(project, [0] * 18 + [1, 2], ship_if=["no_regression"], budget=0.5)
    found, text = plan(project)
    power = found["power"]
    assert (found["history"], found["trials"]) == ("suite.baseline.json", 60)
    assert 0 < found["confirmations"] < 20
    assert found["cost"] == pytest.approx((60 + found["confirmations"]) * 0.01)
    assert power["blocked"] <= 0.05
    assert 0.1 <= power["suite_drop"] <= 0.2
    assert power["case_drop"] >= 0.7
    assert "`budget`" in text


def test_the_stored_runs_show_that_a_strict_rule_blocks_an_unchanged_agent(project):
    suite(project, [1] * 10, trials=10)
    run = project.run()
    assert run.code == BLOCK
    found, text = plan(project, "--trials", "1")
    assert found["history"] == f"run {run.run['id']}"
    # Ten trials of about 90% each all pass in about 0.9 ** 10 of runs.
    assert found["power"]["blocked"] == pytest.approx(1 - 0.9**10, abs=0.08)
    assert found["power"]["suite_drop"] is None
    assert "none can be told from noise" in text

    suite(project, [1] * 10 + [0], trials=10, ship_if=[{"metric": "pass_rate", "at_least": "60%"}])
    found, text = plan(project)
    assert found["power"]["blocked"] < 0.01
    assert found["power"]["suite_drop"] == 0.4
    assert found["power"]["case_drop"] is None
    assert "no earlier trial of 1 case" in text


def test_clauses_on_cost_are_simulated_too(project):
    floor = {"metric": "pass_rate", "at_least": "10%"}
    suite(project, [0] * 5, ship_if=[floor, {"metric": "cost", "at_most": 0.009}])
    assert project.run().code == BLOCK
    assert plan(project)[0]["power"]["blocked"] == 1


def test_every_side_is_counted(project):
    suite(project, [0] * 4)
    git(project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "Start")
    assert project.run().code == SHIP
    found, _ = plan(project, "--against", "HEAD")
    assert (found["sides"], found["trials"], found["cost"]) == (2, 24, pytest.approx(0.24))

    suite(project, [0] * 4, variants={name: {"env": {"NAME": name}} for name in "abc"})
    found, _ = plan(project)
    assert (found["sides"], found["trials"], found["cost"]) == (3, 36, None)


def test_a_large_suite_is_sampled_and_says_so(project):
    suite(project, [0] * 599 + [1], trials=1, ship_if=[{"metric": "failed_trials", "at_most": 0, "check": "contains"}])
    project.run()
    found, text = plan(project)
    assert found["trials"] == 600
    assert found["cost"] == pytest.approx(6)
    assert f"a sample of {found['power']['cases']} cases" in text


@pytest.mark.parametrize("options", [("--junit", "plan.xml"), ("--resume",)])
def test_what_needs_a_real_run_is_refused(project, options):
    suite(project, [0])
    result = project.run("--plan", *options)
    assert (result.code, result.out) == (INVALID, "")
    assert options[0] in result.err
