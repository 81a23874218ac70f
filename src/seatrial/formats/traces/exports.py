"""What Jaeger, Langfuse and LangSmith export, as spans. Their own fields become attributes that `names` knows."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from seatrial.formats.traces import otlp
from seatrial.formats.traces.spans import Span
from seatrial.formats.turns import Json
from seatrial.values import as_text, is_number, parsed

_UNDERSCORED = re.compile(r"_([a-z])")


def spans_in(record: Json) -> Iterator[Span] | None:
    """None if the record is no part of a trace."""
    for fits, read in _FORMATS:
        if fits(record):
            return read(record)
    return None


def _jaeger(trace: Json) -> Iterator[Span]:
    for span in trace["spans"]:
        tags = _jaeger_fields(span.get("tags"))
        parents = [link["spanID"] for link in span.get("references") or () if link["traceID"] == span["traceID"]]
        events = [_jaeger_fields(log.get("fields")) for log in span.get("logs") or ()]
        failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
        yield Span(
            span["traceID"].zfill(32),
            span["spanID"],
            parents[0] if parents else span.get("parentSpanID"),
            span["operationName"],
            span["startTime"] * 1000,
            (span["startTime"] + span["duration"]) * 1000,
            tags,
            [(str(fields.get("event")), fields) for fields in events],
            str(tags.get("otel.status_description") or "it failed") if failed else None,
        )


def _jaeger_fields(fields: Any) -> Json:
    return {field["key"]: field.get("value") for field in fields or ()}


def _is_langfuse_trace(record: Json) -> bool:
    trace = record.get("trace")
    if isinstance(trace, dict) and "id" in trace:
        return "observations" in record or "observations" in trace
    return record.keys() >= {"id", "timestamp"} and bool(record.keys() & {"observations", "htmlPath", "bookmarked"})


def _langfuse_trace(record: Json) -> Iterator[Span]:
    """The trace has an input and an output of its own, so it becomes the span above all its observations."""
    trace = record.get("trace") or record
    attributes = {f"langfuse.trace.{key}": _unquoted(trace.get(key)) for key in ("input", "output")}
    attributes["metadata"] = _unquoted(trace.get("metadata"))
    yield Span(trace["id"], f"trace {trace['id']}", name=trace.get("name") or "", attributes=attributes)
    for observation in record.get("observations") or trace.get("observations") or ():
        if not isinstance(observation, str):  # A list of traces has only their observations' ids.
            yield from _langfuse_observation({"traceId": trace["id"]} | observation)


def _is_langfuse_observation(record: Json) -> bool:
    keys = record.keys()
    return keys >= {"id", "type", "traceId", "startTime"} or keys >= {"id", "type", "trace_id", "start_time"}


def _langfuse_observation(record: Json) -> Iterator[Span]:
    """The API spells its keys in camelCase, and exports to blob storage in snake_case."""
    fields = {_UNDERSCORED.sub(lambda found: found[1].upper(), key): value for key, value in record.items()}
    metadata = _unquoted(fields.get("metadata"))
    original = _unquoted(metadata.get("attributes")) if isinstance(metadata, dict) else None
    attributes = {f"langfuse.observation.{key}": _unquoted(fields.get(key)) for key in ("type", "input", "output")}
    yield Span(
        fields["traceId"],
        fields["id"],
        fields.get("parentObservationId") or f"trace {fields['traceId']}",
        fields.get("name") or "",
        _nanoseconds(fields["startTime"]),
        _nanoseconds(fields.get("endTime")),
        {"metadata": metadata} | attributes | _langfuse_usage(fields) | (original if type(original) is dict else {}),
        error=(fields.get("statusMessage") or "it failed") if fields.get("level") == "ERROR" else None,
    )


def _langfuse_usage(fields: Json) -> Json:
    details = _unquoted(fields.get("usageDetails")) or fields.get("usage") or {}
    counts = {key: value for key, value in details.items() if is_number(value)}
    sides = [counts.get("input"), counts.get("output")]
    if counts.get("total") != sum(filter(None, sides)):
        # Cached and reasoning tokens are then counted apart, under keys such as `input_cached_tokens`.
        sides = [sum(value for key, value in counts.items() if side in key) for side in ("input", "output")]
    cost = (_unquoted(fields.get("costDetails")) or {}).get("total") or fields.get("calculatedTotalCost")
    return {"llm.token_count.prompt": sides[0], "llm.token_count.completion": sides[1], "llm.cost.total": cost or None}


def _unquoted(value: Any) -> Any:
    """Langfuse stores JSON as text, and some exports quote that again."""
    while isinstance(value, str) and value.startswith(('"', "{", "[")) and (inner := parsed(value, value)) is not value:
        value = inner
    return value


def _is_langsmith(record: Json) -> bool:
    return "id" in record and (
        bool(record.keys() & {"run_type", "dotted_order"}) or record.get("operation") in ("post", "patch")
    )


def _langsmith(run: Json, above: Span | None = None) -> Iterator[Span]:
    """A run may be posted at its start and patched at its end. Hidden inputs and outputs are empty objects."""
    metadata = (run.get("extra") or {}).get("metadata") or {}
    attributes = {
        "langsmith.span.kind": run.get("run_type"),
        "gen_ai.prompt": run.get("inputs") or None,
        "gen_ai.completion": run.get("outputs") or None,
        "gen_ai.usage.input_tokens": run.get("prompt_tokens"),
        "gen_ai.usage.output_tokens": run.get("completion_tokens"),
        "gen_ai.usage.cost": run.get("total_cost") or None,
        **{f"langsmith.metadata.{key}": metadata.get(key) for key in ("case_id", "lc_agent_name")},
    }
    root = (run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    span = Span(
        run.get("trace_id") or root or (above.trace if above else run.get("parent_run_id") or run["id"]),
        run["id"],
        run.get("parent_run_id") or (above.id if above else None),
        run.get("name") or "",
        _nanoseconds(run.get("start_time")),
        _nanoseconds(run.get("end_time")),
        {key: value for key, value in attributes.items() if value is not None},
        error=as_text(run["error"]) if run.get("error") else None,
    )
    yield span
    for child in run.get("child_runs") or ():
        yield from _langsmith(child, span)


def _nanoseconds(time: str | float | None) -> int:
    """Of ISO 8601, in UTC unless it says otherwise, or of milliseconds."""
    if not isinstance(time, str):
        return int((time or 0) * 1_000_000)
    moment = datetime.fromisoformat(time)
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1_000_000) * 1000


_FORMATS: list[tuple[Callable[[Json], bool], Callable[[Json], Iterator[Span]]]] = [
    (otlp.is_request, otlp.read),
    # Tempo's second API, and Jaeger's third.
    (lambda record: otlp.is_request(record.get("trace")), lambda record: otlp.read(record["trace"])),
    (lambda record: otlp.is_request(record.get("result")), lambda record: otlp.read(record["result"])),
    (lambda record: "traceID" in record and "spans" in record, _jaeger),
    (_is_langsmith, _langsmith),
    (_is_langfuse_observation, _langfuse_observation),
    (_is_langfuse_trace, _langfuse_trace),
]
