"""A trial as it is put to whoever labels it, and what `calibrate` found."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict

from seatrial.decision.figures import wilson
from seatrial.judging.agreement import Agreement, Findings, Measurement, Pair, Status
from seatrial.judging.prompt import record_of
from seatrial.judging.questions import Question
from seatrial.reports.lines import BLANK, OUTCOME_TONES, SIGNS, Line, Span, Tone, dollars, line
from seatrial.results import CheckResult
from seatrial.transcript import Transcript
from seatrial.values import as_text, clip, count, encode, percent

FORMAT = 1

_TONES: dict[Status, Tone] = {"calibrated": "good", "short": "bad", "inconclusive": "unsure"}
_MOST_ROWS = 40
_WEAK_KAPPA = 0.4


def to_label(heading: str, transcript: Transcript, context: Sequence[str]) -> Iterator[Line]:
    """All that the judge is shown, and nothing more: a check or a log could give its verdict away."""
    yield BLANK
    yield line(Span(heading, "strong"))
    last = None
    for said in [*(("background", text) for text in context), *_said(transcript)]:
        if said != last or said[0] != "agent":  # Its answer is often its last message too.
            for number, text in enumerate(said[1].split("\n")):
                yield line(Span(f"  {'' if number else said[0]:>10} │ ", "faint"), text)
        last = said


def _said(transcript: Transcript) -> Iterator[tuple[str, str]]:
    for entry in record_of(transcript):
        match entry:
            case {"input": value}:
                yield "user", as_text(value)
            case {"message_from": role, "text": text}:
                yield role, text
            case {"final_answer_of_agent": value}:
                yield "agent", as_text(value)
            case {"tool_call": name, "arguments": arguments, **outcome}:
                yield "call", f"{name} {as_text(arguments)}"
                yield from ((key.partition("_")[0], as_text(value)) for key, value in outcome.items())
            case {"note": text}:
                yield "note", text
            case _:
                yield from (("", f"{key.replace('_', ' ')}: {as_text(value)}") for key, value in entry.items())


def asking(question: Question) -> Iterator[Line]:
    yield line(Span(question.text, "strong"))
    if question.rubric:
        yield from (line(f"  {level}  {text}") for level, text in enumerate(question.levels))


def revealing(judged: Sequence[CheckResult]) -> Iterator[Line]:
    for check in judged:
        yield line(Span("the judge: ", "faint"), Span(SIGNS[check.outcome], OUTCOME_TONES[check.outcome]), f" {check}")


def summary(findings: Findings) -> Iterator[Line]:
    heading = [count(findings.overall.labels, "label")]
    heading += [f"by {', '.join(findings.labelled_by)}"] * bool(findings.labelled_by)
    heading += [dollars(findings.cost)] if findings.cost else []
    yield line(Span(findings.source, "strong"), " · " + " · ".join(heading))
    if findings.left_out:
        yield line(Span(f"{count(findings.left_out, 'more trial')} left out, for want of today's answers", "unsure"))
    for judge in findings.judges:
        yield BLANK
        yield from _measured(judge)
    yield BLANK
    for judge in sorted(findings.judges, key=lambda judge: judge.status == findings.status):
        yield line(Span(judge.status.upper(), _TONES[judge.status]), f"  {judge.judge}: {judge.reason}")
    if findings.saved_to:
        consequence = " The verdicts of a judge that fell short count as errors." * (findings.status == "short")
        yield line(f"Recorded in {findings.saved_to}.{consequence}")


def _measured(judge: Measurement) -> Iterator[Line]:
    for pair in judge.disagreements[:_MOST_ROWS]:
        yield from _disagreement(pair)
    if len(judge.disagreements) > _MOST_ROWS:
        yield line(Span(f"… and {len(judge.disagreements) - _MOST_ROWS:,} more; --json lists them all", "faint"))
    if judge.disagreements:
        yield BLANK
    yield line(Span(judge.judge, "strong"), f"  {_figures(judge.overall)}")
    for name, found in sorted(judge.criteria.items(), key=lambda named: named[1].share or 0)[:_MOST_ROWS]:
        yield line(f"  {clip(name, 60)}  ", Span(_figures(found), "faint"))
    if judge.status == "calibrated" and (judge.overall.kappa or 0) < _WEAK_KAPPA:
        caution = "With so low a kappa, always giving one verdict would do about as well. Label more of the other kind."
        yield line(Span(caution, "unsure"))


def _disagreement(pair: Pair) -> Iterator[Line]:
    if pair.judge is None:
        what = Span("! no verdict", "unsure")
    elif pair.on_scale:
        what = Span(f"✗ judged {pair.judge}, labelled {pair.human}", "bad")
    else:
        what = Span(f"✗ false {'pass' if pair.judge else 'failure'}", "bad")
    yield line(what, f"  {pair.where}", f": {clip(pair.criterion, 100)}" if pair.criterion else "")
    for who, text in (("judge", pair.evidence), ("note", pair.note)):
        if text:
            yield line(Span(f"    {who}: {clip(text, 300)}", "faint"))


def _figures(found: Agreement) -> str:
    if found.share is None:
        return "no labels"
    low, high = map(percent, wilson(found.share, found.labels))
    figures = [
        f"agreement {percent(found.share)} ({found.agreed}/{found.labels}, 95% interval {low} to {high})",
        "kappa undefined" if found.kappa is None else f"kappa {found.kappa:.3f}",
        f"false passes {found.false_passes}",
        f"false failures {found.false_failures}",
        *[f"no verdict {found.unjudged}"] * bool(found.unjudged),
    ]
    return " · ".join(figures)


def report(findings: Findings) -> Iterator[bytes]:
    judges = [
        {"judge": judge.judge, "status": judge.status, "reason": judge.reason, **_as_json(judge.overall)}
        | {"criteria": {name: _as_json(found) for name, found in judge.criteria.items()}}
        | {"disagreements": judge.disagreements}
        for judge in findings.judges
    ]
    head = {"format": FORMAT, "status": findings.status, **_as_json(findings.overall)}
    yield encode(head | asdict(findings) | {"judges": judges}) + b"\n"


def _as_json(found: Agreement) -> dict[str, Any]:
    interval = None if found.share is None else wilson(found.share, found.labels)
    return {"agreement": found.share, "interval": interval, **asdict(found)}
