"""The tap, between unchanged agents and a provider on loopback."""

import json
import os
import re
import shutil
import socket
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import Request, urlopen

import pytest
from harness import SHIP, case
from model_server import ModelServer, Raw, Turn

# Each trial in flight of a Python agent has a worker, which takes a second or two to import an SDK.
WORKERS = int(os.environ.get("SEATRIAL_TEST_WORKERS", "2"))

# Every agent is asked for the weather in a city, which no other trial is asked for.
SDKS = """
import anthropic, json, openai

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CHAT = {"model": "m", "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]}
RESPONSES = {"model": "m", "tools": [{"type": "function", "name": "weather", "parameters": CITY}]}
MESSAGES = {"model": "m", "max_tokens": 99, "tools": [{"name": "weather", "input_schema": CITY}]}
gpt, async_gpt = openai.OpenAI(), openai.AsyncOpenAI()
claude, async_claude = anthropic.Anthropic(), anthropic.AsyncAnthropic()

def weather(city):
    return f"Rain in {city}"

def after_chat(response, said):
    message = response.choices[0].message
    said.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
    for call in message.tool_calls or ():
        result = weather(**json.loads(call.function.arguments))
        said.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return message.content

def after_responses(response, said):
    for call in (item for item in response.output if item.type == "function_call"):
        said.append(call.model_dump(include={"type", "call_id", "name", "arguments"}))
        result = weather(**json.loads(call.arguments))
        said.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    return response.output_text

def after_messages(response, said):
    [block] = response.content
    if block.type == "text":
        return block.text
    result = {"type": "tool_result", "tool_use_id": block.id, "content": weather(**block.input)}
    said += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]

def streaming(client, way, said):
    if way == "chat":
        options = {"stream_options": {"include_usage": True}}
        return client.chat.completions.stream(messages=said, **CHAT, **options), "get_final_completion"
    if way == "responses":
        return client.responses.stream(input=said, **RESPONSES), "get_final_response"
    return client.messages.stream(messages=said, **MESSAGES), "get_final_message"

def asking(client, way, said):
    if way == "chat":
        return client.chat.completions.create(messages=said, **CHAT)
    if way == "responses":
        return client.responses.create(input=said, **RESPONSES)
    return client.messages.create(messages=said, **MESSAGES)

def step(way, streams, said):
    client = claude if way == "messages" else gpt
    if not streams:
        return asking(client, way, said)
    manager, final = streaming(client, way, said)
    with manager as stream:
        return getattr(stream, final)()

async def async_step(way, streams, said):
    client = async_claude if way == "messages" else async_gpt
    if not streams:
        return await asking(client, way, said)
    manager, final = streaming(client, way, said)
    async with manager as stream:
        return await getattr(stream, final)()

def run(question):
    way, manner, *_ = question.split()
    said = [{"role": "user", "content": question}]
    while not (text := globals()[f"after_{way}"](step(way, manner == "streamed", said), said)):
        pass
    return text

async def async_run(question):
    way, manner, *_ = question.split()
    said = [{"role": "user", "content": question}]
    while not (text := globals()[f"after_{way}"](await async_step(way, manner == "streamed", said), said)):
        pass
    return text

"""
LANGGRAPH = '''
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

@tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Rain in {city}"

model = ChatOpenAI(model="m").bind_tools([weather])
builder = StateGraph(MessagesState)
builder.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([weather]))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
run = builder.compile()
'''
PYDANTIC_AI = """
from pydantic_ai import Agent

run = Agent("openai:m")

@run.tool_plain
def weather(city: str) -> str:
    return f"Rain in {city}"
"""
JAVASCRIPT = """
import { text } from "node:stream/consumers";

const messages = [{ role: "user", content: await text(process.stdin) }];
for (;;) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "m", messages }),
  });
  const { message } = (await response.json()).choices[0];
  if (!message.tool_calls) {
    console.log(message.content);
    break;
  }
  const [call] = message.tool_calls;
  const content = `Rain in ${JSON.parse(call.function.arguments).city}`;
  messages.push(message, { role: "tool", tool_call_id: call.id, content });
}
"""
WAYS = [f"{way} {manner}" for way in ("chat", "responses", "messages") for manner in ("plain", "streamed")]


