"""How a message log or a trace was read, for the terminal and as JSON."""

import os
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import asdict

from seatrial.errors import Refusal
from seatrial.formats.traces.files import Recorded, read_files
from seatrial.host.secrets import Secrets, credentials
from seatrial.reports.lines import SIGNS, Line, Span, line
from seatrial.reports.structured import FORMAT
from seatrial.reports.trials import measures, steps
from seatrial.values import brief, clip, count, encode


def chosen(files: Sequence[str], case: str | None) -> Iterator[Recorded]:
    """What the files hold, or one case's part of it, with the keys in the environment redacted."""
    secrets, found = Secrets(credentials(os.environ)), False
    for recorded in read_files(files):
        if case in (None, recorded.case_id):
            found = True
            yield secrets.redact_data(recorded) if secrets.may_be_in(encode(recorded)) else recorded
    if not found:
        raise Refusal(f"`{case}` is neither a file nor a case that {', '.join(files)} names")


def in_full(recorded: Recorded) -> Iterator[Line]:
    transcript = recorded.transcript
    calls = transcript.observed_calls
    yield line(
        Span(recorded.origin, "strong"),
        "" if recorded.case_id is None else f" · case {recorded.case_id}",
        "" if calls is None else f" · {count(len(calls), 'call')}",
        *(f" · {measure}" for measure in measures(transcript)),
    )
    if transcript.input is not None and not any(said.text == transcript.input for said in transcript.messages):
        yield line(Span("  input: ", "faint"), brief(transcript.input, 4000))
    yield from steps(transcript)
    if recorded.error:
        yield line("  ", Span(SIGNS["fail"], "bad"), f" the trace ended in an error: {clip(recorded.error, 400)}")
    missing = ["the output"] * (not transcript.output_observed) + ["the tool calls"] * (calls is None)
    missing += dict.fromkeys(f"the arguments of {call.name}" for call in calls or () if not call.args_observed)
    if missing:
        caution = f" not captured, so a check on it is an error: {', '.join(missing)}"
        yield line("  ", Span(SIGNS["error"], "unsure"), caution)


def report(all_recorded: Iterable[Recorded]) -> Iterator[bytes]:
    """Written a transcript at a time. What was not captured is null, and never an empty list or object."""
    opening = b'{"format":%d,"transcripts":[\n' % FORMAT
    for recorded in all_recorded:
        transcript = recorded.transcript
        calls = [
            asdict(call) | ({} if call.args_observed else {"args": None}) for call in transcript.observed_calls or ()
        ]
        yield opening + encode(
            {
                "origin": recorded.origin,
                "case_id": recorded.case_id,
                "input": transcript.input,
                "output": transcript.output,
                "output_observed": transcript.output_observed,
                "calls": None if transcript.observed_calls is None else calls,
                "calls_observed": transcript.observed_calls is not None,
                "error": recorded.error,
                "messages": transcript.messages,
                "turns": [{"input": turn.input, "output": turn.output} for turn in transcript.turns],
                "seconds": transcript.seconds,
                "usage": transcript.usage,
            }
        )
        opening = b",\n"
    yield b"]}\n"
