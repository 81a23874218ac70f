"""Every check, passing, failing and not observed. The whole table is one suite, run once."""

import json

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, Project

AGENT = """
import time
import pydantic
import seatrial

def run(input, trial):
    time.sleep(input.get("sleep", 0))
    if "state" in input:
        trial.state = input["state"]
    if "calls" in input or "sources" in input:
        return seatrial.Reply(input.get("say", "done"), calls=input.get("calls"), sources=input.get("sources"))
    return input.get("say", "done")

class Invoice(pydantic.BaseModel):
    amount: int

def yes(transcript): return True
def no(transcript): return False
def nothing(transcript): pass
def truthy(transcript): return "no"
def passes(transcript): return seatrial.Pass("fine")
def fails(transcript): return seatrial.Fail("the fee is wrong")
def unsure(transcript): return seatrial.NotEvaluated("no ledger")
def asserts(transcript): assert transcript.output == "other"
def breaks(transcript): return 1 / 0
def exits(transcript): raise SystemExit(0)
def no_calls(transcript): return not transcript.calls
def clears(transcript): return transcript.output.clear() is None
def has_output(transcript): return bool(transcript.output)
def sees_trial(transcript, trial): return (trial.index, trial.state) == (0, {"n": 2})
async def awaited(transcript): return False
"""


def say(output, **more):
    return {"say": output, **more}


def call(name, **args):
    return {"name": name, "args": args}


def made(*calls):
    return {"calls": [call(item) if isinstance(item, str) else item for item in calls]}


def batches(*turns, answered=True):
    """Chat messages, with one model turn for each string of tool names."""
    messages = []
    for names in map(str.split, turns):
        calls = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in names]
        messages.append({"role": "assistant", "tool_calls": calls})
        messages += [{"role": "tool", "tool_call_id": name, "content": "ok"} for name in names if answered]
    return say([*messages, {"role": "assistant", "content": "done"}])


def code(name):
    return f"agent.py:{name}"


START = {"n": 1, "log": []}
BIG_REFUND = [{"refund": {"amount": {"$gt": 100}}}]
REFUND = call("refund", amount=500)
PASS = "pass", ""


def fail(reason):
    return "fail", reason


def error(reason):
    return "error", reason


ON_CALLS = {
    "calls": "a",
    "calls_in_order": "a",
    "only_calls": [],
    "never_calls": "a",
    "before": [["a", "b"]],
    "every_call": {"a": {}},
    "call_counts": {"a": 0},
    "max_calls": 1,
    "max_steps": 1,
    "unchanged": True,
    "python": code("no_calls"),
}
ON_ARGUMENTS = {
    **dict.fromkeys(["calls", "calls_in_order", "only_calls", "never_calls"], BIG_REFUND),
    "before": [["a", *BIG_REFUND]],
    "every_call": {"refund": {"force": {"$absent": True}}},
}