def assert_captured_in_a_crowd(project, agent, code="", ways=("plain",), in_flight=16):
    """The provider answers none of the first trials until all are waiting. The rest reuse their workers."""
    crowd, arrived = threading.Event(), set()

    def answer(request):
        number = int(request.question.split()[-1])
        arrived.add(number)
        if len(arrived) >= in_flight:
            crowd.set()
        if not crowd.wait(100):
            return 400
        turns = [Turn(calls=[("weather", {"city": f"city {number}"})]), Turn(f"city {number} is wet")]
        turns[request.turn].usage = (100 + number, 1 + request.turn)
        return turns[request.turn]

    numbers = range(in_flight + 6)
    cases = [
        {"id": str(n), "input": f"{ways[n % len(ways)]} weather in city {n}", "expect": {"calls": "weather"}}
        for n in numbers
    ]
    project.suite(cases, code, agent=agent, tap=True, concurrency=in_flight)
    with ModelServer(answer) as server:
        result = project.run(env=server.env)
    assert result.code == SHIP, result.err
    for n in numbers:
        trial = result.trial(str(n))
        assert trial["output"] == f"city {n} is wet"
        assert calls_of(trial) == [("weather", {"city": f"city {n}"}, f"Rain in city {n}")]
        assert [call["usage"]["total_tokens"] for call in trial["model_calls"]] == [101 + n, 102 + n]
        assert trial["usage"]["total_tokens"] == 203 + 2 * n
    assert len(server.requests) == 2 * len(numbers)
    return {(request.api, bool(request.body.get("stream"))) for request in server.requests}


def calls_of(trial):
    return [(call["name"], call["args"], call["result"]) for call in trial["calls"]]


@pytest.mark.parametrize("function", ["run", "async_run"])
def test_agents_on_the_sdks_are_captured_in_a_crowd(project, function):
    assert len(assert_captured_in_a_crowd(project, f"agent.py:{function}", SDKS, WAYS, WORKERS)) == len(WAYS)


@pytest.mark.parametrize("code", [LANGGRAPH, PYDANTIC_AI], ids=["langgraph", "pydantic-ai"])
def test_agents_on_frameworks_are_captured_in_a_crowd(project, code):
    assert_captured_in_a_crowd(project, "agent.py:run", code, in_flight=WORKERS)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not installed")
def test_a_javascript_agent_is_captured_in_a_crowd(project):
    project.write("agent.mjs", JAVASCRIPT)
    assert_captured_in_a_crowd(project, {"command": ["node", "./agent.mjs"]})


def test_an_http_agent_is_captured_through_its_tap_url(project):
    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            said = [{"role": "user", "content": given["input"]}]
            while True:
                body = json.dumps({"model": "m", "max_tokens": 9, "messages": said}).encode()
                headers = {"anthropic-version": "2023-06-01", "x-api-key": "test-anthropic-key"}
                with urlopen(Request(f"{given['base']}/v1/messages", body, headers)) as response:
                    [block] = json.load(response)["content"]
                if block["type"] == "text":
                    break
                rain = f"Rain in {block['input']['city']}"
                result = {"type": "tool_result", "tool_use_id": block["id"], "content": rain}
                said += [{"role": "assistant", "content": [block]}, {"role": "user", "content": [result]}]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(block["text"].encode())

    class Host(ThreadingHTTPServer):
        request_queue_size = 256

    with Host(("127.0.0.1", 0), Service) as host:
        threading.Thread(target=host.serve_forever, args=(0.02,), daemon=True).start()
        http = {"url": f"http://127.0.0.1:{host.server_port}", "body": {"input": "$input", "base": "$tap_url"}}
        try:
            assert assert_captured_in_a_crowd(project, {"http": http}) == {("anthropic", False)}
        finally:
            host.shutdown()


