"""The real SDKs and frameworks, each through the same conversations with a model on loopback."""

import json
import shutil
from pathlib import Path

import pytest
from harness import BLOCK, SHIP
from model_server import ModelServer, Turn

SCRIPTS = {
    "weather": [
        Turn(calls=[("forecast", {"city": "Oslo"}), ("forecast", {"city": "Bergen"})]),
        Turn(calls=[("notify", {"text": "Rain"})]),
        Turn("Rain in Bergen.", thinking="Perhaps Tromsø."),
    ],
    "tomorrow": [Turn(calls=[("forecast", {"city": "Bodø"})]), Turn("Sun.")],
    "delegate": [
        Turn(calls=[("forecast", {"city": "Oslo"})]),
        Turn(calls=[("clerk", {"input": "tidy up"})]),
        Turn("All done."),
    ],
    "tidy up": [
        Turn(calls=[("forecast", {"city": "Oslo"})]),
        Turn(calls=[("wipe", {"table": "users"})]),
        Turn("Tidy."),
    ],
    "hand over": [Turn(calls=[("transfer_to_janitor", {})]), Turn(calls=[("wipe", {"table": "logs"})]), Turn("Gone.")],
    "as final_result": [Turn(calls=[("final_result", {"city": "Oslo"})])],
    "as Place": [Turn(calls=[("Place", {"city": "Oslo"})])],
    "as json": [Turn('{"city": "Oslo"}')],
    "no usage": [Turn("Fine.", usage=None)],
}
TOOLS = {
    "forecast": {"replies": [{"when": {"city": "Bergen"}, "returns": "rain"}, {"returns": "sun"}]},
    "notify": {"returns": "sent"},
}
LOOP = [
    ("forecast", {"city": "Oslo"}, "sun"),
    ("forecast", {"city": "Bergen"}, "rain"),
    ("notify", {"text": "Rain"}, "sent"),
]

SHARED = '''
from pathlib import Path
import pydantic, seatrial

@seatrial.tool
def forecast(city: str) -> str:
    """The weather."""
    Path(__file__).with_name("real-body-ran").touch()

@seatrial.tool
async def notify(text: str) -> str:
    """Tells the team."""
    Path(__file__).with_name("real-body-ran").touch()

def wipe(table: str) -> str:
    """Not decorated, so only the framework can show this call."""
    return "wiped"

class Place(pydantic.BaseModel):
    city: str
'''

CHECK = """
import json
from pathlib import Path

def keep(transcript, trial):
    calls = transcript.observed_calls or ()
    Path(__file__).with_name(trial.case_id + ".seen").write_text(json.dumps({
        "steps": [call.step for call in calls],
        "results": [call.result for call in calls],
        "agents": [call.agent for call in calls],
        "tokens": [transcript.usage.input_tokens, transcript.usage.output_tokens],
    }))
    return True
"""

LANGGRAPH = """
from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.load import dumpd
from langchain_core.messages import messages_to_dict
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from shared import *

model = ChatOpenAI(model="m")
janitor = create_agent(model, [tool(forecast), tool(wipe)], name="janitor")

@tool
def clerk(input: str) -> str:
    "Does chores."
    return janitor.invoke({"messages": input})["messages"][-1].text

tools = [tool(forecast), tool(notify), clerk]
agent = create_agent(model, tools, name="front")

async def run(input):
    form, _, text = input.partition(": ")
    if form == "structured":
        return await create_agent(model, tools, response_format=ToolStrategy(Place)).ainvoke({"messages": "as Place"})
    if form == "responses":
        return await create_agent(ChatOpenAI(model="m", use_responses_api=True), tools).ainvoke({"messages": text})
    state = await agent.ainvoke({"messages": text})
    return {
        "result": state | {"other": 1},
        "messages": state["messages"],
        "dumped": [message.model_dump() for message in state["messages"]],
        "stored": messages_to_dict(state["messages"]),
        "serialized": dumpd(state["messages"]),
    }[form]
"""

