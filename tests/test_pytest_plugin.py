"""Suites run by pytest, in a process of its own."""

import re
import subprocess
import sys

import pytest
from harness import Result, case, lines_of

COUNTING = """
    def run(input):
        with open("calls", "a") as calls:
            print(input, file=calls)
        return input
"""
TOO_SLOW = [{"metric": "latency_p50", "at_least": 1000}]


def run(project, *args):
    """With only the plugins named here, whether or not the entry point is installed."""
    xdist = ["-p", "xdist.plugin"] * ("-n" in args)
    command = [sys.executable, "-m", "pytest", "-p", "seatrial.pytest_plugin", *xdist, "-v", "-rsx", *args]
    env = project.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, encoding="utf-8", timeout=120)
    return Result(done.returncode, done.stdout, done.stderr)


def outcomes(result):
    found = re.findall(r"^\S+?::(.+?) (PASSED|FAILED|SKIPPED|XFAIL)", result.out, re.MULTILINE)
    assert len(found) == len(dict(found))
    return dict(found)


def calls(project):
    return sorted(lines_of(project.root / "calls"))


def test_a_case_is_a_test_and_so_is_the_verdict(project):
    cases = [case("ok"), case("bad"), case("later", skip="no data yet"), case("bug", known_failure="ticket 7")]
    project.suite([*cases, case("unseen", expect={"never_calls": "x"})], COUNTING, trials=2)
    result = run(project, "suite.json")
    expected = {"ok": "PASSED", "bad": "FAILED", "later": "SKIPPED", "bug": "XFAIL", "unseen": "FAILED"}
    assert result.code == 1 and outcomes(result) == expected | {"verdict": "FAILED"}
    for text in ("0/2 trials passed: contains", "BLOCK: bad failed 2 of 2", "no data yet", "ticket 7"):
        assert text in result.out
    assert calls(project) == sorted(["ok", "bad", "bug", "unseen"] * 2)


def test_a_failure_that_the_rule_tolerates_does_not_fail_pytest(project):
    project.suite([case("ok"), case("bad")], ship_if=[{"metric": "cases_passed", "at_least": "50%"}])
    result = run(project, "suite.json")
    assert result.code == 0 and outcomes(result) == {"ok": "PASSED", "bad": "XFAIL", "verdict": "PASSED"}
    assert "SHIP: the rule holds" in result.out


def test_a_stub_verdict_says_that_it_is_one(project):
    project.suite([case("a", stub=[{"say": "ok"}])], agent={"model": "openai:gpt-test"})
    result = run(project, "suite.json", "--seatrial-stub")
    assert result.code == 0 and "SHIP: 1 of 1 case passed (stub: no live model was asked)" in result.out


def test_the_trials_of_different_cases_run_together(project):
    meeting = """
        import glob, time

        def run(input):
            open(f"here-{input}", "w").close()
            while len(glob.glob("here-*")) < 2:
                time.sleep(0.01)
            return "ok"
    """
    project.suite([case("a"), case("b")], meeting, timeout=60)
    assert run(project, "suite.json").code == 0


PART = {"verdict of the selected cases": "PASSED"}


@pytest.mark.parametrize(
    ("args", "expected", "called"),
    [
        (["suite.json", "-k", "core"], {"ok-1": "PASSED", **PART}, ["ok-1"]),
        (["suite.json::ok-1", "suite.json::ok-*"], {"ok-1": "PASSED", "ok-*": "PASSED", **PART}, ["ok-*", "ok-1"]),
        (["suite.json::ok-*", "suite.json::verdict"], {"ok-*": "PASSED", "verdict": "SKIPPED", **PART}, ["ok-*"]),
        (["suite.json", "-k", "verdict"], {"verdict": "FAILED"}, ["bad", "ok-*", "ok-1"]),
        (["suite.json", "-x"], {"ok-1": "PASSED", "bad": "FAILED"}, ["bad", "ok-*", "ok-1"]),
        (["suite.json", "--collect-only"], {}, []),
    ],
)
def test_only_what_is_selected_runs_and_a_part_never_passes_for_the_whole(project, args, expected, called):
    project.suite([case("ok-1", tags=["core"]), case("bad"), case("ok-*")], COUNTING)
    result = run(project, *args)
    assert outcomes(result) == expected and calls(project) == called
    assert result.code == ("FAILED" in expected.values())
    assert ("not the whole suite" in result.out) == (0 < len(called) < 3)


