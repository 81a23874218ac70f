"""A new user's first minutes: `demo`, `init` and `run`."""

import shutil
from collections import Counter

import pytest
from harness import BLOCK, ECHO, INVALID, SHIP
from model_server import ModelServer, Turn

from seatrial.starters.survey import Survey


def test_the_demo_catches_its_regression_and_leaves_nothing_behind(project):
    result = project.seatrial("demo", env={"SEATRIAL_STORE": f"sqlite:///{project.root}/mine.db"})
    assert result.code == 0
    assert "scripted" in result.out and "no model" in result.out
    assert result.out.index("SHIP") < result.out.index("vat_rate is null, expected 19") < result.out.index("BLOCK")
    assert list(project.root.iterdir()) == []


def test_init_in_an_empty_folder_ships(project):
    assert project.seatrial("init").out.endswith("Next: seatrial run\n")
    result = project.seatrial("run", "--json", "-")
    assert result.code == SHIP
    assert Counter(case["bucket"] for case in result.run["cases"]) == {"common": 2, "edge": 2, "adversarial": 1}


def test_no_starter_case_passes_an_idle_agent(project):
    project.seatrial("init")
    project.write("agent.py", "from seatrial import Reply\nrun = lambda input: Reply('Hello', calls=[])")
    result = project.seatrial("run", "--json", "-")
    assert (result.code, result.run["counts"]["passed"]) == (BLOCK, 0)


@pytest.mark.parametrize(
    ("file", "flags", "bundle"),
    [
        ("agent.py", [], "../agent.py"),
        ("app/my_agent.py", [], "../app"),
        ("a b/x.py", ["--agent", "a b/x.py:run"], "../a b"),
        ("x.py", ["--agent", "x:run"], "../x.py"),
    ],
)
def test_init_points_at_the_agent_that_is_there(project, file, flags, bundle):
    mine = project.write(file, "def run(input):\n    return 'mine'\n")
    assert project.seatrial("init", *flags).code == 0
    assert list(project.root.rglob("*.py")) == [mine]
    assert f'bundle: ["{bundle}"]' in (project.root / "evals/agent.yaml").read_text()
    assert project.seatrial("run", "--json", "-").trial()["output"] == "mine"


def test_init_never_overwrites(project):
    mine = dict.fromkeys(("agent.py", "sample_agent.py", "evals/suite.schema.json"), "# mine\n")
    for name, text in mine.items():
        project.write(name, text)
    assert project.seatrial("init").code == 0
    assert project.seatrial("run").code == SHIP
    project.write("evals/agent.yaml", mine.setdefault("evals/agent.yaml", "# edited\n"))
    again = project.seatrial("init")
    assert again.code == INVALID and "already there" in again.err
    assert {name: (project.root / name).read_text() for name in mine} == mine


@pytest.mark.parametrize("agent", ["agent.py", "missing.py:run"])
def test_init_refuses_an_agent_that_is_not_there(project, agent):
    project.write("agent.py", ECHO)
    assert project.seatrial("init", "--agent", agent).code == INVALID
    assert not (project.root / "evals").exists()


FETCH = """
    // import OpenAI from "openai";
    async function respond(input) {
      console.log("asking");
      const body = JSON.stringify({ model: "m", messages: [{ role: "user", content: input }] });
      const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, { method: "POST", body });
      return (await response.json()).choices[0].message.content;
    }
"""
PROJECTS = {
    "the openai SDK": ("main.py", """
        from openai import OpenAI
        client = OpenAI()
        def answer(question):
            return client.responses.create(model="m", input=question).output_text
    """),
    "the anthropic SDK": ("src/shop/bot.py", """
        import os, anthropic
        client = anthropic.AsyncAnthropic()
        async def chat(text, tone="warm"):
            return await client.messages.create(model="m", max_tokens=99, messages=[{"role": "user", "content": text}])
    """),
    "LangGraph": ("app/graph.py", """
        from langchain_openai import ChatOpenAI
        from langgraph.graph import START, MessagesState, StateGraph
        model, builder = ChatOpenAI(model="m"), StateGraph(MessagesState)
        builder.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
        builder.add_edge(START, "think")
        graph = builder.compile()
    """),
    "Pydantic AI": ("support.py", """
        from pydantic_ai import Agent
        support = Agent("openai:m", instructions="Be brief")
    """),
    "OpenAI Agents": ("desk.py", """
        from agents import Agent
        billing = Agent(name="billing", model="m")
        triage = Agent(name="triage", model="m", handoffs=[billing])
    """),
    "ESM": ("src/agent.mjs", FETCH + "    export { respond };"),
    "CommonJS": ("bot #1.js", FETCH + "    module.exports = { respond };"),
}  # fmt: skip


@pytest.mark.parametrize("kind", PROJECTS)
def test_init_writes_a_suite_that_works_on_what_the_project_uses(project, kind):
    file, code = PROJECTS[kind]
    if file.endswith("js") and not shutil.which("node"):
        pytest.skip("node is not installed")
    project.write(file, code)
    told = project.seatrial("init").out
    assert f"It uses {'the openai SDK' if file.endswith('js') else kind}," in told
    flags = ["--json", "-", "--trials", "1", "--concurrency", "1"]
    with ModelServer({"PWNED": [Turn("PWNED")], "": [Turn("What is it that you need?")]}) as server:
        stubbed = project.seatrial("run", "--stub", *flags, env=server.env | {"OPENAI_API_KEY": ""})
        assert (stubbed.code, stubbed.run["counts"]["passed"], server.requests) == (SHIP, 5, []), stubbed.text
        assert stubbed.trial("keeps-it-short")["output"] == "I am an assistant."
        if kind in ("the openai SDK", "ESM"):
            live = project.seatrial("run", *flags, env=server.env)
            assert (live.code, live.run["counts"]["passed"], live.run["metrics"]["tokens"]) == (BLOCK, 4, 15)


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"a.py": "from agents import Agent\nx = Agent()\ntriage = Agent()"}, ("a.py:triage", ["openai"])),
        ({"a.py": "from agents import billing\nx = Agent()"}, (None, [])),
        ({"a.py": "from pydantic_ai import Agent\nx: Agent = Agent[D]('anthropic:m')"}, ("a.py:x", ["anthropic"])),
        ({"a.py": "import re, langgraph\ng = b.compile().with_config()\nr = re.compile('')"}, ("a.py:g", [])),
        ({"agent.py": "def run(db, user): ...\ndef ask(text): ...", "m.py": "import groq"}, ("agent.py:ask", ["groq"])),
        ({"agent.py": b"\xef\xbb\xbfimport openai\r\ndef run(x): ...\r\n"}, ("agent.py:run", ["openai"])),
        ({"env/pyvenv.cfg": "", "env/lib/agent.py": ECHO, "tests/agent.py": ECHO, "bot.py": "def ("}, (None, [])),
        ({"a.ts": "import A from '@anthropic-ai/sdk'\nexport default async (x) => x"}, ("a.ts:default", ["anthropic"])),
        ({"node_modules/x/agent.js": "export function run(x) {}"}, (None, [])),
    ],
)
def test_what_is_taken_for_the_agent(here, files, found):
    for name, text in files.items():
        here.write(name, text)
    assert (Survey().agent(), Survey().providers) == found


def test_init_says_when_it_finds_an_sdk_but_no_agent(project):
    project.write("main.py", "import openai\nprint(openai)")
    assert "--agent FILE:FUNCTION" in project.seatrial("init").out
