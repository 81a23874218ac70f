"""The JSON report. It is written a trial at a time, so that its size is no burden on memory."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from typing import Any

from msgspec.structs import asdict

from seatrial.results import CaseResult, Comparison, Mark, Run, RunInfo, TrialResult, worst
from seatrial.values import encode

FORMAT = 1


def report(runs: Sequence[Run]) -> Iterator[bytes]:
    head = {"format": FORMAT, "verdict": worst(run.verdict for run in runs)}
    yield from _object(head, runs=_list(map(_run, runs)))
    yield b"\n"


def about(info: RunInfo, seconds: float | None) -> dict[str, Any]:
    keys = ["id", "suite", "path", "mode", "commit", "agent_version", "hashes", "filtered", "post_hoc", "graded_from"]
    keys += ["variant", "is_baseline", "merged_from"]
    started = datetime.fromtimestamp(info.started, UTC).isoformat(timespec="seconds")
    copied = {key: getattr(info, key) for key in keys}
    return copied | {"shard": info.options.shard, "started": started, "seconds": seconds}


def comparison(found: Comparison) -> dict[str, Any]:
    return asdict(found) | {"p": found.p}


def _object(head: dict[str, Any], **streamed: Iterable[bytes]) -> Iterator[bytes]:
    yield encode(head).removesuffix(b"}")
    for key, chunks in streamed.items():
        yield f',"{key}":'.encode()
        yield from chunks
    yield b"}"


def _list(items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    yield b"["
    for number, item in enumerate(items):
        yield b",\n" if number else b"\n"
        yield from item
    yield b"]"


def _run(run: Run) -> Iterator[bytes]:
    decision = run.decision
    head = about(run, run.seconds) | {
        "verdict": run.verdict,
        "reason": run.reason,
        "notes": decision.notes,
        "cost": run.cost,
        "tokens": run.tokens,
        "served": run.served,
        "judge_cost": run.judge_usage.cost,
        "user_cost": run.user_usage.cost,
        "judges": [
            asdict(judge) | {"agreement": judge.agreement and float(Fraction(judge.agreement))}
            for judge in decision.judges
        ],
        "counts": decision.overall.counts,
        "metrics": run.metrics,
        "intervals": decision.overall.intervals,
        "buckets": decision.buckets,
        "tags": decision.tags,
        "clauses": run.clauses,
        "skipped": run.skipped,
        "comparison": run.comparison and comparison(run.comparison),
    }
    beside = _run(run.baseline) if run.baseline else [b"null"]
    return _object(head, cases=_list(map(_case, run.cases)), baseline=beside)


def _case(case: CaseResult) -> Iterator[bytes]:
    keys = ("id", "bucket", "tags", "why", "skip", "known_failure", "planned", "passed", "failed", "errors")
    marks = {mark.index: mark for mark in (*case.marks, *case.confirmation_marks)}
    head = {key: getattr(case, key) for key in (*keys, "unrun", "flaky", "skipped_checks")}

    def listed(trials: Iterable[TrialResult]) -> Iterator[list[bytes]]:
        return ([encode(_trial(trial, marks[trial.index]))] for trial in trials if trial.index in marks)

    return _object(head, trials=_list(listed(case.trials)), confirmations=_list(listed(case.confirmations)))


def _trial(trial: TrialResult, mark: Mark) -> dict[str, Any]:
    transcript = trial.transcript
    call_keys = ("name", "args", "result", "error", "step", "agent")
    return {
        "index": trial.index,
        "outcome": trial.outcome,
        "input": transcript.input,
        "output": transcript.output,
        "calls": [{key: getattr(call, key) for key in call_keys} for call in trial.calls],
        "calls_observed": transcript.observed_calls is not None,
        "checks": [{"check": c.check, "outcome": c.outcome, "reason": c.reason} for c in trial.checks],
        "score": mark.score and float(Fraction(mark.score)),
        "rerun": mark.rerun,
        "ended": transcript.ended,
        "messages": transcript.messages,
        "state": transcript.state,
        "changes": transcript.changes,
        "turns": [{"input": turn.input, "output": turn.output} for turn in transcript.turns],
        "seconds": transcript.seconds,
        "usage": transcript.usage,
        "model_calls": transcript.model_calls,
        "log": trial.log,
    }
