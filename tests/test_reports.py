"""What a person reads on a terminal or in a CI log, and what a script reads as JSON."""

import contextlib
import json
import os
import pty
import re
import select

import pytest
from harness import BLOCK, INVALID, SHIP, case, finish, wait_for

BILLING = """
    from seatrial import Reply

    def run(input, trial):
        print("noise")
        trial.state["vat_rate"] = None
        calls = [{"name": "search_customer", "args": {"name": "Nordlicht"}}]
        if input == "vat" or trial.index == 1:
            calls.append({"name": "create_invoice", "args": {"amount": 800}})
        return Reply("ok", calls=calls, usage={"input_tokens": 10, "output_tokens": 5, "cost": 0.01})
"""
CASES = [
    case("plain"),
    case("ambiguous", expect={"never_calls": "create_invoice"}),
    case("vat", expect={"state": {"vat_rate": 19}}),
]


def test_the_summary_leads_to_the_cause_and_ends_on_the_next_step(project):
    project.suite(CASES, BILLING, trials=3, name="billing")
    result = project.seatrial("run", "suite.json")
    lines = result.out.splitlines()
    assert result.code == BLOCK and "noise" not in result.text
    assert re.match(r"billing · 3 cases × 3 trials · .*s · \$0\.09", lines[0])
    at = next(number for number, line in enumerate(lines) if line.startswith("✗"))
    assert re.fullmatch(r"✗ vat +0/3 +state: vat_rate is null, expected 19", lines[at])
    assert lines[at + 1] == '    search_customer(name="Nordlicht") → create_invoice(amount=800)'
    assert re.search(r"^~ ambiguous +2/3 +never_calls: create_invoice", result.out, re.MULTILINE)
    assert sum(line.startswith("✗") for line in lines) == 1
    assert "cases passed 1/3 · pass rate 56% (5/9) · pass^3 33% · p90 " in result.out
    assert lines[-2].startswith("BLOCK  ")
    step = project.seatrial(*lines[-1].removeprefix("Next: seatrial ").split())
    assert step.code == 0 and "create_invoice" in step.out and "noise" in step.out


def test_errors_skips_and_known_failures_are_in_sight(project):
    cases = [
        case("ok"),
        case("unseen", expect={"never_calls": "x"}),
        case("later", skip="no data yet"),
        case("bug", known_failure="ticket 7"),
        case("mended", "ok", known_failure="ticket 8"),
    ]
    project.suite(cases)
    out = project.seatrial("run", "suite.json").out
    for text in ("! unseen", "(1/2) · 1 error", "skipped: no data yet", "known failure: ticket 7", "now passes"):
        assert text in out
    assert out.splitlines()[-2].startswith("INCONCLUSIVE  ")


def test_many_failures_make_a_short_summary(project):
    project.suite([case(f"c{number}", "no " * 1000) for number in range(200)])
    out = project.seatrial("run", "suite.json").out
    assert "180 more cases" in out and len(out) < 10_000


def test_the_json_report_has_the_promised_fields(project):
    project.suite(CASES, BILLING, trials=3, name="billing")
    result = project.run("--threshold", "90%")
    run = result.run
    assert (result.report["format"], result.report["verdict"]) == (1, "block")
    assert (run["suite"], run["mode"], run["verdict"]) == ("billing", "real", "block")
    expected = {"cases_passed": 1 / 3, "pass_rate": 5 / 9, "pass^1": 5 / 9, "pass^2": 4 / 9, "pass^3": 1 / 3}
    assert {name: run["metrics"][name] for name in expected} == pytest.approx(expected)
    [clause] = run["clauses"]
    assert (clause["text"], clause["holds"], clause["value"]) == ("cases_passed at least 90%", False, 1 / 3)
    counts = [(found["id"], found["passed"], found["failed"], found["errors"]) for found in run["cases"]]
    assert counts == [("plain", 3, 0, 0), ("ambiguous", 2, 1, 0), ("vat", 0, 3, 0)]
    trial = result.trial("ambiguous", 1)
    assert (trial["index"], trial["outcome"], trial["output"]) == (1, "fail", "ok")
    assert (trial["calls"][1]["name"], trial["calls"][1]["args"]) == ("create_invoice", {"amount": 800})
    [check] = trial["checks"]
    assert (check["check"], check["outcome"]) == ("never_calls", "fail") and "create_invoice" in check["reason"]
    assert "BLOCK" in result.err


def test_json_to_a_file_leaves_the_summary_on_stdout(project):
    project.suite([case("ok")])
    result = project.seatrial("run", "suite.json", "--json", "out/report.json")
    assert result.out.splitlines()[-1].startswith("SHIP")
    assert json.loads((project.root / "out/report.json").read_text())["verdict"] == "ship"


def test_a_run_with_no_verdict_leaves_no_earlier_ship_behind(project):
    project.suite([case("ok")])
    assert project.seatrial("run", "suite.json", "--json", "report.json").code == SHIP
    project.write("agent.py", "broken(")
    assert project.seatrial("run", "suite.json", "--json", "report.json").code == INVALID
    assert not (project.root / "report.json").exists()


