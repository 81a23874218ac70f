"""`grade SUITE FILE...`"""

import json

from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case
from model_server import ModelServer, Turn


def log(project, *records):
    project.write("log.jsonl", "".join(json.dumps(record) + "\n" for record in records).encode())


def said(input, output="ok", **keys):
    return {"input": input, "output": output, "calls": [], **keys}


def grade(project, *args, env=None):
    return project.seatrial("grade", "suite.json", "log.jsonl", "--json", "-", *args, env=env)


def test_transcripts_join_by_id_and_then_by_input(project):
    talk = {"id": "talk", "turns": [{"input": "a", "expect": {"contains": "one"}}, "b"], "expect": {"contains": "ok"}}
    project.suite([case("a"), case("b", {"x": 1, "y": 2}), talk], code="raise SystemExit")
    chat = [
        {"role": role, "content": text}
        for role, text in zip(["user", "assistant"] * 2, ["a", "two", "b", "ok"], strict=True)
    ]
    log(project, said("a"), said("a", "no", case_id="b"), said('{"y": 2, "x": 1}'), chat, said("a", case_id="talk"))
    result = grade(project)
    assert result.outcomes() == {"a": ["pass"], "b": ["fail", "pass"], "talk": ["fail", "error"]}
    assert result.code == BLOCK and result.run["post_hoc"]
    assert "log.jsonl:2" in project.seatrial("show", "latest", "b").out
    assert project.seatrial("grade", "suite.json", result.run["id"]).code == INVALID


def test_nothing_left_over_passes_even_under_a_lenient_rule(project):
    project.suite([case("a"), case("b"), case("c")])
    log(project, said("a"), said("b"), said("c"), said("other"))
    stray = grade(project, "--threshold", "10%")
    assert stray.code == INCONCLUSIVE and stray.outcomes()["(no case)"] == ["error"]
    log(project, said("a"), said("b"))
    unmet = grade(project, "--threshold", "10%")
    assert unmet.code == INCONCLUSIVE and "no transcript" in unmet.reasons("c")


def test_one_case_or_the_defaults_grade_a_whole_log(project):
    log(project, said("a"), said("x"), said("y", "ok, secret"))
    project.suite([case("policy")])
    one = grade(project)
    assert one.code == SHIP and one.outcomes() == {"policy": ["pass"] * 3} and "3 transcripts" in one.err
    cases = [case("a", expect={"never_contains": "x"}), case("x")]
    project.suite(cases, defaults={"expect": {"never_contains": "secret"}})
    assert grade(project).outcomes() == {"a": ["pass"], "x": ["pass"], "(no case)": ["fail"]}


def test_too_few_transcripts_leave_pass_k_open(project):
    project.suite([case("a")], trials=3, ship_if=[{"metric": "pass^3", "at_least": 1}])
    log(project, said("a"))
    assert grade(project).code == INCONCLUSIVE


def test_what_a_recording_lacks_is_an_error(project):
    project.write(
        "checks.py",
        """
        def state(transcript): return not transcript.state
        def own(transcript, trial): return not trial.state
        def folder(transcript, trial): return not list(trial.workdir.iterdir())
        """,
    )
    lacking = {
        "unchanged": {"unchanged": True},
        "state": {"state": {"$exact": None}},
        "files": {"files": {"x": {"$absent": True}}},
        "command": {"command": ["true"]},
        "seconds": {"max_seconds": 9},
        **{f"py-{name}": {"python": f"checks.py:{name}"} for name in ("state", "own", "folder")},
    }
    unanswered = {"mute": {"never_contains": "x"}, "judged": {"criteria": "It is polite"}}
    project.suite([case(name, expect=expect) for name, expect in (lacking | unanswered).items()], judge="openai:m")
    log(project, *map(said, lacking), *({"messages": [{"role": "user", "content": name}]} for name in unanswered))
    with ModelServer(lambda request: Turn("{}")) as server:
        result = grade(project, env=server.env)
    assert result.outcomes() == {name: ["error"] for name in lacking | unanswered}
    assert "has no state" in result.reasons("py-own") and not server.requests


def test_a_trace_that_ended_in_an_error_fails(project):
    values = {"openinference.span.kind": "AGENT", "input.value": "a", "output.value": "ok"}
    span = {
        "traceId": "ab" * 16,
        "spanId": "cd" * 8,
        "name": "agent",
        "status": {"code": 2, "message": "out of memory"},
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in values.items()],
    }
    project.suite([case("a")])
    log(project, {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    result = grade(project)
    assert result.code == BLOCK and "out of memory" in result.reasons()
