"""Files of message logs and traces, as transcripts. Memory does not grow with a JSONL file's length."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from seatrial.errors import AgentFailed, CannotEvaluate, Refusal
from seatrial.formats import messages
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces import content, exports, logs
from seatrial.formats.traces.documents import documents
from seatrial.formats.traces.spans import Span
from seatrial.formats.traces.transcripts import Trace
from seatrial.formats.turns import understood
from seatrial.transcript import Transcript
from seatrial.values import decode, encode, valid_text

# Keys under which an API's page, or a benchmark's results, list their records.
_COLLECTIONS = ("data", "simulations", "runs", "traces", "observations", "post", "patch", "transcripts", "results")
_SESSIONS = ("conversation_id", "session_id", "sessionId", "thread_id", "case_id")
_LARGEST_WHOLE = 64 << 20
_decode_span = msgspec.json.Decoder(Span).decode


class Recorded(msgspec.Struct, frozen=True):
    """`origin` says where to find it again. `error` is the record's own word that the agent failed."""

    transcript: Transcript
    origin: str
    case_id: str | None = None
    error: str | None = None


def read_files(paths: Iterable[str | Path]) -> Iterator[Recorded]:
    """Whole records come as they are read. Traces, and logs of one message a line, come once every file has been."""
    given = list(map(Path, paths))
    with closing(_Pieces()) as pieces:
        for path in _with_siblings(given):
            empty = True
            with _blaming(str(path)):
                for line, value in documents(path):
                    empty = False
                    yield from _read(value, path, f"{path}:{line}", pieces)
            if empty and path in given:
                raise Refusal(f"{path} is empty. Name a message log or a trace")
        yield from pieces.joined()
        for path in given:
            if path not in pieces.useful and not _is_logs(path):
                raise Refusal(f"{path} holds no messages, and no span of a model, a tool or an agent")
        if given and not pieces.useful:
            raise Refusal(f"{given[0]} holds no events of a model")


def _with_siblings(paths: list[Path]) -> Iterator[Path]:
    """Old OpenTelemetry keeps content in log records, which a Collector writes to a file of their own."""
    seen = set()
    for path in paths:
        stem, _, rest = path.name.rpartition(".logs." if _is_logs(path) else ".traces.")
        other = "traces" if _is_logs(path) else "logs"
        sibling = path.parent / (f"{stem}.{other}.{rest}" if stem else f"{path.stem}.logs{path.suffix}")
        for each in (path, sibling) if sibling.is_file() else (path,):
            if each.resolve() not in seen:
                seen.add(each.resolve())
                yield each


def _is_logs(path: Path) -> bool:
    return ".logs." in path.name


def _read(value: Any, path: Path, origin: str, pieces: _Pieces) -> Iterator[Recorded]:
    with _blaming(origin):
        if isinstance(value, dict) and (spans := exports.spans_in(value)) is not None:
            for span in spans:
                pieces.add(span.trace, True, path, origin, span)
        elif (members := _members(value)) is not None:
            for place, member in members:
                yield from _read(member, path, origin + place, pieces)
        elif isinstance(value, dict) and (message := _one_message(value)):
            pieces.add(f"{path}\n{_session(value)}", False, path, origin, [logs.case_of(value), message])
        else:
            pieces.useful.add(path)
            yield Recorded(logs.read(value), origin, logs.case_of(value))


def _members(value: Any) -> list[tuple[str, Any]] | None:
    """The records in a list of them. One conversation's messages are one record."""
    if isinstance(value, list):
        items = content.messages_in(value)
        if items is None or (items is value and _are_separate(value)):
            return [(f"[{index}]", member) for index, member in enumerate(value)]
    elif isinstance(value, dict) and not logs.is_record(value) and not content.is_message(value):
        return [(f".{key}", value[key]) for key in _COLLECTIONS if isinstance(value.get(key), list)] or None
    return None


def _are_separate(items: list[Any]) -> bool:
    """Nothing says that two responses belong together, and joined, one's calls would count for the other."""
    if not all(isinstance(item, dict) for item in items):
        return False
    return all(map(messages.body_reader, items)) or len(set(map(_session, items)) - {""}) > 1


def _session(message: dict[str, Any]) -> str:
    return str(message[min(keys, key=_SESSIONS.index)]) if (keys := message.keys() & _SESSIONS) else ""


def _one_message(line: dict[str, Any]) -> Any:
    """The message, or the stream's event, on a line of a log that has one a line."""
    if content.is_stream_event(line):
        return line
    if isinstance(line.get("message"), dict) and not logs.is_record(line):
        return line["message"] if content.is_message(line["message"]) else None
    return line if content.is_message(line) and not messages.body_reader(line) else None


@contextmanager
def _blaming(origin: str) -> Iterator[None]:
    try:
        with understood():
            yield
    except (UnknownShape, AgentFailed, CannotEvaluate, msgspec.ValidationError) as error:
        raise Refusal(valid_text(f"{origin}: {error}. Mend or remove it")) from None


class _Pieces:
    """A trace's spans may lie anywhere in any file, so they wait in SQLite, which goes to disk when they are many."""

    def __init__(self) -> None:
        self.useful: set[Path] = set()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "CREATE TABLE piece (whole BLOB, is_span, place BLOB, data BLOB); CREATE INDEX by_whole ON piece (whole)"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, whole: str, is_span: bool, path: Path, origin: str, piece: Any) -> None:
        place = f"{path}\0{origin}".encode(errors="surrogateescape")
        row = whole.encode(errors="surrogateescape"), is_span, place, encode(piece)
        self._database.execute("INSERT INTO piece VALUES (?, ?, ?, ?)", row)

    def joined(self) -> Iterator[Recorded]:
        sizes = "SELECT whole, sum(length(data)), place, min(rowid) FROM piece GROUP BY whole ORDER BY 4"
        for whole, size, start, _ in self._database.execute(sizes):
            origin = _unpack(start)[1]
            if size > _LARGEST_WHOLE:
                raise Refusal(
                    f"{origin}: the trace or conversation that starts here is over {_LARGEST_WHOLE >> 20} MB, which is "
                    "the limit. If it is several, give each line its `conversation_id`"
                )
            query = "SELECT is_span, place, data FROM piece WHERE whole = ? ORDER BY rowid"
            are_spans, places, data = zip(*self._database.execute(query, [whole]), strict=True)
            if are_spans[0]:
                origin = f"{origin} trace {whole.decode()}"
            with _blaming(origin):
                recorded = _of_spans(data, origin) if are_spans[0] else _of_lines(data, origin)
            if recorded:
                self.useful.update(Path(_unpack(place)[0]) for place in set(places))
                yield recorded


def _unpack(place: bytes) -> list[str]:
    return place.decode(errors="surrogateescape").split("\0")


def _of_spans(data: Iterable[bytes], origin: str) -> Recorded | None:
    trace = Trace(map(_decode_span, data))
    return Recorded(trace.transcript(), origin, trace.case_id, trace.error) if trace.is_of_an_agent else None


def _of_lines(data: Iterable[bytes], origin: str) -> Recorded:
    cases, said = zip(*map(decode, data), strict=True)
    return Recorded(logs.read(list(said)), origin, cases[0])