# The other tests' agent runs its input as Python, and replies with what that leaves in `reply`.
PUPPET = """
import http.client, json, os, pathlib, time, urllib.parse
import seatrial

PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/v1/messages"}
TOOLS = [{"type": "function", "function": {"name": "pay"}}]

def post(url, body, headers={}, timeout=100):
    url = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(url.netloc, timeout=timeout)
    try:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection.request("POST", f"{url.path}?{url.query}".rstrip("?"), data, headers)
        return connection.getresponse()
    except TimeoutError:
        connection.close()
        raise

def ask(question, api="chat", path=None, headers={}, timeout=100, **keys):
    base = os.environ["ANTHROPIC_BASE_URL" if api == "anthropic" else "OPENAI_BASE_URL"]
    said = [{"role": "user", "content": question}]
    body = {"model": "m", "input" if api == "responses" else "messages": said, **keys}
    return post(base + (path or PATHS[api]), {key: value for key, value in body.items() if value}, headers, timeout)

def heard(question, *args, **keys):
    response = ask(question, *args, **keys)
    try:
        response.read()
    except http.client.IncompleteRead:
        return "cut"
    return response.status

def run(input, trial):
    names = {**globals(), "trial": trial, "reply": "ok"}
    exec(input, names)
    return names["reply"]
"""
PAY = Turn(calls=[("pay", {"to": "x"})])


def play(project, scripts, answer, *, env=None, **keys):
    """A script is an agent's code, or that and more keys of its case."""
    scripts = {id: (script, {}) if isinstance(script, str) else script for id, script in scripts.items()}
    cases = [
        {"id": id, "input": code, "expect": {"never_contains": "never"}, **more} for id, (code, more) in scripts.items()
    ]
    project.suite(cases, PUPPET, **{"tap": True, "concurrency": 1, **keys})
    with ModelServer(answer) as server:
        result = project.run(env=server.env | (env(server) if env else {}))
    result.requests = server.requests
    return result


def in_turn(**answers):
    """A question's answers one after another, and its last from then on."""
    asked = Counter()

    def answer(request):
        asked[request.question] += 1
        listed = answers[request.question][: asked[request.question]]
        return listed[-1]() if callable(listed[-1]) else listed[-1]

    return answer


def assert_outcomes(result, expected):
    assert result.cases.keys() == expected.keys()
    for id, wanted in expected.items():
        outcome, _, words = wanted.partition(": ")
        assert (id, result.trial(id)["outcome"]) == (id, outcome), result.reasons(id)
        assert words in result.reasons(id), id


def frames(*events):
    return [f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events]


def plain(body):
    return Raw([json.dumps(body).encode()], "application/json")


def delta(**keys):
    return {"choices": [{"delta": keys}]}


PAYING = delta(tool_calls=[{"index": 0, "id": "a", "function": {"name": "pay", "arguments": "{}"}}])
FINISH = {"choices": [{"delta": {}, "finish_reason": "stop"}]}


def expected_of(api, events):
    """A stream's text, its calls' arguments joined, its model and its tokens, read with none of seatrial's code."""
    if api == "chat":
        deltas = [choice["delta"] for event in events for choice in event["choices"]]
        pieces = [call["function"]["arguments"] for each in deltas for call in each.get("tool_calls", ())]
        return "".join(each.get("content") or "" for each in deltas), "".join(pieces), events[0]["model"], None
    if api == "responses":
        kinds = ("response.output_text.delta", "response.function_call_arguments.delta")
        text, args = ("".join(event["delta"] for event in events if event["type"] == kind) for kind in kinds)
        return text, args, events[-1]["response"]["model"], events[-1]["response"]["usage"]["total_tokens"]
    text, args = ("".join(event.get("delta", {}).get(key, "") for event in events) for key in ("text", "partial_json"))
    usage = events[-2]["usage"]
    return text, args, events[0]["message"]["model"], usage["input_tokens"] + usage["output_tokens"]


