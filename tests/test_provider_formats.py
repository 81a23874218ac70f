"""The providers' formats, against recorded payloads and the real SDKs."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import openai
import pydantic
import pytest
from google.genai import types as genai
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent

from seatrial.errors import AgentFailed, CannotEvaluate
from seatrial.formats import sse
from seatrial.formats.replies import from_event_stream, from_text, read_reply
from seatrial.formats.wire import CLIENT_WIRES, WIRES, Turn, UnknownShape
from seatrial.transcript import Call, Usage

FOLDERS = {"chat": "chat-completions", "responses": "responses", "anthropic": "anthropic", "gemini": "google"}
SF, NY = {"location": "San Francisco, CA"}, {"location": "New York, NY"}
QUESTION = [{"role": "user", "content": "Q"}]
USAGE = Usage(30, 12, 42, None, 7, 3, 5)
CALLS = (Call("pay", {"to": "Åsa", "n": [1]}, id="c1"), Call("ping", id="c2"))
ASKS = Turn("One moment", "Hm", CALLS, USAGE, "m", "calls")
SAYS = Turn("Bergen\u2028\n\ndata: x", "Oslo", (), USAGE, "m")


def payloads(data, provider, name):
    found = {}
    for scene in ("toolCallRequest", "parallelToolCallsRequest"):
        for prefix in ("", "followup-"):
            path = data / "traces/provider-payloads" / scene / FOLDERS[provider] / f"{prefix}{name}.json"
            found[f"{scene}/{prefix}"] = json.loads(path.read_text(encoding="utf-8"))
    return found


def stream_of(*events):
    return b"".join(b"data: " + json.dumps(event).encode() + b"\n\n" for event in events)


def calls_of(transcript):
    return [(call.name, call.args, call.result, call.error, call.step) for call in transcript.calls]


def by_sdk(provider, body):
    """The SDK's own object, and the text and the total of tokens that it finds there."""
    if provider == "chat":
        sdk = ChatCompletion.construct(**body)
        return sdk, sdk.choices[0].message.content or "", sdk.usage.total_tokens
    if provider == "responses":
        sdk = Response.construct(**body)
        return sdk, sdk.output_text, sdk.usage.total_tokens
    if provider == "anthropic":
        sdk = anthropic.types.Message.construct(**body)
        text = "".join(block.text for block in sdk.content if block.type == "text")
        return sdk, text, sdk.usage.input_tokens + sdk.usage.output_tokens
    usage = {key: value for key, value in body["usageMetadata"].items() if key != "serviceTier"}
    sdk = genai.GenerateContentResponse.model_validate_json(json.dumps(body | {"usageMetadata": usage}))
    return sdk, "".join(part.text or "" for part in sdk.parts or ()), sdk.usage_metadata.total_token_count


def test_recorded_responses_are_read_in_a_run(project, data):
    bodies = {(name, key): body for name in FOLDERS for key, body in payloads(data, name, "response").items()}
    cases = [{"id": " ".join(key), "input": body, "expect": {"max_calls": 1}} for key, body in bodies.items()]
    project.suite(cases, concurrency=1)
    result = project.run()
    for (provider, key), body in bodies.items():
        trial, (_, text, total) = result.trial(f"{provider} {key}"), by_sdk(provider, body)
        calls = [("get_weather", SF)] if key.startswith("toolCall") else []
        assert [(call["name"], call["args"]) for call in trial["calls"]] == calls
        assert (trial["outcome"], trial["output"]) == ("pass" if calls else "error", text)
        usage = trial["usage"]
        assert usage["total_tokens"] == usage["input_tokens"] + usage["output_tokens"] == total


@pytest.mark.parametrize("provider", FOLDERS)
def test_sdk_objects_read_as_their_json_does(data, provider):
    for body in payloads(data, provider, "response").values():
        sdk = by_sdk(provider, body)[0]
        assert read_reply(sdk) == read_reply(sdk.model_dump(mode="json")) == read_reply(body)


@pytest.mark.parametrize("provider", FOLDERS)
def test_recorded_requests_are_read(data, provider):
    for key, body in payloads(data, provider, "request").items():
        expected = {"toolCallRequest/": [], "toolCallRequest/followup-": [(SF, "71")]}.get(
            key, [(SF, "65"), (NY, "45")]
        )
        if provider in WIRES:
            request = WIRES[provider].read_request(body)
            assert (request.model, request.stream, request.loose_results) == (body["model"], False, [])
            assert [(tool["name"], tool["parameters"]["required"]) for tool in request.tools] == [
                ("get_weather", ["location"])
            ]
            calls = request.conversation.calls
        else:
            calls = read_reply(body["contents"]).calls if expected else []
        for call, (args, degrees) in zip(calls, expected, strict=True):
            assert (call.name, call.args, call.step, call.returned_at) == ("get_weather", args, 1, 1)
            assert degrees in str(call.result)


