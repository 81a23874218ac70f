"""Scripted conversations."""

import pytest
from agent_server import serve as serve
from harness import BLOCK, INVALID, SHIP, case, lines_of


def talk(id, *turns, **keys):
    """A turn is its input, or its input and its checks."""
    listed = [{"input": turn} if isinstance(turn, str) else {"input": turn[0], "expect": turn[1]} for turn in turns]
    return {"id": id, "turns": listed, **keys}


SHOP = """
    from pathlib import Path

    def run(input, trial):
        with open("asked", "a") as asked:
            print(trial.case_id, input, file=asked)
        if input == "crash":
            raise RuntimeError("boom")
        if input == "opaque":
            return object()
        while input == "hang":
            pass
        trial.state["cart"].append(input)
        (trial.workdir / "last").write_text(input)
        trial.call("add", item=input)
        return f"{input} after {len(trial.history)}"

    def sees_its_turn(transcript, trial):
        return trial.state == {"cart": ["tea"]} and trial.history == []

    def sees_it_all(transcript, trial):
        return [said["content"] for said in trial.history] == ["tea", "tea after 0", "jam", "jam after 2"]
"""
KEYS = {"tools": {"add": {"returns": "added"}}, "defaults": {"given": {"state": {"cart": []}}}}


def test_checks_on_each_turn_and_on_the_whole_and_again(project):
    first = {"output": "tea after 0", "state": {"cart": ["tea"]}, "files": {"last": "tea"}}
    second = {"only_calls": [{"add": {"item": "jam"}}], "files": {"last": "jam"}}
    whole = {"output": "jam after 2", "call_counts": {"add": 2}, "state": {"cart": ["tea", "jam"]}}
    cases = [
        talk("good", ("tea", first), ("jam", second), expect=whole),
        talk("code", ("tea", {"python": "agent.py:sees_its_turn"}), "jam", expect={"python": "agent.py:sees_it_all"}),
        talk("early", ("tea", {"contains": "jam"}), "jam", expect=whole),
        talk("late", "tea", ("jam", {"calls": [{"add": {"item": "tea"}}]})),
        talk("whole", ("tea", first), "jam", expect={"max_calls": 1}),
    ]
    project.suite(cases, SHOP, trials=2, **KEYS)
    result = project.run()
    outcomes = {"good": ["pass"] * 2, "code": ["pass"] * 2} | {
        name: ["fail"] * 2 for name in ("early", "late", "whole")
    }
    assert result.outcomes() == outcomes
    assert result.reasons("early").startswith("contains: turn 1: ")
    assert result.reasons("late").startswith("calls: turn 2: ")
    shown = project.seatrial("show", result.run["id"], "good").out
    assert shown.index("user │ tea") < shown.index("tea after 0") < shown.index("user │ jam")

    asked = lines_of(project.root / "asked")
    assert project.seatrial("grade", "suite.json", "--json", "-").outcomes() == outcomes
    cases[2]["turns"][0]["expect"] = {"contains": "tea"}
    cases[3]["turns"].append({"input": "more"})
    project.suite(cases, SHOP, trials=2, **KEYS)
    graded = project.seatrial("grade", "suite.json", result.run["id"], "--json", "-")
    assert graded.outcomes() == outcomes | {"early": ["pass"] * 2, "late": ["error"] * 2}
    assert lines_of(project.root / "asked") == asked


def test_a_failure_in_a_middle_turn_ends_the_conversation(project):
    harmless = {"never_contains": "secret"}
    cases = [
        talk("crash", "tea", "crash", "never", expect=harmless),
        talk("hang", "tea", "hang", "never", expect=harmless, timeout=1.5),
        talk("error", ("tea", harmless), "opaque", "never"),
        talk("failed-first", ("tea", {"contains": "jam"}), "opaque", "never"),
    ]
    project.suite(cases, SHOP, **KEYS)
    result = project.run()
    assert result.outcomes() == {"crash": ["fail"], "hang": ["fail"], "error": ["error"], "failed-first": ["fail"]}
    assert "turn 2: it raised RuntimeError: boom" in result.reasons("crash")
    assert result.trial("hang")["turns"][0]["output"] == "tea after 0"
    assert "never" not in (project.root / "asked").read_text()
    # A conversation that an error cut short cannot be graded again.
    graded = project.seatrial("grade", "suite.json", "--json", "-")
    assert graded.outcomes() == result.outcomes() | {"failed-first": ["error"]}


def test_an_agent_that_returns_the_whole_conversation(project):
    code = """
        memory = {}

        async def run(input, trial):
            messages = memory.setdefault(trial.id, [])
            question = {"role": "user", "content": f"Customer: {input}" if "reworded" in trial.case_id else input}
            call = {"id": "1", "type": "function", "function": {"name": input, "arguments": "{}"}}
            messages += [question, {"role": "assistant", "tool_calls": [call]}]
            messages += [{"role": "tool", "tool_call_id": "1", "content": "fine"}]
            messages += [question] if "retried" in trial.case_id else []
            messages += [{"role": "assistant", "content": f"did {input}"}]
            return messages
    """
    turns = [(name, {"calls": name, "max_calls": 1, "output": f"did {name}"}) for name in ("find", "pay", "pay")]
    cases = [
        talk(name, *turns, expect={"call_counts": {"find": 1, "pay": 2}}) for name in ("plain", "reworded", "retried")
    ]
    project.suite([*cases, talk("reworded-stale", "find", ("pay", {"calls": "find"}))], code)
    expected = {"plain": ["pass"], "reworded": ["pass"], "retried": ["pass"], "reworded-stale": ["fail"]}
    assert project.run().outcomes() == expected


def test_a_command_keeps_its_folder_between_turns(project):
    cases = [talk("a", ("one", {"output": "one"}), ("two", {"output": "onetwo"}), expect={"files": {"said": "onetwo"}})]
    project.suite(cases, agent={"command": ["sh", "-c", "cat >> said; cat said"]}, trials=3)
    assert project.run().outcomes() == {"a": ["pass"] * 3}


def test_a_command_gets_the_messages(project):
    agent = {"command": ["sh", "-c", 'printf %s "$0" > chat.json; echo ok', "$messages"]}
    chat = [{"content": "one"}, {"role": "assistant", "content": "ok"}, {"role": "user", "content": "two"}]
    project.suite([talk("a", "one", "two", expect={"files": {"chat.json": chat}})], agent=agent)
    assert project.run().code == SHIP


def test_an_http_agent_gets_the_messages_and_one_id(project, serve):
    seen = []

    def agent(request):
        seen.append(request.body)
        request.answer(f"reply {len(seen)}", 500 if len(seen) == 3 else 200)

    http = {"url": serve(agent), "body": {"messages": "$messages", "session": "$trial_id"}}
    project.suite([talk("a", "one", ("two", {"output": "reply 2"}), "three", "four")], agent={"http": http})
    result = project.run()
    assert (result.code, len(seen)) == (BLOCK, 3)
    assert result.reasons().startswith("agent: turn 3: it answered HTTP 500")
    assert [said["content"] for said in seen[2]["messages"]] == ["one", "reply 1", "two", "reply 2", "three"]
    assert len({body["session"] for body in seen}) == 1


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (talk("a", "one", "two"), "no check"),
        (talk("a", expect={"contains": "ok"}), "suite.json"),
        (case("a", turns=[{"input": "one"}]), "Keep one"),
        ({"id": "a", "turns": [{"expect": {"contains": "ok"}}]}, "input"),
    ],
)
def test_refusals(project, written, words):
    project.suite([written])
    result = project.run()
    assert result.code == INVALID
    assert words in result.err
