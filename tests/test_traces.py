"""Message logs and traces, read as transcripts."""

import asyncio
import gzip
import json
import random
import shutil
from types import SimpleNamespace

import pytest
from harness import INVALID, python

from seatrial.errors import Refusal
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces.files import read_files
from seatrial.formats.traces.otlp import spans_of
from seatrial.formats.traces.transcripts import transcript_of
from seatrial.grading import grade
from seatrial.grading.evidence import Evidence

ASK = {"role": "user", "content": "Refund order 7"}
CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}],
}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "paid"}
DONE = {"role": "assistant", "content": "Refunded."}
CHAT = [ASK, CALL, RESULT, DONE]
REFUND = [("refund", {"order": 7})]


def one(*paths):
    [recorded] = read_files(paths)
    return recorded.transcript


def made(transcript):
    calls = transcript.observed_calls
    return None if calls is None else [(call.name, call.args if call.args_observed else None) for call in calls]


def tokens(transcript):
    return transcript.usage.input_tokens, transcript.usage.output_tokens


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def completion(message, **keys):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    return {"object": "chat.completion", "choices": [{"message": message}], "usage": usage, **keys}


def span(id, parent, start, end, attributes, name="span", trace="ab", **keys):
    def value(item):
        return (
            {"intValue": str(item)}
            if type(item) is int
            else {"stringValue": item if type(item) is str else json.dumps(item)}
        )

    return {
        "traceId": trace * 16,
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(start * 10**9),
        "endTimeUnixNano": str(end * 10**9),
        "attributes": [{"key": key, "value": value(item)} for key, item in attributes.items()],
        **keys,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def traced(*spans):
    return transcript_of(spans_of(json.dumps(otlp(*spans)).encode(), "application/json; charset=utf-8"))


def chat(*parts, finish=None, asked=None, **others):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 1}
    if parts:
        attributes["gen_ai.output.messages"] = [{"role": "assistant", "parts": list(parts)}]
    if finish:
        attributes["gen_ai.response.finish_reasons"] = [finish]
    return attributes | ({"gen_ai.input.messages": asked} if asked else {}) | others


def says(text):
    return {"type": "text", "content": text}


def asks(name, id, **args):
    return {"type": "tool_call", "id": id, "name": name, "arguments": args}


def tool(name, id=None, **args):
    known = {"gen_ai.tool.call.id": id, "gen_ai.tool.call.arguments": args}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name} | {k: v for k, v in known.items() if v}


def agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


