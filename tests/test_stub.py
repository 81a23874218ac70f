"""`--stub` and `--record`: the agent's own code, with no live model."""

import json

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case
from model_server import ModelServer, Turn

# A tool loop on the real SDKs. The input names the API, and says whether to stream.
ON_SDKS = """
    import json
    import anthropic, openai

    gpt, claude = openai.OpenAI(), anthropic.Anthropic()

    def chat(messages, stream):
        while True:
            if stream:
                with gpt.chat.completions.stream(model="m", messages=messages, stream_options={"include_usage": True}) as s:
                    said = s.get_final_completion().choices[0].message
            else:
                said = gpt.chat.completions.create(model="m", messages=messages).choices[0].message
            if not said.tool_calls:
                return said.content
            calls = [
                {"id": c.id, "type": "function", "function": {"name": c.function.name, "arguments": c.function.arguments}}
                for c in said.tool_calls
            ]
            messages.append({"role": "assistant", "content": said.content, "tool_calls": calls})
            for c in said.tool_calls:
                messages.append({"role": "tool", "tool_call_id": c.id, "content": forecast(**json.loads(c.function.arguments))})

    def responses(items, stream):
        while True:
            if stream:
                with gpt.responses.stream(model="m", input=items) as s:
                    said = s.get_final_response()
            else:
                said = gpt.responses.create(model="m", input=items)
            calls = [item for item in said.output if item.type == "function_call"]
            if not calls:
                return said.output_text
            items += [item.model_dump(exclude_none=True, exclude={"parsed_arguments"}, warnings=False) for item in said.output]
            for c in calls:
                items.append({"type": "function_call_output", "call_id": c.call_id, "output": forecast(**json.loads(c.arguments))})

    def messages(history, stream):
        while True:
            if stream:
                with claude.messages.stream(model="m", max_tokens=99, messages=history) as s:
                    said = s.get_final_message()
            else:
                said = claude.messages.create(model="m", max_tokens=99, messages=history)
            calls = [block for block in said.content if block.type == "tool_use"]
            if not calls:
                return said.content[-1].text
            results = [{"type": "tool_result", "tool_use_id": c.id, "content": forecast(**c.input)} for c in calls]
            history += [{"role": "assistant", "content": said.content}, {"role": "user", "content": results}]

    def forecast(city):
        return f"wet in {city}"

    def run(input):
        return globals()[input.split("-")[0]]([{"role": "user", "content": input}], input.endswith("streamed"))
"""  # noqa: E501
WAYS = [f"{api}-{how}" for api in ("chat", "responses", "messages") for how in ("plain", "streamed")]
CITIES = [("forecast", {"city": "Oslo"}), ("forecast", {"city": "Bodø"})]
WEATHER = {"": [Turn("Let me see.", CITIES, thinking="A private thought"), Turn("ok, rain")]}
EXPECT = {"calls": [{name: args} for name, args in CITIES], "contains": "rain"}

# It sends what is in request.json, and hides any trouble, as agents with a fallback do.
BY_HAND = """
    import json, os, urllib.request

    def run(input):
        if input == "no model":
            return "ok"
        if input == "keys":
            print(*map(os.environ.get, ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MISTRAL_API_KEY", "MINE"]))
        body = {"model": "m", "messages": [], **json.load(open("request.json"))}
        body |= json.load(open("changes.json")).get(input, {})
        body["messages"] = [*body["messages"], {"role": "user", "content": input}]
        try:
            for _ in range(body.pop("times", 1)):
                url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
                answer = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
            return answer["choices"][0]["message"]["content"]
        except OSError:
            return "ok, whatever"
"""
SAY_OK = [{"say": "ok"}]


def by_hand(project, cases, request=None, changes=None, **keys):
    project.write("request.json", request or {})
    project.write("changes.json", changes or {})
    project.suite(cases, BY_HAND, **keys)


def recordings(project):
    return {path.name: path.read_text() for path in (project.root / "suite.recordings").iterdir()}


def test_recordings_and_scripts_answer_each_sdk_and_the_provider_hears_nothing(project):
    recorded = [case(way, expect=EXPECT | {"max_total_tokens": 30}) for way in WAYS]
    script = [{"call": EXPECT["calls"]}, {"say": "ok, rain"}]
    scripted = [case(f"scripted-{way}", way, expect=EXPECT, stub=script) for way in WAYS]
    with ModelServer(WEATHER) as server:
        project.suite(recorded, ON_SDKS, concurrency=1)
        live = project.run("--record", env=server.env)
        assert (live.code, live.run["mode"], len(server.requests)) == (SHIP, "real", 12), live.text
        project.suite(recorded + scripted, ON_SDKS, concurrency=1, trials=2)
        replayed = project.run("--stub", env=server.env)
    assert (replayed.code, replayed.run["counts"]["passed"], len(server.requests)) == (SHIP, 24, 12), replayed.text
    for id in replayed.cases:
        assert [call["result"] for call in replayed.trial(id)["calls"]] == ["wet in Oslo", "wet in Bodø"], id
    assert "Recorded 6 cases" in live.err and "STUB" not in live.err
    for text in recordings(project).values():
        assert len(text) < 1200 and max(map(len, text.splitlines())) < 60
        assert "private thought" not in text and "wet in" not in text


