"""The columns that sum a run up, so that a list or a trend decodes none of its JSON."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from seatrial.results import Decision, RunInfo, Verdict
from seatrial.store.tables import RUNS, label
from seatrial.values import encode, valid_text

# The sides of one run start together.
LATEST_FIRST = (RUNS.c.started.desc(), RUNS.c.is_baseline, RUNS.c.variant.desc(nulls="last"), RUNS.c.id)


class Summary(Struct, frozen=True):
    """From `seconds` on, a field is None or empty until the run has finished, or where it was not measured.

    `cases` and `trials` are those that it planned to run. `pass_k` is pass^`k`, at the most trials that every case has.
    `cost` is US dollars a trial, `bundle` is the bundle's hash, and `models` are those that answered the agent.
    """

    id: str
    suite: str
    variant: str | None
    started: float
    is_baseline: bool
    filtered: bool
    stub: bool
    post_hoc: bool
    shard: str | None
    graded_from: str | None
    git_commit: str | None
    bundle: str | None
    cases: int
    trials: int
    is_alive: bool
    seconds: float | None
    verdict: Verdict | None
    reason: str | None
    cases_passed: int | None
    pass_rate: float | None
    k: int | None
    pass_k: float | None
    latency_p50: float | None
    latency_p90: float | None
    cost: float | None
    models: list[str]


def at_start(info: RunInfo, planned: Sequence[int]) -> dict[str, Any]:
    shard = info.options.shard
    return {
        "id": info.id,
        "suite": label(info.suite),
        "variant": info.variant and label(info.variant),
        "started": info.started,
        "is_baseline": int(info.is_baseline),
        "filtered": int(info.filtered),
        "stub": int(info.mode == "stub"),
        "post_hoc": int(info.post_hoc),
        "shard": shard and f"{shard[0]}/{shard[1]}",
        "graded_from": info.graded_from,
        "git_commit": info.commit,
        "bundle": info.hashes.bundle,
        "cases": sum(map(bool, planned)),
        "trials": sum(planned),
    }


def at_end(decision: Decision | None, models: list[str]) -> dict[str, Any]:
    metrics = decision.overall.metrics if decision else {}
    k = max((int(name.removeprefix("pass^")) for name in metrics if name.startswith("pass^")), default=None)
    return {
        "verdict": decision and decision.verdict,
        "reason": decision and valid_text(decision.reason).replace("\0", "\\0"),
        "cases_passed": decision and decision.overall.counts.cases_passed,
        "k": k,
        "pass_k": metrics.get(f"pass^{k}"),
        "models": decision and encode(models).decode(),
    } | {name: metrics.get(name) for name in ("pass_rate", "latency_p50", "latency_p90", "cost")}
