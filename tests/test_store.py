"""What is saved and when, and the commands that read it back."""

import pytest
from harness import BLOCK, ECHO, INCONCLUSIVE, INVALID, SHIP, case, finish, git, lines_of, python, wait_for
from postgres import sql

COUNTED = """
    def run(input):
        print(input, file=open("calls", "a"))
        print("thinking about", input)
        if input == "crash":
            raise ValueError("boom")
        return input
"""


def grade(project, *args):
    return project.seatrial("grade", "suite.json", *args, "--json", "-")


def test_the_rule_the_cases_and_the_commit_are_stored_before_the_first_trial(project, store):
    code = "import time\ndef run(input):\n    open('called', 'w')\n    time.sleep(1000)"
    project.suite([case("a"), case("b")], code, ship_if=[{"metric": "pass_rate", "at_least": "90%"}])
    git(project.root, "init")
    git(project.root, "commit", "--allow-empty", "-m", "First")
    process = project.start("run", "suite.json")
    try:
        wait_for((project.root / "called").exists)
    finally:
        process.kill()
        finish(process)
    (project.root / "suite.json").unlink()
    shown = project.seatrial("show", "--json", "-")
    assert shown.outcomes() == {"a": [], "b": []}
    assert shown.run["clauses"][0]["text"] == "pass_rate at least 90%"
    assert (shown.run["commit"], shown.run["verdict"]) == (git(project.root, "rev-parse", "HEAD"), "inconclusive")
    assert ".seatrial" not in git(project.root, "status", "--porcelain")


def test_eight_runs_that_start_together_on_a_new_store_all_finish_whole(project, store):
    project.suite([case("a", "ok"), case("b", "ok")], trials=100)
    results = [finish(process) for process in [project.start("run", "suite.json", "--json", "-") for _ in range(8)]]
    assert [result.code for result in results] == [SHIP] * 8, [result.err for result in results]
    assert dict(sql(store, "SELECT run, count(*) FROM seatrial_trials GROUP BY run")) == {
        result.run["id"]: 200 for result in results
    }


def test_a_newer_format_is_refused_untouched(project, store):
    project.suite([case("ok")], COUNTED)
    project.run()
    sql(store, "UPDATE seatrial_format SET version = 999")
    before = project.stored_bytes(), sql(store, "SELECT * FROM seatrial_runs, seatrial_format")
    for command in (["run", "suite.json"], ["runs"], ["show"]):
        result = project.seatrial(*command)
        assert result.code == INVALID and "format 999" in result.err and "Upgrade seatrial" in result.err
    assert (project.stored_bytes(), sql(store, "SELECT * FROM seatrial_runs, seatrial_format")) == before
    assert lines_of(project.root / "calls") == ["ok"]


NEXT_RELEASE = """
    import sys
    from seatrial.cli import main
    from seatrial.store.database import MIGRATIONS

    MIGRATIONS.append(("ALTER TABLE seatrial_runs ADD COLUMN note TEXT DEFAULT 'none'", sys.argv.pop()))
    main()
"""


def test_a_further_migration_applies_wholly_or_not_at_all(project, store):
    project.suite([case("ok")])
    first = project.run()
    [(version,)] = sql(store, "SELECT version FROM seatrial_format")
    assert python(project, NEXT_RELEASE, "runs", "NOT SQL").code == INVALID
    assert sql(store, "SELECT version FROM seatrial_format") == [(version,)]
    for _ in range(2):
        assert python(project, NEXT_RELEASE, "show", "--json", "-", "SELECT 1").report == first.report
    assert sql(store, "SELECT version, note FROM seatrial_format, seatrial_runs") == [(version + 1, "none")]


def test_a_damaged_store_is_refused(project):
    project.suite([case("ok")])
    project.write(".seatrial/store.db", "not a database " * 100)
    result = project.run()
    assert result.code == INVALID and "cannot be used" in result.err


