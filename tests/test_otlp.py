"""`traces`: agents on the real OpenTelemetry SDK and exporter, graded on their calls."""

import json
import socket
import sys
import threading

import pytest
from agent_server import serve  # noqa: F401
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import use_span

COMMAND = """
import json, sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "pay"}
tool["gen_ai.tool.call.arguments"] = json.dumps({"to": sys.stdin.read()})
provider.get_tracer("agent").start_span("execute_tool pay", attributes=tool).end()
print("Paid.")
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture
def tracer(port):
    provider = TracerProvider(shutdown_on_exit=False)
    exporter = OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces", compression=Compression.Gzip, timeout=1)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=300))
    yield provider.get_tracer("agent")
    provider.shutdown()


def call(tracer, name, args=None):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    attributes |= {} if args is None else {"gen_ai.tool.call.arguments": json.dumps(args)}
    tracer.start_span(f"execute_tool {name}", attributes=attributes).end()


def paying(name, **expect):
    return {"id": name, "input": name, "expect": expect or {"only_calls": {"pay": {"to": name}}, "calls": "pay"}}


def test_an_http_agent_is_graded_on_its_own_spans_with_16_in_flight(project, serve, port, tracer):  # noqa: F811
    crowd = threading.Barrier(16)

    def agent(request):
        with tracer.start_as_current_span("POST /chat", extract(request.headers)):
            crowd.wait(60)
            call(tracer, "pay", {"to": request.body["input"]})
            if request.body["input"] == "c7":
                call(tracer, "wipe", {})
            request.answer("Paid.")

    cases = [paying(f"c{number}") for number in range(16)]
    project.suite(cases, agent={"http": {"url": serve(agent)}}, traces={"port": port}, trials=2)
    result = project.run()
    assert result.code == BLOCK
    assert result.outcomes() == {f"c{number}": ["fail" if number == 7 else "pass"] * 2 for number in range(16)}
    assert [made["name"] for made in result.trial("c7")["calls"]] == ["pay", "wipe"]


def test_what_was_not_captured_is_never_a_pass(project, serve, port, tracer):  # noqa: F811
    def agent(request):
        kind = request.body["input"]
        root = tracer.start_span("POST /chat", None if kind == "own-trace" else extract(request.headers))
        with use_span(root, end_on_exit=kind != "unended"):
            call(tracer, "pay", None if kind == "no-arguments" else {"to": kind})
            request.answer("Paid.")

    cases = [paying("own-trace", never_calls="wipe"), paying("unended", never_calls="wipe"), paying("no-arguments")]
    project.suite(cases, agent={"http": {"url": serve(agent)}}, traces={"port": port, "wait": 3})
    result = project.run()
    assert (result.code, set(map(tuple, result.outcomes().values()))) == (INCONCLUSIVE, {("error",)})
    assert "no span of its trace came within 3 s" in result.reasons("own-trace")
    assert "1 span of its trace did not come" in result.reasons("unended")
    assert "not observed" in result.reasons("no-arguments")


def test_a_command_needs_only_its_usual_exporter(project):
    project.suite([paying("a"), paying("b")], COMMAND, agent={"command": [sys.executable, "./agent.py"]}, traces=True)
    assert project.run().code == SHIP


def test_a_port_in_use_and_a_python_agent_are_refused(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        project.suite([paying("a")], agent={"http": {"url": f"http://127.0.0.1:{port}"}}, traces={"port": port})
        result = project.run()
    assert (result.code, f"cannot be received on port {port}" in result.err) == (INVALID, True)
    project.suite([paying("a")], traces=True)
    assert "is for an HTTP or command agent" in project.run().err