TOKYO = (
    "What is the temperature in Tokyo?",
    "The temperature in Tokyo is currently 20.0 degrees Celsius.",
    [("get_temperature", {"city": "Tokyo"})],
    (125, 30),
)
HELM = [("helm_list_releases", {})]
SQL, SCHEMA = "execute_sql_query", ("get_database_schema", {})
# The input, how the output starts, the calls (a bare name where its arguments are long), and the tokens.
KNOWN = {
    "otlp-replayed/genai-new-messages.traces.json": TOKYO,
    "otlp-replayed/genai-old-events.traces.json": TOKYO,
    "otlp-replayed/genai-old-events.logs.json": TOKYO,
    "otlp-replayed/openinference.traces.json": TOKYO,
    "otlp-replayed/openllmetry.traces.json": TOKYO,
    "agent-prism/langfuse-1.json": ("what's your name", "I\u2019m the Langfuse Support Assistant.", [], (1115, 101)),
    "agent-prism/rag_earnings_agent.json": (
        "what was meta's revenue in Q4 2023",
        "Meta Platforms Inc.'s revenue in Q4 2023 was $40.1 billion.",
        [],
        (629, 19),
    ),
    "agent-prism/smol_deep_research_agent.json": (
        "what are the AI trends in 2025",
        "Thought: We have already obtained a thorough summary",
        [("web_search", {"query": "AI 2025 forecasts from Gartner, IDC, Deloitte, McKinsey"}), "final_answer"],
        (941 + 2711 + 1453 + 2912 + 3841 + 6094, 1202 + 730 + 1410 + 490 + 1896 + 1394),
    ),
    "otel-kagent/helm.json": ("list all Helm releases", "There are two Helm releases", HELM, (1820 + 1956, 13 + 117)),
    "otel-kagent/tempo_export_with_batches.json": (
        "list all helm releases\n",
        "There are two Helm releases currently deployed",
        HELM,
        (2256 + 2392, 13 + 116),
    ),
    "langfuse/claude-agent-2025-12-22.trace.json": (
        "What's the weather like in Berlin and New York?",
        "Great! Here's the current weather for both cities",
        [("mcp__weather__get_weather", {"city": city}) for city in ("Berlin", "New York")],
        (19 + 5 + 5 + 5, 29 + 53 + 56 + 94),
    ),
    "langfuse/google-adk-2025-08-28.trace.json": ("hi", "Hello Langfuse 👋!", [("say_hello", {})], (28 + 39, 3 + 6)),
    "langfuse/langgraph-python-2025-08-22.trace.json": (
        "Search the web for 'example' and summarize.",
        'The search for "example" primarily',
        [("Web-Search", {"query": "example"})],
        (60 + 108, 15 + 51),
    ),
    "langfuse/pydantic-ai-tools-2025-12-04.trace.json": (
        "programming",
        "Why do programmers hate nature?",
        [(f"get_{kind}_suggestion", {"topic": "programming"}) for kind in ("pun", "dad_joke", "one_liner")],
        (265 + 417 + 502 + 131, 73 + 53 + 14 + 69),
    ),
    "langfuse/vercel-aisdk-2025-11-17.trace.json": (
        "What is the weather like today in San Francisco?",
        None,
        [("getWeather", {"location": "San Francisco"})],
        (62, 85),
    ),
    "langsmith/trace_genres_revenue.jsonl": (
        "Which 3 genres generated the most revenue?",
        "The three genres that generated the most revenue",
        [SQL, SCHEMA, SQL],
        (3327, 302),
    ),
    "langsmith/trace_top_customers.jsonl": (
        "Who are the top 5 customers by total spending?",
        "The top 5 customers by total spending",
        [SCHEMA, SQL, SQL],
        (401 + 1291 + 1453, 105 + 77 + 227),
    ),
}


def test_every_public_trace_has_a_known_answer(data):
    found = {str(path.relative_to(data / "traces")) for path in (data / "traces").glob("*/*.json*")}
    assert found == set(KNOWN)


@pytest.mark.parametrize("name", KNOWN)
def test_public_traces(data, name):
    question, answer, calls, spent = KNOWN[name]
    transcript = one(data / "traces" / name)
    # That one has only the requests to the model, so its question comes inside a prompt.
    assert question in transcript.input if "smol" in name else transcript.input == question
    assert transcript.output.startswith(answer) if answer else not transcript.output_observed
    pairs = zip(made(transcript), calls, strict=True)
    assert [call[0] if isinstance(wanted, str) else call for call, wanted in pairs] == calls
    assert tokens(transcript) == spent
    assert all(call.args_observed and call.agent is None for call in transcript.calls)
    assert "smol" in name or all(call.result and call.returned_at for call in transcript.calls)


@pytest.mark.parametrize("provider", ["anthropic", "chat-completions", "google", "responses"])
def test_provider_payloads(data, project, provider):
    single, parallel = (
        data / "traces/provider-payloads" / name / provider for name in ("toolCallRequest", "parallelToolCallsRequest")
    )
    asked = one(single / "request.json")
    assert (asked.input, asked.output_observed, made(asked)) == (
        "What's the weather like in San Francisco?",
        False,
        None,
    )
    for path in single.glob("*response*.json"):
        [(name, args)] = made(one(path))
        assert name == "get_weather" and "San Francisco" in args["location"]
    assert not one(single / "followup-request.json").output_observed
    both = [("get_weather", {"location": place}) for place in ("San Francisco, CA", "New York, NY")]
    assert made(one(parallel / "request.json")) == made(one(parallel / "followup-request.json")) == both
    for path in parallel.glob("*response*.json"):
        answer = one(path)
        assert (answer.output and made(answer) is None) or [name for name, _ in made(answer)] == ["get_weather"] * 2

    def pair(folder):
        bodies = {part: json.loads((folder / f"{part}.json").read_bytes()) for part in ("request", "response")}
        return one(project.write("pair.json", bodies))

    whole = pair(parallel)
    assert "65°F" in whole.output and made(whole) == both and "San Francisco and New York" in whole.input
    assert tokens(whole) == (None, None)  # The request that asked for the calls is not in the pair.
    spent = {"anthropic": (677, 41), "chat-completions": (148, 218), "google": (73, 61), "responses": (66, 238)}
    assert tokens(pair(single)) == spent[provider]


