"""The summary of a run: the causes first, then the figures, and last the verdict and the next step."""

import shlex
from collections.abc import Iterator, Sequence

from seatrial.reports.lines import BLANK, SIGNS, VERDICT_TONES, Line, Span, dollars, duration, line
from seatrial.results import NEW_BASELINE, NOT_JUDGED, CaseResult, CheckResult, Figures, Mark, Run, worst
from seatrial.transcript import NO_USAGE
from seatrial.values import clip, count, percent

_MOST_CASES = 20
_MOST_CAUSES = 3
_MOST_GROUPS = 12


def summary(run: Run, with_next_step: bool = True) -> Iterator[Line]:
    notes = [*run.decision.notes, *(f"The judge {judge}." for judge in run.decision.judges)]
    sections = [
        [line(Span(run.title, "strong"), " · " + " · ".join(_heading(run)))],
        list(_troubled_cases(run)),
        list(_set_aside(run)),
        list(_figures(run)),
        list(_compared(run)),
        list(_clauses(run)),
        [line(Span(note, "faint")) for note in notes],
    ]
    for section in filter(None, sections):
        yield from section
        yield BLANK
    if run.is_baseline:
        yield line(Span("BASELINE", "strong"), "  it is there to be compared with, and has no verdict")
    else:
        yield line(Span(run.verdict.upper(), VERDICT_TONES[run.verdict]), f"  {reason(run)}", *_caveats(run))
    if with_next_step and (step := next_step(run)):
        yield line(f"Next: {step}")


def reason(run: Run) -> str:
    """With what has changed, where that may be the cause."""
    if run.verdict == "ship" or not run.comparison:
        return run.reason
    from seatrial.reports.comparison import changed_since

    return run.reason + changed_since(run.comparison)


def overall(runs: Sequence[Run]) -> list[Line]:
    """The last word on several suites, so that a log never ends on the SHIP of one while another blocks."""
    verdict = worst(run.verdict for run in runs)
    each = ", ".join(f"{run.title} {run.verdict}" for run in runs)
    return [BLANK, line(Span(verdict.upper(), VERDICT_TONES[verdict]), f"  over {len(runs)} runs: {each}")]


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


def _heading(run: Run) -> Iterator[str]:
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


def _caveats(run: Run) -> list[Span]:
    caveats = [
        *["stub: no live model was asked"] * (run.mode == "stub"),
        *["filtered: not the whole suite"] * run.filtered,
        *(["shard {}/{}: not the whole suite".format(*run.options.shard)] if run.options.shard else []),
        *["judge skipped"] * (run.mode == "real" and any(case.skipped_checks for case in run.cases)),
        *["post hoc"] * run.post_hoc,
        *[f"graded from {run.graded_from}"] * bool(run.graded_from),
    ]
    return [Span(f" ({'; '.join(caveats)})", "unsure")] if caveats else []


def _troubled_cases(run: Run) -> Iterator[Line]:
    counts = run.decision.overall.counts
    if counts.passed == counts.trials:
        return
    troubled = [case for case in run.cases if case.known_failure is None and case.passed < len(case.marks)]
    troubled.sort(key=lambda case: (case.id != run.decision.case, -case.failed / case.planned))
    shown = troubled[:_MOST_CASES]
    width = min(max((len(case.id) for case in shown), default=0), 40)
    for case in shown:
        yield from _troubled_case(case, width)
    if len(troubled) > len(shown):
        yield line(Span(f"… and {count(len(troubled) - len(shown), 'more case')}; --json lists them all", "faint"))