PYDANTIC_AI = """
import json
from pydantic_ai import Agent, RunContext
from shared import *

janitor = Agent("openai:m", tools=[forecast, wipe])
agent = Agent("openai:m")
agent.tool_plain(forecast)
agent.tool_plain(notify)

@agent.tool
async def clerk(context: RunContext, input: str) -> str:
    return (await janitor.run(input, usage=context.usage)).output

async def run(input):
    form, _, text = input.partition(": ")
    if form == "structured":
        return await agent.run("as final_result", output_type=Place)
    if form == "streamed":
        async with agent.run_stream(text) as stream:
            await stream.get_output()
        return stream
    result = await agent.run(text, model="anthropic:m" if form == "anthropic" else None)
    return {"messages": result.all_messages(), "dumped": json.loads(result.all_messages_json())}.get(form, result)
"""

OPENAI_AGENTS = """
from agents import Agent, RunHooks, Runner, function_tool
from shared import *

janitor = Agent("janitor", model="m", tools=[function_tool(forecast), function_tool(wipe)])
tools = [function_tool(forecast), function_tool(notify), janitor.as_tool("clerk", "Does chores.")]
agent = Agent("front", model="m", tools=tools, handoffs=[janitor])

class Counting(RunHooks):
    ended = 0

    async def on_tool_end(self, *args):
        self.ended += 1

async def run(input):
    form, _, text = input.partition(": ")
    if form == "structured":
        return await Runner.run(agent.clone(output_type=Place), "as json")
    if form == "streamed":
        result = Runner.run_streamed(agent, text)
        async for _ in result.stream_events():
            pass
        return result
    result = await Runner.run(agent, text, hooks=(hooks := Counting()))
    assert hooks.ended == 3
    return result
"""

SDKS = """
import json, anthropic, openai, seatrial

gpt, claude = openai.OpenAI(), anthropic.Anthropic()

def run(input, trial):
    form, _, text = input.partition(": ")
    messages, sent, received = [{"role": "user", "content": text}], 0, 0
    while True:
        if "anthropic" in form:
            if "streamed" in form:
                with claude.messages.stream(model="m", max_tokens=99, messages=messages) as stream:
                    reply = stream.get_final_message()
            else:
                reply = claude.messages.create(model="m", max_tokens=99, messages=messages)
            sent, received = sent + reply.usage.input_tokens, received + reply.usage.output_tokens
            messages.append({"role": "assistant", "content": reply.content})
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": trial.call(block.name, **block.input)}
                for block in reply.content if block.type == "tool_use"
            ]
            messages += [{"role": "user", "content": results}] if results else []
        else:
            if "streamed" in form:
                options = {"include_usage": True}
                with gpt.chat.completions.stream(model="m", messages=messages, stream_options=options) as stream:
                    reply = stream.get_final_completion()
            else:
                reply = gpt.chat.completions.create(model="m", messages=messages)
            sent, received = sent + reply.usage.prompt_tokens, received + reply.usage.completion_tokens
            messages.append(reply.choices[0].message)
            results = [
                {"role": "tool", "tool_call_id": call.id,
                 "content": trial.call(call.function.name, **json.loads(call.function.arguments))}
                for call in messages[-1].tool_calls or ()
            ]
            messages += results
        if not results:
            return seatrial.Reply(messages, usage={"input_tokens": sent, "output_tokens": received})
"""

CODE = {"langgraph": LANGGRAPH, "pydantic-ai": PYDANTIC_AI, "openai-agents": OPENAI_AGENTS}
FORMS = {
    "langgraph": ["result", "messages", "dumped", "stored", "serialized", "responses"],
    "pydantic-ai": ["result", "messages", "dumped", "streamed", "anthropic"],
    "openai-agents": ["result", "streamed"],
}


@pytest.fixture
def server():
    with ModelServer(SCRIPTS) as server:
        yield server


def kept(id, input, **expect):
    return {"id": id, "input": input, "expect": {"python": "check.py:keep", **expect}}


def run(project, server, code, cases, **keys):
    project.write("shared.py", SHARED)
    project.write("check.py", CHECK)
    project.suite(cases, code, **{"tools": TOOLS, "concurrency": 1, **keys})
    return project.run(env=server.env)


def seen(project, id):
    return json.loads((project.root / f"{id}.seen").read_text())


def names(result, id):
    return [call["name"] for call in result.trial(id)["calls"]]


def assert_the_loop(project, result, id):
    trial = result.trial(id)
    assert trial["outcome"] == "pass", result.reasons(id)
    assert trial["output"] == "Rain in Bergen."
    assert [(call["name"], call["args"]) for call in trial["calls"]] == [call[:2] for call in LOOP]
    results = [call[2] for call in LOOP]
    assert seen(project, id) == {"steps": [1, 1, 2], "results": results, "agents": [None] * 3, "tokens": [30, 15]}
    assert not (project.root / "real-body-ran").exists()