def test_the_store_may_be_elsewhere(project):
    project.suite([case("ok")])
    elsewhere = {"SEATRIAL_STORE": f"sqlite:///{project.root}/far/runs.db"}
    run = project.run(env=elsewhere).run["id"]
    assert run in project.seatrial("runs", env=elsewhere).out
    assert "No runs yet" in project.seatrial("runs").out
    assert not (project.root / ".seatrial").exists()
    refused = project.run(env={"SEATRIAL_STORE": "mysql://me:hunter22@localhost/runs"})
    assert refused.code == INVALID and "hunter22" not in refused.text


def test_nul_and_lone_surrogates_are_kept(project, store):
    code = r"""
        from seatrial import Reply

        ODD = "a\0b\ud800c"

        def run(input, trial):
            print(ODD)
            trial.state[ODD] = ODD
            if input == "raise":
                raise ValueError(ODD)
            return Reply(ODD, calls=[{"name": ODD, "args": {ODD: ODD}, "result": ODD}])
    """
    project.suite([case("nul\0id"), case("raise")], code, name="odd\0name")
    assert project.run().code == BLOCK
    shown, kept = project.seatrial("show", "--json", "-"), "a\0b\\ud800c"
    trial = shown.trial("nul\0id")
    assert (trial["output"], trial["log"], trial["state"]) == (kept, kept + "\n", {kept: kept})
    assert (trial["calls"][0]["name"], trial["calls"][0]["args"]) == (kept, {kept: kept})
    assert kept in shown.reasons("raise")


def test_arguments_that_are_not_unicode_are_no_crash(project, store):
    project.suite([case("ok")])
    project.run()
    assert "No runs" in project.seatrial("runs", b"\xff").out
    assert project.seatrial("show", b"\xff").code == INVALID
    assert project.run("--case", b"\xff").code == INVALID


LABELLED = [
    case("pay-1", "ok", tags=["core"]),
    case("pay-2", "ok", tags=["core", "slow"], bucket="edge"),
    case("refund", "ok", bucket="edge"),
]


@pytest.mark.parametrize(
    ("flags", "ids"),
    [
        ("--case refund --case pay-1", ["pay-1", "refund"]),
        ("--case pay-*", ["pay-1", "pay-2"]),
        ("--tag core --bucket edge", ["pay-2"]),
    ],
)
def test_filters_pick_cases_and_the_verdict_says_so(project, flags, ids):
    project.suite(LABELLED, COUNTED)
    result = project.run(*flags.split())
    assert list(result.cases) == ids and len(lines_of(project.root / "calls")) == len(ids)
    assert result.run["filtered"] and "not the whole suite" in result.err


@pytest.mark.parametrize("flags", ["--case refund --case pay-3", "--tag cor", "--case refund --tag core"])
def test_a_filter_that_selects_nothing_is_refused(project, flags):
    project.suite(LABELLED)
    result = project.run(*flags.split())
    assert result.code == INVALID and "no case" in result.err


def test_failed_runs_what_did_not_pass_last_time(project):
    cases = [case("ok"), case("wrong"), case("unseen", expect={"never_calls": "x"}), case("skipped", skip="later")]
    project.suite(cases)
    project.run()
    project.suite([case(found["id"], "ok") for found in cases[:3]] + cases[3:])
    result = project.run("--failed")
    assert (result.code, list(result.cases), result.run["filtered"]) == (SHIP, ["wrong", "unseen"], True)
    again = project.run("--failed")
    assert again.code == INVALID and "none failed" in again.err


def test_runs_lists_the_latest_first(project, store):
    project.suite([case("ok")])
    project.write("other.json", {"agent": "agent.py:run", "cases": [case("wrong")]})
    first, second = project.run().run["id"], project.run(suite="other.json").run["id"]
    rows = [row.split() for row in project.seatrial("runs").out.splitlines()]
    assert [(row[0], *row[3:6]) for row in rows] == [(second, "other", "BLOCK", "0/1"), (first, "suite", "SHIP", "1/1")]
    for args, expected in ((["suite"], first), (["suite.json"], first), (["--limit", "1"], second)):
        assert project.seatrial("runs", *args, "--json", "-").run["id"] == expected


def test_runs_finds_a_named_suite_by_its_file(project):
    project.suite([case("ok")], name="billing")
    run = project.run().run["id"]
    assert run in project.seatrial("runs", "suite.json").out


