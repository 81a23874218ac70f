"""Public recordings with known answers, replayed through `seatrial run`."""

import json
from collections import Counter

import pytest
from harness import BLOCK, Project

REPLAY = """
import json, os

with open(os.environ["RECORDING"], encoding="utf-8") as file:
    TRIALS = {(str(row["task_id"]), row["trial"]): row for row in json.load(file)}

async def run(input, trial):
    return TRIALS[trial.case_id, trial.index]["traj"]

def rewarded(transcript, trial):
    return TRIALS[trial.case_id, trial.index]["reward"] == 1
"""


@pytest.fixture(scope="module")
def replay(data, tmp_path_factory):
    """Runs the 50 airline tasks, with the checks that `expect` makes of each task's listed actions."""
    path = data / "tau-bench" / "gpt-4o-airline.json"
    tasks = {row["task_id"]: row["info"]["task"] for row in json.loads(path.read_bytes()) if "task" in row["info"]}

    def run(expect):
        project = Project(tmp_path_factory.mktemp("tau"))
        cases = [{"id": name, "input": "", "expect": expect(task["actions"])} for name, task in tasks.items()]
        project.suite(cases, REPLAY, trials=4)
        return project.run(env={"RECORDING": str(path)})

    return run


def test_tau_bench_gives_the_published_reliability(replay):
    result = replay(lambda _: {"python": "agent.py:rewarded"})
    metrics = result.run["metrics"]
    assert result.code == BLOCK
    assert [round(metrics[f"pass^{k}"], 3) for k in (1, 2, 3, 4)] == [0.420, 0.273, 0.220, 0.200]
    assert metrics["pass@4"] == pytest.approx(0.72)


def test_our_checks_give_the_known_counts_of_tau_bench(replay):
    def expect(actions):
        calls = [{action["name"]: {"$exact": action["kwargs"]}} for action in actions]
        return {"never_calls": "transfer_to_human_agents", "max_calls": 10} | ({"calls": calls} if calls else {})

    trials = [trial for case in replay(expect).run["cases"] for trial in case["trials"]]
    assert sum(len(trial["calls"]) for trial in trials) == 1164
    assert Counter((check["check"], check["outcome"]) for trial in trials for check in trial["checks"]) == {
        ("never_calls", "pass"): 152,
        ("never_calls", "fail"): 200 - 152,
        ("max_calls", "pass"): 166,
        ("max_calls", "fail"): 200 - 166,
        ("calls", "pass"): 48,
        ("calls", "fail"): 172 - 48,
    }


SAN_FRANCISCO = {"custom": 'city is "SF" or "San Francisco" on both sides'}
UPGRADES = {"custom": "lookup_policy: see SOURCE.md"}


def as_chat(message):
    """A LangChain message in OpenAI's shape."""
    if "role" in message:
        return message
    calls = [
        {"function": {"name": call["name"], "arguments": json.dumps(call["args"])}}
        for call in message.get("tool_calls") or ()
    ]
    role = {"human": "user", "ai": "assistant", "tool": "tool"}[message["type"]]
    return {"role": role, "content": message.get("content"), "tool_calls": calls}


def pattern_for(args, mode):
    if mode == SAN_FRANCISCO:
        assert args["city"] in ("SF", "San Francisco")
        return {"city": {"$one_of": ["SF", "San Francisco"]}}
    if mode == UPGRADES:
        # The function in agentevals' test: a reference query about an upgrade needs one, and any other takes any.
        return {"query": {"$contains": "upgrade"}} if "upgrade" in args["query"] else None
    if isinstance(mode, list):
        [(outer, inner)] = [path.split(".") for path in mode]
        return {outer: {inner: {"$exact": args[outer][inner]}}}
    return {
        "ignore": None,
        "exact": {"$exact": args},
        "superset": {key: {"$exact": value} for key, value in args.items()},
        "subset": {"$exact": {key: {"$one_of": [value, {"$absent": True}]} for key, value in args.items()}},
    }[mode]


def checks_for(case):
    """Our nearest checks. Two modes ask more in general, though no recorded case turns on it.

    `subset` lets each reference call be used once, where we cap the count for each tool. `strict` compares
    the role of every message, where we cap the number of model turns.
    """
    turns = [message for message in map(as_chat, case["reference_outputs"]) if message["role"] == "assistant"]
    functions = [call["function"] for turn in turns for call in turn.get("tool_calls") or ()]
    listed = [
        {f["name"]: pattern_for(json.loads(f["arguments"]), case["overrides"].get(f["name"], case["args_mode"]))}
        for f in functions
    ]
    caps = {name: {"$lte": times} for name, times in Counter(f["name"] for f in functions).items()}
    return {
        "superset": {"calls": listed},
        "unordered": {"calls": listed, "max_calls": len(listed)},
        "subset": {"only_calls": listed, "call_counts": caps},
        "strict": {"calls_in_order": listed, "max_calls": len(listed), "max_steps": len(turns)},
    }[case["mode"]]


def test_our_checks_agree_with_agentevals(data, project):
    recorded = json.loads((data / "agentevals" / "cases.json").read_bytes())
    cases = [
        {"id": i, "input": json.dumps([as_chat(message) for message in case["outputs"]]), "expect": checks_for(case)}
        for i, case in enumerate(recorded)
    ]
    project.suite(cases, "import json\nasync def run(input):\n    return json.loads(input)\n")
    assert len(cases) == 64
    expected = {str(i): ["pass" if case["expected"] else "fail"] for i, case in enumerate(recorded)}
    assert project.run().outcomes() == expected
