"""`--shard` and `merge`."""

import shutil

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, Project, case

AGENT = """
import os

def run(input, trial):
    broken = input in os.environ.get("BROKEN", "").split()
    return "no" if broken or (input == "c1" and trial.index == 1) else "ok"
"""
CASES = [case(f"c{number}", tags=["odd"] * (number % 2)) for number in range(7)]


def shards(project, *numbers, of=3, args=(), env=None):
    return [project.run("--shard", f"{number}/{of}", *args, env=env) for number in numbers]


def merge(project, *sources):
    return project.seatrial("merge", *sources, "--json", "-")


def essence(result):
    timeless = {name: value for name, value in result.run["metrics"].items() if not name.startswith("latency")}
    return result.code, result.run["reason"], result.run["counts"], timeless, list(result.outcomes().items())


@pytest.mark.parametrize(("floor", "verdict"), [("90%", SHIP), ("99%", BLOCK)])
def test_merged_shards_equal_the_unsharded_run(project, floor, verdict):
    project.suite(CASES, AGENT, trials=3, ship_if=[{"metric": "pass_rate", "at_least": floor}])
    whole, parts = project.run(), shards(project, 1, 2, 3)
    assert [list(part.cases) for part in parts] == [["c0", "c3", "c6"], ["c1", "c4"], ["c2", "c5"]]
    # Its own 5 of 6 miss either floor, but only the higher one is then out of the whole run's reach.
    assert parts[1].code == (INCONCLUSIVE if verdict == SHIP else BLOCK)
    assert "shard 1/3" in parts[0].err
    assert essence(merge(project)) == essence(whole)
    assert whole.code == verdict


def test_a_missing_shard_is_inconclusive_even_where_an_earlier_run_had_it(project):
    project.suite(CASES, AGENT, ship_if=[{"metric": "pass_rate", "at_least": "10%"}])
    shards(project, 1, 2, 3)
    assert merge(project).code == SHIP
    shards(project, 1, 3)
    merged = merge(project)
    assert (merged.code, merged.run["reason"].partition(".")[0]) == (INCONCLUSIVE, "shard 2/3 is missing")


def test_shards_of_other_machines_are_merged_from_their_stores_against_the_baseline(project, tmp_path_factory):
    project.suite(CASES, AGENT, ship_if=["no_regression"])
    project.seatrial("baseline", "suite.json")
    stores = []
    for number in (1, 2):
        machine = Project(tmp_path_factory.mktemp("machine"))
        shutil.copytree(project.root, machine.root, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".seatrial"))
        shards(machine, number, of=2, env={"BROKEN": "c3"})
        stores.append(str(machine.root / ".seatrial"))
    merged = merge(project, *stores)
    assert essence(merged) == essence(project.run(env={"BROKEN": "c3"}))
    assert merged.code == BLOCK
    assert merged.run["reason"].startswith("c3 regressed: 5/5 in the baseline")


def test_variants_are_merged_side_by_side(project):
    project.suite(CASES, AGENT, variants={"old": None, "new": {"env": {"BROKEN": "c2"}}}, ship_if=["no_regression"])
    shards(project, 1, 2, of=2)
    merged = merge(project)
    assert (merged.code, [one["id"] for one in merged.run["comparison"]["worse"]]) == (BLOCK, ["c2"])
    assert merged.run["baseline"]["counts"]["passed"] == 7


def test_unlike_shards_are_refused(project):
    project.suite(CASES, AGENT)
    first, again = (part.run["id"] for part in shards(project, 1, 1, of=2))
    [other_count] = shards(project, 2)
    project.write("agent.py", AGENT + "\n# edited\n")
    [edited] = shards(project, 2, of=2)
    whole = project.run()
    for other, words in [
        (again, "are both shard 1/2"),
        (other_count.run["id"], "differ in the number of shards"),
        (edited.run["id"], "differ in their agent"),
        (whole.run["id"], "is not a shard"),
        ("agent.py", "is not a database"),
    ]:
        result = merge(project, first, other)
        assert (result.code, words in result.err) == (INVALID, True), result.err


def test_a_shard_with_no_case_leaves_the_whole_to_the_others(project):
    project.suite(CASES[:1], AGENT)
    assert [part.code for part in shards(project, 1, 2, of=2)] == [SHIP, INCONCLUSIVE]
    assert merge(project).code == SHIP


@pytest.mark.parametrize("typed", ["0/2", "3/2", "half"])
def test_a_shard_that_cannot_be_is_refused(project, typed):
    project.suite(CASES, AGENT)
    assert "expected I/N" in project.run("--shard", typed).err