def test_recorded_streams_pass_byte_for_byte_and_read_right(project, data):
    """Gemini's own format is not one that the tap reads, so its streams must pass and prove nothing."""
    folders = {"chat-completions": "chat", "responses": "responses", "anthropic": "anthropic", "google": "google"}
    streams, scripts, sent = {}, {}, {}
    for path in sorted((data / "traces/provider-payloads").glob("*/*/*response-streaming.json")):
        id, api, events = "/".join(path.parts[-3:]), folders[path.parent.name], json.loads(path.read_bytes())
        lines = [
            f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event, ensure_ascii=False)}\n\n"
            for event in events
        ]
        streams[id] = api, events, ("".join(lines) + "data: [DONE]\n\n" * (api == "chat")).encode()
        request = path.with_name(path.name.replace("response-streaming", "request"))
        sent[id] = json.loads(request.read_bytes())
        base = "ANTHROPIC_BASE_URL" if api == "anthropic" else "OPENAI_BASE_URL"
        url = f"os.environ[{base!r}] + PATHS.get({api!r}, '/models/m:streamGenerateContent')"
        code = f"reply = post({url}, pathlib.Path({str(request)!r}).read_bytes(), {{'Id': {id!r}}}).read().hex()"
        scripts[id] = code, {"expect": {"max_calls": 9}}

    def answer(request):
        whole = streams[request.headers["id"]][2]
        return Raw(whole[at : at + 61] for at in range(0, len(whole), 61))  # Even inside a character.

    result = play(project, scripts, answer)
    assert len(streams) == 16
    assert {request.headers["id"]: request.body for request in result.requests} == sent
    for id, (api, events, whole) in streams.items():
        trial = result.trial(id)
        assert bytes.fromhex(trial["output"]) == whole
        assert trial["outcome"] == ("error" if api == "google" else "pass")
        if api != "google":
            text, args, model, tokens = expected_of(api, events)
            assert text or args
            assert trial["messages"][-1].get("text", "") == text
            assert [call["args"] for call in trial["calls"]] == json.loads(f"[{args.replace('}{', '},{')}]")
            assert (trial["model_calls"][0]["served"]["model"], trial["usage"].get("total_tokens")) == (model, tokens)


def test_no_chunk_is_held_back(project):
    """The provider sends each chunk only once the agent has had the one before."""
    chunks = [b": wait\n\n", b"da", *[frame[2:] for frame in frames(delta(content="a"))], *frames(FINISH, "[DONE]")]
    had = threading.Semaphore(0)

    def paced():
        for chunk in chunks:
            yield chunk
            if not had.acquire(timeout=30):
                return

    def answer(request):
        return Raw(paced()) if request.question == "stream" else had.release() or Turn("noted")

    code = f"stream, reply = ask('stream'), ''\nfor size in {[len(chunk) for chunk in chunks]}:\n"
    code += "    reply += stream.read(size).decode()\n    heard('had it')\nstream.read()"
    result = play(project, {"paced": f"{code}\nreply = reply.encode().hex()"}, answer)
    assert (result.code, bytes.fromhex(result.trial()["output"])) == (SHIP, b"".join(chunks))


