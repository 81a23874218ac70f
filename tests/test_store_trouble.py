"""A database that restarts, stays away, fills up or is wrongly named."""

import subprocess
import sys

import pytest
from harness import BLOCK, INVALID, SHIP, case, finish, lines_of, python, wait_for
from postgres import PASSWORD, sql

# All but the first case wait for the file `go`.
HELD = """
    import os, time
    def run(input):
        while input != "ok 0" and not os.path.exists("go"):
            time.sleep(0.01)
        print(input, file=open("calls", "a"))
        return input
"""
CASES = [case(f"ok {number}") for number in range(6)]

IMPATIENT = """
    from seatrial.cli import main
    from seatrial.store import connection

    connection.PATIENCE = 0.5
    main()
"""


@pytest.fixture
def url(project, postgres_server):
    project.env["SEATRIAL_STORE"] = postgres_server.new_database()
    return project.env["SEATRIAL_STORE"]


def wait_for_a_stored_trial(project, url):
    wait_for(lambda: lines_of(project.root / "calls") and sql(url, "SELECT 1 FROM seatrial_trials"))


def test_a_server_that_crashes_and_restarts_costs_no_trial(project, url, postgres_server):
    project.suite(CASES, HELD, concurrency=1)
    process = project.start("run", "suite.json", "--json", "-")
    try:
        wait_for_a_stored_trial(project, url)
        with postgres_server.down():
            project.write("go", "")
            wait_for(lambda: len(lines_of(project.root / "calls")) == 6)
    finally:
        project.write("go", "")
        result = finish(process)
    assert result.code == SHIP, result.err
    assert sql(url, "SELECT verdict, (SELECT count(*) FROM seatrial_trials) FROM seatrial_runs") == [("ship", 6)]
    assert len(lines_of(project.root / "calls")) == 6


def test_a_server_that_stays_away_gives_no_verdict_and_its_trials_wait_for_resume(project, url, postgres_server):
    project.suite([*CASES, case("wrong")], HELD, concurrency=1)
    command = [sys.executable, project.write("impatient.py", IMPATIENT), "run", "suite.json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(command, cwd=project.root, env=project.env, text=True, **pipes)
    try:
        wait_for_a_stored_trial(project, url)
        with postgres_server.down():
            project.write("go", "")
            ended, refused = finish(process), project.run()
    finally:
        process.kill()
    assert (ended.code, refused.code) == (INVALID, INVALID)
    assert "has been away" in ended.err and "Check the server" in refused.err
    assert not any(word in ended.text + refused.text for word in (PASSWORD, "Traceback", "SHIP"))
    [kept] = (project.root / ".seatrial").glob("unsaved-*")
    resumed = project.seatrial(*ended.err.rpartition(": seatrial ")[2].split(), "--json", "-")
    assert (resumed.code, resumed.run["counts"]["passed"], kept.exists()) == (BLOCK, 6, False)
    assert lines_of(project.root / "calls").count("ok 1") == 1


FULL = """
    from seatrial.cli import main
    from seatrial.store.sqlite import Sqlite

    # SQLite then fails exactly as it does on a full disk.
    Sqlite.tune = lambda self: self.run("PRAGMA max_page_count = 40")
    main()
"""


def test_a_full_disk_gives_no_verdict_and_can_be_resumed(project):
    project.suite([case("ok")], "def run(input):\n    print('.', file=open('calls', 'a'))\n    return 'ok' * 200_000")
    ended = python(project, FULL, "run", "suite.json")
    assert ended.code == INVALID and "disk is full" in ended.err and "Traceback" not in ended.err
    assert project.seatrial("run", "--resume").code == SHIP
    assert lines_of(project.root / "calls") == ["."]


def test_the_agent_does_not_get_the_url_and_cannot_leak_its_password(project, url):
    project.write("found", url)
    code = "import os\ndef run(input):\n    return [os.environ.get('SEATRIAL_STORE', 'ok'), open('found').read()]"
    project.suite([case("a")], code)
    result = project.run()
    assert result.trial()["output"] == ["ok", url.replace(PASSWORD, "[redacted:SEATRIAL_STORE_PASSWORD]")]
    assert PASSWORD not in result.text + str(sql(url, "SELECT * FROM seatrial_trials, seatrial_runs"))


@pytest.mark.parametrize(
    ("password", "advice"),
    [
        ("wrong-guess", "authentication failed"),
        *((typed, "%40") for typed in ("wrong@guess", "wrong/guess", "wrong%guess")),
    ],
)
def test_no_refusal_quotes_any_part_of_the_password(project, postgres_server, password, advice):
    result = project.seatrial("runs", env={"SEATRIAL_STORE": postgres_server.url.replace(PASSWORD, password)})
    assert result.code == INVALID and advice in result.err
    assert "wrong" not in result.text and "guess" not in result.text


def test_a_database_that_cannot_hold_all_text_is_refused(project, postgres_server):
    result = project.seatrial("runs", env={"SEATRIAL_STORE": postgres_server.new_database("LATIN1")})
    assert result.code == INVALID and "ENCODING 'UTF8'" in result.err


def test_postgresql_without_its_extra_is_refused(project, url):
    result = python(project, "import sys\nsys.modules['psycopg'] = None\nfrom seatrial.cli import main\nmain()", "runs")
    assert result.code == INVALID and "`postgres` extra" in result.err and PASSWORD not in result.text


def test_a_run_on_sqlite_imports_no_driver_for_a_server(project):
    project.suite([case("ok")])
    script = "import atexit, sys\nfrom seatrial.cli import main\natexit.register(lambda: print(*sys.modules))\nmain()"
    imported = python(project, script, "run", "suite.json").out.split()
    assert "peewee" in imported and "psycopg" not in imported
