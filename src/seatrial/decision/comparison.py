"""A run beside its baseline: what got worse, what got better, and what was changed in between."""

from collections.abc import Callable, Iterator, Sequence
from math import sqrt

from seatrial.decision import metrics, paths
from seatrial.decision.baseline import Baseline
from seatrial.decision.exact import Table, stratified
from seatrial.decision.figures import Z
from seatrial.decision.tally import Tally
from seatrial.results import CaseChange, Comparison, RunInfo, TrialResult, changed_files

_MEASURES = ("latency_p50", "latency_p90", "tokens", "cost", "score")

# Finding where a case's trials part means reading them all, which only the worst cases are worth.
_MOST_EXPLAINED = 100


def compare(
    info: RunInfo, tallies: Sequence[Tally], baseline: Baseline, trials_of: Callable[[str], Sequence[TrialResult]]
) -> Comparison:
    """On the planned trials that were graded: an error says nothing about the agent."""
    pairs = [(now, now.before) for now in tallies if now.before]
    tables = {n.case.id: Table(n.passed, n.passed + n.failed, b.passed, b.passed + b.failed) for n, b in pairs}
    graded = {name: table for name, table in tables.items() if table.trials and table.trials_before}
    gains = {name: t.passed / t.trials - t.passed_before / t.trials_before for name, t in graded.items()}
    worse = sorted((name for name, gain in gains.items() if gain < 0), key=gains.__getitem__)
    partings = {name: _parting(baseline.cases[name].paths(), trials_of(name)) for name in worse[:_MOST_EXPLAINED]}

    def changes(names: Sequence[str]) -> list[CaseChange]:
        return [CaseChange(name, *tables[name], partings.get(name)) for name in names]

    measures = {}
    if graded:
        was = sum(table.passed_before / table.trials_before for table in graded.values()) / len(graded)
        measures["pass_rate"] = was, sum(table.passed / table.trials for table in graded.values()) / len(graded)
    for metric in _MEASURES:
        after, before = (metrics.observed(metric, [pair[side] for pair in pairs]) for side in (0, 1))
        if before is not None and after is not None and (metric != "score" or any(n.case.judges for n, _ in pairs)):
            measures[metric] = float(before), float(after)
    unmatched = [tally.case.id for tally in tallies if tally.case.counts and not tally.before]
    return Comparison(
        baseline=baseline.name,
        run=baseline.run,
        worse=changes(worse),
        better=changes(sorted((name for name, gain in gains.items() if gain > 0), key=lambda name: -gains[name])),
        same=changes([name for name, gain in gains.items() if not gain]),
        ungraded=[name for name in tables if name not in graded],
        unknown_trials=sum(now.unknown + before.unknown for now, before in pairs),
        new=[name for name in unmatched if name not in baseline.edited],
        edited=[name for name in unmatched if name in baseline.edited],
        removed=list(baseline.removed),
        difference=sum(gains.values()) / len(gains) if gains else None,
        interval=paired_interval(list(gains.values())) if gains else None,
        p_worse=stratified(graded.values()),
        p_better=stratified(table.swapped() for table in graded.values()),
        measures=measures,
        changed=list(_changed(info, tallies, baseline)),
        rule_changed=bool(baseline.hashes and baseline.hashes.rule != info.hashes.rule),
    )


def paired_interval(gains: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's, which adds one case that gains all and one that loses all to those that were seen."""
    cases = len(gains) + 2
    mean = sum(gains) / cases
    reach = Z * sqrt(((sum(gain * gain for gain in gains) + 2) / cases - mean * mean) / cases)
    return max(mean - reach, -1.0), min(mean + reach, 1.0)


def passing_paths(trials: Sequence[TrialResult]) -> list[paths.Path]:
    return paths.merged(_paths(trials, "pass"))


def _paths(trials: Sequence[TrialResult], outcome: str) -> list[paths.Path]:
    observed = (trial for trial in trials if trial.transcript.observed_calls is not None)
    return [paths.path_of(trial.calls) for trial in observed if trial.outcome == outcome]


def _parting(passed_before: list[paths.Path], trials: Sequence[TrialResult]) -> str | None:
    return paths.parting(paths.merged([*passed_before, *_paths(trials, "pass")]), _paths(trials, "fail"))


def _changed(info: RunInfo, tallies: Sequence[Tally], baseline: Baseline) -> Iterator[str]:
    yield from changed_files(baseline.files, info.files | info.bundle)
    if baseline.hashes and baseline.hashes.settings != info.hashes.settings:
        yield "the agent's settings"
    served = {served for tally in tallies for mark in tally.marks for served in mark.served}
    for part, words in (("prompt", "the system prompt"), ("tools", "the tool schemas"), ("model", "the model")):
        was, now = ({getattr(one, part) or "none" for one in side} for side in (baseline.all_served(), served))
        if was and now and (now - was if info.filtered else now != was):
            yield f"{words} ({_some(was - now or was)} → {_some(now - was or now)})"


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:3]) + ", …" * (len(names) > 3)
