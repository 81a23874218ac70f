"""A run that is stopped keeps what was paid for, and is finished only as it was decided."""

import signal
from collections import Counter

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case, finish, lines_of, wait_for

# From the sixth call on, it waits for as long as the file `hold` is there.
HELD = """
    import asyncio, os, time

    {head} run(input, trial):
        with open("calls", "a+") as file:
            file.write(f"{{input}} {{trial.index}}\\n")
            file.seek(0)
            number = len(file.readlines())
        while number > 5 and os.path.exists("hold"):
            {pause}(0.01)
        return "ok"
"""
AGENTS = {
    "sync": HELD.format(head="def", pause="time.sleep"),
    "async": HELD.format(head="async def", pause="await asyncio.sleep"),
}
CASES = [case(name) for name in "abcd"]


def stored(project):
    result = project.seatrial("show", "--json", "-")
    return {f"{name} {trial['index']}" for name, found in result.cases.items() for trial in found["trials"]}


def stop_half_way(project, number, kind="sync"):
    """Sends the signal once some trials are saved and the others are held."""
    project.suite(CASES, AGENTS[kind], trials=3, concurrency=1 if kind == "sync" else 2)
    hold = project.write("hold", "")
    process = project.start("run", "suite.json")
    try:
        wait_for(lambda: len(lines_of(project.root / "calls")) > 5 and len(stored(project)) == 5)
    finally:
        process.send_signal(number)
        result = finish(process)
    hold.unlink()
    return result


@pytest.mark.parametrize("kind", AGENTS)
def test_after_kill_9_each_trial_counts_once_and_only_those_in_flight_are_repeated(project, kind):
    stop_half_way(project, signal.SIGKILL, kind)
    saved = stored(project)
    in_flight = set(lines_of(project.root / "calls")) - saved
    shown = project.seatrial("show", "--json", "-")
    assert (shown.run["verdict"], shown.run["counts"]["unrun"]) == ("inconclusive", 7)
    assert f"Next: seatrial run --resume {shown.run['id']}" in shown.err
    assert "unfinished" in project.seatrial("runs").out

    result = project.seatrial("run", "--resume", "--json", "-")
    assert (result.code, result.run["id"]) == (SHIP, shown.run["id"])
    assert result.outcomes() == {name: ["pass"] * 3 for name in "abcd"}
    assert "(12/12)" in result.err
    calls = Counter(lines_of(project.root / "calls"))
    assert calls == {f"{name} {index}": 1 + (f"{name} {index}" in in_flight) for name in "abcd" for index in range(3)}
    assert 1 <= len(in_flight) <= 2


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_keeps_the_finished_trials_and_prints_how_to_resume(project, number):
    result = stop_half_way(project, number)
    assert result.code == 130 and "Traceback" not in result.err
    assert len(stored(project)) == 5
    command = result.err.splitlines()[-1].removeprefix("Next: seatrial ").split()
    assert project.seatrial(*command).code == SHIP
    assert len(lines_of(project.root / "calls")) == 13


def test_ctrl_c_while_the_agent_is_imported(project):
    project.suite(CASES, "import time\nopen('importing', 'w')\ntime.sleep(1000)")
    process = project.start("run", "suite.json")
    try:
        wait_for((project.root / "importing").exists)
    finally:
        process.send_signal(signal.SIGINT)
        result = finish(process)
    assert (result.code, result.err) == (130, "Interrupted.\n")


def test_suites_that_were_started_together_are_resumed_together(project):
    project.write("other.json", {"agent": "agent.py:run", "trials": 1, "cases": [case("z")]})
    project.suite(CASES, AGENTS["sync"], trials=3, concurrency=1)
    hold = project.write("hold", "")
    process = project.start("run", "suite.json", "other.json")
    try:
        wait_for(lambda: len(lines_of(project.root / "calls")) > 5)
    finally:
        process.send_signal(signal.SIGINT)
        finish(process)
    hold.unlink()
    result = project.seatrial("run", "--resume", "--json", "-")
    assert {run["suite"]: run["counts"]["passed"] for run in result.report["runs"]} == {"suite": 12, "other": 1}


