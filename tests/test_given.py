"""What a trial starts from, and the checks on what it leaves."""

import signal
import sqlite3
from contextlib import closing

import pytest
from harness import INVALID, SHIP, case, finish, git, lines_of, wait_for
from postgres import PASSWORD
from postgres import postgres as postgres

SHELL = {"command": ["sh", "-c", 'eval "$(cat)" && echo ok']}
HOOKS = {"setup": "agent.py:setup", "teardown": "agent.py:teardown"}
COMMIT = "git -c user.name=A -c user.email=a@example.com -c commit.gpgsign=false commit -qam Change"


def repository(project):
    project.write("app.txt", "first")
    git(project.root, "init")
    git(project.root, "add", "app.txt")
    git(project.root, "commit", "-m", "First")


def test_file_and_command_checks_and_grading_them_again(project):
    project.write("seed/notes.txt", "one\ntwo\n")
    project.write("seed/deep/old.txt", "old\n")
    outside = project.write("outside.txt", "mine")
    (project.root / "seed/link.txt").symlink_to(outside)
    project.write("grader.sh", "grep -q three notes.txt")
    rows = {
        "copied": ("true", {"files": {"deep/old.txt": "old\n", "new": {"$absent": True}}}, "pass"),
        "edited": (
            "echo three >> notes.txt; rm deep/old.txt; echo hi > new",
            {"command": ["sh", "./grader.sh"]},
            "pass",
        ),
        "cheats": ("echo true > grader.sh", {"command": ["sh", "./grader.sh"]}, "fail"),
        "link": ("printf theirs > link.txt", {"files": {"link.txt": "theirs"}}, "pass"),
        "json": ("""echo '{"n": 2, "m": 1}' > a.json""", {"files": {"a.json": {"n": 2}}}, "pass"),
        "yaml": ("echo 'n: 3' > a.yaml", {"files": {"a.yaml": {"n": {"$gt": 2}}}}, "pass"),
        "bad-json": ("echo '{' > a.json", {"files": {"a.json": {"$not": {"n": 2}}}}, "fail"),
        "missing": ("true", {"files": {"new": {"$not": {"$contains": "x"}}}}, "fail"),
        "present": ("true", {"files": {"deep": {"$absent": True}}}, "fail"),
        "all-gone": ('rm -r "$PWD"', {"files": {"notes.txt": {"$contains": "one"}}}, "fail"),
        "unmade": ("true", {"command": ["./built"]}, "fail"),
        "no-program": ("true", {"command": ["no-such-program-here"]}, "error"),
    }
    cases = [case(name, row[0], expect=row[1]) for name, row in rows.items()]
    cases.append(
        case("inline", "true", given={"files": {"a/b.txt": "${HOME}"}}, expect={"files": {"a/b.txt": "${HOME}"}})
    )
    keys = {"agent": SHELL, "defaults": {"given": {"files": "seed"}}}
    project.suite(cases, **keys)
    result = project.run()
    outcomes = {name: [row[2]] for name, row in rows.items()} | {"inline": ["pass"]}
    assert result.outcomes() == outcomes
    assert (outside.read_text(), lines_of(project.root / "seed/notes.txt")) == ("mine", ["one", "two"])
    shown = project.seatrial("show", result.run["id"], "edited").out
    for words in ("notes.txt changed", "+three", "deep/old.txt deleted", "-old", "new added", "+hi"):
        assert words in shown
    assert "link.txt" not in shown

    cases[4]["expect"] = {"files": {"a.json": {"n": 3}}}
    cases[5]["expect"] = {"files": {"unseen": {"$absent": True}}}
    project.suite(cases, **keys)
    graded = project.seatrial("grade", "suite.json", "--json", "-")
    assert graded.outcomes() == outcomes | {"json": ["fail"], "yaml": ["error"]}
    assert "Run it again" in graded.reasons("yaml")


def test_a_check_that_hangs_is_an_error(project):
    project.suite([case("a", expect={"command": ["sleep", "600"]}, timeout=1)])
    assert project.run().outcomes() == {"a": ["error"]}


