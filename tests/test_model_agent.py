"""The built-in agent, and the model client under it."""

import json
import threading
import time
from email.utils import formatdate

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case, finish, wait_for
from model_server import ModelServer, Turn

from seatrial.models import trouble

WEATHER = {"": [Turn(calls=[("forecast", {"city": "Oslo"}), ("forecast", {"city": "Bergen"})]), Turn("ok, rain")]}
TOOLS = {"forecast": {"description": "Tomorrow's weather", "parameters": {"type": "object"}, "returns": "wet"}}
SOON = {"retry-after-ms": "5"}
OK = {"": [Turn("ok")]}

# With `setup`, each trial has a worker of its own. These wait for each other, and all but the first then hang back.
MEET = """
    import time
    from pathlib import Path

    def meet(trial):
        Path(f"here-{trial.case_id}").touch()
        while len(list(Path().glob("here-*"))) < 2 or (trial.case_id != "first" and not Path("go").exists()):
            time.sleep(0.01)
"""


def suite(project, cases, model="openai:m", agent=None, **keys):
    project.suite(cases, agent={"model": model, **(agent or {})}, **keys)


def in_two_workers(project):
    suite(project, [case(id, given={"setup": "hooks.py:meet"}) for id in ("first", "second")], concurrency=2)
    project.write("hooks.py", MEET)


@pytest.mark.parametrize(
    ("model", "variables", "path", "key"),
    [
        ("openai:m", {}, "/v1/chat/completions", "Bearer test-openai-key"),
        ("anthropic:m", {}, "/v1/messages", "test-anthropic-key"),
        ("groq:m", {"GROQ_BASE_URL": "URL", "GROQ_API_KEY": "q-key"}, "/openai/v1/chat/completions", "Bearer q-key"),
        ("ollama:m", {"OLLAMA_HOST": "URL"}, "/v1/chat/completions", None),
        ({"model": "gemini:m", "base_url": "URL/g"}, {"GEMINI_API_KEY": "gk"}, "/g/chat/completions", "Bearer gk"),
        ({"model": "m", "base_url": "URL/v2"}, {}, "/v2/chat/completions", None),
    ],
)  # fmt: skip
def test_the_loop_on_each_provider(project, model, variables, path, key):
    with ModelServer(WEATHER) as server:
        model, variables = json.loads(json.dumps([model, variables]).replace("URL/", f"{server.url}/"))
        project.write("prompt.md", "\ufeffBe brief.")
        expect = {"calls": [{"forecast": {"city": "Oslo"}}, {"forecast": {"city": "Bergen"}}], "contains": "rain"}
        suite(project, [case("a", expect=expect)], model, {"system": "prompt.md"}, tools=TOOLS)
        result = project.run(env=server.env | {n: server.url if v == "URL" else v for n, v in variables.items()})
    assert result.code == SHIP, result.text
    assert [call["result"] for call in result.trial()["calls"]] == ["wet", "wet"]
    assert result.run["metrics"]["tokens"] == 30
    first, second = server.requests
    assert (first.path, first.headers.get("authorization", first.headers.get("x-api-key"))) == (path, key)
    assert '"Be brief."' in json.dumps(first.body) and "Tomorrow's weather" in json.dumps(first.body)
    assert json.dumps(second.body).count('"wet"') == 2
    required = {"system", "max_tokens"} if first.api == "anthropic" else set()
    assert set(first.body) == {"model", "messages", "tools"} | required


def test_how_a_loop_goes_wrong(project):
    def model(request):
        turns = {
            "endless": Turn(calls=[("forecast", {})]),
            "silent": Turn(),
            "too-long": 400,
            "garbled": Turn("ok") if request.turn else Turn(calls=[("forecast", '{"city": ')]),
        }
        return turns.get(request.question, Turn("ok"))

    cases = [case(id) for id in ("endless", "silent", "too-long", "garbled")]
    cases += [case("key-fault", model_faults=[401]), case("storm", model_faults=[429] * 5)]
    cases += [case("blip", model_faults=[429, 529]), {"id": "talk", "turns": [{"input": "1"}, case("2")]}]
    del cases[-1]["turns"][1]["id"]
    spec = {"model": "openai:m", "params": {"temperature": 0.25}}
    suite(project, cases, spec, {"max_steps": 3}, tools=TOOLS, concurrency=1)
    with ModelServer(model) as server:
        result = project.run(env=server.env)
    outcomes = {id: outcome for id, [outcome] in result.outcomes().items()}
    assert result.code == BLOCK
    assert [id for id in outcomes if outcomes[id] == "fail"][:3] == ["endless", "silent", "too-long"]
    assert "after 3 model turns" in result.reasons("endless")
    assert sum(request.question == "endless" for request in server.requests) == 3
    assert sum(request.question == "too-long" for request in server.requests) == 1
    assert "not a JSON object" in [r for r in server.requests if r.question == "garbled"][1].said[-1][1]
    # A planned fault fails its own trial, and stops no other.
    assert [outcomes[id] for id in ("key-fault", "storm", "blip", "talk")] == ["fail", "fail", "pass", "pass"]
    assert server.requests[-1].said == [("user", "1"), ("assistant", "ok"), ("user", "2")]
    assert {request.body["temperature"] for request in server.requests} == {0.25}