def _troubled_case(case: CaseResult, width: int) -> Iterator[Line]:
    """Trials that went wrong alike are told once."""
    sign = Span("~", "unsure") if case.flaky else Span(SIGNS["fail"], "bad")
    lead = [sign if case.failed else Span(SIGNS["error"], "unsure"), Span(f" {case.id:<{width}} ", "strong")]
    score = f"{case.passed}/{case.planned}".ljust(5) + " "
    alike: dict[tuple[CheckResult, ...], list[Mark]] = {}
    for mark in sorted(case.marks, key=lambda mark: mark.outcome != "fail"):
        if mark.faults:
            alike.setdefault(_telling(mark), []).append(mark)
    for number, (faults, marks) in enumerate(list(alike.items())[:_MOST_CAUSES]):
        times = f" ({count(len(marks), 'trial')})" if len(alike) > 1 else ""
        first, *rest = sorted(faults, key=lambda fault: fault.outcome != "fail")
        yield line(*(line(*lead, score) if number == 0 else ["    "]), _fault(first), Span(times, "faint"))
        yield from (line("    ", _fault(fault)) for fault in rest[:_MOST_CAUSES])
        calls = next(trial.calls for trial in case.trials if trial.index == marks[0].index)
        if calls:
            yield line("    ", Span(clip(" → ".join(map(str, calls)), 300), "faint"))
    if len(alike) > _MOST_CAUSES:
        yield line("    ", Span(f"… and {count(len(alike) - _MOST_CAUSES, 'other cause')}", "faint"))
    if case.why:
        yield line("    ", Span(f"why it matters: {case.why}", "faint"))


def _telling(mark: Mark) -> tuple[CheckResult, ...]:
    """That the judge was spared a trial which had already failed is no cause."""
    return tuple(fault for fault in mark.faults if not fault.reason.endswith(NOT_JUDGED)) or mark.faults


def _fault(fault: CheckResult) -> str:
    return clip(f"{'error in ' * (fault.outcome == 'error')}{fault}", 400)


def _set_aside(run: Run) -> Iterator[Line]:
    for case in run.cases:
        if case.skip is not None:
            yield line(Span(f"- {case.id}  skipped: {case.skip}", "faint"))
        elif case.known_failure is not None:
            score = f"{case.id} {case.passed}/{case.planned}"
            if case.passed == case.planned:
                yield line(Span("+ ", "good"), f"{score}  now passes: remove `known_failure: {case.known_failure}`")
            else:
                yield line(Span(f"- {score}  known failure: {case.known_failure}", "faint"))


def _figures(run: Run) -> Iterator[Line]:
    overall = run.decision.overall
    if not overall.metrics:
        return
    yield line(" · ".join(_rates(overall)))
    if models := dict.fromkeys(served.model for served in run.served if served.model and run.mode == "real"):
        yield line(Span(f"answered by {clip(', '.join(models), 200)}", "faint"))
    low, high = map(percent, overall.intervals["pass_rate"])
    yield line(Span(f"95% interval for the pass rate, over cases like these: {low} to {high}", "faint"))
    groups = [(f"bucket {name}", group) for name, group in run.decision.buckets.items()]
    groups += [(f"tag {name}", group) for name, group in run.decision.tags.items()]
    groups = [(name, group) for name, group in groups if group.counts.cases < overall.counts.cases]
    if len(groups) > _MOST_GROUPS:
        groups = sorted(groups, key=lambda named: named[1].metrics["pass_rate"])[:_MOST_GROUPS]
    width = max((len(name) for name, _ in groups), default=0)
    for name, group in groups:
        cases = f"{group.counts.cases_passed}/{group.counts.cases}"
        yield line(Span(f"  {name:<{width}}  cases {cases} · pass rate {percent(group.metrics['pass_rate'])}", "faint"))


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


def _compared(run: Run) -> Iterator[Line]:
    if run.comparison:
        from seatrial.reports.comparison import compared

        yield from compared(run.comparison)
    if beside := run.baseline:
        yield line(Span(f"  {run.comparison and run.comparison.baseline}: {' · '.join(_heading(beside))}", "faint"))
        yield from (line("  ", *row) for row in _troubled_cases(beside))
        from seatrial.reports.comparison import worksheets

        yield from worksheets(run)


def _clauses(run: Run) -> Iterator[Line]:
    if run.is_baseline or [clause.text for clause in run.clauses] == ["every case passes"]:
        return
    signs = {True: Span("✓", "good"), False: Span("✗", "bad"), None: Span("?", "unsure")}
    for clause in run.clauses:
        sign = signs[clause.holds] if clause.applies else Span("-", "faint")
        yield line(sign, f" {clause.text}", Span(f": {clause.detail}" if clause.detail else "", "faint"))
