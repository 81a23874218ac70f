"""Agents on the real SDKs, against the real model at SEATRIAL_TEST_MODEL_URL. It is collected only when that is set.

Nothing here depends on what the model says. Its first answer is streamed, and its second is plain.
"""

import os

import pytest
from harness import BLOCK, SHIP, Result
from model_server import ModelServer

PRELUDE = """
import json, os

MODEL = os.environ.get("SEATRIAL_TEST_MODEL", "smol")
TOOL = {"name": "weather", "description": "The weather in a city"}
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}

def run(question):
    messages, seen = [{"role": "user", "content": question}], {"calls": [], "tokens": 0}
    for _ in range(2):
        text, calls, tokens = step(messages)
        seen["calls"] += calls
        seen["tokens"] += tokens
        if not calls:
            break
    return {"text": text, **seen}
"""
STEPS = {
    "chat": """
import openai

def step(messages):
    tools = [{"type": "function", "function": {**TOOL, "parameters": CITY}}]
    api, request = openai.OpenAI().chat.completions, dict(model=MODEL, messages=messages, tools=tools, max_tokens=64)
    if len(messages) == 1:
        with api.stream(**request, stream_options={"include_usage": True}) as stream:
            response = stream.get_final_completion()
    else:
        response = api.create(**request)
    said = response.choices[0].message
    calls = said.tool_calls or []
    messages.append(said.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
    messages += [{"role": "tool", "tool_call_id": call.id, "content": "Rain"} for call in calls]
    return said.content or "", [call.function.name for call in calls], response.usage.total_tokens
""",
    "responses": """
import openai

def step(messages):
    tools = [{"type": "function", **TOOL, "parameters": CITY}]
    streams = len(messages) == 1
    answer = openai.OpenAI().responses.create(
        model=MODEL, input=messages, tools=tools, max_output_tokens=64, stream=streams
    )
    response = list(answer)[-1].response if streams else answer
    calls = [item for item in response.output if item.type == "function_call"]
    messages += [item.model_dump(exclude_none=True) for item in response.output]
    messages += [{"type": "function_call_output", "call_id": call.call_id, "output": "Rain"} for call in calls]
    return response.output_text, [call.name for call in calls], response.usage.total_tokens
""",
    "anthropic": """
import anthropic

def step(messages):
    tools = [{**TOOL, "input_schema": CITY}]
    api, request = anthropic.Anthropic().messages, dict(model=MODEL, messages=messages, tools=tools, max_tokens=64)
    if len(messages) == 1:
        with api.stream(**request) as stream:
            response = stream.get_final_message()
    else:
        response = api.create(**request)
    calls = [block for block in response.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": "Rain"} for call in calls]
    messages += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]
    used = response.usage
    cached = (used.cache_read_input_tokens or 0) + (used.cache_creation_input_tokens or 0)
    text = "".join(block.text for block in response.content if block.type == "text")
    return text, [call.name for call in calls], used.input_tokens + cached + used.output_tokens
""",
}


def run(project, flag, env):
    """A small model on a small machine outlasts the harness's patience."""
    with project.start("run", "suite.json", "--json", "-", flag, env=env) as process:
        try:
            out, err = process.communicate(timeout=900)
        finally:
            process.kill()
    return Result(process.returncode, out, err)


@pytest.mark.parametrize("api", STEPS)
def test_a_real_model_is_captured_recorded_and_replayed(project, api):
    url = os.environ["SEATRIAL_TEST_MODEL_URL"].rstrip("/").removesuffix("/v1")
    question = "What is the weather in Oslo? Use the weather tool."
    cases = [{"id": "oslo", "input": question, "expect": {"calls": "weather", "max_total_tokens": 100_000}}]
    project.suite(cases, PRELUDE + STEPS[api], tap=True, timeout=800)
    with ModelServer({}) as unused:
        env = unused.env | {"GROQ_BASE_URL": unused.url}
        live = run(project, "--record", env | {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url})
        print(live.err, live.trial())
        assert live.code in (SHIP, BLOCK), live.err
        recorded, seen_by_agent = live.trial(), live.trial()["output"]
        assert [call["name"] for call in recorded["calls"]] == seen_by_agent["calls"]
        assert (live.code == SHIP) == ("weather" in seen_by_agent["calls"])
        assert live.run["metrics"]["tokens"] == seen_by_agent["tokens"] > 0
        replay = run(project, "--stub", env)
    print(replay.err, replay.trial())
    assert (replay.code, replay.run["mode"], unused.requests) == (live.code, "stub", [])
    assert replay.trial()["output"]["text"] == seen_by_agent["text"]
    assert [(call["name"], call["args"], call.get("result")) for call in replay.trial()["calls"]] == [
        (call["name"], call["args"], call.get("result")) for call in recorded["calls"]
    ]