@pytest.mark.parametrize("provider", FOLDERS)
def test_recorded_streams_are_read_and_fail_when_cut(data, provider):
    for key, events in payloads(data, provider, "response-streaming").items():
        transcript = read_reply(from_event_stream(stream_of(*events)))
        asked = [SF] if key.startswith("toolCall") else []
        if (provider, key) == ("responses", "parallelToolCallsRequest/"):
            asked = [SF, NY]  # Here the model asked again, where in the plain twin it answered.
        if asked:
            assert calls_of(transcript) == [("get_weather", args, None, None, 1) for args in asked]
        else:
            assert (transcript.observed_calls, bool(transcript.output)) == (None, True)
        assert (transcript.usage.total_tokens is None) == (provider == "chat")
        if provider in WIRES:
            turn = WIRES[provider].read_response(WIRES[provider].assemble(events))
            assert (turn.text, turn.usage) == (transcript.output, transcript.usage)
            assert turn.stop == ("calls" if asked else "end")
        with pytest.raises(AgentFailed, match="cut short"):
            from_event_stream(stream_of(*events[:-1]))
        with pytest.raises(AgentFailed, match="Overloaded"):
            from_event_stream(stream_of(*events, {"type": "error", "error": {"message": "Overloaded"}}))


def test_events_follow_the_standard():
    data = '\ufeff: hi\r\nid: 1\r\ndata: {"a":\r\ndata:"\u2028"}\r\n\r\nevent: x\rdata: {}\r\rdata: [DONE]\n\ndata: {"b'
    assert sse.events(data.encode()) == [{"a": "\u2028"}, {}]


def chunk(**delta):
    return {"choices": [{"delta": delta}]}


def test_a_small_servers_stream_may_end_in_done_alone():
    pieces = [{"id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    events = [chunk(content="H"), chunk(content="i"), *(chunk(tool_calls=[piece]) for piece in pieces)]
    transcript = read_reply(from_event_stream(stream_of(*events) + sse.DONE))
    assert (transcript.output, [call.name for call in transcript.calls]) == ("Hi", ["a", "b"])


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (b"", AgentFailed),
        (stream_of(chunk(content="Hi")) + b"event: error\ndata: down\n\n" + sse.DONE, AgentFailed),
        (b"data: Hi\n\n", CannotEvaluate),
        (stream_of({"token": "Hi"}), CannotEvaluate),
        (stream_of(chunk(content="Hi"), {"tool": "pay"}) + sse.DONE, CannotEvaluate),
        (stream_of(chunk(content="Hi", actions=["pay"])) + sse.DONE, CannotEvaluate),
        (stream_of(chunk(role="tool", content="paid")) + sse.DONE, CannotEvaluate),
        (stream_of({"choices": [7]}) + sse.DONE, CannotEvaluate),
    ],
)
def test_a_bad_stream_is_never_a_reply(data, error):
    with pytest.raises(error):
        read_reply(from_event_stream(data))


def test_text_is_parsed_only_where_it_is_a_json_container():
    assert [from_text(text) for text in (' {"a": 1}\n', "[]", "42", '"a"', "{a")] == [{"a": 1}, [], "42", '"a"', "{a"]
    assert from_text('"a"', quoted=True) == "a"