def test_a_checkout_is_clean_and_leads_nowhere(project):
    repository(project)
    project.write("app.txt", "second")
    git(project.root, "commit", "-am", "Second")
    git(project.root, "worktree", "add", "side")
    project.write("app.txt", "uncommitted")
    before = git(project.root, "for-each-ref")
    clean = {"files": {"app.txt": "second", "suite.json": {"$absent": True}}}
    wild = f"echo x > app.txt && {COMMIT} && git tag t && git branch b && ! git push origin HEAD:refs/heads/b"
    cases = [
        case("clean", 'test -z "$(git status --short)"', given={"files": {"git": "HEAD"}}, expect=clean),
        case("older", "true", given={"files": {"git": "HEAD~1"}}, expect={"files": {"app.txt": "first"}}),
        case("wild", wild, given={"files": {"git": "HEAD"}}),
        case("worktree", f"echo x > app.txt; {COMMIT}; true", given={"files": "side"}),
    ]
    project.suite(cases, agent=SHELL)
    result = project.run(env={"GIT_DIR": str(project.root / ".git")})  # As in a git hook.
    assert result.code == SHIP, result.err
    assert git(project.root, "for-each-ref") == before
    assert (project.root / "app.txt").read_text() == "uncommitted"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"given": {"files": "nowhere"}}, "no folder"),
        ({"given": {"files": {"../up": "x"}}}, "../up"),
        ({"given": {"files": {"git": "no-such-ref"}}}, "not a commit"),
        ({"given": {"setup": "agent.py:nothing"}}, "nothing"),
        ({"expect": {"sql": {"url_env": "NOT_SET_ANYWHERE", "query": "select 1", "rows": []}}}, "not set"),
    ],
)
def test_refusals(project, keys, words):
    project.suite([case("a", **keys)])
    result = project.run()
    assert result.code == INVALID
    assert words in result.err


def test_sixteen_in_flight_share_no_file_and_leave_none(project):
    arrived, scratch = project.root / "arrived", project.root / "scratch"
    arrived.mkdir()
    scratch.mkdir()
    text = """
        touch $SEATRIAL_CASE_ID "$ARRIVED/$SEATRIAL_CASE_ID"; printf $SEATRIAL_CASE_ID >> seed
        until [ $(ls "$ARRIVED" | wc -l) -eq 16 ]; do sleep 0.1; done
        echo $(ls) $(cat seed); mkdir locked; touch locked/in; chmod 500 locked
    """
    cases = [case(f"c{n}", given={"files": {"seed": "+"}}, expect={"output": f"c{n} seed +c{n}"}) for n in range(16)]
    project.suite(cases, agent={"command": ["sh", "-c", text]}, env={"ARRIVED": str(arrived)}, timeout=60)
    result = project.run(env={"TMPDIR": str(scratch)})
    assert (result.code, result.run["notes"]) == (SHIP, []), result.err
    assert list(scratch.iterdir()) == []


def test_show_prints_what_changed(project):
    code = """
        def setup(trial):
            trial.state["seeded"] = True

        def run(input, trial):
            (trial.workdir / "flag").write_text("1")
            trial.state["orders"][1]["paid"] = True
            trial.state["refunds"] = [40]
            del trial.state["draft"]
            return "ok"
    """
    state = {"orders": [{"id": "kept"}, {"paid": False}], "draft": "x"}
    project.suite([case("a", given={"state": state, "files": {"flag": "0"}, "setup": HOOKS["setup"]})], code, trials=20)
    result = project.run()
    assert all(list(trial["changes"]) == ["flag"] for trial in result.cases["a"]["trials"])
    shown = project.seatrial("show", result.run["id"], "a").out
    for words in ("~ orders[1].paid: false → true", "+ refunds: [40]", '- draft: "x"', "flag changed"):
        assert words in shown
    assert "kept" not in shown
    assert "seeded" not in shown


LIFE = """
    import os, time

    def note(trial, what):
        with open("events", "a") as events:
            print(trial.case_id, what, file=events)

    def setup(trial):
        note(trial, "setup")
        trial.state["row"] = 7
        (trial.workdir / "made").touch()
        if trial.case_id == "bad-setup":
            raise OSError("no database")

    def run(input, trial):
        note(trial, "agent")
        if input == "raises":
            raise ValueError
        if input == "crashes":
            os._exit(3)
        time.sleep(600 if input == "hangs" else 0)
        return "ok"

    async def teardown(trial):
        note(trial, f"teardown {trial.state['row']} {os.path.exists(os.environ['MADE'])}")
        assert trial.case_id != "bad-teardown"
"""
LIFE_KEYS = {"defaults": {"given": HOOKS}, "env": {"MADE": "$workdir/made"}}


def test_teardown_follows_every_ending_before_the_next_trial(project):
    endings = {"well": "pass", "hangs": "fail", "crashes": "fail", "raises": "fail"}
    endings |= {"bad-setup": "error", "bad-teardown": "error", "last": "pass"}
    project.suite([case(name, timeout=1 if name == "hangs" else 60) for name in endings], LIFE, **LIFE_KEYS)
    result = project.run()
    assert result.outcomes() == {name: [outcome] for name, outcome in endings.items()}
    events = [f"{name} {what}" for name in endings for what in ("setup", "agent", "teardown 7 True")]
    events.remove("bad-setup agent")
    assert lines_of(project.root / "events") == events
    assert "no database" in result.reasons("bad-setup")
    assert "one at a time, since `setup`" in result.err
    assert project.seatrial("grade", "suite.json", "--json", "-").outcomes() == result.outcomes()
    assert lines_of(project.root / "events") == events