SHAKY = """
    import os
    from helper import WORD

    def run(input):
        print(input, file=open("calls", "a"))
        return WORD

    def check(transcript):
        if transcript.input == "shaky" and not os.path.exists("mended"):
            raise ConnectionError
        return transcript.input != "wrong"
"""


@pytest.fixture
def errored(project):
    """A finished run with one error, whose cause has since gone."""

    def run(*names, args=(), **keys):
        project.write("helper.py", "WORD = 'ok'")
        project.suite([case(name, expect={"python": "agent.py:check"}) for name in ("shaky", *names)], SHAKY, **keys)
        result = project.run(*args)
        assert set(result.outcomes()["shaky"]) == {"error"}
        project.write("mended", "")
        (project.root / "calls").unlink()
        return result

    return run


def test_resume_redoes_errors_but_never_failures(project, errored):
    errored("fine", "wrong")
    result = project.run("--resume")
    assert (result.code, result.outcomes()) == (BLOCK, {"shaky": ["pass"], "fine": ["pass"], "wrong": ["fail"]})
    assert project.run("--resume").outcomes() == result.outcomes()
    assert lines_of(project.root / "calls") == ["shaky"]


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("suite.json", "100%", "50%", "its rule"),
        ("suite.json", '"input": "fine"', '"input": "easier"', "its cases"),
        ("suite.json", '"trials": 1', '"trials": 2', "its cases"),
        ("agent.py", "return WORD", "return WORD * 2", "the agent"),
        ("helper.py", "ok", "OK", "the agent"),
    ],
)
def test_resume_refuses_a_change(project, errored, file, old, new, cause):
    errored("fine", ship_if=[{"metric": "pass_rate", "at_least": "100%"}])
    project.write(file, (project.root / file).read_text().replace(old, new))
    result = project.run("--resume")
    assert result.code == INVALID and f"a change to {cause}" in result.err
    assert not (project.root / "calls").exists()
    assert project.seatrial("show", "--json", "-").run["seconds"] is not None


def test_resume_allows_a_new_key_but_not_a_new_setting(project):
    project.suite([case("ok")], env={"M": "${MODEL}", "K": "${MY_API_KEY}"})
    assert project.run(env={"MODEL": "small", "MY_API_KEY": "first-key"}).code == SHIP
    assert project.run("--resume", env={"MODEL": "large", "MY_API_KEY": "first-key"}).code == INVALID
    assert project.run("--resume", env={"MODEL": "small", "MY_API_KEY": "second-key"}).code == SHIP


def test_a_resumed_run_keeps_its_options(project, errored):
    first = errored("wrong", args=["--case", "shaky", "--trials", "2"])
    assert first.code == INCONCLUSIVE
    assert project.run("--resume", "--threshold", "10%").code == INVALID
    result = project.seatrial("run", "--resume", "suite.json", "--json", "-")
    assert (result.outcomes(), result.run["filtered"]) == ({"shaky": ["pass", "pass"]}, True)


@pytest.mark.parametrize("suites", [[], ["suite.json"]])
def test_a_bare_resume_passes_over_runs_made_by_grade(project, errored, suites):
    first = errored()
    graded = project.seatrial("grade", "suite.json", "--json", "-").run["id"]
    result = project.seatrial("run", *suites, "--json", "-", "--resume")
    assert (result.code, result.run["id"]) == (SHIP, first.run["id"])
    named = project.seatrial("run", "--resume", graded)
    assert named.code == INVALID and first.run["id"] in named.err


def test_there_is_nothing_to_resume(project):
    project.suite([case("ok")])
    assert "no run is stored" in project.run("--resume").err
    project.run()
    result = project.run("--resume", "nope")
    assert result.code == INVALID and "no run `nope`" in result.err