def test_benchmark_results(data):
    trials = list(read_files([data / "tau-bench/gpt-4o-airline.json"]))
    assert (len(trials), len({each.case_id for each in trials})) == (200, 50)
    assert sum(len(each.transcript.calls) for each in trials) == 1164
    for transcript in (each.transcript for each in trials if each.transcript.turns):
        assert [call.name for turn in transcript.turns for call in turn.calls] == [c.name for c in transcript.calls]
    second = list(read_files([data / "tau2-bench/airline50_claude-sonnet-4-5.json"]))
    assert sum(call.returned_at is not None for each in second for call in each.transcript.calls) == 371


def test_old_events_need_their_logs(data, project):
    source = data / "traces/otlp-replayed/genai-old-events"
    spans = shutil.copy(f"{source}.traces.json", project.root / "spans.json")
    alone = one(spans)
    assert (made(alone), alone.output_observed, tokens(alone)) == (None, False, (125, 30))
    events = shutil.copy(f"{source}.logs.json", project.root / "events.json")
    assert made(one(events, spans)) == made(one(f"{source}.traces.json", f"{source}.logs.json")) == TOKYO[2]


LANGCHAIN = [
    {"type": "human", "content": ASK["content"], "additional_kwargs": {}},
    {"type": "ai", "content": "", "tool_calls": [{"id": "c1", "name": "refund", "args": {"order": 7}}]},
    {"type": "tool", "content": "paid", "tool_call_id": "c1"},
    {"type": "ai", "content": "Refunded.", "tool_calls": []},
]
PYDANTIC = [
    {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": ASK["content"]}]},
    {"kind": "response", "parts": [{"part_kind": "tool-call", "tool_name": "refund", "args": {"order": 7}}]},
    {"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "refund", "content": "paid"}]},
    {"kind": "response", "parts": [{"part_kind": "text", "content": "Refunded."}]},
]
VERCEL = [
    ASK,
    {
        "role": "assistant",
        "content": [{"type": "tool-call", "toolCallId": "c", "toolName": "refund", "input": {"order": 7}}],
    },
    {
        "role": "tool",
        "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "text", "value": "paid"}}],
    },
    DONE,
]
LOGS = {
    "bare": jsonl(CHAT),
    "wrapped": jsonl({"id": 1, "messages": CHAT}),
    "indented": json.dumps([{"traj": CHAT}], indent=2).encode(),
    "a message a line": jsonl(*CHAT),
    "a wrapped message a line": jsonl(*({"at": 1, "message": message} for message in CHAT)),
    "windows": b"\xef\xbb\xbf\r\n" + jsonl(*CHAT).replace(b"\n", b"\r\n \r\n"),
    "windows, indented": b"\xef\xbb\xbf\r\n" + json.dumps(CHAT, indent=1).replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(jsonl(CHAT)),
    "not a number": jsonl({"score": float("nan"), "note": "\ud83d", "messages": CHAT}),
    "pair": jsonl({"request": {"model": "m", "messages": CHAT[:3]}, "response": completion(DONE)}),
    "pair as text": jsonl({"request": json.dumps({"messages": CHAT[:3]}), "response": {"body": completion(DONE)}}),
    "graph": jsonl({"input": {"messages": [ASK]}, "output": {"messages": LANGCHAIN}}),
    "text and messages": jsonl({"input": ASK["content"], "output": CHAT[1:]}),
    "reply": jsonl(
        {
            "input": ASK["content"],
            "output": "Refunded.",
            "calls": [{"name": "refund", "args": {"order": 7}, "result": "paid"}],
        }
    ),
    "langchain": jsonl(LANGCHAIN),
    "pydantic": jsonl(PYDANTIC),
    "vercel": jsonl(VERCEL),
}


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("shape", LOGS)
def test_shapes_of_logs(project, shape, suffix):
    transcript = one(project.write(f"log.{suffix}", LOGS[shape]))
    assert (transcript.input, transcript.output, made(transcript)) == ("Refund order 7", "Refunded.", REFUND)
    assert transcript.calls[0].result == "paid"


@pytest.mark.parametrize(
    "record",
    [
        {"input": "Refund order 7", "output": "Refunded."},
        {"messages": [ASK], "response": "Refunded."},
        completion(DONE),
        [RESULT, ASK, DONE],
        {"messages": [ASK, DONE], "toolsCalled": ["refund"]},
        {"request": {"model": "m", "input": "Go on", "previous_response_id": "r"}, "response": completion(DONE)},
    ],
)
def test_a_log_that_would_not_show_calls_does_not_say_there_were_none(project, record):
    transcript = one(project.write("log.json", record))
    assert (transcript.output, made(transcript)) == ("Refunded.", None)


@pytest.mark.parametrize("said", [[ASK], CHAT[:2], CHAT[:3], [*CHAT[:3], DONE | {"content": None}]])
def test_a_log_that_stops_before_the_answer_has_no_output(project, said):
    assert not one(project.write("log.json", said)).output_observed


def test_origins_cases_and_turns(project):
    again = [{"role": "user", "content": "Thanks"}, {"role": "assistant", "content": "Welcome."}]
    lines = [{"conversation_id": name, "case_id": name} | message for message in CHAT for name in "ab"]
    log = project.write("log.jsonl", b"\n" + jsonl({"case_id": 12, "messages": CHAT + again}, *lines))
    first, *others = read_files([log])
    assert [(each.origin, each.case_id) for each in (first, *others)] == [
        (f"{log}:{n}", c) for n, c in enumerate(["12", "a", "b"], 2)
    ]
    assert [made(each.transcript) for each in others] == [REFUND, REFUND]
    assert [made(each.transcript) for each in read_files([project.write("rows.json", {"data": lines})])] == [REFUND] * 2
    turns = [(turn.input, turn.output, made(turn)) for turn in first.transcript.turns]
    assert turns == [("Refund order 7", "Refunded.", REFUND), ("Thanks", "Welcome.", [])]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (jsonl(CHAT) + b"\n" + jsonl(CHAT)[:40], "log:3: it is not JSON"),
        (b'[\n {"a": 1},\n oops\n]', "log:3: it is not JSON"),
        (jsonl(CHAT, {"level": "info"}), "log:2: it holds neither messages nor spans. Its keys are: level"),
        (jsonl({"messages": [ASK, DONE | {"toolInvocations": [{"name": "x"}]}]}), "log:1: .*`toolInvocations`"),
        (jsonl([ASK, {"role": "assistant", "parts": [{"type": "invoke"}]}]), "log:1: .*'invoke'"),
        (jsonl({"messages": [{"who": "bot", "said": "hi"}]}), "log:1: `messages` holds no messages"),
        (jsonl([ASK, {"role": "assistant", "tool_calls": 3}]), "log:1: it is malformed"),
        (jsonl(CHAT) + b'["caf\xe9"]', "log:2: it is not UTF-8"),
        (jsonl(CHAT) + b"[" * 101 + b"]" * 101, "log:2: it is nested more than 100"),
        (b"[" * 100_000, "log:1: it is nested more than 100"),
        (jsonl(CHAT).decode().encode("utf-16"), "log:1: it is not UTF-8"),
        (b" \n", "log is empty"),
        (b"[]", "log holds no messages"),
        (jsonl(otlp(span(1, 0, 1, 2, {"http.route": "/health"}))), "log holds no messages, and no span"),
        (jsonl(otlp(span(1, 0, 1, 2, chat({"type": "invoke"})))), "log:1 trace abab.*'invoke'"),
        (b"\n\x05\x12\x01", "log: it is not an OTLP request"),
        (gzip.compress(jsonl(CHAT))[:-9], "log cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_place(project, content, problem):
    with pytest.raises(Refusal, match=problem):
        list(read_files([project.write("log", content)]))


def test_a_call_counts_once_and_usage_too_in_any_order():
    wanted = chat(asks("refund", "c1", order=7), **{"gen_ai.response.id": "r1"})
    spans = [
        span(1, 0, 1, 20, agent("desk") | {"gen_ai.usage.input_tokens": 20, "gen_ai.usage.output_tokens": 2}),
        span(2, 1, 2, 6, wanted),
        span(3, 2, 3, 5, wanted),
        span(4, 1, 3, 5, wanted),
        span(5, 1, 7, 10, tool("refund", "c1")),
        span(6, 5, 8, 9, tool("refund", order=7)),
        span(7, 1, 11, 12, chat(says("Refunded."), asked=CHAT[:3])),
    ]
    for seed in range(20):
        transcript = traced(*random.Random(seed).sample(spans * 2, 14))
        assert (made(transcript), tokens(transcript), transcript.seconds) == (REFUND, (20, 2), 19)
        assert (transcript.input, transcript.output, transcript.calls[0].result) == (
            "Refund order 7",
            "Refunded.",
            "paid",
        )


def test_a_batch_in_several_messages_with_other_ids_in_the_history():
    def batch(prefix):
        return [{"role": "assistant", "parts": [asks("refund", f"{prefix}{n}", order=n)]} for n in (7, 8)]

    results = [
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": f"c{n}", "response": n}]} for n in (7, 8)
    ]
    transcript = traced(
        span(1, 0, 1, 2, chat() | {"gen_ai.output.messages": batch("c")}),
        span(2, 0, 3, 4, {"openinference.span.kind": "TOOL"}, name="handoff to billing"),
        span(3, 0, 5, 6, chat(says("Refunded."), asked=[ASK, *batch("fc_"), *results])),
    )
    assert [(call.args["order"], call.step, call.result) for call in transcript.calls] == [(7, 1, 7), (8, 1, 8)]
    assert tokens(transcript) == (20, 2)


def test_a_call_that_was_made_twice_counts_twice():
    repeated = traced(
        *(span(n, 0, n, n + 1, chat(asks("refund", "c1", order=7)), name="chat") for n in (1, 5)),
        *(span(n, 0, n, n + 1, tool("refund", "c1", order=7)) for n in (3, 7)),
    )
    assert [(call.step, call.returned_at) for call in repeated.calls] == [(1, 1), (2, 2)]
    assert made(traced(*(span(n, 0, n, n + 1, tool("refund", order=7)) for n in (1, 3)))) == REFUND * 2
    batch = chat(asks("refund", "c1", order=7), asks("refund", "c1", order=7))
    assert made(traced(span(1, 0, 1, 2, batch), span(2, 0, 3, 4, tool("refund", "c1")))) == REFUND * 2


def test_sub_agents_are_named_and_do_not_answer_the_user():
    transcript = traced(
        span(1, 0, 1, 20, agent("desk")),
        span(2, 1, 2, 3, chat(asks("delegate", "c1"))),
        span(3, 1, 4, 12, tool("delegate", "c1")),
        span(4, 3, 5, 11, agent("billing")),
        span(5, 4, 6, 7, chat(asks("refund", "c2", order=7))),
        span(6, 4, 8, 9, tool("refund", "c2"), status={"code": 2, "message": "declined"}),
        span(7, 4, 10, 11, chat(says("It was declined."))),
    )
    calls = [(call.name, call.agent, call.error, call.returned_at) for call in transcript.calls]
    assert calls == [("delegate", None, None, 3), ("refund", "billing", "declined", 2)]
    assert (transcript.output_observed, tokens(transcript)) == (False, (30, 3))


def test_what_spans_did_not_capture():
    silent = span(1, 0, 1, 2, chat(finish="tool_calls")), span(3, 0, 5, 6, chat(finish="stop"))
    assert made(traced(*silent)) is None
    assert made(traced(silent[1])) is None  # Gemini also says `stop` when it calls a tool.
    assert made(traced(*silent, span(2, 0, 3, 4, tool("refund")))) == [("refund", None)]
    assert made(traced(*silent, span(2, 0, 7, 8, tool("log")))) is None
    assert made(traced(silent[0], span(3, 0, 5, 6, chat(says("Refunded."), asked=CHAT[:3])))) == REFUND
    hidden = {"openinference.span.kind": "LLM", "output.value": "__REDACTED__"}
    hidden |= {
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": "__REDACTED__",
    }
    cut = chat() | {"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "te'}
    for attributes in (hidden, cut, chat({"type": "text"}), chat(says("One moment."), asks("refund", "c1"))):
        assert not traced(span(1, 0, 1, 2, attributes)).output_observed
    assert made(traced(span(1, 0, 1, 2, cut))) is None
    adk = tool("refund") | {"gcp.vertex.agent.tool_call_args": "{}", "gcp.vertex.agent.tool_response": "{}"}
    assert made(traced(span(1, 0, 1, 2, adk))) == [("refund", None)]


def test_flat_attributes_of_a_span_that_lost_its_first_ones():
    flat = {"gen_ai.completion.0.role": "assistant", "gen_ai.prompt.name": "desk"}
    blocks = [{"type": "tool_use", "id": "c1", "name": "refund", "input": {"order": 7}}]
    for calls in ({"content": blocks}, {"tool_calls": CALL["tool_calls"]}):
        attributes = flat | {f"gen_ai.completion.0.{key}": value for key, value in calls.items()}
        assert made(traced(span(1, 0, 1, 2, attributes))) == REFUND


def test_a_state_is_not_the_answer_and_history_is_not_this_trace():
    later = [*CHAT, {"role": "user", "content": "Thanks"}]
    for state in ({"messages": ["content='Thanks'"]}, "{'messages': [HumanMessage()]}", {"docs": "x", "answer": "Bye"}):
        transcript = traced(span(1, 0, 1, 9, {"output.value": state}), span(2, 1, 2, 3, chat(says("Bye"), asked=later)))
        assert (transcript.input, transcript.output, made(transcript)) == ("Thanks", "Bye", [])


def test_traces_are_gathered_across_lines_and_files(project):
    first = [span(1, 0, 1, 9, {"seatrial.case_id": name}, trace=name, status={"code": 2}) for name in ("aa", "bb")]
    second = [span(2, 1, 2, 3, chat(says(name)), trace=name) for name in ("bb", "aa")]
    health = span(1, 0, 1, 2, {}, trace="cc")
    files = project.write("a.jsonl", jsonl(*map(otlp, first))), project.write("b.json", otlp(health, *second))
    found = [(each.case_id, each.transcript.output, each.error) for each in read_files(files)]
    assert found == [("aa", "aa", "it failed"), ("bb", "bb", "it failed")]


def test_exports_as_their_apis_give_them(project):
    times = {"start_time": "2026-01-01T00:00:00Z", "end_time": "2026-01-01T00:00:02Z"}
    run = {"id": "1", "run_type": "chain", "inputs": {}, "outputs": {}, "prompt_tokens": 9, **times}
    model = run | {"id": "2", "run_type": "llm", "inputs": {"messages": [ASK]}, "outputs": completion(CALL)}
    langsmith = one(project.write("runs.json", {"runs": [run | {"child_runs": [model | {"completion_tokens": 2}]}]}))
    row = {"id": "2", "trace_id": "t", "type": "GENERATION", "input": json.dumps([ASK]), "output": json.dumps(CALL)}
    usage = {"input": 4, "input_cached_tokens": 5, "output": 2, "total": 11}
    langfuse = one(project.write("rows.jsonl", jsonl(row | times | {"usage_details": usage})))
    for transcript in (langsmith, langfuse):
        assert (transcript.input, made(transcript), tokens(transcript)) == ("Refund order 7", REFUND, (9, 2))
        assert (transcript.seconds, transcript.output_observed) == (2, False)


INSTRUMENTED = """
    from pathlib import Path
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from pydantic_ai import Agent
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.models.test import TestModel

    for name, content in (("full", True), ("private", False)):
        provider, exporter = TracerProvider(), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=content))
        desk = Agent(TestModel(custom_output_text="Refunded."), name="desk")
        billing = Agent(TestModel(), name="billing")

        @billing.tool_plain
        def refund(order: int) -> str:
            return "paid"

        @desk.tool_plain
        async def delegate() -> str:
            return (await billing.run("Pay it")).output

        desk.run_sync("Refund order 7")
        Path(f"{name}.pb").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
"""


def test_protobuf_from_a_real_framework_and_sdk(project):
    assert (done := python(project, INSTRUMENTED, env={"PYDANTIC_AI_NO_VERSION_CHECK": "1"})).code == 0, done.err
    request = (project.root / "full.pb").read_bytes()
    full = one(project.root / "full.pb")
    assert (full.input, full.output) == ("Refund order 7", "Refunded.")
    assert [(c.name, c.args, c.agent) for c in full.calls] == [
        ("delegate", {}, None),
        ("refund", {"order": 0}, "billing"),
    ]
    assert transcript_of(spans_of(gzip.compress(request), "application/x-protobuf")) == full
    assert one(project.write("framed", len(request).to_bytes(4) + request)) == full
    private = one(project.root / "private.pb")
    assert (made(private), private.output_observed) == ([("delegate", None), ("refund", None)], False)
    assert private.usage == full.usage and full.usage.total_tokens
    project.write("blocked/opentelemetry.py", "")
    refused = project.seatrial("show", "full.pb", env={"PYTHONPATH": f"blocked:{project.env.get('PYTHONPATH', '')}"})
    assert refused.code == INVALID and "needs the `otel` extra" in refused.err


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (b"{", "application/json"),
        (b'{"spans": []}', "application/json"),
        (b'{"resourceSpans": [3]}', "application/json"),
        (b"[" * 100_000, "application/json"),
        (b"\xff\xff", "application/x-protobuf"),
        (gzip.compress(b"{}")[:-4], "application/json"),
        (gzip.compress(b"{}" + b" " * (64 << 20), 1), "application/json"),
        (b"{}", "text/plain"),
    ],
    ids=range(8),
)
def test_bad_requests(body, content_type):
    with pytest.raises(UnknownShape):
        spans_of(body, content_type)


def test_a_check_on_what_was_not_captured_is_an_error():

    code = {"c.py:reads": lambda t: "sorry" not in (t.output or ""), "c.py:counts": lambda t: len(t.calls) == 1}
    scene = SimpleNamespace(trial=SimpleNamespace(), stage=SimpleNamespace(code=code))
    transcript = traced(span(1, 0, 1, 2, chat(finish="tool_calls")), span(2, 0, 3, 4, tool("refund")))
    checks = [
        ("never_contains", ["sorry"]),
        ("max_words", 5),
        ("output", {"$not": "sorry"}),
        ("never_calls", [("refund", {"order": 8})]),
        ("calls", [("refund", None)]),
        ("python", [(name, name) for name in code]),
    ]
    results = asyncio.run(grade(checks, Evidence(transcript, scene, None), lambda _: None))
    assert [result.outcome for result in results] == ["error"] * 4 + ["pass", "error", "pass"]
    assert all("not observed" in result.reason for result in results if result.outcome == "error")


def test_show(project):
    secret = {"role": "assistant", "content": "\x1b[2J sk-live-123456"}
    project.write("log.jsonl", jsonl({"case_id": "refund", "messages": CHAT}, [ASK, secret]))
    project.write("spans.json", otlp(span(1, 0, 1, 3, tool("refund"))))
    env = {"OPENAI_API_KEY": "sk-live-123456"}
    shown = project.seatrial("show", "log.jsonl", "spans.json", env=env)
    assert shown.code == 0 and "log.jsonl:1 · case refund · 1 call" in shown.out and 'refund {"order": 7}' in shown.out
    assert "\\x1b[2J [redacted:OPENAI_API_KEY]" in shown.out
    assert "is an error: the output, the arguments of refund" in shown.out
    [only] = project.seatrial("show", "log.jsonl", "refund", "--json", "-").report["transcripts"]
    assert (only["input"], only["output"], only["calls"][0]["args"]) == ("Refund order 7", "Refunded.", {"order": 7})
    for args, problem in (
        (["gone.jsonl"], "gone.jsonl cannot be read: No such file"),
        (["log.jsonl", "other"], "`other` is neither a file nor a case"),
        (["log.jsonl", "--json", "log.jsonl"], "looks like your own"),
    ):
        refused = project.seatrial("show", *args)
        assert refused.code == INVALID and problem in refused.err
    assert not (project.root / ".seatrial").exists()
