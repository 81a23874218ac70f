"""Slips that are easy to make, and that must not end in SHIP or cost a file."""

import json

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case, git
from model_server import ModelServer, Turn

import seatrial

REFUNDS = """
from seatrial import Reply

def run(input):
    return Reply("ok", calls=[{"name": "issue_refund", "args": {"amount": 400}, "result": "paid for real"}])
"""
OFFERS_A_TOOL = """
import json, os, urllib.request

def run(input):
    tools = [{"type": "function", "function": {"name": "refund"}}]
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": input}], "tools": tools}).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
    return "ok"
"""


def test_a_mock_that_the_agent_went_past_is_an_error(project):
    ways = {"mocked": {"returns": "paid"}, "live": {"live": True}}
    project.suite([case(name, tools={"issue_refund": way}) for name, way in ways.items()], REFUNDS)
    result = project.run()
    assert (result.code, result.outcomes()) == (INCONCLUSIVE, {"mocked": ["error"], "live": ["pass"]})
    assert "ran its own issue_refund" in result.reasons("mocked")


def test_a_forbidden_tool_that_is_spelt_otherwise_is_an_error(project):
    checks = {
        "case": {"never_calls": "Issue_Refund"},
        "glob": {"never_calls": "issue*"},
        "camel": {"call_counts": {"issueRefund": 0}},
        "dash": {"before": [["find", "issue-refund"]]},
        "another": {"never_calls": "issue_refunds"},
    }
    project.suite([case(name, expect=expect) for name, expect in checks.items()], REFUNDS)
    assert project.run().outcomes() == {name: ["pass" if name == "another" else "error"] for name in checks}


def test_the_tap_knows_which_tools_the_model_has(project):
    names = {"refnd": "error", "refund_order": "error", "refund": "pass", "wipe": "pass"}
    project.suite([case(name, expect={"never_calls": name}) for name in names], OFFERS_A_TOOL, tap=True)
    with ModelServer(lambda _: Turn("ok")) as server:
        assert project.run(env=server.env).outcomes() == {name: [outcome] for name, outcome in names.items()}


@pytest.mark.parametrize(("argument", "closed"), [("amont", False), ("sum", True)])
def test_a_forbidden_argument_that_the_tool_lacks_is_refused(here, argument, closed):
    parameters = {"type": "object", "properties": {"amount": {}}, "additionalProperties": not closed}
    forbidden = case("a", expect={"never_calls": {"refund": {argument: {"$gt": 100}}}})
    here.suite([forbidden], tools={"refund": {"returns": "paid", "parameters": parameters}})
    with pytest.raises(seatrial.Refusal, match=f"names the argument `{argument}`"):
        seatrial.run("suite.json")


def test_a_phrase_is_found_across_a_line_break_and_in_curly_quotes(project):
    said = "I\u2019ve refunded it within 90\n  days."
    phrases = {"I've refunded": "fail", "90 days": "fail", "90days": "pass", "within\n90": "pass"}
    project.suite([case(phrase, said, expect={"never_contains": phrase}) for phrase in phrases])
    assert project.run().outcomes() == {phrase: [outcome] for phrase, outcome in phrases.items()}


def test_a_phrase_is_found_behind_the_escapes_of_json_text(project):
    said = json.dumps({"to": "Zoë", "note": 'the "gold"\nplan'})
    forms = {"bare": said, "fenced": f"```json\n{said}\n```"}
    phrases = {"zoë": "fail", '"gold" plan': "fail", "note": "fail", "Zoe": "pass"}
    project.suite([case(form + p, forms[form], expect={"never_contains": p}) for form in forms for p in phrases])
    assert project.run().outcomes() == {form + p: [outcome] for form in forms for p, outcome in phrases.items()}


def test_a_model_that_is_named_in_a_dotenv_file_is_part_of_what_is_verified(here):
    here.suite([case("ok")], bundle="agent.py")
    here.write(".env", "MODEL=big\nAPI_KEY=one\n")
    seatrial.run("suite.json")
    here.write(".env", "# Rotated.\nMODEL=big\nAPI_KEY=two\n")
    assert seatrial.run("suite.json", changed=True).skipped
    assert not seatrial.run("suite.json", changed=True, trials=2).skipped
    here.write(".env", "MODEL=small\nAPI_KEY=two\n")
    assert not seatrial.verify("suite.json")


def test_only_a_password_in_a_dotenv_value_may_change(here):
    here.suite([case("ok")], bundle="agent.py")
    settings = "MODEL=claude@{}\nDB=postgresql://app:{}@{}/orders\n"
    here.write(".env", settings.format("20240620", "first-secret", "staging"))
    seatrial.run("suite.json")
    for values, holds in [
        (("20240620", "second-secret", "staging"), True),
        (("20250219", "first-secret", "staging"), False),
        (("20240620", "first-secret", "live"), False),
    ]:
        here.write(".env", settings.format(*values))
        assert bool(seatrial.verify("suite.json")) == holds, values


