"""The columns that sum a run up, so that a list or a trend decodes none of its JSON."""

from collections.abc import Sequence
from typing import Any

from seatrial.results import Decision, RunInfo
from seatrial.store.tables import RUNS, label
from seatrial.values import encode, valid_text

# The sides of one run start together.
LATEST_FIRST = (RUNS.c.started.desc(), RUNS.c.is_baseline, RUNS.c.variant.desc(nulls="last"), RUNS.c.id)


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