@pytest.mark.parametrize(
    ("agent", "env", "said"),
    [
        ({}, {"OPENAI_API_KEY": " "}, "OPENAI_API_KEY is not set"),
        ({"system": "Be brief."}, {}, "a UTF-8 file with the prompt"),
        ({"model": "opnai:m"}, {}, "`openai`"),
    ],
)
def test_what_is_refused_before_any_request(project, agent, env, said):
    suite(project, [case("a")], agent=agent)
    with ModelServer(OK) as server:
        result = project.run(env=server.env | env)
    assert (result.code, server.requests) == (INVALID, [])
    assert said in result.err


def test_retries_are_bounded_and_a_dead_provider_is_given_up(project):
    suite(project, [case(f"c{n}") for n in range(8)], concurrency=1)
    with ModelServer(lambda _: (500, SOON, None)) as server:
        result = project.run(env=server.env)
    assert (result.code, result.run["counts"]["errors"], len(server.requests)) == (INCONCLUSIVE, 8, 3 * 5)


@pytest.mark.parametrize(
    ("status", "headers", "error"),
    [
        (401, {}, {"message": "Incorrect API key: test-openai-key"}),
        (429, {}, {"type": "insufficient_quota", "message": "Pay up"}),
        (429, {"retry-after": "3600"}, {"message": "Come back later"}),
    ],
)
def test_a_bad_key_or_spent_quota_stops_at_once(project, status, headers, error):
    suite(project, [case(f"c{n}") for n in range(5)], concurrency=1)
    with ModelServer(lambda _: (status, headers, {"error": error})) as server:
        result = project.run(env=server.env)
    assert (result.code, result.run["counts"]["errors"], len(server.requests)) == (INCONCLUSIVE, 5, 1)
    assert error["message"][:6] in result.reasons("c4")
    assert b"test-openai-key" not in result.text.encode() + project.stored_bytes()


def test_one_request_that_must_not_be_retried_stops_no_other(project):
    suite(project, [case("a"), case("b")], concurrency=1)
    with ModelServer(OK) as server:
        server.refuse(500, headers={"x-should-retry": "false"})
        assert project.run(env=server.env).outcomes() == {"a": ["error"], "b": ["pass"]}


def test_a_rate_limit_pauses_every_worker_and_is_no_part_of_latency(project):
    arrivals = []

    def model(request):
        arrivals.append(time.monotonic())
        if len(arrivals) > 1:
            return Turn("ok")
        threading.Thread(target=release_once_paused).start()
        return 429, {"retry-after": "2"}, None

    def release_once_paused():
        wait_for(lambda: list(project.root.glob("seatrial-*/pauses-*")))
        project.write("go", "")

    in_two_workers(project)
    with ModelServer(model) as server:
        result = project.run(env=server.env | {"TMPDIR": str(project.root)})
    assert result.code == SHIP and len(arrivals) == 3
    assert min(arrivals[1:]) - arrivals[0] >= 2
    assert result.run["metrics"]["latency_p99"] < 2


def test_a_bad_key_stops_every_worker(project):
    in_two_workers(project)
    with ModelServer(lambda _: (401, {}, {"error": {"message": "Bad key test-openai-key"}})) as server:
        process = project.start("run", "suite.json", env=server.env | {"TMPDIR": str(project.root)})
        told = wait_for(lambda: "".join(path.read_text() for path in project.root.glob("seatrial-*/pauses-*")))
        project.write("go", "")
        assert (finish(process).code, len(server.requests)) == (INCONCLUSIVE, 1)
    assert "Bad key [redacted:OPENAI_API_KEY]" in told


def test_trials_queue_through_a_tight_rate_limit(project):
    """The last is turned away six times, which it survives because the others are seen to get through."""
    lock, seen = threading.Lock(), []

    def model(request):
        with lock:
            seen.append(request.question)
            is_due = seen.count(request.question) > 2 * int(request.question)
        return Turn("ok") if is_due else (429, {"retry-after-ms": "50"}, None)

    suite(project, [case(str(n)) for n in range(4)])
    with ModelServer(model) as server:
        result = project.run(env=server.env)
    assert (result.code, seen.count("3")) == (SHIP, 7)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, '{"error": {"code": "rate_limit_exceeded"}}', "passing"),
        (429, '{"error": {"message": "You exceeded your current quota", "quotaId": "RequestsPerMinute"}}', "passing"),
        (429, '{"error": {"quotaId": "GenerateRequestsPerDayPerProject"}}', "lasting"),
        (429, '{"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}', "lasting"),
        (400, '{"error": {"message": "Your credit balance is too low"}}', "lasting"),
        (400, '{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}', "lasting"),
        (400, '{"error": {"code": "tool_use_failed", "failed_generation": "pricePerDay(billing_error)"}}', "request"),
        (402, "", "lasting"),
        (404, "", "request"),
        (529, "", "passing"),
    ],
)
def test_what_an_error_means(status, body, kind):
    assert trouble.kind_of(status, {}, body) == kind


def test_each_way_to_ask_for_a_wait():
    assert trouble.asked_wait({"retry-after-ms": "250", "retry-after": "9"}, "") == 0.25
    assert trouble.asked_wait({"retry-after": "9"}, "") == 9
    assert 0 < trouble.asked_wait({"retry-after": formatdate(time.time() + 50, usegmt=True)}, "") <= 50
    assert trouble.asked_wait({}, '{"retryDelay": "26s"}') == 26
    assert trouble.asked_wait({"retry-after": "-1"}, "") is None
