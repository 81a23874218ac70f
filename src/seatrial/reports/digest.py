"""What every format says of a run and of its cases. It needs no transcript, so it is quick at any size."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from seatrial.reports.lines import dollars, duration
from seatrial.results import GRAVEST_FIRST, NEW_BASELINE, NOT_JUDGED, CaseResult, CheckResult, Figures, Mark, Run
from seatrial.transcript import NO_USAGE
from seatrial.values import clip, count, percent

_MOST_CAUSES = 5


class Ruling(NamedTuple):
    """A case as one test. Only `fail` and `error` are red, and a run that ships has neither."""

    kind: Literal["pass", "fail", "error", "tolerated", "known", "skipped"]
    text: str


def ruling(run: Run, case: CaseResult) -> Ruling:
    if case.skip is not None:
        return Ruling("skipped", f"skipped: {case.skip}")
    score, is_whole = f"{case.passed}/{case.planned} trials passed", case.passed >= case.planned
    if case.known_failure is not None:
        if is_whole:
            return Ruling("pass", f"now passes: remove `known_failure: {case.known_failure}`")
        return Ruling("known", f"known failure: {case.known_failure} ({score})")
    if is_whole:
        return Ruling("pass", score)
    if run.verdict == "ship":
        return Ruling("tolerated", f"{score}, which the rule tolerates: {causes(case)[0]}")
    return Ruling("fail" if case.failed else "error", f"{score}: {causes(case)[0]}")


def is_set_aside(case: CaseResult) -> bool:
    return case.skip is not None or case.known_failure is not None


def troubled(run: Run) -> list[CaseResult]:
    """The counted cases that did not pass."""
    return ranked(run, [case for case in run.cases if not is_set_aside(case) and case.passed < case.planned])


def ranked(run: Run, cases: Iterable[CaseResult]) -> list[CaseResult]:
    """First the one that the verdict names, then the worst."""
    return sorted(cases, key=lambda case: (case.id != run.decision.case, -case.failed / case.planned))


def passing(run: Run) -> list[CaseResult]:
    return [case for case in run.cases if not is_set_aside(case) and case.passed >= case.planned]


def causes(case: CaseResult) -> list[str]:
    """Failures before errors, the commonest first, each told once."""
    faults = Counter(fault for mark in case.marks for fault in telling_faults(mark))
    told = [fault_text(fault) for fault in sorted(faults, key=lambda fault: (fault.outcome != "fail", -faults[fault]))]
    if len(told) > _MOST_CAUSES:
        told[_MOST_CAUSES:] = [f"… and {count(len(told) - _MOST_CAUSES, 'other cause')}"]
    return told + [f"{count(case.unrun, 'trial')} did not run"] * (case.unrun > 0)


def telling_faults(mark: Mark) -> tuple[CheckResult, ...]:
    """That the judge was spared a trial which had already failed is no cause."""
    return tuple(fault for fault in mark.faults if not fault.reason.endswith(NOT_JUDGED)) or mark.faults


def fault_text(fault: CheckResult) -> str:
    return clip(f"{'error in ' * (fault.outcome == 'error')}{fault}", 400)


def ungraded(case: CaseResult) -> str:
    return f"not graded, as the judge was skipped: {', '.join(case.skipped_checks)}" if case.skipped_checks else ""


def notices(run: Run) -> Iterator[str]:
    """All that makes a verdict less than it looks, with the reason."""
    if run.skipped:
        yield f"Not run this time: {run.skipped.rstrip('.')}. These are the results of run {run.id}."
    if run.is_baseline:
        yield "Baseline: this run is only there to be compared with, so its verdict decides nothing."
    if run.mode == "stub":
        yield "Stub run: no live model was asked, so this says nothing of the model's behaviour."
    if run.filtered:
        yield "Filtered: this is not the whole suite."
    if run.seconds is None:
        yield "Unfinished: the trials that did not run are unknown."
    yield from notes(run)


def notes(run: Run) -> list[str]:
    return [*run.decision.notes, *(f"The judge {judge}." for judge in run.decision.judges)]


def reason(run: Run) -> str:
    """With what has changed, where that may be the cause."""
    if run.verdict == "ship" or not run.comparison:
        return run.reason
    from seatrial.reports.comparison import changed_since

    return run.reason + changed_since(run.comparison)


def caveats(run: Run) -> str:
    """In brackets after a space, or nothing."""
    found = [
        *["stub: no live model was asked"] * (run.mode == "stub"),
        *["filtered: not the whole suite"] * run.filtered,
        *(["shard {}/{}: not the whole suite".format(*run.options.shard)] if run.options.shard else []),
        *["judge skipped"] * (run.mode == "real" and any(case.skipped_checks for case in run.cases)),
        *["post hoc"] * run.post_hoc,
        *[f"graded from {run.graded_from}"] * bool(run.graded_from),
    ]
    return f" ({'; '.join(found)})" if found else ""


def verdict_line(run: Run) -> str:
    return f"{run.verdict.upper()}: {reason(run)}{caveats(run)}"


def next_step(run: Run) -> str | None:
    if run.seconds is None and not run.graded_from:
        return f"seatrial run --resume {run.id}"
    if run.options.for_baseline and run.path:
        return shlex.join(["seatrial", "baseline", run.path, "--from", run.id])
    if run.verdict == "ship":
        return None
    if run.reason.endswith(NEW_BASELINE) and run.path:
        return shlex.join(["seatrial", "baseline", run.path])
    case = run.decision.case
    return shlex.join(["seatrial", "show", run.id, *["--"] * (case or "").startswith("-"), *filter(None, [case])])


def heading(run: Run) -> Iterator[str]:
    planned = {case.planned for case in run.cases if case.skip is None}
    cases = count(sum(case.skip is None for case in run.cases), "case")
    total = sum(case.planned for case in run.cases)
    yield f"{cases} × {count(planned.pop(), 'trial')}" if len(planned) == 1 else f"{cases}, {count(total, 'trial')}"
    if further := sum(len(case.confirmation_marks) for case in run.cases):
        yield f"{further:,} more to confirm"
    yield "unfinished" if run.seconds is None else duration(run.seconds)
    if run.mode == "stub":
        yield "STUB"
    if run.cost is not None:
        is_whole = all(mark.cost is not None for mark in run.all_marks)
        yield dollars(run.cost) + ("" if is_whole else " or more")
    for role, usage in (("judge", run.judge_usage), ("simulated user", run.user_usage)):
        if usage != NO_USAGE and not (run.graded_from and role != "judge"):
            yield f"{role} {'cost unknown' if usage.cost is None else dollars(usage.cost)}"
    yield f"run {run.id}"


def facts(run: Run) -> list[str]:
    return [*heading(run), *([f"commit {run.commit[:7]}"] if run.commit else [])]


def rates(run: Run) -> list[str]:
    return list(_rates(run.decision.overall)) if run.metrics else []


def _rates(figures: Figures) -> Iterator[str]:
    counts, metrics = figures.counts, figures.metrics
    yield f"cases passed {counts.cases_passed}/{counts.cases}"
    yield f"pass rate {percent(metrics['pass_rate'])} ({counts.passed}/{counts.trials})"
    if counts.errors:
        yield count(counts.errors, "error")
    if counts.unrun:
        yield f"{counts.unrun:,} not run"
    strictest = [name for name in metrics if name.startswith("pass^")][-1]
    if strictest != "pass^1":
        yield f"{strictest} {percent(metrics[strictest])}"
    if "score" in metrics:
        yield f"score {percent(metrics['score'])}"
    if "latency_p90" in metrics:
        yield f"p90 {duration(metrics['latency_p90'])}"
    if "tokens" in metrics:
        yield f"{metrics['tokens']:,.0f} tokens a trial"


def groups(run: Run) -> list[tuple[str, Figures]]:
    """The buckets and tags that are less than the whole."""
    kinds = {"bucket": run.decision.buckets, "tag": run.decision.tags}
    named = [(f"{kind} {name}", group) for kind, found in kinds.items() for name, group in found.items()]
    return [(name, group) for name, group in named if group.counts.cases < run.decision.overall.counts.cases]


def weakest_groups(run: Run) -> list[tuple[str, Figures]]:
    return sorted(groups(run), key=lambda part: part[1].metrics["pass_rate"])


def worst_first(runs: Iterable[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: GRAVEST_FIRST.index(run.verdict))