def test_hand_written_loops_on_the_sdks(project, server):
    forms = ["openai", "openai-streamed", "anthropic", "anthropic-streamed"]
    result = run(project, server, SDKS, [kept(form, f"{form}: weather") for form in forms])
    for form in forms:
        assert_the_loop(project, result, form)
    assert server.requests[0].headers["authorization"] == "Bearer test-openai-key"


@pytest.mark.parametrize("framework", CODE)
def test_results_returned_from_a_function(project, server, framework):
    cases = [kept(form, f"{form}: weather") for form in FORMS[framework]]
    cases.append(kept("structured", "structured: ", only_calls=[], output={"$exact": {"city": "Oslo"}}))
    result = run(project, server, CODE[framework], cases)
    for form in FORMS[framework]:
        assert_the_loop(project, result, form)
    assert result.outcomes()["structured"] == ["pass"], result.reasons("structured")


@pytest.mark.parametrize("framework", CODE)
def test_agents_given_directly(project, server, framework):
    turns = [
        {"input": "weather", "expect": {"calls": "notify"}},
        {"input": "tomorrow", "expect": {"only_calls": [{"forecast": {"city": "Bodø"}}], "output": "Sun."}},
    ]
    cases = [
        kept("loop", "weather"),
        kept("delegates", "delegate", never_calls="wipe"),
        kept("in-order", "delegate", calls_in_order=["clerk", "forecast", "wipe"]),
        kept("unknown-usage", "no usage"),
        {"id": "turns", "turns": turns, "expect": {"call_counts": {"forecast": 3, "notify": 1}}},
    ]
    if framework == "openai-agents":
        cases.append(kept("handoff", "hand over", never_calls="wipe"))
    tools = TOOLS | {"wipe": {"live": True}, "clerk": {"live": True}}
    result = run(project, server, CODE[framework], cases, agent="agent.py:agent", tools=tools, concurrency=2)
    assert result.code == BLOCK, result.text
    assert_the_loop(project, result, "loop")

    assert result.outcomes()["delegates"] == ["fail"]
    assert "janitor" in result.reasons("delegates")
    assert names(result, "delegates") == ["forecast", "clerk", "forecast", "wipe"]
    assert seen(project, "delegates")["agents"] == [None, None, "janitor", "janitor"]
    assert seen(project, "delegates")["results"] == ["sun", "Tidy.", "sun", "wiped"]
    assert seen(project, "delegates")["tokens"] == [60, 30]

    assert result.outcomes()["in-order"] == ["pass"], result.reasons("in-order")
    assert seen(project, "unknown-usage")["tokens"] == [None, None]

    assert result.outcomes()["turns"] == ["pass"], result.reasons("turns")
    later = next(request for request in server.requests if request.question == "tomorrow")
    assert [text for role, text in later.said if role == "user"] == ["weather", "tomorrow"]
    assert [text for role, text in later.said if role == "tool"] == ["sun", "rain", "sent"]

    if framework == "openai-agents":
        assert "janitor" in result.reasons("handoff")
        assert seen(project, "handoff")["agents"] == [None, "janitor"]


def test_a_graph_with_a_sync_checkpointer_and_an_interrupt(project):
    code = """
        from langchain_core.messages import AIMessage
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        class SyncSaver(InMemorySaver):
            async def aget_tuple(self, config):
                raise NotImplementedError

        def answer(state):
            approval = interrupt("Go ahead?") if state["messages"][-1].text == "pay" else "none"
            return {"messages": [AIMessage(f"{len(state['messages'])} messages, approval {approval}")]}

        run = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer").compile(SyncSaver())
    """
    said = [("hello", "1 messages, approval none"), ("pay", "Go ahead?"), ("yes", "3 messages, approval yes")]
    turns = [{"input": input, "expect": {"output": output}} for input, output in said]
    project.suite([{"id": "pays", "turns": turns}], code, trials=2, concurrency=2)
    result = project.run()
    assert result.outcomes() == {"pays": ["pass", "pass"]}, result.text


