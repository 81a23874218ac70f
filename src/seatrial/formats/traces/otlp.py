"""OTLP's traces and logs, in JSON and protobuf. Tempo exports the same under older keys."""

import json
import zlib
from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.traces import names
from seatrial.formats.traces.spans import Span
from seatrial.formats.turns import Json, understood
from seatrial.values import plain

GZIP, _DEFLATE = b"\x1f\x8b", b"x"
LARGEST_REQUEST = 64 << 20

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")


def spans_of(data: bytes, content_type: str, *, logs: bool = False) -> list[Span]:
    """The spans of one export request, compressed or not. Raises `UnknownShape` for bad data.

    Protobuf does not say what it holds, so `logs` tells a request to `/v1/logs`. Its records are pieces of their spans.
    """
    with understood():
        if data.startswith((GZIP, _DEFLATE)):
            data = _unzipped(data)
        media_type = content_type.partition(";")[0].strip().lower()
        if media_type == "application/json":
            try:
                request = plain(json.loads(data))
            except RecursionError:
                raise UnknownShape("it is nested without end") from None
            if request != {} and not is_request(request):
                raise UnknownShape("it has neither `resourceSpans` nor `resourceLogs`")
            return list(read(request))
        if media_type in ("application/x-protobuf", "application/protobuf"):
            return list(read(from_protobuf(data, logs=logs)))
        raise UnknownShape(f"its content type is {content_type!r}, expected application/x-protobuf or application/json")


def from_protobuf(data: bytes, *, logs: bool) -> Json:
    try:
        from google.protobuf.json_format import MessageToDict  # type: ignore[import-untyped]
        from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
        from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    except ImportError:
        raise Refusal("OTLP in protobuf needs the `otel` extra. Install `/path/to/seatrial[otel]`") from None
    try:
        request: Json = MessageToDict(
            (ExportLogsServiceRequest if logs else ExportTraceServiceRequest).FromString(data)
        )
    except DecodeError:
        raise UnknownShape(f"it is not an OTLP request of {'logs' if logs else 'traces'} in protobuf") from None
    return request


def is_request(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(_field(value, *_RESOURCES), list)


def read(request: Json) -> Iterator[Span]:
    for resource in _field(request, *_RESOURCES) or ():
        about = _attributes(resource.get("resource") or {})
        case = {name: about[name] for name in names.CASE if name in about}
        for scope in _field(resource, *_SCOPES) or ():
            for span in scope.get("spans") or ():
                yield _read_span(span, case)
            yield from _read_logs(_field(scope, "logRecords", "log_records") or ())


def _read_span(span: Json, shared: Json) -> Span:
    attributes, status = shared | _attributes(span), span.get("status") or {}
    failed = status.get("code") in (2, "STATUS_CODE_ERROR") or attributes.get("error.type")
    trace, span_id = _ids(span)
    if not (trace and span_id):
        raise UnknownShape("a span lacks its `traceId` or `spanId`")
    return Span(
        trace,
        span_id,
        _id(_field(span, "parentSpanId", "parent_span_id")) or None,
        str(span.get("name") or ""),
        int(_field(span, "startTimeUnixNano", "start_time_unix_nano") or 0),
        int(_field(span, "endTimeUnixNano", "end_time_unix_nano") or 0),
        attributes,
        [(str(event.get("name")), _attributes(event)) for event in span.get("events") or ()],
        str(status.get("message") or attributes.get("error.type") or "it failed") if failed else None,
    )


def _read_logs(records: Any) -> Iterator[Span]:
    """One piece a span, so that two equal messages in it are not taken for one that was sent twice."""
    pieces: dict[tuple[str, str], Span] = {}
    for record in records:
        attributes, ids = _attributes(record), _ids(record)
        name = str(_field(record, "eventName", "event_name") or attributes.get("event.name"))
        if name.startswith("gen_ai.") and all(ids):
            time = int(record.get("timeUnixNano") or 0) or int(record.get("observedTimeUnixNano") or 0)
            piece = pieces.get(ids) or Span(*ids, start=time)
            event = name, attributes | {"body": _value(record.get("body") or {})}
            pieces[ids] = replace(piece, events=[*piece.events, event])
    yield from pieces.values()


def _field(record: Json, *spellings: str) -> Any:
    for key in spellings:
        if key in record:
            return record[key]
    return None


def _ids(record: Json) -> tuple[str, str]:
    return _id(_field(record, "traceId", "trace_id")), _id(_field(record, "spanId", "span_id"))


def _id(text: str | None) -> str:
    """OTLP asks for hex, but protobuf's own JSON has base64, which for 8 or 16 bytes ends in `=`."""
    return b64decode(text).hex() if text and text.endswith("=") else (text or "").lower()


def _attributes(record: Json, key: str = "attributes") -> Json:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in record.get(key) or ()}


def _value(wrapped: Json) -> Any:
    for kind, value in wrapped.items():
        if kind in ("intValue", "int_value"):
            return int(value)
        if kind in ("arrayValue", "array_value"):
            return [_value(item) for item in value.get("values") or ()]
        if kind in ("kvlistValue", "kvlist_value"):
            return _attributes(value, "values")
        if kind in ("bytesValue", "bytes_value"):
            return b64decode(value).decode(errors="backslashreplace")
        return value
    return None


def _unzipped(data: bytes) -> bytes:
    stream = zlib.decompressobj(wbits=47)  # With either header.
    try:
        data = stream.decompress(data, LARGEST_REQUEST + 1)
    except zlib.error as error:
        raise UnknownShape(f"its gzip is damaged ({error})") from None
    if len(data) > LARGEST_REQUEST:
        raise UnknownShape(f"it is over {LARGEST_REQUEST >> 20} MB once unzipped")
    if not stream.eof:
        raise UnknownShape("its gzip is cut short")
    return data