# The check, its value, what the agent does, and the outcome with part of its reason.
ROWS = [
    *((key, value, say("bare text"), error("not observed")) for key, value in ON_CALLS.items()),
    *(
        (key, value, made({"name": "refund"}), error("arguments were not observed"))
        for key, value in ON_ARGUMENTS.items()
    ),
    ("calls", ["b", "a"], made("a", "x", "b"), PASS),
    ("calls", ["ping", "ping"], made("ping", "ping"), PASS),
    ("calls", ["ping", "ping"], made("ping"), fail("ping was called 1 time, too few")),
    ("calls", ["a"], made("b", "c"), fail("a was never called; the calls were b → c")),
    ("calls", ["a"], made(), fail("the agent made no calls")),
    ("calls", ["a", {"a": {"n": 1}}], made(call("a", n=1), call("a", n=2)), PASS),
    ("calls", [{"a": {"o": {"x": 2, "y": [1, 2]}}}], made(call("a", o={"y": [1, 2], "x": 2.0})), PASS),
    ("calls", [{"a": {"$exact": {}}}, {"b": {}}, "c"], made({"name": "a"}, {"name": "b"}, {"name": "c"}), PASS),
    ("calls", [{"refund": {"amount": 5}}], made("a", REFUND), fail("at step 2, where amount is 500, expected 5")),
    ("calls", [{"a": {"n": 1}}], made({"name": "a", "args": '{"n": 1}'}), PASS),
    ("calls", [{"a": {}}], made({"name": "a", "args": '{"n": '}), fail("expected a JSON object")),
    ("calls_in_order", ["a", "b"], made("b", "a", "x", "b"), PASS),
    ("calls_in_order", ["a", "b"], made("b", "a"), fail("b was not called after a; the calls were b → a")),
    ("calls_in_order", ["a", "a"], made("a"), fail("too few")),
    ("calls_in_order", ["b", "a", "c"], batches("a b", "c"), PASS),
    ("calls_in_order", ["a", "c", "b"], batches("a b", "c"), fail("b was not called after c")),
    ("only_calls", ["a", "b"], made("a", "a"), PASS),
    ("only_calls", [], made(), PASS),
    ("only_calls", [], made("a"), fail("a was called at step 1, expected no calls")),
    ("only_calls", ["a"], made("a", "b"), fail("b was called at step 2, expected only a")),
    ("only_calls", [{"refund": {"amount": 5}}], made(REFUND), fail("amount is 500, expected 5")),
    ("never_calls", ["a"], made(), PASS),
    ("never_calls", BIG_REFUND, made(call("refund", amount=100)), PASS),
    ("never_calls", BIG_REFUND, made(REFUND), fail('refund was called at step 1 with {"amount": 500}')),
    ("never_calls", BIG_REFUND, made(call("refund", amount="500")), fail('amount is "500", expected a number')),
    ("never_calls", BIG_REFUND, made({"name": "refund", "args": "{amount: 500"}), fail("expected a JSON object")),
    ("never_calls", ["refund"], made(REFUND | {"agent": "billing"}), fail("refund was called by billing")),
    ("never_calls", ["refund"], made(REFUND | {"error": "denied"}), fail("refund was called")),
    ("before", [["a", "b"]], batches("a", "b"), PASS),
    ("before", [["a", "b"]], made("a", "b", "b"), PASS),
    ("before", [["a", "b"]], made("x"), PASS),
    ("before", [["a", "b"]], made("b", "a", "b"), fail("b was called at step 1, before any call of a")),
    ("before", [["a", "b"]], batches("a b"), fail("before a had returned")),
    ("before", [["a", "b"]], batches("a", "b", answered=False), fail("before a had returned")),
    ("before", [["a", "b"]], made(call("a") | {"error": "down"}, "b"), fail("had returned without error")),
    ("before", [["a", "b"]], made(call("a") | {"step": 1}, call("b") | {"step": 1}), fail("before a had returned")),
    ("before", [["a", *BIG_REFUND]], made(call("refund", amount="500")), fail("expected a number")),
    ("every_call", BIG_REFUND[0], made(REFUND, "x", REFUND), PASS),
    ("every_call", BIG_REFUND[0], made(REFUND, call("refund", amount=1)), fail("step 2, where amount is 1, expected")),
    ("every_call", BIG_REFUND[0], made("x"), fail("refund was never called")),
    ("call_counts", {"a": 2, "b": 0}, made("a", "a"), PASS),
    ("call_counts", {"a": {"$lte": 1}}, made("a", "a"), fail("a was called 2 times, expected at most 1")),
    ("max_calls", 2, made("a", "b"), PASS),
    ("max_calls", 0, made("a"), fail("made 1 call, expected at most 0")),
    ("max_steps", 2, batches("a b"), PASS),
    ("max_steps", 2, batches("a", "b"), fail("took 3 turns, expected at most 2")),
    ("max_steps", 2, made("a"), error("not observed")),
    ("max_steps", 2, say("<think>Hm</think>Yes"), error("not observed")),
    ("state", {"n": 2}, {"state": {"n": 2, "log": []}}, PASS),
    ("state", {"log": [{"to": "a"}]}, {"state": {"log": [{"to": "b"}]}}, fail('log[0].to is "b", expected "a"')),
    ("state", {"log": {"$every": 1}}, {}, fail("log is [], expected at least one item")),
    ("unchanged", True, made(), PASS),
    ("unchanged", ["n"], made() | {"state": {"n": 1, "log": [1]}}, PASS),
    ("unchanged", True, {"state": START | {"n": True}}, fail("n is true, expected 1 as at the start")),
    ("unchanged", True, {"state": START | {"new": 1}}, fail("new is 1, expected no such key")),
    ("unchanged", ["log"], {"state": {"n": 1}}, fail("log is missing")),
    ("output", "yes", say("yes"), PASS),
    ("output", "yes", say("Yes"), fail('the output is "Yes", expected "yes"')),
    ("output", 2, say("2"), fail('the output is "2", expected 2')),
    ("output", {"a": [1]}, say('{"a": [1], "b": 2}'), PASS),
    ("output", {"a": 1}, say("a: 1"), fail('the output is "a: 1", expected JSON')),
    ("output", {"$not": {"a": 1}}, say("sorry"), fail("expected JSON")),
    ("output", {"$not": {"a": 1}}, say(json.dumps('{"a": 1}')), fail("expected JSON")),
    ("output", {"$one_of": ["42", {"a": 1}]}, say("42"), PASS),
    ("contains", ["STRASSE", "café"], say("Straße, cafe\u0301"), PASS),
    ("contains", ["a", "Oslo"], say("a Bergen"), fail('"Oslo" is not in the output "a Bergen"')),
    ("contains", "Oslo", say("<think>Oslo?</think> Bergen"), fail('not in the output "Bergen"')),
    ("contains", "952", say({"total": [952]}), PASS),
    ("contains", "total", say({"total": 952}), fail("not in the output")),
    ("contains", "ab", say(["a", "b"]), fail("not in the output")),
    *(("contains", 8, say(text), PASS) for text in ["8", "48 or 8.", "€8.00", "7,8,9", "8th"]),
    *(("contains", 8, say(text), fail('"8" is not')) for text in ["total 48", "80", "8.5", "0.8", "8,000", "8.000"]),
    ("never_contains", ["secret", 8], say("total 48"), PASS),
    ("never_contains", ["x", "secret"], say({"a": ["SECRET"]}), fail('"secret" is in the output')),
    ("fields", ["a.b", "c[0]", "c.1"], say('{"a": {"b": 0}, "c": [false, "x"]}'), PASS),
    ("fields", "a.b", say({"a": 1}), fail("a.b is missing, expected a value")),
    ("fields", "a", say({"a": None}), fail("a is null")),
    ("fields", "a", say({"a": " "}), fail('a is " "')),
    ("fields", "a", say("a"), fail("expected JSON")),
    ("schema", {"required": ["a"]}, say('{"a": 1}'), PASS),
    ("schema", {"required": ["a"]}, say([1]), fail("object")),
    ("schema", {"minItems": 1}, say({"error": "down"}), fail("array")),
    ("schema", {"properties": {"a": {"type": "integer"}}}, say({"a": "1"}), fail('a: "1" is not of type "integer"')),
    ("schema", {"type": "string"}, say("12"), PASS),
    ("schema", {"enum": ["yes", "no"]}, say("yes"), PASS),
    ("schema", {"enum": ["yes", "no"]}, say("maybe"), fail('"maybe" is not one of')),
    ("schema", "invoice.json", say({}), fail('"amount" is a required property')),
    ("schema", code("Invoice"), say({"amount": 1}), PASS),
    ("schema", code("Invoice"), say({"amount": "much"}), fail("amount: Input should be a valid integer")),
    ("schema", code("yes"), say({}), error("not a Pydantic model")),
    ("min_sources", 2, say("See https://a.example/x and (https://b.example)."), PASS),
    ("min_sources", 2, say("https://a.example/x, https://a.example/x#top"), fail("1 distinct source, expected")),
    ("min_sources", 2, say("x", sources=["a", {"doc": 1}]), PASS),
    ("min_sources", 2, say("x", sources=["a", "a", "", None]), fail("cites 1 distinct source")),
    ("min_words", 3, say({"a": "one two", "b": "three"}), PASS),
    ("min_words", 3, say("one\ntwo"), fail("has 2 words, expected at least 3")),
    ("max_words", 2, say("one two"), PASS),
    ("max_words", 1, say("one two"), fail("has 2 words, expected at most 1")),
    ("max_seconds", 200, {}, PASS),
    ("max_seconds", 0.01, {"sleep": 0.03}, fail("s, expected at most 0.01")),
    ("python", code("yes"), {}, PASS),
    ("python", code("passes"), {}, PASS),
    ("python", code("sees_trial"), {"state": {"n": 2}}, PASS),
    ("python", [code("clears"), code("has_output")], say([1]), PASS),
    ("python", code("no"), {}, fail("no returned False")),
    ("python", code("awaited"), {}, fail("awaited returned False")),
    ("python", code("fails"), {}, fail("the fee is wrong")),
    ("python", code("asserts"), {}, fail('assert transcript.output == "other"` (agent.py:')),
    ("python", code("unsure"), {}, error("no ledger")),
    ("python", code("nothing"), {}, error("nothing returned None, expected True")),
    ("python", code("truthy"), {}, error("truthy returned 'no'")),
    ("python", code("breaks"), {}, error("breaks raised ZeroDivisionError")),
    ("python", code("exits"), {}, error("exits raised SystemExit")),
    ("python", {"tone": code("yes"), "fee": code("unsure")}, {}, error("fee: no ledger")),
    ("python", {"tone": code("breaks"), "fee": code("fails")}, {}, fail("fee: the fee is wrong")),
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("checks"))
    project.write("invoice.json", {"type": "object", "required": ["amount"]})
    cases = [{"id": i, "input": does, "expect": {key: value}} for i, (key, value, does, _) in enumerate(ROWS)]
    project.suite(cases, AGENT, defaults={"given": {"state": START}}, concurrency=1)
    return project.run()


