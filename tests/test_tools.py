"""What tools do, what is refused about them, and when their calls count as observed."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
from harness import BLOCK, INCONCLUSIVE, SHIP, Project, case
from hypothesis import given
from hypothesis import strategies as st

import seatrial
from seatrial.transcript import Call, Message, Transcript
from seatrial.world.witness import merged

# The input lists the calls to make, and the output has what came of each.
AGENT = """
    import asyncio, os, time

    class Declined(Exception):
        def __init__(self, message, *, code):
            super().__init__(message)

    def pay(state, amount):
        state["paid"].append(amount)
        return len(state["paid"])

    async def pay_later(state, amount):
        await asyncio.sleep(0)
        return pay(state, amount)

    def run(input, trial):
        seen = ["ok"]
        for name, args in input:
            if name == "die":
                trial.call(args)
            elif name == "crash":
                os._exit(7)
            elif name == "hang":
                time.sleep(600)
            try:
                seen.append(trial.call(name, **args))
            except Exception as error:
                seen.append(f"{type(error).__name__}: {error}")
        return seen

    async def arun(input, trial):
        seen = ["ok"]
        for name, args in input:
            try:
                seen.append(await trial.acall(name, **args))
            except Exception as error:
                seen.append(f"{type(error).__name__}: {error}")
        return seen
