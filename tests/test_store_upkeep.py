"""`store copy` and `store prune`, on both databases."""

import pytest
from harness import BLOCK, INVALID, SHIP, case
from postgres import PASSWORD, sql

import seatrial

TABLES = ("runs", "cases", "run_cases", "trials", "verdicts", "files")
AGENT = """
    import pathlib
    def run(input):
        mood = pathlib.Path("mood")
        return (mood if mood.exists() else pathlib.Path("prompt.md")).read_text()
"""


@pytest.fixture
def shop(here, store, monkeypatch):
    monkeypatch.setenv("SEATRIAL_STORE", store)
    here.suite([case("a\0"), case("b")], AGENT, bundle=["agent.py", "prompt.md"])
    return here


def run(project, prompt, **options):
    project.write("prompt.md", prompt)
    return seatrial.run("suite.json", **options).id


def contents(url):
    return {table: set(sql(url, f"SELECT * FROM seatrial_{table}")) for table in TABLES}


def ids(url):
    return {run for (run,) in sql(url, "SELECT id FROM seatrial_runs")}


def test_a_copy_to_the_other_database_is_whole_and_bears_repeating(shop, store, postgres_server):
    other = postgres_server.new_database() if store.startswith("sqlite") else f"sqlite:///{shop.root}/other.db"
    shipped, blocked = run(shop, "ok\0", trials=110), run(shop, "no")
    sql(store, "INSERT INTO seatrial_verdicts VALUES ('asked', '[]')")
    copied = shop.seatrial("store", "copy", other)
    assert copied.code == 0 and "Copied 2 runs" in copied.out and PASSWORD not in copied.text
    assert contents(other) == contents(store) and all(contents(other).values())

    # One was cut short when it was copied. The other was, and then went another way there.
    sql(other, "UPDATE seatrial_runs SET seconds = NULL, verdict = NULL, decision = NULL")
    sql(other, f"DELETE FROM seatrial_trials WHERE run = '{blocked}' AND position = 1")
    sql(other, f"UPDATE seatrial_trials SET outcome = 'fail' WHERE run = '{shipped}' AND trial = 0")
    again = shop.seatrial("store", "copy", other)
    assert again.code == INVALID and "Copied 1 run" in again.out and shipped in again.err
    assert dict(sql(other, "SELECT id, verdict FROM seatrial_runs")) == {blocked: "block", shipped: None}

    sql(other, f"DELETE FROM seatrial_trials WHERE run = '{shipped}' AND trial = 0")
    assert shop.seatrial("store", "copy", other).code == 0
    assert contents(other) == contents(store)
    assert "Copied 0 runs" in shop.seatrial("store", "copy", other).out
    assert shop.seatrial("rollback", "suite.json", env={"SEATRIAL_STORE": other}).code == 0
    assert (shop.root / "prompt.md").read_text() == "ok\0"


def test_pruning_keeps_what_verify_rollback_and_later_runs_need(shop, store):
    old, baseline, before, last = (run(shop, prompt) for prompt in ("ok, old", "no, old", "ok, before", "ok, last"))
    shop.write("mood", "no")
    revoking = run(shop, "ok, last")
    (shop.root / "mood").unlink()
    dead_end, latest = run(shop, "no"), run(shop, "still no", baseline=baseline)
    whole = contents(store)

    assert "would delete 0 runs" in shop.seatrial("store", "prune", "--older-than", "1", "--keep", "1").out
    listed = shop.seatrial("store", "prune", "--keep", "1").out
    assert [line.split()[0] for line in listed.splitlines()[:-1]] == [dead_end, old]
    assert contents(store) == whole

    assert "Deleted 2 runs" in shop.seatrial("store", "prune", "--older-than", "0", "--keep", "1", "--delete").out
    assert ids(store) == {baseline, before, last, revoking, latest}
    left = contents(store)
    assert {row[0] for row in left["trials"] | left["run_cases"]} == ids(store)
    assert left["cases"] == whole["cases"] and len(whole["files"] - left["files"]) == 2  # A note and a prompt.
    shop.write("prompt.md", "ok, last")
    assert seatrial.verify("suite.json").exit_code == BLOCK
    assert shop.seatrial("rollback", "suite.json").code == 0
    assert (shop.root / "prompt.md").read_text() == "ok, before"
    assert seatrial.verify("suite.json").exit_code == SHIP


def test_prune_must_be_told_what_is_old(project):
    refused = project.seatrial("store", "prune", "--delete")
    assert refused.code == INVALID and "--older-than" in refused.err