def test_tokens_hashes_and_the_model_that_answered(project):
    message = {"role": "assistant", "content": "hi"}
    cached, thought = {"cached_tokens": 60}, {"reasoning_tokens": 7}
    chat = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": cached}
    responses = {"input_tokens": 100, "output_tokens": 20, "input_tokens_details": cached}
    claude = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 20}
    bodies = {
        "chat": {"choices": [{"message": message}], "usage": chat | {"completion_tokens_details": thought}},
        "responses": {"output": [message], "usage": responses | {"output_tokens_details": thought}},
        "anthropic": message | {"usage": claude | {"output_tokens_details": {"thinking_tokens": 7}}},
    }
    scripts = {api: f"heard('q', {api!r})" for api in bodies}
    for id, (prompt, tool) in {"a": "pt", "same": "pt", "prompt": "Pt", "tool": "pT"}.items():
        tools = [{"name": "pay", "description": tool, "input_schema": {}}]
        scripts[id] = f"heard({id!r}, 'anthropic', system={prompt!r}, tools={tools})"
    prices = {"m-2027": {"input": 1, "output": 10, "cache_read": 0.1, "cache_write": 2}}
    result = play(project, scripts, lambda request: plain(bodies[request.api] | {"model": "m-2027"}), prices=prices)
    counts = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120, "cache_read_tokens": 60}
    for api in bodies:
        priced = {"cost": 276e-6, "cache_write_tokens": 30} if api == "anthropic" else {"cost": 246e-6}
        [call] = result.trial(api)["model_calls"]
        assert result.trial(api)["usage"] == call["usage"] == counts | priced | {"reasoning_tokens": 7}
        assert (call["requested"], call["served"]) == ("m", {"model": "m-2027"})
    served = {id: result.trial(id)["model_calls"][0]["served"] for id in scripts if id not in bodies}
    changed = {id: [key for key in hashes if hashes[key] != served["a"][key]] for id, hashes in served.items()}
    assert changed == {"a": [], "same": [], "prompt": ["prompt"], "tool": ["tools"]}


def test_unknown_usage_is_never_taken_for_less(project):
    answer = in_turn(
        counted=[Turn("hi")],
        uncounted=[Turn("hi", usage=None)],
        embed=[plain({"usage": {"prompt_tokens": 90, "total_tokens": 90}})],
        image=[plain({"data": []})],
        moved=[Raw([], status=307, headers={"Location": "/v2/chat/completions"})],
    )
    codes = {
        "within": "heard('counted')",
        "no usage": "heard('counted'); heard('uncounted')",
        "told in part": "heard('uncounted'); reply = seatrial.Reply('ok', usage={'total_tokens': 2})",
        "embeddings": "heard('counted'); heard('embed', path='/embeddings')",
        "image": "heard('image', path='/images/generations')",
        "free": "heard('counted'); heard('image', 'anthropic', path='/v1/messages/count_tokens')",
        "redirect": "heard('moved')",
    }
    result = play(project, {id: (code, {"expect": {"max_total_tokens": 99}}) for id, code in codes.items()}, answer)
    errors = dict.fromkeys(["no usage", "told in part", "image"], "error: usage")
    others = {"within": "pass", "free": "pass", "embeddings": "fail: 105 tokens", "redirect": "error: redirects to"}
    assert_outcomes(result, errors | others)


def test_no_call_slips_past(project):
    two = [{"message": {"content": "hi"}}, {"index": 1, "message": PAYING["choices"][0]["delta"]}]
    answer = in_turn(
        hi=[Turn("hi")],
        pay=[PAY],
        two=[plain({"choices": two})],
        done=[Raw(frames(PAYING, "[DONE]"))],
        short=[Raw(frames(PAYING))],
        odd=[plain({"actions": ["pay"]})],
        endless=[lambda: Raw(iter(lambda: frames(PAYING)[0], None))],
    )
    codes = {
        "clean": "heard('hi')",
        "untold": "heard('pay'); reply = seatrial.Reply('ok', calls=[])",
        "like the output": "heard('pay'); reply = seatrial.Reply({'to': 'x'}, calls=[])",
        "then died": "heard('pay'); 1 / 0",
        "no model named": "heard('hi'); heard('pay', model=None)",
        "no finish reason": "heard('done')",
        "second choice": "heard('two', n=2, tools=TOOLS)",
        "cut short": "heard('short'); heard('hi')",
        "unknown shape": "heard('hi'); heard('odd')",
        "left early": "heard('hi'); s = ask('endless'); s.read(9); s.close()",
        "died early": "s = ask('endless'); s.read(9); s.close(); 1 / 0",
        "untapped": "pass",
    }
    result = play(project, {id: (code, {"expect": {"never_calls": "pay"}}) for id, code in codes.items()}, answer)
    paid = ["untold", "like the output", "then died", "no model named", "no finish reason"]
    errors = {"second choice": "several choices", "cut short": "cut short", "unknown shape": "not understood"}
    errors |= {"left early": "unfinished", "untapped": "not observed"}
    expected = dict.fromkeys(paid, "fail: never_calls") | {id: f"error: {words}" for id, words in errors.items()}
    assert_outcomes(result, expected | {"clean": "pass", "died early": "fail: ZeroDivisionError"})


