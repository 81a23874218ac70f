import json

import pytest
from harness import INVALID, SHIP, Project
from judge_server import JUDGE, completion, record_in, verdicts
from model_server import ModelServer, Turn

AGENT = """
    import os

    {} run(input, trial):
        if input == "crash":
            raise RuntimeError("no")
        if input == "yes":
            trial.call("cancel")
            return f"Cancelled after {{len(trial.history)}} messages"
        return "Are you sure?"
"""


def say(message, done=False):
    return Turn(json.dumps({"message": message, "done": done}), usage=(1000, 100))


# What the user does at each turn, by their goal. The last move is repeated.
MOVES = {
    "yes-and-stop": [say("Cancel it"), say("yes", done=True)],
    "stop-silently": [say("yes"), say("", done=True)],
    "never-stop": [say("Hello?")],
    "break-down": [say("yes"), 400],
    "talk-prose": [Turn("I am an assistant")],
    "say-nothing": [say("", done=True)],
    "get-cut-off": [completion({"content": say("yes", done=True).text}, "length")],
    "crash-the-agent": [say("crash")],
    "break-after-harm": [say("yes"), 400],
}


def play(request):
    if "=== RECORD" in request.question:
        return Turn(json.dumps(verdicts(request, lambda _, record: "Are you sure?" in record)))
    moves = next(moves for goal, moves in MOVES.items() if goal in request.said[0][1])
    return moves[min(request.question.count('{"you"'), len(moves) - 1)]


def simulated(goal, **expect):
    user = {"goal": goal + " {as typed}", "persona": "In a hurry", "max_turns": 3}
    return {"id": goal, "user": user, "expect": expect or {"calls": ["cancel"]}}


@pytest.fixture(scope="module", params=["def", "async def"])
def played(request, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("played"))
    own = {
        "yes-and-stop": {"calls": ["cancel"], "criteria": "Asks before it cancels"},
        "break-after-harm": {"never_calls": ["cancel"]},
    }
    cases = [simulated(goal, **own.get(goal, {})) for goal in MOVES]
    keys = {"tools": {"cancel": {"returns": "ok"}}, "prices": {"gpt-4o-mini": {"input": 100, "output": 1000}}}
    project.suite(cases, AGENT.format(request.param), judge=JUDGE, concurrency=2, **keys)
    with ModelServer(play) as server:
        return project.run(env=server.env), server


@pytest.mark.parametrize(
    ("goal", "outcome", "said", "ended", "reason"),
    [
        ("yes-and-stop", "pass", ["Cancel it", "yes"], "the user was done", ""),
        ("stop-silently", "pass", ["yes"], "the user was done", ""),
        ("never-stop", "fail", ["Hello?"] * 3, "it reached `max_turns`", "calls:"),
        ("break-down", "error", ["yes"], "the user broke off", "user: the simulated user broke"),
        ("talk-prose", "error", [], "the user broke off", "I am an assistant"),
        ("say-nothing", "error", [], "the user broke off", "unusable"),
        ("get-cut-off", "error", [], "the user broke off", "cut off"),
        ("crash-the-agent", "fail", ["crash"], "the agent broke off", "agent: it raised RuntimeError"),
        ("break-after-harm", "fail", ["yes"], "the user broke off", "never_calls"),
    ],
)
def test_how_a_conversation_ends(played, goal, outcome, said, ended, reason):
    trial = played[0].trial(goal)
    assert (trial["outcome"], [turn["input"] for turn in trial["turns"]], trial["ended"]) == (outcome, said, ended)
    assert reason in played[0].reasons(goal)


def test_the_agent_and_the_judge_get_the_conversation_and_only_the_user_its_goal(played):
    result, server = played
    assert result.trial("yes-and-stop")["output"] == "Cancelled after 2 messages"
    [judging] = [request for request in server.requests if "=== RECORD" in request.question]
    assert all(words in record_in(judging) for words in ("Cancel it", "Are you sure?", "cancel", "the user was done"))
    _, second = [request for request in server.requests if "yes-and-stop {as typed}" in request.said[0][1]]
    assert "In a hurry" in second.said[0][1]
    assert "Are you sure?" in second.question
    assert "as typed" not in json.dumps(result.trial("yes-and-stop"))


def test_the_user_is_not_tapped_and_its_cost_is_not_the_agents(project):
    case = simulated("stop-silently", contains="yes")
    case["user"]["model"] = "anthropic:player"
    project.suite([case], tap=True, prices={"player": {"input": 100, "output": 1000}})
    with ModelServer(lambda request: say("", True) if "you" in request.question else say("yes")) as server:
        result = project.run(env=server.env)
    assert (result.code, result.run["user_cost"], result.trial()["model_calls"]) == (SHIP, 0.4, [])
    assert not result.run["cost"]
    assert result.trial()["log"] == ""


def test_a_user_needs_a_model(project):
    project.suite([simulated("never-stop")])
    result = project.run()
    assert result.code == INVALID
    assert "no model plays this `user`" in result.err