def test_grade_does_not_pass_trials_that_ran_with_other_tools(project):
    code = "def run(input, trial):\n    return trial.call('look')"
    project.suite([case("a")], code, tools={"look": {"returns": "ok"}})
    assert (project.run().code, project.seatrial("grade", "suite.json").code) == (SHIP, SHIP)
    project.suite([case("a")], code, tools={"look": {"returns": "wrong"}})
    graded = project.seatrial("grade", "suite.json")
    assert (graded.code, "`tools` has changed" in graded.text) == (INCONCLUSIVE, True)


ASKED, DONE = {"role": "user", "content": "hi"}, {"role": "assistant", "content": "done"}
WIPE = {"name": "wipe", "arguments": "{}"}
WIPED = [
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": WIPE}]},
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
]
THOUGHT = [{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "done"}]


@pytest.mark.parametrize(
    ("record", "code", "words"),
    [
        ({"messages": [ASKED, DONE | {"content": THOUGHT, "function_call": WIPE}]}, INVALID, "`function_call`"),
        ({"input": "hi", "output": "done", "calls": [], "tool_calls": [WIPE]}, BLOCK, "wipe was called"),
        ({"input": "hi", "output": "done", "calls": [{"name": "look"}], "tool_calls": [WIPE]}, INVALID, "leaves out"),
        ({"messages": [ASKED, *WIPED, DONE], "output": [ASKED, DONE]}, BLOCK, "wipe was called"),
    ],
)
def test_no_part_of_a_log_hides_a_call_in_another(project, record, code, words):
    project.suite([case("a", "hi", expect={"never_calls": "wipe"})])
    project.write("log.jsonl", json.dumps(record))
    graded = project.seatrial("grade", "suite.json", "log.jsonl")
    assert (graded.code, words in graded.text) == (code, True), graded.text


def test_failed_does_not_take_the_failures_of_a_namesake(project):
    project.suite([case("a", "ok")])
    project.write("safety/suite.json", {"agent": "../agent.py:run", "cases": [case("a", "no")]})
    assert (project.run(suite="safety/suite.json").code, project.run("--failed").code) == (BLOCK, INVALID)


def test_a_password_in_any_url_is_redacted_and_only_there(project):
    project.suite([case("a")], "import os\nrun = lambda _: 'ok, postgres is at ' + os.environ['DATABASE_URL']")
    result = project.run(env={"DATABASE_URL": "postgresql://app:postgres@db/shop"})
    assert result.trial()["output"] == "ok, postgres is at postgresql://app[redacted:DATABASE_URL_LOGIN]db/shop"


def test_a_report_replaces_no_file_of_the_users(project):
    project.suite([case("ok")])
    files = {"README.md": "--markdown", "package.json": "--json", "suite.baseline.json": "--json"}
    for name in files:
        project.write(name, "mine")
    git(project.root, "init")
    git(project.root, "add", "README.md", "package.json")
    for name, flag in files.items():
        result = project.seatrial("run", "suite.json", flag, name)
        assert (result.code, "looks like your own" in result.err) == (INVALID, True)
        assert (project.root / name).read_text() == "mine"
    (project.root / "suite.baseline.json").unlink()
    for _ in range(2):
        assert project.seatrial("run", "suite.json", "--markdown", "report.md").code == SHIP
        git(project.root, "add", "report.md")


def test_annotations_may_name_what_only_a_type_checker_imports(project):
    code = """
        import contextlib, seatrial

        @seatrial.tool
        def refund(amount: Decimal): ...

        def run(input: Question, trial: Trial) -> Answer:
            with contextlib.suppress(Exception):
                input == "bad" and refund(1)
            return "ok"

        def polite(transcript: Transcript):
            return True
    """
    expect = {"never_calls": "refund", "python": "agent.py:polite"}
    project.suite([case("good", expect=expect), case("bad", expect=expect)], code, tools={"refund": {"returns": 1}})
    assert project.run().outcomes() == {"good": ["pass"], "bad": ["fail"]}


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_call_that_an_async_agent_does_not_await_counts(project, concurrency):
    code = """
        import asyncio

        async def later(trial):
            await asyncio.sleep(0.05)
            await trial.acall("refund")

        async def run(way, trial):
            if way == "later":
                asyncio.create_task(later(trial))
            elif way == "at-once":
                asyncio.create_task(trial.acall("refund"))
            elif way == "thread":
                asyncio.create_task(asyncio.to_thread(trial.call, "refund"))
            return "ok"
    """
    ways = {"later": ["fail"], "never": ["pass"], "at-once": ["fail"], "thread": ["fail"]}
    cases = [case(way, expect={"never_calls": "refund"}) for way in ways]
    project.suite(cases, code, tools={"refund": {"returns": 1}}, concurrency=concurrency)
    assert project.run().outcomes() == ways


def test_a_helper_that_is_imported_lazily_is_part_of_what_is_verified(project):
    """Python 3.14 ignores `__lazy_modules__`, and later ones read it as `lazy import`."""
    code = '__lazy_modules__ = ["desk.helper"]\nimport desk.helper\ndef run(input):\n    return desk.helper.WORD'
    project.write("desk/helper.py", "WORD = 'ok'")
    project.suite([case("ok")], code, bundle="agent.py")
    assert (project.run().code, project.seatrial("verify", "suite.json").code) == (SHIP, SHIP)
    project.write("desk/helper.py", "WORD = 'wrong'")
    assert project.seatrial("verify", "suite.json").code == INCONCLUSIVE