def says(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def model(*parts):
    return {"role": "model", "parts": list(parts)}


OUTPUT = {"type": "message", **says({"type": "output_text", "text": "A"})}
HOSTED = [
    says(
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": {"type": "web_search_tool_result_error"}},
        {"type": "text", "text": "A"},
    ),
    [{"type": "web_search_call", "id": "1", "status": "failed", "action": {"query": "q"}}, OUTPUT],
    [{"type": "mcp_call", "id": "1", "name": "web_search", "arguments": '{"query": "q"}', "error": "down"}, OUTPUT],
    model(
        {"toolCall": {"toolName": "web_search", "args": {"query": "q"}}},
        {"toolResponse": {"response": {"error": "down"}}},
        {"text": "A"},
    ),
]


@pytest.mark.parametrize("reply", HOSTED)
def test_a_providers_own_tool_is_a_call(reply):
    transcript = read_reply(reply)
    [call] = transcript.calls
    assert (call.name, call.args, call.returned_at, bool(call.error)) == ("web_search", {"query": "q"}, 1, True)
    assert transcript.output == "A"


@pytest.mark.parametrize(
    "reply",
    [
        [says({"type": "thinking", "thinking": ""}, {"type": "deed"})],
        [says({"type": "thinking", "thinking": ""}) | {"tool_calls": [{"name": "pay"}]}],
        [{"type": "deed_call"}, OUTPUT],
        [{"type": "item_reference", "id": "fc_1"}, OUTPUT],
        [{"type": "function_call_output", "call_id": "1", "output": "paid"}, OUTPUT],
        [model({"deed": {"name": "pay"}})],
        {"object": "chat.completion", "choices": []},
        {"log": [{"type": "function_call", "name": "pay", "arguments": "{}"}]},
    ],
)
def test_what_could_hide_a_call_is_an_error(reply):
    with pytest.raises(CannotEvaluate):
        read_reply(reply)


@pytest.mark.parametrize(
    "reply",
    [
        *(wire.write_response(Turn("A", "Oslo"), "m") for wire in WIRES.values()),
        WIRES["responses"].write_response(Turn("A", "Oslo"), "m")["output"],
        WIRES["anthropic"].write_response(Turn("A", "Oslo"), "m")["content"],
        model({"text": "Oslo", "thought": True}, {"text": "A"}),
        [{"text": "Oslo", "thought": True}, {"text": "A"}],
        {"choices": [{"message": {"role": "assistant", "content": "A", "reasoning": "Oslo", "tool_calls": []}}]},
    ],
)
def test_a_lone_response_does_not_show_that_there_were_no_calls(reply):
    transcript = read_reply(reply)
    assert (transcript.output, transcript.messages[0].thinking, transcript.observed_calls) == ("A", "Oslo", None)


@pytest.mark.parametrize("reply", [{"candidates": [{"name": "Ada"}]}, {"output": [1], "id": 2}, [{"type": "image"}]])
def test_structured_output_is_not_taken_for_a_response(reply):
    assert read_reply(reply).output == reply


@pytest.mark.parametrize("name", WIRES)
def test_a_list_of_responses_adds_up_unless_a_turn_has_no_usage(name):
    bodies = [WIRES[name].write_response(turn, "m") for turn in (ASKS, SAYS)]
    transcript = read_reply(bodies)
    assert (transcript.output, transcript.calls, transcript.usage) == (SAYS.text, list(CALLS), USAGE + USAGE)
    assert read_reply([*bodies, {"role": "assistant", "content": "A"}]).usage.total_tokens is None


def test_the_calls_that_geminis_sdk_made_by_itself_are_read():
    history = [
        genai.UserContent("Q"),
        genai.ModelContent(genai.Part.from_function_call(name="pay", args={"toWhom": 1})),
        genai.UserContent(genai.Part.from_function_response(name="pay", response={"error": "down"})),
    ]
    response = genai.GenerateContentResponse(
        candidates=[genai.Candidate(content=genai.ModelContent("A"))],
        automatic_function_calling_history=history,
        usage_metadata={"prompt_token_count": 1, "candidates_token_count": 1},
    )
    for reply in (response, ["Q", *history[1:], model({"text": "A"})]):
        transcript = read_reply(reply)
        assert calls_of(transcript) == [("pay", {"toWhom": 1}, {"error": "down"}, "down", 1)]
        assert (transcript.output, transcript.usage) == ("A", Usage())


def test_results_of_calls_outside_the_request_are_listed():
    result = {"type": "function_call_output", "call_id": "c1", "output": "paid"}
    body = {"instructions": "S", "previous_response_id": "r", "input": [{"role": "developer", "content": "T"}, result]}
    request = WIRES["responses"].read_request(body)
    assert (request.system, request.loose_results) == ("S\n\nT", [("c1", "paid", None)])


@pytest.mark.parametrize("name", WIRES)
def test_a_malformed_body_is_not_understood(name):
    for read in (WIRES[name].read_request, WIRES[name].read_response):
        with pytest.raises(UnknownShape):
            read(dict.fromkeys(("messages", "input", "choices", "output", "content"), (7,)))


@pytest.fixture(scope="module")
def server():
    """Answers with its `turn`, or with an error where that is a status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            [wire] = [wire for wire in WIRES.values() if self.path.endswith(wire.PATH)]
            body = server.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status, kind = 200, "application/json"
            if isinstance(server.turn, int):
                status, data = server.turn, json.dumps(wire.write_error(server.turn, "Not now")).encode()
            elif wire.read_request(body).stream:
                kind, data = "text/event-stream", wire.write_stream(server.turn, "m", body)
            else:
                data = json.dumps(wire.write_response(server.turn, "m")).encode()
            self.send_response(status)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "unused", "max_retries": 0}
        with openai.OpenAI(**options) as server.openai, anthropic.Anthropic(**options) as server.anthropic:
            yield server
        server.shutdown()


def ask(server, name, turn, history=QUESTION, streamed=False):
    server.turn = turn
    api, options, final = {
        "chat": (server.openai.chat.completions, {"messages": history}, "get_final_completion"),
        "responses": (server.openai.responses, {"input": history}, "get_final_response"),
        "anthropic": (server.anthropic.messages, {"messages": history, "max_tokens": 9}, "get_final_message"),
    }[name]
    if not streamed:
        return api.create(model="m", **options)
    if name == "chat":
        options["stream_options"] = {"include_usage": True}
    with api.stream(model="m", **options) as stream:
        return getattr(stream, final)()


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", WIRES)
def test_the_real_sdk_runs_a_tool_loop(server, name, streamed):
    first = ask(server, name, ASKS, streamed=streamed)
    results = [("c2", "pong", False), ("c1", "paid", False)]
    if name == "responses":
        added = [*first.output, *({"type": "function_call_output", "call_id": id, "output": r} for id, r, _ in results)]
    else:
        said = first.choices[0].message if name == "chat" else {"role": "assistant", "content": first.content}
        added = [said, *CLIENT_WIRES[name].result_messages(results)]
    last = ask(server, name, SAYS, QUESTION + added, streamed)
    for response, turn in ((first, ASKS), (last, SAYS)):
        assert WIRES[name].read_response(response.model_dump(mode="json", warnings=False)) == turn
    transcript = read_reply([*QUESTION, *added, last])
    assert calls_of(transcript) == [("pay", CALLS[0].args, "paid", None, 1), ("ping", {}, "pong", None, 1)]
    assert transcript.output == SAYS.text
    assert WIRES[name].read_request(server.body).conversation.calls == transcript.calls


@pytest.mark.parametrize("name", WIRES)
def test_the_real_sdk_reads_an_error(server, name):
    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError), match="Not now") as raised:
        ask(server, name, 429)
    assert raised.value.type == "rate_limit_error"


@pytest.mark.parametrize("name", CLIENT_WIRES)
def test_a_written_request_is_what_the_sdk_sends_and_reads_back(server, name):
    wire, server.turn = CLIENT_WIRES[name], SAYS
    tool = {"name": "pay", "description": "Pays", "parameters": {"type": "object"}}
    said = wire.assistant_message(wire.write_response(ASKS, "m"))
    messages = [wire.user_message("Q"), said, *wire.result_messages([("c1", "down", True), ("c2", "pong", False)])]
    body = wire.write_request("m", "S", messages, [tool], {"type": "object"})
    (server.openai.chat.completions if name == "chat" else server.anthropic.messages).create(**body)
    assert server.body == body
    request = wire.read_request(body)
    assert (request.system, request.tools, request.conversation.messages[2].thinking) == ("S", [tool], "Hm")
    error = "down" if name == "anthropic" else None
    assert [(call.result, call.error) for call in request.conversation.calls] == [("down", error), ("pong", None)]
    bare = wire.write_request("m", "", QUESTION, params={"seed": 1})
    assert bare == {"model": "m", "messages": QUESTION, "seed": 1} | ({} if name == "chat" else {"max_tokens": 8192})


SDK_TYPES = {
    "chat": (ChatCompletion, pydantic.TypeAdapter(ChatCompletionChunk)),
    "responses": (Response, pydantic.TypeAdapter(ResponseStreamEvent)),
    "anthropic": (anthropic.types.Message, pydantic.TypeAdapter(anthropic.types.RawMessageStreamEvent)),
}
WORDS = st.text(max_size=8)
NAMES = st.text(min_size=1, max_size=4)
ARGS = st.dictionaries(WORDS, st.none() | st.integers(-9, 9) | WORDS | st.lists(st.booleans(), max_size=2), max_size=2)


@settings(max_examples=60)
@given(
    WORDS,
    WORDS,
    st.lists(st.builds(Call, NAMES, ARGS, id=NAMES), max_size=3),
    st.sampled_from([None, "length", "refusal"]),
)
def test_what_is_written_is_valid_and_reads_back(text, thinking, calls, stop):
    turn = replace(SAYS, text=text, thinking=thinking, calls=tuple(calls), stop=stop or ("calls" if calls else "end"))
    for name, wire in WIRES.items():
        body = wire.write_response(turn, "m")
        events = sse.events(wire.write_stream(turn, "m", {"stream_options": {"include_usage": True}}))
        SDK_TYPES[name][0].model_validate(body)
        for event in events:
            SDK_TYPES[name][1].validate_python(event)
        assert wire.read_response(body) == wire.read_response(wire.assemble(events)) == turn