def test_show_gives_a_run_as_it_was_reported_or_one_case_in_full(project):
    project.suite([case("ok"), case("wrong"), case("crash")], COUNTED, trials=2)
    first = project.run()
    project.run("--case", "wrong")
    shown = project.seatrial("show", first.run["id"][:6], "--json", "-")
    assert (shown.code, shown.report) == (0, first.report)
    assert shown.err == first.err[-len(shown.err) :]
    crash = project.seatrial("show", first.run["id"], "crash").out
    assert 'raise ValueError("boom")' in crash and "thinking about crash" in crash and "the same as trial 0" in crash
    assert "wrong · 0/2 passed" in project.seatrial("show", "wrong").out
    misspelt = project.seatrial("show", first.run["id"], "crush")
    assert misspelt.code == INVALID and "Did you mean `crash`?" in misspelt.err


def test_grade_calls_no_agent_and_marks_new_checks_post_hoc(project):
    project.suite([case("a", "ok"), case("b", "fine")], COUNTED, trials=2)
    first = project.run()
    project.write("agent.py", "raise SystemExit('it must not even be imported')")
    same = grade(project, first.run["id"])
    assert (same.code, same.outcomes(), same.run["post_hoc"]) == (BLOCK, first.outcomes(), False)
    assert grade(project, first.run["id"], "--threshold", "50%").run["post_hoc"]

    project.suite([case("a", "ok"), case("b", "fine", expect={"contains": "fine"})], "raise SystemExit", trials=2)
    mended = grade(project, first.run["id"])
    assert (mended.code, mended.run["post_hoc"], mended.run["graded_from"]) == (SHIP, True, first.run["id"])
    assert "post hoc" in mended.err and "post hoc" in project.seatrial("runs").out
    assert len(lines_of(project.root / "calls")) == 4
    assert project.seatrial("show", first.run["id"], "--json", "-").report == first.report


@pytest.mark.parametrize(
    "cases",
    [
        [case("a", "ok, but another question")],
        [case("a", "ok", given={"state": {"new": 1}})],
        [case("a", "ok"), case("new", "ok")],
        [case("a", "ok", trials=2)],
    ],
)
def test_grade_cannot_pass_what_was_never_asked(project, cases):
    project.suite([case("a", "ok")])
    project.run()
    project.suite(cases)
    assert grade(project).code == INCONCLUSIVE


def test_a_bare_grade_starts_from_the_run_that_called_the_agent(project):
    project.suite([case("a", "ok")])
    first = project.run().run["id"]
    project.suite([case("a", "changed")])
    grade(project)
    project.suite([case("a", "ok")])
    result = grade(project)
    assert (result.code, result.run["graded_from"]) == (SHIP, first)


def test_grade_keeps_a_crash_a_failure(project):
    project.suite([case("crash")], COUNTED)
    project.run()
    project.suite([case("crash", expect={"never_contains": "sorry"})])
    result = grade(project)
    assert result.code == BLOCK and "ValueError: boom" in result.reasons()


def test_grade_keeps_every_stored_trial(project, store):
    project.suite([case("a")], "def run(input, trial):\n    return 'no' if trial.index == 2 else 'ok'", trials=3)
    project.run()
    project.suite([case("a")], ECHO, trials=1)
    assert grade(project).outcomes() == {"a": ["pass", "pass", "fail"]}


def test_grade_keeps_the_trials_that_the_run_was_given(project):
    project.suite([case("ok")], ship_if=[{"metric": "pass^2", "at_least": "100%"}])
    project.run("--trials", "2")
    assert grade(project).outcomes() == {"ok": ["pass", "pass"]}


def test_grade_sees_calls_and_state_and_runs_python_checks(project):
    code = """
        from seatrial import Reply
        def run(input, trial):
            trial.state["n"] = 1
            return Reply("ok", calls=[{"name": "ping", "args": {"to": 2}}])
    """
    project.suite([case("a")], code)
    project.run()
    project.write("checks.py", "def one(transcript, trial):\n    return trial.state['n'] == len(transcript.calls)")
    project.suite([case("a", expect={"calls": [{"ping": {"to": 2}}], "state": {"n": 1}, "python": "checks.py:one"})])
    assert grade(project).code == SHIP
