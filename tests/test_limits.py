"""Past each limit comes a clear refusal or an error, within a cap on each process's memory and processor time."""

import json
import resource
import sys
import zlib
from functools import partial

import pytest
from harness import INCONCLUSIVE, INVALID, case, finish
from model_server import ModelServer, Raw

MEMORY, CPU_SECONDS = 800_000_000, 20
SUITE = "agent: agent.py:run\ncases:\n  - {id: a, input: ok, expect: {contains: ok}}\n"
DEEP = "[" * 200_000 + "]" * 200_000
TOO_DEEP = "more than 100 levels"


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def capped(project, *args, env=None):
    return finish(project.start(*args, env=env, preexec_fn=cap))


def gzip_bomb(filling):
    """4 GB in 4 MB. Each block stands alone, so one is compressed and repeated. Its end must never be reached."""
    packer = zlib.compressobj(wbits=31)
    first, again = (packer.compress(filling * 1_000_000) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + again * 4000


def aliases(template):
    return "".join(f"      - &a{n + 1} {template.replace('@', f'*a{n}')}\n" for n in range(40))


META = SUITE + "  - id: b\n    meta:\n      - &a0 {lol: lol}\n"
FILES_OF_CASES = {
    "aliases": ("suite.yaml", META + aliases("[@, @, @, @, @, @, @, @, @]"), "100 MB"),
    "merged aliases": ("suite.yaml", META + aliases("{a: {<<: @}, b: {<<: [@]}}"), "100 MB"),
    "deep YAML": ("suite.yaml", META + "      - " + "- " * 200_000, TOO_DEEP),
    "deep merges": ("suite.yaml", META + "      - " + "{<<: " * 900 + "{}" + "}" * 900, TOO_DEEP),
    "deep JSON": ("cases.json", DEEP, TOO_DEEP),
    "deep JSONL": ("cases.jsonl", f'{{"id": "b", "input": {DEEP}}}', TOO_DEEP),
    "deep CSV cell": ("cases.csv", f"id,input,expect.calls\nb,hi,{DEEP}", "cannot be read"),
    "deep CSV column": ("cases.csv", f"id,input{'.a' * 200_000},expect.contains\nb,hi,ok", "cannot name a column"),
    "many lines": ("cases.jsonl", "{}\n" * 5_000_000, "100,000 cases"),
    "many rows": ("cases.csv", "id,input\n" + "a,b\n" * 100_001, "100,000 cases"),
    "many trials": ("cases.csv", f"id,input,expect.contains,trials\nb,hi,ok,{10**30}", "from 1 to 1,000"),
    **{f"huge {suffix}": (f"cases.{suffix}", None, "100 MB") for suffix in ("yaml", "json", "jsonl", "csv")},
}


def write(project, name, content):
    """With no content, it is 4 GB of zeros, which take no room on disk."""
    with project.write(name, content or "").open("ab") as file:
        file.truncate(None if content else 4_000_000_000)


@pytest.mark.parametrize("kind", FILES_OF_CASES)
def test_a_suite_past_a_limit(project, kind):
    name, content, limit = FILES_OF_CASES[kind]
    project.write("suite.yaml", f"{SUITE}  - {name}\n")
    write(project, name, content)
    result = capped(project, "run", "suite.yaml")
    assert result.code == INVALID and limit in result.err and len(result.err) < 500, result.err[-2000:]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (lambda: gzip_bomb(b" "), "is the limit"),
        (lambda: gzip_bomb(b"data:"), "is the limit"),
        (lambda: b"\0\xff\xff\xff\x01", "not an OTLP request"),
        (lambda: None, "neither messages nor spans"),
    ],
    ids=["gzip", "stream", "frame", "zeros"],
)
def test_a_recording_past_a_limit(project, content, problem):
    write(project, "log.json", content())
    result = capped(project, "show", "./log.json")
    assert result.code == INVALID and problem in result.err, result.err[-2000:]


