"""A new user's first minutes: `demo`, `init` and `run`."""

from collections import Counter

import pytest
from harness import BLOCK, ECHO, INVALID, SHIP


def test_the_demo_catches_its_regression_and_leaves_nothing_behind(project):
    result = project.seatrial("demo", env={"SEATRIAL_STORE": f"sqlite:///{project.root}/mine.db"})
    assert result.code == 0
    assert "scripted" in result.out and "no model" in result.out
    assert result.out.index("SHIP") < result.out.index("vat_rate is null, expected 19") < result.out.index("BLOCK")
    assert list(project.root.iterdir()) == []


def test_init_in_an_empty_folder_ships(project):
    assert project.seatrial("init").out.endswith("Next: seatrial run\n")
    result = project.seatrial("run", "--json", "-")
    assert result.code == SHIP
    assert Counter(case["bucket"] for case in result.run["cases"]) == {"common": 2, "edge": 2, "adversarial": 1}


def test_no_starter_case_passes_an_idle_agent(project):
    project.seatrial("init")
    project.write("agent.py", "from seatrial import Reply\nrun = lambda input: Reply('Hello', calls=[])")
    result = project.seatrial("run", "--json", "-")
    assert (result.code, result.run["counts"]["passed"]) == (BLOCK, 0)


@pytest.mark.parametrize(
    ("file", "flags"),
    [
        ("agent.py", []),
        ("app/my_agent.py", []),
        ("a b/x.py", ["--agent", "a b/x.py:run"]),
        ("x.py", ["--agent", "x:run"]),
    ],
)
def test_init_points_at_the_agent_that_is_there(project, file, flags):
    mine = project.write(file, "def run(input):\n    return 'mine'\n")
    assert project.seatrial("init", *flags).code == 0
    assert list(project.root.rglob("*.py")) == [mine]
    assert project.seatrial("run", "--json", "-").trial()["output"] == "mine"


def test_init_never_overwrites(project):
    mine = dict.fromkeys(("agent.py", "sample_agent.py", "evals/suite.schema.json"), "# mine\n")
    for name, text in mine.items():
        project.write(name, text)
    assert project.seatrial("init").code == 0
    assert project.seatrial("run").code == SHIP
    project.write("evals/agent.yaml", mine.setdefault("evals/agent.yaml", "# edited\n"))
    again = project.seatrial("init")
    assert again.code == INVALID and "already there" in again.err
    assert {name: (project.root / name).read_text() for name in mine} == mine


@pytest.mark.parametrize("agent", ["agent.py", "missing.py:run"])
def test_init_refuses_an_agent_that_is_not_there(project, agent):
    project.write("agent.py", ECHO)
    assert project.seatrial("init", "--agent", agent).code == INVALID
    assert not (project.root / "evals").exists()
