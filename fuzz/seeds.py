"""Valid inputs to start from. JSON stands one value to a line, where the mutator looks for it."""

import gzip
import json

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from seatrial.formats.wire import WIRES, Turn
from seatrial.transcript import Call, Usage


def lines(*values):
    return "\n".join(map(json.dumps, values)).encode()


def each(*values):
    return [lines(value) for value in values]


# Suites

YAML = b"""\
agent: agent.py:run  # A comment.
defaults: &shared
  tags: [core, 'NO', 00420]
cases:
  - <<: *shared
    id: 1.50
    input: |
      Two
      lines
    expect: &checks {contains: "\\u00e9", output: {total: {$near: [1e3, 0.5]}}}
  - id: b
    ? input
    : !!str 12:30
    expect: *checks
"""
_ACTIONS = {"calls": ["find", {"pay": {"sum": {"$gt": 1}}}], "before": [["find", "pay"]], "call_counts": {"pay": 1}}
_OUTPUT = {"contains": ["a", 2], "fields": "a.b", "schema": {"type": "object"}, "max_cost": 0.5, "max_seconds": 3}
_CASES = [
    {"id": "a", "input": {"q": 1}, "tags": ["core"], "trials": 2, "expect": _OUTPUT},
    {"id": "b", "turns": ["Hi", {"input": "Pay", "expect": _ACTIONS}], "given": {"state": {"paid": []}}},
]
_TOOLS = {
    "find": {"returns": [1], "parameters": {"type": "object"}, "delay": 0.1},
    "pay": {"replies": [{"when": {"sum": 1}, "times": 1, "raises": {"type": "TimeoutError", "message": "Late"}}]},
}
_RULE = [
    {"metric": "pass^2", "at_least": "90%", "tag": "core", "each_case": True},
    {"metric": "latency_p90", "at_most": 2.5, "otherwise": "inconclusive"},
    {"no_regression": {"bucket": "common"}},
]
_RUBRIC = {"pass_at": "70%", "criteria": {"tone": {"weight": 0.4, "at_least": 1, "levels": ["Flat", "Warm"]}}}
_JUDGED = {"id": "c", "user": {"goal": "Pay", "max_turns": 2}, "expect": {"rubric": "r", "criteria": "Is kind"}}
_STUBBED = {"id": "d", "input": "", "stub": [{"call": {"find": {}}}, {"say": "Hi"}], "model_faults": [429]}
_FILES = {"given": {"files": {"a.txt": "A"}}, "expect": {"files": {"a.txt": {"$regex": "A+"}}, "command": ["true"]}}
_HTTP = {"url": "http://127.0.0.1:1/", "headers": {"X": "$trial_id"}, "body": {"q": "$input"}, "output": "$.a[0]"}
_MODEL = {"model": "m", "base_url": "http://127.0.0.1:1/v1", "params": {"seed": 1}}
_PRICED = {"tap": True, "budget": 1.5, "prices": {"m": {"input": 1, "output": 2}}, "sources": "$.urls[?@.a > 1]"}
SUITES = each(
    {"agent": "agent.py:run", "tools": _TOOLS, "cases": _CASES, "ship_if": _RULE, "timeout": 9},
    {"agent": {"http": _HTTP}, "judge": ["openai:m", _MODEL], "rubrics": {"r": _RUBRIC}, "cases": [_JUDGED]},
    {"agent": {"command": ["cat"]}, "defaults": _FILES, "cases": [_STUBBED], **_PRICED},
    {"variants": {"a": "a.py:run", "b": {"agent": {"model": "openai:m"}, "env": {"A": "${B}"}}}, "cases": _CASES},
)
JSONL = [lines(*_CASES)]
CSV = [
    b'id,input,tags,trials,expect.contains,expect.max_words\r\na,"Hi, ""you""",core,2,00420,9\r\n',
    b'\xef\xbb\xbfA title\n\nid;input.q;given.state;expect.output;expect.calls\nb;1;{"a": 1};{"$gt": 1};["find"]\n',
]
PATTERNS = each(
    [{"a": {"$near": [1.5, 0.1]}, "b": {"$not": {"$regex": "^x"}}, "c": {"$absent": True}}, {"a": 1.45, "b": "y"}],
    [{"$unordered": [{"$gte": 1, "$lt": 3}, {"$one_of": ["a", {"$contains": "b"}]}]}, ["abc", 2], [1, 2]],
    [{"$every": {"$exact": {"$$id": {"$len": {"$lte": 2}}}}, "$includes": [{}]}, [{"$id": "ab"}]],
    [{"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"multipleOf": 0.1, "pattern": "x"}}}, {"b": 0.25}],
)

# Providers

_TURN = Turn("Paid", "Hmm", (Call("pay", {"sum": 1}, id="c1"),), Usage(3, 4, 7))
_CALL = {"id": "c1", "type": "function", "function": {"name": "pay", "arguments": '{"sum": 1}'}}
_CHAT = [
    {"role": "user", "content": [{"type": "text", "text": "Pay"}]},
    {"role": "assistant", "content": None, "tool_calls": [_CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "Done"},
    {"role": "assistant", "content": "Paid"},
]
_BLOCKS = [
    {"role": "user", "content": "Pay"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "pay", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Done"}]},
]
_ITEMS = [
    {"type": "function_call", "call_id": "c1", "name": "pay", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c1", "output": "Done"},
]
_PARTS = [{"text": "Paid"}, {"functionCall": {"name": "pay", "args": {}}}]
_GEMINI = {
    "candidates": [{"content": {"role": "model", "parts": _PARTS}, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 4},
}
_LANGCHAIN = [
    {"type": "human", "content": "Pay"},
    {"type": "ai", "content": "", "tool_calls": [{"name": "pay", "args": {}, "id": "c1"}]},
    {"type": "tool", "content": "Done", "tool_call_id": "c1"},
]
_RESPONSES = [wire.write_response(_TURN, "m") for wire in WIRES.values()]
_REQUEST = {"model": "m", "messages": _CHAT, "tools": [{"type": "function", "function": {"name": "pay"}}]}
STREAMS = [
    *(wire.write_stream(_TURN, "m", {"stream_options": {"include_usage": True}}) for wire in WIRES.values()),
    b"data: " + lines(_GEMINI) + b"\n\n",
]
BODIES = each(
    *(*_RESPONSES, _GEMINI, _REQUEST, {"messages": _LANGCHAIN}),
    {"model": "m", "system": "Be kind", "messages": _BLOCKS},
    {"model": "m", "instructions": "Be kind", "input": _ITEMS},
    {"output": "Paid", "calls": [{"name": "pay", "args": {}, "result": 1}], "usage": {"total_tokens": 7}},
)
LOGS = [
    *BODIES,
    STREAMS[0],
    lines(*(message | {"session_id": "s", "case_id": "a"} for message in _CHAT)),
    lines({"request": _REQUEST, "response": _RESPONSES[0]}, {"data": [{"traj": _CHAT * 2, "task_id": 1}]}),
    gzip.compress(lines(_CHAT), mtime=0),
]

# Traces

_SAID = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "pay"}]}])
_CONVENTIONS = [
    [
        {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "till", "case_id": "a"},
        {"gen_ai.operation.name": "chat", "gen_ai.output.messages": _SAID, "gen_ai.usage.input_tokens": "3"},
        {"gen_ai.tool.name": "pay", "gen_ai.tool.call.id": "c1", "gen_ai.tool.call.arguments": "{}"},
    ],
    [
        {
            "openinference.span.kind": "CHAIN",
            "input.value": "Pay",
            "output.value": json.dumps({"messages": _LANGCHAIN}),
        },
        {"llm.output_messages.0.message.role": "assistant", "llm.output_messages.0.message.content": "Paid"},
        {"gen_ai.request.model": "m", "events": json.dumps([{"event.name": "gen_ai.choice", "message": _CHAT[1]}])},
    ],
]


def _request(spans):
    def span(number, attributes):
        listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
        ids = {"traceId": "a" * 32, "spanId": f"{number:016}", "parentSpanId": f"{1:016}" * (number > 1)}
        return {**ids, "name": "step", "startTimeUnixNano": number, "endTimeUnixNano": 9, "attributes": listed}

    return {"resourceSpans": [{"scopeSpans": [{"spans": [span(*pair) for pair in enumerate(spans, 1)]}]}]}


_EXPORTS = [_request(spans) for spans in _CONVENTIONS]
OTLP = [*each(*_EXPORTS), ParseDict(_EXPORTS[0], ExportTraceServiceRequest()).SerializeToString()]
_TAGS = [{"key": key, "value": value} for key, value in _CONVENTIONS[0][1].items()]
_JAEGER = {"traceID": "a", "spanID": "1", "operationName": "chat", "startTime": 1, "duration": 2, "tags": _TAGS}
_WHEN = "2027-01-05T12:00:00Z"
_LANGFUSE = {"id": "1", "type": "GENERATION", "startTime": _WHEN, "input": _CHAT[:3], "output": _CHAT[3]}
_LANGSMITH = {"id": "2", "run_type": "tool", "name": "pay", "inputs": {"sum": 1}, "start_time": _WHEN}
TRACES = OTLP + each(
    {"data": [{"traceID": "a", "spans": [_JAEGER]}]},
    {"id": "t", "timestamp": _WHEN, "input": "Pay", "observations": [_LANGFUSE | {"usage": {"input": 3}}]},
    {"id": "1", "run_type": "llm", "inputs": _REQUEST, "outputs": _RESPONSES[0], "child_runs": [_LANGSMITH]},
)

# Baselines

COMPARED = {
    "agent": "agent.py:run",
    "cases": [{"id": "a", "input": "Pay", "trials": 1, "expect": {"contains": "Paid"}}],
    "ship_if": [
        "no_regression",
        *({"metric": name, "of": "change", "at_most": 1} for name in ("pass_rate", "latency_p90", "tokens", "cost")),
    ],
}
_MEASURES = {"seconds": [0.1, 2], "tokens": [7, None], "cost": [0.01, 0], "score": ["1/2", "1"]}
_PRECEDENT = {"id": "a", "trials": 2, "passed": 1, "failures": [{"contains": "fail"}], "hash": "0", **_MEASURES}
_HEAD = {"format": 1, "run": "7f3a", "commit": None, "files": {"agent.py": "0"}, "served": [{"model": "m"}]}
_HASHES = dict.fromkeys(("rule", "cases", "agent", "settings", "tools"), "0")
BASELINES = each(_HEAD | {"hashes": _HASHES, "cases": [_PRECEDENT | {"paths": [[["pay", {"sum": "1"}]]]}]})