@pytest.mark.parametrize("destination", [".", "agent.py/report.json", "evals/a.yaml", "suite.json"])
def test_a_report_that_cannot_or_must_not_be_written_is_refused_before_the_run(project, destination):
    project.suite([case("ok")])
    project.write("evals/a.yaml", "agent: ../agent.py:run")
    result = project.seatrial("run", "suite.json", "--json", destination)
    assert result.code == INVALID and "cannot write the report" in result.err
    assert not (project.root / ".seatrial").exists()


def test_several_suites_end_on_the_worst_verdict(project):
    project.suite([case("ok")])
    for name, found in (("a", case("wrong")), ("b", case("x", expect={"never_calls": "x"})), ("c", case("ok"))):
        project.write(f"evals/{name}.yaml", {"agent": "../agent.py:run", "cases": [found]})
    result = project.seatrial("run", "--json", "-")
    assert [run["verdict"] for run in result.report["runs"]] == ["block", "inconclusive", "ship"]
    assert (result.code, result.report["verdict"]) == (BLOCK, "block")
    assert result.err.splitlines()[-1].startswith("BLOCK")


@pytest.mark.parametrize("flags", [[], ["--json", "-"]])
def test_the_exit_code_survives_a_reader_that_leaves(project, flags):
    project.suite([case("ok")])
    reader, writer = os.pipe()
    os.close(reader)
    process = project.start("run", "suite.json", *flags, stdout=writer)
    os.close(writer)
    result = finish(process)
    assert result.code == SHIP and "Error" not in result.err


HOSTILE = "<b>|\x1b[2J\0[red]=1+1\r\n::error::x\n##[error]y"
PARROT = "def run(input):\n    print(input)\n    raise ValueError(input)"


def test_hostile_text_is_literal(project):
    project.suite([case("id", HOSTILE, why=HOSTILE), case(HOSTILE, "x")], PARROT, name=HOSTILE)
    for command in (["run", "suite.json"], ["show", "id"], ["runs"]):
        out = project.seatrial(*command).out
        assert r"<b>|\x1b[2J\x00[red]=1+1" in out
        assert not re.search(r"[\x00-\x09\x0b-\x1f]|^\s*(::|##\[)", out, re.MULTILINE)


@pytest.mark.parametrize("command", [["run", "suite.json", "--json", "-"], ["show", "id"], ["show", "::error::"]])
def test_hostile_text_is_no_command_to_a_ci_runner(project, command):
    project.suite([case("id", HOSTILE)], PARROT, name="::error::name")
    project.run()
    result = project.seatrial(*command, env={"GITHUB_ACTIONS": "true"})
    assert "::error::" in result.text
    heeded = re.sub(r"(?ms)^::stop-commands::(\w+)\n.*?^::\1::\n", "", result.text)
    assert not re.search(r"^\s*::|##\[", heeded, re.MULTILINE)
    if "--json" in command:
        assert result.trial()["input"] == HOSTILE


@pytest.mark.parametrize("env", [{"PYTHONIOENCODING": "ascii"}, {"LC_ALL": "C", "PYTHONUTF8": "0"}])
def test_a_console_that_is_not_utf_8(project, env):
    project.suite([case("ship-🚢")], PARROT)
    result = project.run(env=env)
    assert result.code == BLOCK and result.err.isascii() and r"x ship-\U0001f6a2" in result.err
    assert result.trial()["log"].startswith("ship-🚢\n")


GATED = """
    import os, time

    def run(input):
        while input == "slow" and not os.path.exists("go"):
            time.sleep(0.01)
        return "ok"
"""


def watch(project, reader, writer, env):
    """What the run prints, holding its last trial back until the progress has shown the first."""
    project.suite([case("quick"), case("slow")], GATED, concurrency=1, name="[red]suite")
    process = project.start("run", "suite.json", stdout=writer, stderr=writer, env=env)
    os.close(writer)
    seen = bytearray()

    def has(text):
        with contextlib.suppress(OSError):  # A pty reports its end as an error.
            while select.select([reader], [], [], 0)[0] and (data := os.read(reader, 65536)):
                seen.extend(data)
        return text in seen

    try:
        wait_for(lambda: has(b"1/2 trials"))
        project.write("go", "")
        wait_for(lambda: has(b"2 of 2 cases passed"))
    finally:
        project.write("go", "")
        code = finish(process).code
        os.close(reader)
    assert code == SHIP
    return seen.decode()


def test_a_terminal_gets_a_live_bar_and_its_cursor_back(project):
    text = watch(project, *pty.openpty(), {"TERM": "xterm", "COLUMNS": "100"})
    bar, _, summary = text.rpartition("\x1b[?25h")
    assert "━" in bar and "[red]suite" in bar
    assert "\x1b[1mSHIP" in summary and "\x1b[?25l" not in summary


def test_a_log_gets_plain_lines(project):
    text = watch(project, *os.pipe(), {})
    assert re.search(r"^\[red\]suite · run \w+ · 1/2 trials · 0 failed · 0 errored", text, re.MULTILINE)
    assert "\x1b" not in text and "\r" not in text