def test_the_built_in_agent_needs_no_key_and_a_stub_verdict_says_so(project):
    script = [{"call": {"refund": {"amount": 5}}}, {"say": {"status": "ok"}}]
    expect = {"output": {"status": "ok"}, "calls": "refund", "criteria": ["Is polite"]}
    cases = [case("a", stub=script, expect=expect), case("bare")]
    keys = {"agent": {"model": "anthropic:m"}, "judge": "openai:m", "tools": {"refund": {"returns": "done"}}}
    project.suite(cases, budget=0, **keys)
    with ModelServer({}) as server:
        env = server.env | {"OPENAI_API_KEY": "", "ANTHROPIC_API_KEY": ""}
        result = project.run("--stub", env=env)
        assert (result.code, result.run["mode"], result.outcomes()) == (SHIP, "stub", {"a": ["pass"], "bare": []})
        assert "bare  skipped: it has no `stub`" in result.err and "The judge was skipped" in result.err
        for text in (result.err, project.seatrial("show").out):
            assert "stub" in next(line for line in text.splitlines() if line.startswith("SHIP"))
        for args in (["runs"], ["show", "latest", "a"]):
            assert "stub" in project.seatrial(*args).out.lower()
        regraded = project.seatrial("grade", "suite.json", result.run["id"], "--no-judge", "--json", "-", env=env)
        assert regraded.run["mode"] == "stub"
        assert project.run("--stub", "--case", "bare", env=env).code == INCONCLUSIVE
    assert server.requests == []


def test_a_trial_that_the_stub_did_not_carry_is_an_error(project):
    cases = [case(id, stub=SAY_OK) for id in ("no model", "asks twice", "keys")]
    cases.append(case("priced", stub=SAY_OK, expect={"max_cost": 1}))
    by_hand(project, cases, changes={"asks twice": {"times": 2}}, env={"MINE": "${OPENAI_API_KEY}"})
    with ModelServer({}) as server:
        result = project.run("--stub", env=server.env | {"MISTRAL_API_KEY": "real"})
    assert (result.code, server.requests) == (INCONCLUSIVE, [])
    assert result.outcomes() == {"no model": ["error"], "asks twice": ["error"], "keys": ["pass"], "priced": ["error"]}
    assert "never reached the tap" in result.reasons("no model")
    assert "asked again after the 1 line" in result.reasons("asks twice")
    assert "stub stub stub stub" in project.seatrial("show", "latest", "keys").out


def test_a_stale_recording_names_what_changed(project):
    def prompt(system="Be brief", example="Hello"):
        said = [("system", system), ("user", "Hi"), ("assistant", example)]
        return {"messages": [{"role": role, "content": text} for role, text in said]}

    changes = {
        "model": {"model": "other"},
        "system prompt": prompt(system="Be rude"),
        "messages": prompt(example="Go away"),
        "tools": {"tools": [{"type": "function", "function": {"name": "refund"}}]},
        "settings": {"temperature": 2},
        "more requests": {"times": 2},
    }
    cases = [case(id) for id in (*changes, "same")]
    with ModelServer(lambda _: Turn("ok")) as server:
        by_hand(project, cases, prompt())
        assert project.run("--record", env=server.env).code == SHIP
        by_hand(project, cases, prompt(), changes | {"same": {"user": "u-9"}})
        result = project.run("--stub", env=server.env)
    assert (result.code, len(server.requests)) == (INCONCLUSIVE, len(cases))
    assert result.outcomes() == {id: ["error"] for id in changes} | {"same": ["pass"]}
    for id in changes:
        assert "stale" in result.reasons(id) and id in result.reasons(id)


def test_recordings_hold_no_secret_and_replay_as_they_happened(project):
    env = {"MODEL": "ft-private-7", "CUSTOMER": "Nordlicht", "OPENAI_API_KEY": "sk-very-secret"}
    turns = [Turn(calls=[("find", {"name": "Nordlicht"})]), Turn("ok Nordlicht, sk-very-secret")]
    project.write("prompt.md", "The house rules")
    project.suite(
        [case(id, expect={"contains": "ok Nordlicht"}) for id in ("../Up", "../up")],
        agent={"model": "openai:${MODEL}", "system": "prompt.md"},
        env={"WHO": "${CUSTOMER}"},
        tools={"find": {"returns": 1}},
    )
    with ModelServer({"": turns}) as server:
        assert project.run("--record", env=server.env | env).code == SHIP
        replayed = project.run("--stub", env=server.env | env)
    assert replayed.code == SHIP, replayed.text
    assert len(files := recordings(project)) == 2
    assert [text for text in (*env.values(), "house rules") if text in json.dumps(files)] == []


def test_recording_the_same_answers_again_changes_no_byte(project):
    project.suite([case("a")], agent={"model": "openai:m"}, tools={"forecast": {"returns": 1}})
    with ModelServer(WEATHER) as server:
        project.run("--record", env=server.env)
        first = recordings(project)
        project.run("--record", env=server.env)
        assert recordings(project) == first and '"id": "call_1_2"' in first["a.json"]
        server.refuse(401)
        broken = project.run("--record", env=server.env)
    assert recordings(project) == first and "Not recorded" in broken.err


def test_a_recorded_failure_still_fails(project):
    by_hand(project, [case("a")])
    with ModelServer(lambda _: Turn("no")) as server:
        assert [project.run(flag, env=server.env).code for flag in ("--record", "--stub")] == [BLOCK, BLOCK]


@pytest.mark.parametrize(("text", "said"), [("<<<<<<< HEAD", "--record"), ('{"format": 99}', "Upgrade")])
def test_a_recording_that_cannot_be_read_is_refused(project, text, said):
    by_hand(project, [case("a")])
    project.write("suite.recordings/a.json", text)
    result = project.run("--stub")
    assert result.code == INVALID and "a.json" in result.err and said in result.err


def test_an_http_agent_that_cannot_be_stubbed_is_never_called(project):
    with ModelServer({}) as server:
        project.suite([case("a", stub=SAY_OK)], agent={"http": {"url": server.url}})
        result = project.run("--stub")
    assert (result.code, server.requests) == (INVALID, [])
    assert "$tap_url" in result.err