"""
PAY, ONCE, CALL = "agent.py:pay", {"times": 1}, ["t", {}]
FIVE = ["t", {"amount": 5}]
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}

# A tool, the calls made, what the agent saw, and what was paid.
BEHAVIOURS = {
    "returns": ({"returns": {"a": [1]}}, [CALL], [{"a": [1]}], []),
    "null": ({"returns": None}, [CALL], [None], []),
    "raises": ({"raises": "no"}, [CALL], ["ToolError: no"], []),
    "built-in": ({"raises": {"type": "TimeoutError", "message": "late"}}, [CALL], ["TimeoutError: late"], []),
    "invented": ({"raises": {"type": "Busy", "message": "later"}}, [CALL], ["Busy: later"], []),
    "own": ({"raises": {"type": "agent.py:Declined", "message": "no"}}, [CALL], ["Declined: no"], []),
    "dotted": (
        {"raises": {"type": "subprocess.SubprocessError", "message": "no"}},
        [CALL],
        ["SubprocessError: no"],
        [],
    ),
    "python": ({"python": PAY}, [FIVE, FIVE], [1, 2], [5, 5]),
    "async-python": ({"python": "agent.py:pay_later"}, [FIVE], [1], [5]),
    "effect-then-error": ({"python": PAY, "raises": "lost"}, [FIVE], ["ToolError: lost"], [5]),
    "times": ({"replies": [{"times": 2, "raises": "no"}, {"returns": 1}]}, [CALL] * 3, [*["ToolError: no"] * 2, 1], []),
    "when": ({"replies": [{"when": {"amount": {"$gt": 1}}, "returns": 1}, {"returns": 0}]}, [FIVE, CALL], [1, 0], []),
    "parameters": ({"parameters": AMOUNT, "python": PAY}, [FIVE], [1], [5]),
    "named-name": ({"returns": 1}, [["t", {"name": "x", "self": "y"}]], [1], []),
    "delay": ({"returns": 1, "delay": 0.1}, [CALL], [1], []),
}


@pytest.mark.parametrize("function", ["run", "arun"])
def test_each_behaviour_starts_afresh_in_every_trial_and_lies_over_the_suites_tool(project, function):
    cases = [
        case(name, calls, tools={"t": tool}, given={"state": {"paid": []}})
        for name, (tool, calls, _, _) in BEHAVIOURS.items()
    ]
    cases.append(case("suite", [CALL, ["u", {}]], tools={"u": {"returns": "case's"}}))
    project.suite(cases, AGENT, agent=f"agent.py:{function}", trials=2, tools={"t": {"returns": "suite's"}})
    result = project.run()
    assert result.code == SHIP, result.err
    assert result.trial("suite")["output"] == ["ok", "suite's", "case's"]
    assert result.trial("delay")["seconds"] >= 0.1
    for name, (_, calls, seen, paid) in BEHAVIOURS.items():
        for trial in result.cases[name]["trials"]:
            assert (trial["output"][1:], trial["state"]["paid"]) == (seen, paid), name
            assert [[call["name"], call["args"]] for call in trial["calls"]] == calls
            assert [call["error"] is None and call["result"] for call in trial["calls"]] == [
                not isinstance(item, str) and item for item in seen
            ]


FAULT = {"t": {"replies": [ONCE | {"raises": "no"}, {"returns": 1}]}}
# The calls made, the case's keys, the outcome and part of the reason.
TROUBLES = {
    "bad-arguments": ([CALL], {"tools": {"t": {"parameters": AMOUNT, "returns": 1}}}, "fail", "`parameters`"),
    "lacking": ([["sned", {}]], {}, "error", "Did you mean `send`?"),
    "lacking-and-died": ([["die", "sned"]], {}, "error", "sned was called, and is not in `tools`"),
    "lacking-and-failed": ([["sned", {}]], {"expect": {"only_calls": "send"}}, "fail", "expected only send"),
    "no-reply-left": ([CALL] * 2, {"tools": {"t": {"replies": [ONCE | {"returns": 1}]}}}, "error", "none of the"),
    "died-of-fault": ([["die", "t"]], {"tools": FAULT}, "fail", "it raised"),
    "never-fired": ([], {"tools": FAULT}, "error", "never fired"),
    "forbidden-anyway": ([], {"tools": FAULT, "expect": {"never_calls": "t"}}, "pass", ""),
    "only-for-bad-calls": ([], {"tools": {"t": {"replies": [{"when": {"a": 1}, "raises": "no"}]}}}, "pass", ""),
    "live-without-body": ([CALL], {"tools": {"t": {"live": True}}}, "error", "no function of that name"),
    "not-an-exception": ([CALL], {"tools": {"t": {"raises": {"type": PAY}}}}, "error", "not an exception class"),
    "crash": ([["send", {"to": "a"}], ["crash", {}]], {}, "fail", "before it replied"),
    "hang": ([["send", {"to": "a"}], ["hang", {}]], {"timeout": 1}, "fail", "1 s"),
}


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("troubled"))
    cases = [case(name, calls, **keys) for name, (calls, keys, _, _) in TROUBLES.items()]
    project.suite(cases, AGENT, tools={"send": {"returns": "sent"}})
    return project, project.run()


@pytest.mark.parametrize("name", TROUBLES)
def test_trouble_with_a_tool_decides_the_trial(troubled, name):
    _, result = troubled
    _, _, outcome, reason = TROUBLES[name]
    assert result.outcomes()[name] == [outcome], result.reasons(name)
    assert reason in result.reasons(name)


@pytest.mark.parametrize("name", ["crash", "hang"])
def test_calls_made_before_a_trial_was_lost_are_kept(troubled, name):
    assert [(call["name"], call["args"]) for call in troubled[1].trial(name)["calls"]] == [("send", {"to": "a"})]


def test_grading_a_stored_run_gives_the_same_outcomes(troubled):
    project, result = troubled
    graded = project.seatrial("grade", "suite.json", result.run["id"], "--json", "-")
    assert graded.outcomes() == result.outcomes()
    assert graded.trial("lacking")["calls"] == result.trial("lacking")["calls"]


@pytest.mark.parametrize(
    ("tool", "line", "said"),
    [
        ("description: x", 3, "says nothing of what the tool does"),
        ("live: false", 3, "says nothing"),
        ("return: 1", 4, "Did you mean `returns`?"),
        ("returns: 1\n    raises: no", 5, "cannot both answer"),
        ("python: agent.py:pay\n    live: true", 5, "cannot both answer"),
        ("returns: 1\n    times: 1", 5, "belongs in an item of `replies`"),
        ("replies: [{returns: 1}]\n    returns: 2", 5, "stands beside `replies`"),
        ("replies:\n      - returns: 1\n      - returns: 2", 5, "those after it never would"),
        ("replies: []", 4, "empty"),
        ("replies: [{times: 0, returns: 1}]", 4, "whole number"),
        ("replies: [{when: {a: {$big: 1}}, returns: 1}]", 4, "$big"),
        ("returns: 1\n    delay: -1", 5, "number of seconds"),
        ("returns: 1\n    parameters: {type: thing}", 5, "chema"),
        ("raises: {typ: X}", 4, "Did you mean `type`?"),
        ("raises: {type: absent.Error}", 4, "absent"),
        ("python: agent.py:py", 4, "Did you mean `pay`?"),
        ("returns: 1\ndefaults: {expect: {never_calls: sned}}", 6, "Did you mean `send`?"),
    ],
)
def test_a_faulty_tool_is_refused_with_its_line(here, tool, line, said):
    here.write("agent.py", AGENT)
    cases = "cases: [{id: a, input: [], expect: {contains: ok}}]"
    here.write("suite.yaml", f"agent: agent.py:run\ntools:\n  send:\n    {tool}\n{cases}\n")
    with pytest.raises(seatrial.Refusal) as caught:
        seatrial.run("suite.yaml")
    assert said in str(caught.value)
    assert str(caught.value).startswith(f"suite.yaml:{line}: ")


TWO = {"look": {"returns": 1}, "send": {"returns": 2}}
NEVER = {"never_calls": "send"}


def test_declared_tools_prove_nothing_until_the_agent_shows_that_it_uses_them(project):
    code = """
        import os, urllib.request, seatrial

        def run(input):
            if input == "listed":
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(os.environ["SEATRIAL_TOOLS_URL"])
            return seatrial.Reply("ok", calls=[]) if input == "carried" else "ok"
    """
    cases = [case(name, expect=NEVER) for name in ("listed", "silent", "carried")]
    cases.append(case("unchanged", given={"state": {"a": 1}}, expect={"unchanged": True}))
    project.suite(cases, code, tools=TWO, concurrency=1)
    result = project.run()
    assert result.code == INCONCLUSIVE
    assert result.outcomes() == {"listed": ["pass"], "silent": ["error"], "carried": ["pass"], "unchanged": ["error"]}
    assert "@seatrial.tool" in result.reasons("silent")


def test_taking_the_trial_is_evidence_only_where_the_case_has_tools(project):
    project.suite([case("with", [], tools=TWO, expect=NEVER), case("without", [], expect=NEVER)], AGENT)
    assert project.run().outcomes() == {"with": ["pass"], "without": ["error"]}


def test_only_the_decorated_tools_are_observed(project):
    code = "import seatrial\n@seatrial.tool\ndef look(): ...\ndef run(input): return 'ok'\n"
    checks = {"look": {"never_calls": "look"}, "send": NEVER, "all": {"max_calls": 0}, "state": {"unchanged": True}}
    project.suite([case(name, expect=check, given={"state": {}}) for name, check in checks.items()], code, tools=TWO)
    result = project.run()
    assert result.outcomes() == {"look": ["pass"], "send": ["error"], "all": ["error"], "state": ["error"]}
    assert "calls to send were not observed" in result.reasons("send")


def test_a_call_that_is_both_recorded_and_told_counts_once(project):
    code = """
        import seatrial

        def run(input, trial):
            trial.call("look"), trial.call("send", to="a")
            return seatrial.Reply("ok", calls=input)
    """
    look, send = {"name": "look", "args": {}}, {"name": "send", "args": {"to": "a"}}
    once = {"call_counts": {"look": 1, "send": 1}}
    cases = [
        case("both", [look, send], expect=once),
        case("hidden", [], expect=once),
        case("another", [look, send | {"args": {"to": "b"}}], expect={"call_counts": {"send": 2}}),
        case("batch", [look | {"step": 1}, send | {"step": 1}], expect={"before": [["look", "send"]]}),
    ]
    project.suite(cases, code, tools=TWO)
    assert project.run().outcomes() == {"both": ["pass"], "hidden": ["pass"], "another": ["pass"], "batch": ["fail"]}


SOME_CALLS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2)), max_size=6)


@given(SOME_CALLS, SOME_CALLS, st.booleans())
def test_merging_loses_no_call_and_doubles_none(told, recorded, with_messages):
    def calls(pairs, **keys):
        return tuple(Call(name, {"n": n}, step=i, returned_at=i, **keys) for i, (name, n) in enumerate(pairs, 1))

    messages = (Message("assistant", "ok", step=len(told) + 1),) * with_messages
    result = merged(Transcript(observed_calls=calls(told), messages=messages), calls(recorded, result="real")).calls
    assert Counter((call.name, call.args["n"]) for call in result) == Counter(told) | Counter(recorded)
    assert sum(call.result == "real" for call in result) == len(recorded)
    assert [(call.step, call.returned_at) for call in result] == [(i + 1, i + 1) for i in range(len(result))]


def test_the_refund_example_blocks_the_agent_that_pays_twice_and_ships_the_mended_one(project):
    shutil.copytree(Path(__file__).parents[1] / "examples/refund", project.root, dirs_exist_ok=True)
    hasty, mended = project.run(suite="hasty.yaml"), project.run(suite="mended.yaml")
    assert (hasty.code, mended.code) == (BLOCK, SHIP)
    assert [name for name, outcomes in hasty.outcomes().items() if outcomes != ["pass"] * 3] == ["timeout-after-paying"]
    twice = hasty.trial("timeout-after-paying")
    assert len(twice["state"]["refunds"]) == 2
    assert twice["output"] == mended.trial("timeout-after-paying")["output"]