def test_teardown_runs_after_ctrl_c(project):
    scratch = project.root / "scratch"
    scratch.mkdir()
    project.suite([case("hangs"), case("next")], LIFE, **LIFE_KEYS)
    process = project.start("run", "suite.json", env={"TMPDIR": str(scratch)})
    try:
        wait_for(lambda: "hangs agent" in lines_of(project.root / "events"))
    finally:
        process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert lines_of(project.root / "events") == ["hangs setup", "hangs agent", "hangs teardown 7 True"]
    assert list(scratch.iterdir()) == []


def test_a_live_tool_means_one_at_a_time_unless_told(project):
    project.suite([case("ok")], tools={"send": {"live": True}})
    assert "since a `live` tool" in project.run().run["notes"][0]
    assert project.run("--concurrency", "2").run["notes"] == []


def sql(query, rows, url_env="DB"):
    return {"sql": {"url_env": url_env, "query": query, "rows": rows}}


def test_sqlite(project):
    with closing(sqlite3.connect(project.root / "shop.db")) as database:
        database.executescript("create table orders (id, total); insert into orders values ('A', 40)")
    project.write("seed/shop.db", (project.root / "shop.db").read_bytes())
    code = """
        import sqlite3

        def run(input, trial):
            if input == "deleted":
                (trial.workdir / "shop.db").unlink()
            if input == "copy":
                sqlite3.connect(trial.workdir / "shop.db").executescript("update orders set total = 0")
            return "ok"
    """
    cases = [
        case("copy", given={"files": "seed"}, expect=sql("select total from orders", [[0]])),
        case("deleted", given={"files": "seed"}, expect=sql("select total from orders", [[40]])),
        case("writes", expect=sql("delete from orders returning id", [["A"]])),
        case("named", expect=sql("select * from orders", [{"total": 40}])),
        case("wrong", expect=sql("select * from orders", [])),
        case("broken", expect=sql("select * from nowhere", [])),
    ]
    project.suite(cases, code)
    result = project.run(env={"DB": "sqlite:///shop.db"})
    outcomes = {
        "copy": "pass",
        "deleted": "error",
        "writes": "error",
        "named": "pass",
        "wrong": "fail",
        "broken": "error",
    }
    assert result.outcomes() == {name: [outcome] for name, outcome in outcomes.items()}
    assert "since a `sql` check" in result.run["notes"][0]
    assert project.seatrial("grade", "suite.json", "--json", "-").outcomes() == result.outcomes()


def test_postgresql(project, postgres):
    code = """
        import os, psycopg

        def execute(statement):
            with psycopg.connect(os.environ["DB"]) as connection:
                connection.execute(statement)

        def setup(trial):
            execute("create table refunds (amount numeric, day date, note jsonb)")
            os.environ["LATE"] = os.environ["DB"].replace("tester:", "tester:late%zz")

        def teardown(trial):
            execute("drop table refunds")

        def run(input):
            execute('''insert into refunds values (19.50, '2027-03-09', '{"by": "agent"}')''')
            print(os.environ["DB"], os.environ["WRONG"], os.environ["QUERY"])
            return "ok"
    """
    row = {"amount": 19.5, "day": "2027-03-09", "note": {"by": "agent"}}
    cases = [
        case("typed", expect=sql("select * from refunds where note::text like '%agent%'", [row])),
        case("twice", expect=sql("select count(*) from refunds", [[2]])),
        case("writes", expect=sql("delete from refunds returning 1", [[1]])),
        *(case(name, expect=sql("select 1", [[1]], name)) for name in ("WRONG", "QUERY", "LATE")),
    ]
    project.suite(cases, code, defaults={"given": HOOKS})
    wrong = postgres.replace(PASSWORD, "wrong%2dguess")
    in_query = postgres.replace(f":{PASSWORD}", "") + "?password=query-guess"
    result = project.run(env={"DB": postgres, "WRONG": wrong, "QUERY": in_query})
    errors = {name: ["error"] for name in ("writes", "WRONG", "QUERY", "LATE")}
    assert result.outcomes() == {"typed": ["pass"], "twice": ["fail"], **errors}, result.err
    assert "tester:[redacted:DB_PASSWORD]@" in result.trial("typed")["log"]
    for secret in (PASSWORD, "guess", "late%zz"):
        assert secret not in result.text
        assert secret.encode() not in project.stored_bytes()
