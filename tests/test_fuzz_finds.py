"""What fuzzing has found, as a user meets it, and that the fuzzer's targets still fit the readers."""

import json
import zlib
from pathlib import Path

import pytest
from harness import INVALID, SHIP, case
from model_server import ModelServer, Raw

from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces.otlp import spans_of
from seatrial.formats.traces.transcripts import transcript_of


def export(attributes, end=2):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "a", "spanId": "b", "startTimeUnixNano": 1, "endTimeUnixNano": end, "attributes": listed}
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()


CHAT = {"gen_ai.operation.name": "chat", "gen_ai.completion.0.content": "ok"}


@pytest.mark.parametrize(
    "data",
    [export(CHAT, end=str(10**400)), export(CHAT | {"gen_ai.prompt.0" + ".a" * 1500: "hi"})],
    ids=["a time past any float", "a dotted key without end"],
)
def test_a_span_that_overflows_is_not_understood(project, data):
    with pytest.raises(UnknownShape, match="malformed"):
        transcript_of(spans_of(data, "application/json"))
    project.write("trace.json", data)
    result = project.seatrial("show", "./trace.json")
    assert result.code == INVALID and "trace.json:1 trace a: it is malformed" in result.err


def test_a_baseline_with_more_tokens_than_a_float_holds(project):
    project.suite([case("ok")], ship_if=[{"metric": "tokens", "of": "baseline", "at_most": 5}])
    project.seatrial("baseline", "suite.json")
    baseline = json.loads((project.root / "suite.baseline.json").read_text())
    baseline["cases"][0]["tokens"] = [10**400] * 5
    project.write("suite.baseline.json", baseline)
    result = project.run()
    assert result.code == INVALID and "tokens" in result.err


def test_an_export_may_be_deflated():
    assert transcript_of(spans_of(zlib.compress(export(CHAT)), "application/json")).output == "ok"


def test_a_model_whose_name_is_not_text(project):
    body = {"model": ["m", 1], "choices": [{"message": {"role": "assistant", "content": "ok"}}]}
    project.suite([case("hi")], agent={"model": "openai:gpt-4o-mini"})
    with ModelServer(lambda request: Raw([json.dumps(body).encode()], "application/json")) as server:
        assert project.run(env=server.env).code == SHIP


def test_each_target_reads_its_seeds_and_sees_a_crash(here, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "fuzz")
    import targets

    for read, seeds, _ in targets.TARGETS.values():
        for seed in seeds:
            read(seed)
    monkeypatch.setattr(targets, "read_files", lambda paths: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        targets.TARGETS["logs"].read(b"{}")
