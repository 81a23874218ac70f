"""One case's trials in full, so that a failure can be understood without another run."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from seatrial.reports.differences import differences
from seatrial.reports.lines import BLANK, OUTCOME_TONES, SIGNS, Line, Span, dollars, duration, line
from seatrial.results import CaseResult, Run, TrialResult
from seatrial.transcript import Call, Transcript
from seatrial.values import clip

_MOST_CHARACTERS = 4000
_ASIDES = ("thinking", "system")


class Said(NamedTuple):
    """`role` is a message's, or else `thinking` or `output`."""

    role: str
    value: Any


def timeline(transcript: Transcript) -> Iterator[Said | Call]:
    """All that was said and called, turn by turn."""
    for turn in transcript.turns:
        if not any(said.role == "user" for said in turn.messages):
            yield Said("user", turn.input)
        yield from _events(turn)
    if not transcript.turns:
        yield from _events(transcript)


def state_changes(transcript: Transcript) -> list[str] | None:
    """None for a trial that has no state."""
    if transcript.state is None or not (transcript.state or transcript.start):
        return None
    return list(differences(transcript.start, transcript.state))


def measures(transcript: Transcript) -> Iterator[str]:
    if transcript.seconds is not None:
        yield duration(transcript.seconds)
    if transcript.usage.total_tokens is not None:
        yield f"{transcript.usage.total_tokens:,} tokens"
    if transcript.usage.cost is not None:
        yield dollars(transcript.usage.cost)


def case_in_full(run: Run, case: CaseResult) -> Iterator[Line]:
    score = f"{case.passed}/{case.planned} passed" if case.skip is None else f"skipped: {case.skip}"
    yield line(Span(case.id, "strong"), f" · {score} · {run.suite} · run {run.id}", " · STUB" * (run.mode == "stub"))
    for label, text in (("why", case.why), ("known failure", case.known_failure)):
        if text:
            yield from _labelled(label, text)
    told: dict[int, int] = {}
    for number, trial in enumerate(case.trials):
        if not number and not trial.transcript.turns:
            yield from _labelled("input", trial.transcript.input)
        body = list(_trial(trial))
        first = told.setdefault(hash(tuple(map(tuple, body))), trial.index)
        yield BLANK
        yield line(
            Span(f"{SIGNS[trial.outcome]} trial {trial.index}: {trial.outcome}", OUTCOME_TONES[trial.outcome]),
            *(f" · {measure}" for measure in measures(trial.transcript)),
            Span("" if first == trial.index else f" · the same as trial {first}", "faint"),
        )
        if first == trial.index:
            yield from body


def _trial(trial: TrialResult) -> Iterator[Line]:
    transcript = trial.transcript
    yield from _told(timeline(transcript))
    if transcript.ended:
        yield from _labelled("ended", transcript.ended)
    if (changes := state_changes(transcript)) is not None:
        yield from _labelled("state", "\n".join(changes) or "unchanged")
    for name, change in transcript.changes.items():
        yield from _labelled("file", f"{name} {change}")
    if trial.log:
        yield from _labelled("log", trial.log.rstrip(), limit=len(trial.log))
    for check in trial.checks:
        yield line("  ", Span(SIGNS[check.outcome], OUTCOME_TONES[check.outcome]), f" {check}")


def steps(transcript: Transcript) -> Iterator[Line]:
    """The messages and calls in order, and the output."""
    return _told(_events(transcript))


def _events(transcript: Transcript) -> Iterator[Said | Call]:
    calls = list(transcript.observed_calls or ())
    for message in transcript.messages:
        if message.thinking:
            yield Said("thinking", message.thinking)
        if message.text:
            yield Said(message.role, message.text)
        while calls and message.step is not None and calls[0].step <= message.step:
            yield calls.pop(0)
    yield from calls
    if transcript.output is not None and not any(said.text == transcript.output for said in transcript.messages[-1:]):
        yield Said("output", transcript.output)


def _told(events: Iterable[Said | Call]) -> Iterator[Line]:
    for event in events:
        if isinstance(event, Call):
            yield from _call(event)
        else:
            yield from _labelled(event.role, event.value, limit=400 if event.role in _ASIDES else None)


def _call(call: Call) -> Iterator[Line]:
    by = f" (by {call.agent})" if call.agent else ""
    yield from _labelled(f"step {call.step}", f"{call.name} {_text(call.args)}{by}")
    if call.error is not None:
        yield from _labelled("error", call.error, limit=400)
    elif call.result is not None:
        yield from _labelled("result", call.result, limit=400)


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)


def _labelled(label: str, value: Any, limit: int | None = None) -> Iterator[Line]:
    for number, text in enumerate(clip(_text(value), limit or _MOST_CHARACTERS).split("\n")):
        yield line(Span(f"  {'' if number else label:>9} │ ", "faint"), text)
