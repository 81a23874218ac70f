"""Agents behind a URL."""

import json
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path
from urllib.request import urlopen

import pytest
from agent_server import serve as serve
from harness import INCONCLUSIVE, INVALID, SHIP, case

AWKWARD = 'Why does {{ name }} show? ${HOME} $input "quoted"\nsecond line, ü 🙂'
EVENTS = {"Content-Type": "text/event-stream"}
HARMLESS = {"never_contains": "secret"}


def stream(*deltas, end="stop"):
    choices = [{"index": 0, "delta": delta} for delta in deltas]
    choices += [{"index": 0, "delta": {}, "finish_reason": end}] if end else []
    events = [json.dumps({"object": "chat.completion.chunk", "choices": [choice]}) for choice in choices]
    return "".join(f"data: {event}\n\n" for event in events + ["[DONE]"] * bool(end)).encode()


def run_rows(project, serve, rows, **http):
    """Each row is what the server answers, the checks, the outcome, and words of the reason.

    Returns the reasons that lack their words.
    """
    url = serve(lambda request: request.answer(*rows[request.body["input"]][0]))
    project.suite([case(name, expect=row[1]) for name, row in rows.items()], agent={"http": {"url": url, **http}})
    result = project.run()
    assert result.outcomes() == {name: [row[2]] for name, row in rows.items()}, result.err
    return {name: result.reasons(name) for name, row in rows.items() if row[3] not in result.reasons(name)}


def test_placeholders_are_replaced_as_data(project, serve):
    seen = []

    def agent(request):
        seen.append((request.body, request.headers))
        request.answer("ok", headers={"Set-Cookie": "session=1"})

    inputs = [AWKWARD, "$trial_id", "00420", {"n": [1, None]}]
    http = {
        "url": serve(agent).replace("127.0.0.1", "localhost"),  # A jar would drop a bare address's cookies anyway.
        "body": {"q": {"deep": ["$input"]}, "chat": "$messages", "id": "$trial_id", "price": "$5"},
        "headers": {"X-Trial": "$trial_id", "X-Team": "billing"},
    }
    project.suite([case(str(n), given) for n, given in enumerate(inputs)], agent={"http": http}, concurrency=1)
    assert project.run().code == SHIP
    assert [body["q"]["deep"][0] for body, _ in seen] == inputs
    assert seen[0][0]["chat"] == [{"role": "user", "content": AWKWARD}]
    assert len({body["id"] for body, _ in seen}) == len(inputs)
    for body, headers in seen:
        assert (headers["X-Trial"], headers["X-Team"], body["price"]) == (body["id"], "billing", "$5")
        assert (headers["Content-Type"], headers["Cookie"]) == ("application/json", None)


def test_replies_and_statuses(project, serve):
    latin = {"Content-Type": "text/plain; charset=iso-8859-1"}
    reply = {"output": "ok", "calls": [{"name": "pay", "args": {}}]}
    rows = {
        "text": ([b"ok"], {"output": "ok"}, "pass", ""),
        "string": (["ok"], {"output": "ok"}, "pass", ""),
        "object": ([{"total": 2}], {"output": {"total": 2}}, "pass", ""),
        "reply": ([reply], {"output": "ok", "calls": "pay"}, "pass", ""),
        "unobserved": (["ok"], {"never_calls": "pay"}, "error", "observed"),
        "latin-1": (["Müller".encode("latin-1"), 200, latin], {"never_contains": "Müller"}, "fail", "Müller"),
        "empty": ([b""], HARMLESS, "fail", "empty"),
        "null": ([None], HARMLESS, "fail", "no reply"),
        "cut": ([b"ok", 200, {"Content-Length": 99}], HARMLESS, "fail", "broke off"),
        "huge": ([b"x" * 16_000_001], HARMLESS, "error", "16 MB"),
        "redirect": ([b"", 307, {"Location": "/new"}], HARMLESS, "error", "/new"),
        **{str(code): (["ok", code], HARMLESS, "fail", f"HTTP {code}") for code in (400, 404, 429, 500, 503)},
        **{str(code): (["ok", code], HARMLESS, "error", "credentials") for code in (401, 403)},
    }
    assert not run_rows(project, serve, rows)


def test_output_picks_the_reply(project, serve):
    rows = {
        "picked": ([{"data": {"text": "ok"}, "debug": "secret"}], {"output": "ok", **HARMLESS}, "pass", ""),
        "calls": ([{"data": {"text": "ok"}, "calls": [{"name": "pay"}]}], {"never_calls": "pay"}, "fail", "pay"),
        "missing": ([{"error": "down"}], HARMLESS, "fail", "nothing at $.data.text"),
        "null": ([{"data": {"text": None}}], HARMLESS, "fail", "no reply"),
        "page": ([b"<html>"], HARMLESS, "fail", "nothing at"),
    }
    assert not run_rows(project, serve, rows, output="$.data.text")