def test_deselecting_the_verdict_does_not_hide_a_block(project):
    project.suite([case("ok")], ship_if=TOO_SLOW)
    result = run(project, "suite.json", "-k", "not verdict")
    assert result.code == 1 and outcomes(result) == {"ok": "PASSED", "verdict of the selected cases": "FAILED"}


@pytest.mark.parametrize("selection", [[], ["-k", "not bad"]])
def test_xdist_runs_each_trial_once(project, selection):
    names = [f"ok-{number}" for number in range(8)]
    project.suite([case(name) for name in [*names, "bad"]], COUNTING)
    result = run(project, "suite.json", "-n", "2", *selection)
    assert "[gw0]" in result.out and "[gw1]" in result.out
    assert calls(project) == (names if selection else ["bad", *names])
    assert result.code == (0 if selection else 1)
    assert ("9 passed, 1 skipped" if selection else "2 failed, 8 passed") in result.out
    assert len(set(re.findall(r"run ([0-9a-f]{8})", result.out))) == 1


def test_only_named_suites_are_collected_and_nothing_is_imported_otherwise(project):
    project.suite([case("bad")], COUNTING)
    project.write(
        "test_own.py",
        """
        import sys

        def test_imports():
            assert [name for name in sys.modules if "seatrial" in name] == ["seatrial", "seatrial.pytest_plugin"]
        """,
    )
    assert outcomes(run(project, ".")) == {"test_imports": "PASSED"} and not calls(project)


@pytest.mark.parametrize(("folder", "ini"), [("evals", ""), ("evals", "testpaths = tests"), ("build", "")])
def test_suites_listed_in_the_ini_file_run_with_a_plain_pytest(project, folder, ini):
    project.write("agent.py", COUNTING)
    project.write(f"{folder}/a.yaml", {"agent": "../agent.py:run", "cases": [case("ok")]})
    project.write("tests/test_own.py", "def test_own(): pass")
    project.write("pytest.ini", f"[pytest]\nseatrial_suites = {folder}/*.yaml\n{ini}")
    result = run(project, "--seatrial-trials", "2")
    assert outcomes(result) == {"test_own": "PASSED", "ok": "PASSED", "verdict": "PASSED"}
    assert calls(project) == ["ok", "ok"]


def test_a_listed_suite_that_is_missing_is_refused(project):
    project.write("pytest.ini", "[pytest]\nseatrial_suites = eval/*.yaml")
    result = run(project)
    assert result.code == 4 and "no file matches `eval/*.yaml`" in result.err


def test_a_suite_that_cannot_start_fails_pytest_with_the_reason(project):
    project.write("typo.yaml", "agent: agent.py:run\ncases:\n  - {id: a, input: a, expcet: {contains: a}}")
    result = run(project, "typo.yaml")
    assert result.code == 2 and "typo.yaml:3: unknown key `expcet`" in result.out
    project.suite([case("ok")], "raise ValueError('at import')")
    result = run(project, "suite.json")
    assert outcomes(result) == {"ok": "FAILED", "verdict": "FAILED"} and "at import" in result.out


def test_hostile_text_is_no_command_to_a_ci_runner(project):
    hostile = "::error::x\x1b[2J\0\n::error::y ##[error]z"
    project.suite([case(hostile, why=hostile), case("verdict", skip=hostile)], name=hostile)
    result = run(project, "suite.json")
    assert result.code == 1 and "2 failed, 1 skipped" in result.out
    assert not re.search(r"^\s*::|##\[|[\x00\x1b]", result.text, re.MULTILINE)