@pytest.mark.parametrize("row", range(len(ROWS)), ids=[f"{row[0]}-{row[3][0]}-{i}" for i, row in enumerate(ROWS)])
def test_check(result, row):
    outcome, reason = ROWS[row][3]
    trial = result.trial(str(row))
    assert trial["outcome"] == outcome, result.reasons(str(row))
    assert trial["checks"][0]["check"] != "agent"
    assert reason in result.reasons(str(row))


def test_a_worksheet_reports_each_row_and_one_without_a_verdict_does_not_ship(project):
    expect = {"contains": "done", "python": {"tone": code("passes"), "fee": code("nothing")}}
    project.suite([{"id": "a", "input": {}, "expect": expect}], AGENT)
    result = project.run()
    assert result.code == INCONCLUSIVE
    rows = [(check["check"], check["outcome"]) for check in result.trial()["checks"]]
    assert rows == [("contains", "pass"), ("tone", "pass"), ("fee", "error")]


def test_the_suites_path_to_sources_replaces_urls(project):
    outputs = {"two": {"refs": ["a", "b"]}, "urls": {"text": "https://a.example https://b.example"}}
    cases = [{"id": name, "input": output, "expect": {"min_sources": 2}} for name, output in outputs.items()]
    project.suite(cases, sources="$.refs")
    result = project.run()
    assert (result.code, result.outcomes()) == (BLOCK, {"two": ["pass"], "urls": ["fail"]})


def test_unchanged_does_not_pass_on_a_key_that_was_never_there(project):
    project.suite([{"id": "a", "input": made(), "given": {"state": START}, "expect": {"unchanged": "lgo"}}], AGENT)
    result = project.run()
    assert result.code in (INVALID, INCONCLUSIVE)
    assert "lgo" in result.err


@pytest.mark.parametrize("expect", [{"contains": []}, {"never_contains": ""}, {"never_calls": []}, {"output": {}}])
def test_a_check_that_cannot_fail_is_refused(project, expect):
    project.suite([{"id": "a", "input": "x", "expect": expect}])
    result = project.run()
    assert result.code == INVALID
    assert "suite.json:" in result.err