def test_a_baseline_nested_without_end(project):
    project.suite([case("ok")], ship_if=["no_regression"])
    project.write("suite.baseline.json", f'{{"format": 1, "more": {DEEP}}}')
    result = capped(project, "run", "suite.json")
    assert result.code == INVALID and "suite.baseline.json cannot be read" in result.err, result.err[-2000:]


SENDER = """
    import json, os, sys, urllib.request

    variable, path, file, headers = json.load(sys.stdin)
    headers["Content-Type"] = "application/json"
    with open(os.path.join(os.path.dirname(__file__), file), "rb") as body:
        request = urllib.request.Request(os.environ[variable] + path, body.read(), headers)
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
    except OSError:
        pass
    print("ok")
"""
ZIPPED, RECEIVER = {"Content-Encoding": "gzip"}, ["OTEL_EXPORTER_OTLP_ENDPOINT", "/v1/traces"]


@pytest.mark.parametrize(
    ("keys", "requests"),
    [
        (
            {"traces": True},
            [
                ([*RECEIVER, "bomb", ZIPPED], "64 MB"),
                ([*RECEIVER, "bomb", {}], "64 MB"),
                ([*RECEIVER, "deep", {}], "nested"),
            ],
        ),
        ({"tools": {"pay": {"returns": 1}}}, [(["SEATRIAL_TOOLS_URL", "/pay", "bomb", ZIPPED], "64 MB")]),
    ],
    ids=["traces", "tools"],
)
def test_a_bomb_sent_to_one_of_our_servers(project, keys, requests):
    project.write("bomb", gzip_bomb(b" "))
    project.write("deep", DEEP)
    cases = [case(str(n), request, expect={"never_calls": "pay"}) for n, (request, _) in enumerate(requests)]
    project.suite(cases, SENDER, agent={"command": [sys.executable, "./agent.py"]}, concurrency=1, **keys)
    result = capped(project, "run", "suite.json", "--json", "-")
    for number, (_, limit) in enumerate(requests):
        assert result.outcomes()[str(number)] == ["error"] and limit in result.reasons(str(number))


def test_a_bomb_in_an_http_agents_reply(project):
    bomb = Raw([gzip_bomb(b" ")], "application/json", headers=ZIPPED)
    with ModelServer(lambda request: bomb) as server:
        project.suite([case("ok")], agent={"http": {"url": f"{server.url}/v1/chat/completions"}})
        result = capped(project, "run", "suite.json", "--json", "-", env=server.env)
    assert result.code == INCONCLUSIVE and "16 MB" in result.reasons(), result.text[-2000:]


@pytest.mark.parametrize("head", ["def", "async def"])
def test_a_regex_that_backtracks_for_ever_is_an_error_of_its_trial_alone(project, head):
    stuck = case("stuck", "a" * 60 + "!", timeout=0.5, expect={"output": {"$not": {"$regex": "^(a+)+$"}}})
    project.suite([stuck, case("ok")], f"{head} run(input):\n    return input\n", concurrency=1)
    result = capped(project, "run", "suite.json", "--json", "-")
    assert result.outcomes() == {"stuck": ["error"], "ok": ["pass"]}
    assert "a check did not finish: it ran past" in result.reasons("stuck")


def test_a_reply_nested_without_end_is_an_error(project):
    code = (
        "def run(levels):\n    reply = 'ok'\n    for _ in range(levels):\n        reply = [reply]\n    return reply\n"
    )
    project.suite([case(str(levels), levels) for levels in (100, 101, 200_000)], code)
    result = capped(project, "run", "suite.json", "--json", "-")
    assert result.outcomes() == {"100": ["pass"], "101": ["error"], "200000": ["error"]}
    assert TOO_DEEP in result.reasons("101") and json.dumps(result.trial("100")["output"]).count("[") == 100


@pytest.mark.parametrize("room", [0, 100])
def test_a_disk_that_is_full_from_the_start(project, room):
    project.suite([case("ok")])
    full = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    result = finish(project.start("run", "suite.json", env={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=full))
    assert result.code == INVALID and "Make room in the temporary folder" in result.err, result.err[-2000:]