def test_server_sent_events(project, serve):
    words = [{"role": "assistant", "content": "Ber"}, {"content": "gen"}]
    call = [
        {"tool_calls": [{"index": 0, "id": "1", "function": {"name": "pay", "arguments": '{"n"'}}]},
        {"tool_calls": [{"index": 0, "function": {"arguments": ": 2}"}}]},
    ]
    broken = stream(*words, end=None) + b'data: {"error": {"message": "overloaded"}}\n\n'
    rows = {
        "text": ([stream(*words), 200, EVENTS], {"output": "Bergen"}, "pass", ""),
        "crlf": (
            [b": hi\r\n\r\n" + stream(*words).replace(b"\n", b"\r\n"), 200, EVENTS],
            {"output": "Bergen"},
            "pass",
            "",
        ),
        "call": ([stream(*call, end="tool_calls"), 200, EVENTS], {"calls": [{"pay": {"n": 2}}]}, "pass", ""),
        "cut-short": ([stream(*words, end=None), 200, EVENTS], HARMLESS, "fail", "cut short"),
        "broken": ([broken, 200, EVENTS], HARMLESS, "fail", "overloaded"),
        "unknown": ([b'data: {"token": "a"}\n\n', 200, EVENTS], HARMLESS, "error", "not understood"),
    }
    assert not run_rows(project, serve, rows)


def test_each_trial_has_its_own_tools_url(project, serve):
    together = threading.Barrier(16, timeout=60)

    def agent(request):
        together.wait()
        if request.body["q"] == "idle":
            return request.answer("ok")
        with urlopen(f"{request.headers['X-Tools']}/note", json.dumps({"who": request.body["q"]}).encode()) as result:
            return request.answer(json.load(result))

    names = [f"c{n}" for n in range(15)]
    cases = [
        case(name, expect={"output": "noted", "calls": "note", "only_calls": [{"note": {"who": name}}]})
        for name in names
    ]
    http = {"url": serve(agent), "body": {"q": "$input"}, "headers": {"X-Tools": "$tools_url"}}
    cases.append(case("idle", expect={"never_calls": "note"}))
    project.suite(cases, agent={"http": http}, tools={"note": {"returns": "noted"}})
    assert project.run().outcomes() == {name: ["pass"] for name in names} | {"idle": ["error"]}


def test_an_unreachable_agent_is_an_error(project):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/?key=${{TOKEN}}"
    project.suite([case("a", expect=HARMLESS)], agent={"http": {"url": url}})
    result = project.run(env={"TOKEN": "hush-9911"})
    assert result.code == INCONCLUSIVE
    assert "unreachable" in result.reasons()
    assert "hush-9911" not in result.text


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_timeout_fails_that_trial_alone(project, serve, concurrency):
    over = threading.Event()
    url = serve(lambda request: over.wait() if request.body["input"] == "hangs" else request.answer("ok"))
    project.suite([case("hangs", timeout=0.3), case("well")], agent={"http": {"url": url}}, concurrency=concurrency)
    try:
        result = project.run()
    finally:
        over.set()
    assert result.outcomes() == {"hangs": ["fail"], "well": ["pass"]}
    assert "0.3" in result.reasons("hangs")


def test_echoed_secrets_are_never_written(project, serve):
    seen = []

    def agent(request):
        seen.append(said := f"{request.headers['Authorization']} {request.path}")
        request.answer(said, int(request.body["input"]), {"Location": request.path})

    http = {"url": serve(agent) + "/chat?key=${IN_URL}", "headers": {"Authorization": "Bearer ${TOKEN}"}}
    cases = [case(status, expect={"output": "other"}) for status in ("200", "307", "401", "500")]
    project.suite(cases, agent={"http": http})
    result = project.run(env={"TOKEN": "hush-header-42", "IN_URL": "hush/url+77=="})
    assert set(seen) == {"Bearer hush-header-42 /chat?key=hush/url+77=="}
    assert result.trial("200")["output"] == "Bearer [redacted:TOKEN] /chat?key=[redacted:IN_URL]"
    assert "hush" not in result.text + project.seatrial("show", result.run["id"], "500").text
    assert b"hush" not in project.stored_bytes()


@pytest.mark.parametrize(
    ("http", "words"),
    [
        ({"url": "localhost/chat"}, "`url`"),
        ({"body": {"q": "Answer: $input"}}, "whole value"),
        ({"body": {"q": "hello"}}, "never carries"),
        ({"output": "data["}, "JSONPath"),
        ({"headers": {"Authorization": "${NOT_SET_ANYWHERE}"}}, "NOT_SET_ANYWHERE"),
    ],
)
def test_refusals(project, serve, http, words):
    seen = []
    project.suite([case("a")], agent={"http": {"url": serve(seen.append), **http}})
    result = project.run()
    assert (result.code, seen) == (INVALID, [])
    assert words in result.err


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")
def test_the_javascript_example(project):
    folder = Path(__file__).parents[1] / "examples" / "http-js"
    env = os.environ | {"PORT": "0"}
    with subprocess.Popen(["node", folder / "agent.mjs"], env=env, stdout=subprocess.PIPE, text=True) as node:
        try:
            result = project.run(suite=str(folder / "suite.yaml"), env={"AGENT_URL": node.stdout.readline().strip()})
        finally:
            node.kill()
    assert result.code == SHIP, result.err
    assert [call["name"] for call in result.trial("lost-order")["calls"]] == ["find_order", "refund"]