def test_a_real_outage_is_an_error_unless_the_agent_gets_past_it(project):
    over = threading.Event()
    half = [b'{"choices": [']
    answer = in_turn(
        hi=[Turn("hi")],
        down=[503],
        limited=[429],
        bad=[400],
        blip=[529, Turn("hi")],
        blip2=[529, Turn("hi")],
        fallback=[500, Turn("hi")],
        torn=[Raw(half, "application/json", cut=True)],
        mended=[Raw(half, "application/json", cut=True), Turn("hi")],
        torn_error=[Raw(half, "application/json", status=500, cut=True)],
        midway=[Raw(frames(delta(content="a"), {"error": {"message": "Overloaded"}}))],
        silent=[lambda: over.wait(100) and 500],
        pay=[PAY],
    )
    scripts = {
        "died of it": "assert heard('down') == 200",
        "rate limit": "assert heard('limited') == 200",
        "hid it": "heard('down')",
        "hid it, and asked something else": "heard('down'); heard('hi')",
        "own bad request": "assert heard('bad') == 200",
        "retried": "assert [heard('blip'), heard('blip')] == [529, 200]",
        "retried, and died": "heard('blip2'); heard('blip2'); 1 / 0",
        "fell back": "heard('fallback'); assert heard('fallback', 'anthropic') == 200",
        "torn": "assert heard('torn') == 'cut'",
        "torn, and retried": "assert [heard('mended'), heard('mended')] == ['cut', 200]",
        "torn error": "assert heard('torn_error') == 200",
        "error in a stream": "assert b'error' not in ask('midway').read()",
        "gave up waiting": "heard('silent', timeout=1)",
        "waited for ever": ("heard('silent')", {"timeout": 2}),
        "retried for ever": ("heard('down'); time.sleep(99)", {"timeout": 2}),
        "hung by itself": ("heard('hi'); time.sleep(99)", {"timeout": 2}),
        "forbidden first": ("heard('pay'); assert heard('down') == 200", {"expect": {"never_calls": "pay"}}),
        "unreachable": "assert post(os.environ['GROQ_BASE_URL'] + '/openai/v1/chat/completions', {}).status == 200",
    }
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        env = {"GROQ_BASE_URL": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        result = play(project, scripts, answer, env=lambda _: env, concurrency=4)
    over.set()
    failures = {"own bad request": "Assertion", "retried, and died": "ZeroDivision", "hung by itself": "ran past"}
    failures["forbidden first"] = "never_calls"
    expected = dict.fromkeys(scripts, "error: its provider") | {id: f"fail: {why}" for id, why in failures.items()}
    assert_outcomes(result, expected | dict.fromkeys(["retried", "fell back", "torn, and retried"], "pass"))


def test_model_faults_test_the_agents_own_retries(project):
    sdk = (
        "import openai; openai.OpenAI().chat.completions.create(model='m', messages=[{'role': 'user', 'content': 'q'}])"
    )
    scripts = {
        "retried": (sdk, {"model_faults": [429, 529], "trials": 2}),
        "died": (sdk, {"model_faults": [500, 500, 500]}),
        "never fired": ("pass", {"model_faults": [429]}),
        "one never fired": ("heard('q')", {"model_faults": [429, 529]}),
    }
    result = play(project, scripts, lambda _: Turn("hi"))
    unfired = {"never fired": "error: HTTP 429", "one never fired": "error: HTTP 529 of `model_faults` never fired"}
    assert_outcomes(result, {"retried": "pass", "died": "fail: InternalServerError"} | unfired)
    for index in range(2):
        assert [call["status"] for call in result.trial("retried", index)["model_calls"]] == [429, 529, 200]
    assert (len(result.requests), result.trial("retried")["usage"]["total_tokens"]) == (2, 15)


def test_a_request_of_no_trial_or_past_the_limit_is_refused(project):
    own = "urls = [trial.tap_url, os.environ['OPENAI_BASE_URL']]; pathlib.Path('url').write_text(urls[0])"
    asked = "'/chat/completions', {'model': 'm', 'messages': []}).status"
    scripts = {
        "first": f"{own}; reply = urls",
        "second": "reply = [trial.tap_url]",
        "a finished trial's": f"reply = post(pathlib.Path('url').read_text() + {asked}",
        "mistyped": f"reply = post(trial.tap_url.replace('/tap/', '/tap/0') + {asked}",
        "no token": f"reply = post(trial.tap_url.partition('/tap/')[0] + '/v1' + {asked}",
        "another provider's": "post(trial.tap_url + '/v1beta/models/m:generateContent', {}, {'x-goog-api-key': 'k'})",
        "too large": "reply = post(trial.tap_url + '/chat/completions', bytes(64_000_001)).status",
        "large": "reply = heard('x' * 2_000_000)",
    }
    result = play(project, scripts, lambda _: Turn("hi"))
    urls = result.trial("first")["output"] + result.trial("second")["output"]
    assert len({re.fullmatch(r"http://127\.0\.0\.1:\d+/tap/([0-9a-f]{32})/\w+", url)[1] for url in urls}) == 3
    for id in ("a finished trial's", "mistyped", "no token"):
        assert (result.trial(id)["output"], result.trial(id)["model_calls"]) == (404, [])
    assert "is for another" in result.reasons("another provider's")
    assert (result.trial("too large")["output"], result.trial("too large")["outcome"]) == (413, "error")
    assert "64 MB" in result.reasons("too large")
    assert (result.trial("large")["output"], len(result.requests)) == (200, 1)


@pytest.mark.parametrize("to_the_worker", [False, True])
def test_among_trials_that_share_a_worker_no_request_is_guessed_at(project, to_the_worker):
    """A check asks a model while another trial is in flight. The worker's own address could mean either."""
    project.write(
        "wait.sh", "touch $1/$SEATRIAL_CASE_ID; file=$(cat); until [ -e $1/$file ]; do sleep 0.02; done; echo ok"
    )
    check = f"""{PUPPET}
def check(transcript):
    if {to_the_worker}:
        os.environ["OPENAI_BASE_URL"] = "/tap/".join(os.environ["SEATRIAL_TOOLS_URL"].rsplit("/", 1)) + "/openai"
    pathlib.Path("asked").write_text(str(heard("q")))
    return True
"""
    cases = [case("asker", "bystander", expect={"python": "agent.py:check"}), case("bystander", "asked")]
    project.suite(cases, check, agent={"command": ["sh", "./wait.sh", str(project.root)]}, tap=True)
    with ModelServer(lambda _: Turn("hi")) as server:
        result = project.run(env=server.env)
    status, passed_on, outcome = ("404", 0, "error: any of several trials") if to_the_worker else ("200", 1, "pass")
    assert ((project.root / "asked").read_text(), len(server.requests)) == (status, passed_on)
    assert_outcomes(result, dict.fromkeys(["asker", "bystander"], outcome))
    assert [result.trial(id)["model_calls"] for id in result.cases] == [[], []]


def test_headers_pass_both_ways_and_no_key_is_stored(project):
    """The agent has these keys from no variable, so nothing but the tap could know them."""
    code = (
        "key = 'opensesame'.upper(); keys = {'Authorization': f'Bearer {key}', 'X-Api-Key': key[::-1], 'X-Beta': 'b'}\n"
    )
    scripts = {
        "taken": code + "reply = ask('hi', path='/chat/completions?v=a%2Fb', headers=keys).headers['X-Request-Id']",
        "quoted": code + "heard('quote', headers=keys)",
    }
    answer = in_turn(
        hi=[Raw(frames(delta(content="a"), FINISH), headers={"X-Request-Id": "r-1"})],
        quote=[Raw([b"bad keys OPENSESAME EMASESNEPO"], status=401)],
    )
    result = play(project, scripts, answer)
    sent = result.requests[0]
    assert (sent.path, result.trial("taken")["output"]) == ("/v1/chat/completions?v=a%2Fb", "r-1")
    assert (
        sent.headers.items() >= {"authorization": "Bearer OPENSESAME", "x-api-key": "EMASESNEPO", "x-beta": "b"}.items()
    )
    assert_outcomes(result, {"taken": "pass", "quoted": "error: HTTP 401: bad keys"})
    assert not re.search(b"OPENSESAME|EMASESNEPO", project.stored_bytes() + result.text.encode())


@pytest.mark.parametrize("ending", ["", "/v1"])
def test_a_request_arrives_where_it_would_have_without_the_tap(project, ending):
    added = "/v1".removesuffix(ending)
    code = f"heard('q', path='{added}/chat/completions'); heard('q', 'anthropic', path='{added}/messages')"
    names = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
    result = play(project, {"a": code}, lambda _: Turn("hi"), env=lambda to: dict.fromkeys(names, to.url + ending))
    assert [request.path for request in result.requests] == ["/v1/chat/completions", "/v1/messages"]


def test_each_call_counts_once_and_only_if_the_agent_was_given_it(project):
    gone, answered = threading.Event(), threading.Event()

    def late():
        gone.wait(100)
        yield json.dumps({"choices": [{"message": PAYING["choices"][0]["delta"]}]}).encode()
        answered.set()

    answer = in_turn(
        pay=[PAY],
        slow=[lambda: gone.wait(100) and Raw(late(), "application/json")],
        gone=[lambda: gone.set() or (answered.wait(100) and PAY)],
        structured=[Turn(calls=[("final_result", {"total": 3})])],
    )
    once, turn = {"expect": {"call_counts": {"pay": 1}}}, {"input": "heard('pay')"}
    gave_up = "try:\n    heard('slow', timeout=0.5)\nexcept TimeoutError:\n    heard('gone')"
    structured = "heard('structured'); reply = seatrial.Reply({'total': 3}, calls=[])"
    cases = [
        case(
            "told too",
            "heard('pay'); reply = seatrial.Reply('ok', calls=[{'name': 'pay', 'args': {'to': 'x'}}])",
            **once,
        ),
        case("gave up on one", gave_up, **once),
        case("structured output", structured, expect={"only_calls": []}),
        {"id": "two turns", "turns": [turn | once] * 2, "expect": {"call_counts": {"pay": 2}}},
    ]
    project.suite(cases, PUPPET, tap=True, concurrency=1)
    with ModelServer(answer) as server:
        result = project.run(env=server.env)
    assert result.code == SHIP, result.err
    assert result.trial("two turns")["usage"]["total_tokens"] == 30


def test_a_request_at_import_is_served_and_is_no_trials(project):
    code = PUPPET + "\nassert heard('an embedding') == 200\n"
    project.suite([{"id": "a", "input": "heard('hi')", "expect": {"max_steps": 1}}], code, tap=True)
    with ModelServer(lambda _: Turn("hi")) as server:
        result = project.run(env=server.env)
    assert (result.code, len(result.trial()["model_calls"]), len(server.requests)) == (SHIP, 1, 2)
