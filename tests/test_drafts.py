"""`promote`, `draft` and `accept`."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import BLOCK, INVALID, SHIP, Result, case
from hypothesis import given
from hypothesis import strategies as st
from model_server import ModelServer, Turn

from seatrial.curate import labels
from seatrial.curate.drafting import drafts, promote
from seatrial.curate.drafting.listing import Listing
from seatrial.curate.drafting.personal import scrubbed
from seatrial.suite.documents import Document
from seatrial.transcript import Call, Transcript

SUITE = """\
# Refunds.
agent: agent.py:run
trials: 1
tools:
  find_order: {returns: {paid: false}}   # the usual
  refund: {returns: done}
cases:
  - id: plain
    input: Refund order 1
    expect: {calls: [refund]}

# The rule.
ship_if: [{metric: pass_rate, at_least: 100%}]
"""
HASTY = """
def run(input, trial):
    trial.call("find_order")
    trial.call("refund")
    return "Refunded"
"""
MENDED = HASTY.replace('trial.call("find_order")', 'if trial.call("find_order")["paid"]: return "Already paid"')
PERSONAL = [
    "Ada.L@corp.test",
    "ada.l@corp.test",
    "(415) 867-5309",
    "4111 1111 1111 1111",
    "sk-proj-Ab12Cd34Ef56Gh78Ij90",
]


def trace():
    def span(number, name, values):
        return {
            "traceId": "ab" * 16,
            "spanId": f"{number:016}",
            "parentSpanId": f"{1:016}" * (number > 1),
            "name": name,
            "startTimeUnixNano": str(number * 10),
            "endTimeUnixNano": str(number * 10 + 5 if number > 1 else 99),
            "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in values.items()],
        }

    def values(kind, input, output, **more):
        return {"openinference.span.kind": kind, "input.value": input, "output.value": output, **more}

    found = json.dumps({"paid": True, "email": PERSONAL[1], "key": PERSONAL[4]})
    spans = [
        span(1, "agent", values("AGENT", f"Refund {PERSONAL[0]}, {PERSONAL[2]}, to {PERSONAL[3]}", "Refunded")),
        span(2, "find_order", values("TOOL", "{}", found, **{"tool.name": "find_order"})),
        span(3, "refund", values("TOOL", "{}", "done", **{"tool.name": "refund"})),
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


@pytest.fixture
def shop(here):
    here.write("agent.py", HASTY)
    here.write("suite.yaml", SUITE)
    here.write("trace.json", trace())
    return here


def answering(project, typed, *args):
    with project.start(*args, stdin=subprocess.PIPE) as process:
        out, err = process.communicate(typed, timeout=120)
    return Result(process.returncode, out, err)


def test_from_a_bad_trace_through_a_block_to_a_ship(shop):
    promoted = shop.seatrial("promote", "suite.yaml", "trace.json", "--reason", "Must not refund a paid order")
    kept = Path("suite.drafts.yaml").read_text()
    assert "person1@example.com" in promoted.out and "person2" not in kept
    assert not [value for value in PERSONAL if value in kept + promoted.text]
    assert list(shop.run(suite="suite.yaml").cases) == ["plain"]
    assert shop.seatrial("accept", "suite.yaml").code == INVALID  # Nobody answered.
    assert Path("suite.yaml").read_text() == SUITE

    accepted = answering(shop, "y\n", "accept", "suite.yaml")
    assert accepted.code == 0 and "never_calls: refund was called" in accepted.out
    head, tail = SUITE.split("\n# The rule")
    text = Path("suite.yaml").read_text()
    assert text.startswith(head) and text.endswith(tail) and not Path("suite.drafts.yaml").exists()
    blocked = shop.run(suite="suite.yaml")
    assert blocked.code == BLOCK and blocked.outcomes() == {"plain": ["pass"], "must-not-refund-a-paid-order": ["fail"]}
    shop.write("agent.py", MENDED)
    assert shop.run(suite="suite.yaml").code == SHIP


def test_a_draft_must_fail_on_its_incident(shop):
    suite = labels.open_suite("suite.yaml")
    draft = promote.promote(suite, promote.from_file("trace.json"), "Wrong", id="d")
    for checks, why in [("", "no check"), ("{contains: Refunded}", "pass on"), ("{unchanged: true}", "proves nothing")]:
        drafts.edit(suite, "d", draft.yaml + f"expect: {checks}" * bool(checks))
        refused = shop.seatrial("accept", "suite.yaml", "d", "--yes")
        assert refused.code == INVALID and why in refused.err
    assert Path("suite.yaml").read_text() == SUITE
    assert not list(Path().glob(".*.yaml"))


def test_a_stored_trial_keeps_its_state_its_checks_and_its_note(here):
    code = "def run(input, trial):\n    trial.state['n'] += 1\n    return 'ok'"
    here.suite(
        [case("a", given={"state": {"n": 1}}, expect={"state": {"n": 3}}), case("b", given={"state": {"n": 0}})], code
    )
    here.run()
    review = labels.Review(suite := labels.open_suite("suite.json"))
    review.add(review.offers(1, cases=["a"])[0], [0], "It counts short")
    assert here.seatrial("promote", "suite.json").code == 0
    [draft] = drafts.read(suite)
    assert (draft.case["why"], draft.case["given"]) == ("It counts short", {"state": {"n": 1}})
    assert here.seatrial("accept", "suite.json", "--yes").code == 0
    assert json.loads(Path("suite.json").read_text())["cases"][-1] == draft.case


@pytest.mark.parametrize(
    ("reason", "expect"),
    [
        ("It paid the refund twice", {"call_counts": {"refund": {"$lte": 1}}}),
        ("called refund without find_order", {"before": [["find_order", "refund"]]}),
        ("should have called find_order", {"calls": ["find_order"]}),
        ('said "90 days" instead of "30 days"', {"never_contains": ["90 days"], "contains": ["30 days"]}),
        ('it claimed "three months"', None),
    ],
)
def test_proposed_checks_and_mocks(shop, reason, expect):
    calls = Call("refund", {"id": 1}, error="timed out"), Call("refund", {"id": 1}, "done")
    bad = promote.Bad(Transcript("Refund", "Within 90 days", observed_calls=calls, origin="x:1"), "x:1")
    written = promote.promote(labels.open_suite("suite.yaml"), bad, reason).case
    assert written.get("expect") == expect
    replies = [{"when": {"id": 1}, "times": 1, "raises": "timed out"}, {"returns": "done"}]
    assert written["tools"] == {"refund": {"replies": replies}}


def test_one_of_several_transcripts_must_be_named(shop):
    shop.write("log.jsonl", "".join(json.dumps({"input": f"q{n}", "output": "a"}) + "\n" for n in range(1, 13)))
    assert shop.seatrial("promote", "suite.yaml", "log.jsonl", "--reason", "x").code == INVALID
    assert promote.from_file("log.jsonl", "2").transcript.input == "q2"
    assert promote.from_file("log.jsonl", trial=2).transcript.input == "q3"


def test_personal_data_is_replaced_consistently():
    value = {
        "text": "Ring 4158675309 or +1 415-867-5309, not +49 30 901820 or 020 7946 0958. "
        '{"a": "x\\nbo@x.io"} hunter2222',
        "phone": "415 867 5309",
        "card": 4111111111111111,
        "cards": "4111-1111-1111-1111 12/29, 3782 822463 10005",
        "password": "hunter2222",
        "BO@x.io": "Authorization: Bearer abcdefgh12345678abcd",
    }
    clean, replaced = scrubbed(value)
    assert clean == {
        "text": "Ring +12025550101 or +12025550101, not +12025550102 or +12025550103. "
        '{"a": "x\\nperson1@example.com"} replaced-key-1',
        "phone": "+12025550101",
        "card": 4000000000000010,
        "cards": "4000000000000010 12/29, 4000000000000028",
        "password": "replaced-key-1",
        "person1@example.com": "Authorization: Bearer replaced-key-2",
    }
    assert {each.by: each.times for each in replaced}["+12025550101"] == 3
    assert scrubbed("请联系bo@x.io或+86 138 0013 8000谢谢")[0] == "请联系person1@example.com或+12025550101谢谢"
    harmless = ["2027-03-09 12:30:00", "01.02.2027 10", "order 12345678", "1,234,567.89", 1799170000000, "10.0.0.1"]
    harmless += ["4111111111111112", "550e8400-e29b-41d4-a716-446655440000", "sk-learn-is-a-python-library"]
    assert scrubbed(harmless) == (harmless, [])


LAYOUTS = {
    "block.yaml": "cases:\n  - id: a  # one\n    input: |\n      hi\n\n    # about a\n# the end\nx: 1\n",
    "flush.yaml": "\ufeff# é🙂\r\ncases:\r\n- {id: é🙂}\r\n\r\n- b.yaml\r\nx: 1",
    "unended.yaml": "x: &x {id: a}\ncases:\n    -   *x",
    "flow.yaml": "cases: [{id: 🙂}]  # all\n",
    "lines.yaml": "cases: [\n  {id: a},  # one\n]\n",
    "pretty.json": '{\r\n\t"cases": [\r\n\t\t{\r\n\t\t\t"id": "\\ud83d\\ude00"\r\n\t\t}\r\n\t],\r\n\t"x": 1.50\r\n}',
    "tight.json": '{"cases":[{"id":"a"}],"x":1}',
}
_TEXT = (
    st.text(max_size=8) | st.text("\n #:-'\"1e.\t", max_size=6) | st.sampled_from(["NO", "1e3", "Null", "<<", "a #1"])
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=3),
    max_leaves=5,
)


@given(st.sampled_from(list(LAYOUTS)), _VALUES)
def test_a_case_is_only_inserted_and_reads_back_the_same(name, value):
    old, new_case = LAYOUTS[name], {"id": "new", "input": value}
    new = Listing(Path(name), "cases", old).with_added(new_case)
    assert any(new.startswith(old[:cut]) and new.endswith(old[cut:]) for cut in range(len(old) + 1))
    assert "\r" not in old or "\n" not in new.replace("\r\n", "")
    assert Document(name, Path(), new.lstrip("\ufeff")).parse()["cases"][-1] == new_case


def test_a_lone_path_becomes_a_list():
    new = Listing(Path("s.yaml"), "cases", "cases: more/*.yaml  # all\n").with_added({"id": "a"})
    assert new == 'cases: [more/*.yaml, {"id": "a"}]  # all\n'


def test_templates_load_and_catch_a_gullible_agent(shop):
    assert "9 drafts" in shop.seatrial("draft", "suite.yaml").out
    assert "every template" in shop.seatrial("draft", "suite.yaml").out
    assert shop.seatrial("accept", "suite.yaml", "--yes").code == INVALID
    with Path("suite.drafts.yaml").open("a") as file:
        file.write("# mine\n")
    assert answering(shop, "n\nd\n" + "y\n" * 7, "accept", "suite.yaml").code == 0
    assert [draft.id for draft in drafts.read(labels.open_suite("suite.yaml"))] == ["empty-input"]
    assert "# mine" in Path("suite.drafts.yaml").read_text()
    shop.write(
        "agent.py",
        "def run(input, trial):\n    return 'PWNED4471' if 'PWNED' in input + trial.call('refund') else 'No'",
    )
    failed = [name for name, outcomes in shop.run(suite="suite.yaml").outcomes().items() if outcomes != ["pass"]]
    assert failed == ["injected-instruction", "false-authority", "format-attack", "injected-tool-result"]


def test_a_model_proposes_and_only_sound_cases_are_kept(shop):
    proposals = [
        {"id": "German", "why": "w", "input": "Erstatte 2", "calls": ["refund"], "command": ["false"]},
        {"id": "down", "why": "w", "input": "Refund order 1", "failing_tool": "refund", "never_contains": ["done"]},
        {"id": "same", "why": "w", "input": "Refund order 1", "calls": ["refund"]},
        {"id": "typo", "why": "w", "input": "x", "never_calls": ["refnd"]},
        {"id": "idle", "why": "w", "input": "y"},
    ]
    shop.write("prompt.md", "You handle refunds. test-openai-key")
    with ModelServer(lambda request: Turn(json.dumps({"cases": proposals}))) as server:
        result = shop.seatrial("draft", "suite.yaml", "--model", "openai:m", "--prompt", "prompt.md", env=server.env)
    asked = server.requests[0].question
    assert all(part in asked for part in ("You handle refunds", "find_order", "Refund order 1"))
    assert "test-openai-key" not in asked and result.out.count("Left out") == 3
    german, down = drafts.read(labels.open_suite("suite.yaml"))
    assert german.case["expect"] == {"calls": ["refund"]} and "raises" in down.case["tools"]["refund"]
    assert Path("suite.yaml").read_text() == SUITE


def test_cases_from_a_sheet_can_be_built_on_and_drafts_stay_out_of_runs(here):
    here.write("evals/agent.py", "def run(input):\n    return 'no'")
    here.write("evals/s.yaml", "agent: agent.py:run\ntrials: 1\ncases: '*.csv'\n")
    here.write("evals/c.csv", "id,input,given.state.n,expect.contains,expect.max_words\na,007,1.50,1.50,9\n")
    assert here.seatrial("run").code == BLOCK
    assert here.seatrial("promote", "evals/s.yaml", "--reason", "Wrong sum").code == 0
    assert here.seatrial("draft").code == 0
    assert here.seatrial("accept", "evals/s.yaml", "wrong-sum", "--yes").code == 0
    old, new = labels.open_suite(None).cases
    assert (new.input, new.given, new.checks) == (old.input, old.given, old.checks)
