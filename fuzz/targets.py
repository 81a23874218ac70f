"""Each target gives bytes to a reader, in the current folder, and lets through only the exceptions that are faults."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import seeds

from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.errors import AgentFailed, CannotEvaluate, Invalid, Refusal
from seatrial.formats import sse
from seatrial.formats.replies import from_event_stream, from_text, read_reply
from seatrial.formats.traces.files import read_files
from seatrial.formats.traces.otlp import spans_of
from seatrial.formats.traces.transcripts import transcript_of
from seatrial.formats.wire import WIRES, BrokenResponse, Turn, UnknownShape
from seatrial.patterns.matcher import literal, match
from seatrial.patterns.schemas import violation
from seatrial.patterns.syntax import read_pattern
from seatrial.results import Mark, Options
from seatrial.runner import baselines
from seatrial.suite.documents import Document
from seatrial.suite.loader import load
from seatrial.suite.model import Case
from seatrial.transcript import Transcript
from seatrial.values import digest, encode, parsed, texts


def stored(value: Any, kind: Any) -> None:
    """What was read goes to another process and to the store, each of which insists on its types."""
    msgspec.json.decode(encode(value), type=kind)


def _reaches_out(text: str) -> bool:
    """A suite may name any folder to be searched or hashed, and the fuzzer must keep to its own."""
    return text.lstrip().startswith(("/", "~")) or ".." in text


def suite(name: str, data: bytes) -> None:
    Path(name).write_bytes(data)
    with suppress(Refusal):
        if not any(map(_reaches_out, texts(Document.open(Path(name)).parse()))):
            _load(name)


def cases(name: str, data: bytes) -> None:
    Path(name).write_bytes(data)
    Path("suite.json").write_text(json.dumps({"agent": "agent.py:run", "cases": name}))
    if b"files" not in data and b"schema" not in data:
        with suppress(Refusal):
            _load("suite.json")


def _load(name: str) -> None:
    loaded = load(name, Options())
    stored(loaded.cases, list[Case])
    digest([loaded.cases, loaded.rule, loaded.tools])
    decide(loaded.rule, count_up(loaded.cases, [[Mark(0, "pass", seconds=1.0)]] * len(loaded.cases)))


def pattern(data: bytes) -> None:
    """The input is a list of a pattern, or a schema, and the values to hold against it."""
    with suppress(Refusal, Invalid):
        read = Document("pattern.json", Path(), data.decode(errors="replace")).parse()
        if isinstance(read, list) and read:
            written, values = read[0], parsed(encode(read[1:]).decode(), [])
            for value in values:
                assert match(read_pattern(literal(value)), value) is None
                if isinstance(written, dict) and "type" in written:
                    violation(written, value, "it")
                elif mismatch := match(read_pattern(written), value):
                    mismatch.describe("it")


def stream(data: bytes) -> None:
    """As the tap reads it, and as an HTTP agent's reply."""
    for wire in WIRES.values():
        with suppress(UnknownShape, BrokenResponse):
            stored(wire.read_response(wire.assemble(sse.events(data))), Turn)
    with suppress(AgentFailed, CannotEvaluate):
        stored(read_reply(from_event_stream(data)), Transcript)


def body(data: bytes) -> None:
    """As a request or a response that the tap sees, and as an agent's reply."""
    value = from_text(data.decode(errors="replace"))
    for wire in WIRES.values():
        with suppress(UnknownShape, BrokenResponse):
            stored(wire.read_response(value), Turn)
        with suppress(UnknownShape):
            request = wire.read_request(value if isinstance(value, dict) else {})
            said = request.conversation
            stored(Transcript(messages=tuple(said.messages), observed_calls=tuple(said.calls)), Transcript)
    with suppress(AgentFailed, CannotEvaluate):
        stored(read_reply(value), Transcript)


def recording(data: bytes) -> None:
    Path("recording").write_bytes(data)
    with suppress(Refusal):
        for recorded in read_files(["recording"]):
            stored(recorded, type(recorded))


def export(data: bytes) -> None:
    """As the receiver of live traces reads it."""
    with suppress(UnknownShape):
        spans = spans_of(data, "application/x-protobuf" if data.startswith(b"\n") else "application/json")
        if spans:
            stored(transcript_of(spans), Transcript)


def baseline(data: bytes) -> None:
    Path("baseline.json").write_bytes(data)
    with suppress(Refusal):
        read = baselines.read(Path("baseline.json"))
        tallies = count_up(COMPARED.cases, [[Mark(0, "pass", seconds=1.0, tokens=9, cost=0.1)]], read)
        encode(decide(COMPARED.rule, tallies, None, read))


COMPARED = load(seeds.COMPARED, Options())


class Target(NamedTuple):
    read: Callable[[bytes], None]
    seeds: list[bytes]
    package: str


TARGETS = {
    "yaml": Target(partial(suite, "suite.yaml"), [seeds.YAML, *seeds.SUITES], "suite"),
    "json": Target(partial(suite, "suite.json"), seeds.SUITES, "suite"),
    "csv": Target(partial(cases, "cases.csv"), seeds.CSV, "suite"),
    "jsonl": Target(partial(cases, "cases.jsonl"), seeds.JSONL, "suite"),
    "patterns": Target(pattern, seeds.PATTERNS, "patterns"),
    "streams": Target(stream, seeds.STREAMS, "formats"),
    "bodies": Target(body, seeds.BODIES, "formats"),
    "logs": Target(recording, seeds.LOGS, "formats"),
    "traces": Target(recording, seeds.TRACES, "formats"),
    "otlp": Target(export, seeds.OTLP, "formats"),
    "baselines": Target(baseline, seeds.BASELINES, "decision"),
}