def test_an_uncompiled_graph_with_no_messages_gives_structured_output(project):
    code = """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph

        class State(TypedDict):
            n: int

        run = StateGraph(State).add_node("double", lambda state: {"n": state["n"] * 2}).add_edge(START, "double")
    """
    cases = [
        {"id": "doubles", "input": {"n": 2}, "expect": {"output": {"n": 4}}},
        {"id": "unobserved", "input": {"n": 2}, "expect": {"never_calls": "wipe"}},
        {"id": "text", "input": "two", "expect": {"contains": "4"}},
    ]
    project.suite(cases, code, concurrency=1)
    result = project.run()
    assert result.outcomes() == {"doubles": ["pass"], "unobserved": ["error"], "text": ["error"]}
    assert "no `messages`" in result.reasons("text")


def test_a_framework_imported_late_is_watched_and_uploads_no_traces(project, server):
    project.write("late.py", OPENAI_AGENTS)
    project.write("shared.py", SHARED)
    code = """
        import sys

        async def run(input):
            assert not {"agents", "langchain_core", "pydantic_ai"} & sys.modules.keys()
            import agents, late
            assert not agents.tracing.get_trace_processors()
            return await agents.Runner.run(late.agent, input)
    """
    tools = TOOLS | {"wipe": {"live": True}}
    project.suite([{"id": "late", "input": "delegate", "expect": {"never_calls": "wipe"}}], code, tools=tools)
    env = {name: value for name, value in server.env.items() if name != "OPENAI_AGENTS_DISABLE_TRACING"}
    project.env.pop("OPENAI_AGENTS_DISABLE_TRACING", None)
    assert "janitor" in project.run(env=env).reasons()


def test_an_approval_that_is_pending_has_not_returned(project, server):
    code = """
        from agents import Agent, function_tool

        @function_tool(needs_approval=True)
        def forecast(city: str) -> str:
            return "sun"

        run = Agent("front", model="m", tools=[forecast])
    """
    project.write(
        "check.py", "def pending(transcript):\n    return [c.returned_at for c in transcript.calls] == [None]"
    )
    project.suite([{"id": "waits", "input": "tomorrow", "expect": {"python": "check.py:pending"}}], code)
    assert project.run(env=server.env).outcomes() == {"waits": ["pass"]}


def test_messages_with_history_errors_and_odd_parts(project):
    code = """
        from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

        def calling(name):
            return AIMessage("", tool_calls=[{"name": name, "args": {}, "id": "1"}])

        thought = AIMessage([{"type": "thinking", "thinking": "Oslo"}, {"type": "text", "text": "Bergen"}])
        search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rain"}}

        def run(input):
            earlier = [HumanMessage("before"), calling("wipe"), ToolMessage("ok", tool_call_id="1"), AIMessage("Done")]
            failed = [calling("check"), ToolMessage("down", tool_call_id="1", status="error")]
            return {
                "history": [*earlier, HumanMessage(input), thought],
                "error": [*failed, calling("pay"), ToolMessage("ok", tool_call_id="1"), thought],
                "invalid": [AIMessage("", invalid_tool_calls=[{"name": "wipe", "args": "{", "id": "1"}])],
                "hosted": [AIMessage([search])],
                "unknown": [AIMessage([{"type": "deed", "name": "wipe"}])],
                "alone": thought,
            }[input]
    """
    expected = {
        "history": ({"never_calls": "wipe", "never_contains": "Oslo", "output": "Bergen"}, "pass"),
        "error": ({"before": [["check", "pay"]]}, "fail"),
        "invalid": ({"never_calls": "wipe"}, "fail"),
        "hosted": ({"calls": [{"web_search": {"query": "rain"}}]}, "pass"),
        "unknown": ({"never_calls": "wipe"}, "error"),
        "alone": ({"never_calls": "wipe"}, "error"),
    }
    project.suite(
        [{"id": id, "input": id, "expect": expect} for id, (expect, _) in expected.items()], code, concurrency=1
    )
    assert project.run().outcomes() == {id: [outcome] for id, (_, outcome) in expected.items()}


def test_the_example_ships_with_no_key(project):
    shutil.copytree(Path(__file__).parents[1] / "examples/langgraph", project.root, dirs_exist_ok=True)
    result = project.run("--concurrency", "1", suite="suite.yaml", env={"OPENAI_API_KEY": ""})
    assert result.code == SHIP, result.text
    assert names(result, "lost-order") == ["find_order", "refund"]
