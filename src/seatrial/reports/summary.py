"""The summary of a run: the causes first, then the figures, and last the verdict and the next step."""

from collections.abc import Iterator, Sequence

from seatrial.reports import digest
from seatrial.reports.lines import BLANK, SIGNS, VERDICT_TONES, Line, Span, line
from seatrial.results import CaseResult, CheckResult, Mark, Run, worst
from seatrial.values import clip, count, percent

_MOST_CASES = 20
_MOST_CAUSES = 3
_MOST_GROUPS = 12


def summary(run: Run, with_next_step: bool = True) -> Iterator[Line]:
    sections = [
        [line(Span(run.title, "strong"), " · " + " · ".join(digest.heading(run)))],
        list(_troubled_cases(run)),
        list(_set_aside(run)),
        list(_figures(run)),
        against_baseline(run),
        list(_clauses(run)),
        [line(Span(note, "faint")) for note in digest.notes(run)],
    ]
    for section in filter(None, sections):
        yield from section
        yield BLANK
    if run.is_baseline:
        yield line(Span("BASELINE", "strong"), "  it is there to be compared with, and has no verdict")
    else:
        caveats = [Span(text, "unsure")] if (text := digest.caveats(run)) else []
        yield line(Span(run.verdict.upper(), VERDICT_TONES[run.verdict]), f"  {digest.reason(run)}", *caveats)
    if with_next_step and (step := digest.next_step(run)):
        yield line(f"Next: {step}")


def overall(runs: Sequence[Run]) -> list[Line]:
    """The last word on several suites, so that a log never ends on the SHIP of one while another blocks."""
    verdict = worst(run.verdict for run in runs)
    each = ", ".join(f"{run.title} {run.verdict}" for run in runs)
    return [BLANK, line(Span(verdict.upper(), VERDICT_TONES[verdict]), f"  over {len(runs)} runs: {each}")]


def against_baseline(run: Run) -> list[Line]:
    """The comparison, and the failures of a baseline that ran beside it. Empty if there is none."""
    return list(_compared(run))


def _troubled_cases(run: Run) -> Iterator[Line]:
    counts = run.decision.overall.counts
    if counts.passed == counts.trials:
        return
    troubled = [case for case in run.cases if case.known_failure is None and case.passed < len(case.marks)]
    shown = digest.ranked(run, troubled)[:_MOST_CASES]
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
            alike.setdefault(digest.telling_faults(mark), []).append(mark)
    for number, (faults, marks) in enumerate(list(alike.items())[:_MOST_CAUSES]):
        times = f" ({count(len(marks), 'trial')})" if len(alike) > 1 else ""
        first, *rest = sorted(faults, key=lambda fault: fault.outcome != "fail")
        yield line(*(line(*lead, score) if number == 0 else ["    "]), digest.fault_text(first), Span(times, "faint"))
        yield from (line("    ", digest.fault_text(fault)) for fault in rest[:_MOST_CAUSES])
        calls = next(trial.calls for trial in case.trials if trial.index == marks[0].index)
        if calls:
            yield line("    ", Span(clip(" → ".join(map(str, calls)), 300), "faint"))
    if len(alike) > _MOST_CAUSES:
        yield line("    ", Span(f"… and {count(len(alike) - _MOST_CAUSES, 'other cause')}", "faint"))
    if case.why:
        yield line("    ", Span(f"why it matters: {case.why}", "faint"))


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
    yield line(" · ".join(digest.rates(run)))
    if models := dict.fromkeys(served.model for served in run.served if served.model and run.mode == "real"):
        yield line(Span(f"answered by {clip(', '.join(models), 200)}", "faint"))
    low, high = map(percent, overall.intervals["pass_rate"])
    yield line(Span(f"95% interval for the pass rate, over cases like these: {low} to {high}", "faint"))
    groups = digest.groups(run)
    if len(groups) > _MOST_GROUPS:
        groups = digest.weakest_groups(run)[:_MOST_GROUPS]
    width = max((len(name) for name, _ in groups), default=0)
    for name, group in groups:
        cases = f"{group.counts.cases_passed}/{group.counts.cases}"
        yield line(Span(f"  {name:<{width}}  cases {cases} · pass rate {percent(group.metrics['pass_rate'])}", "faint"))


def _compared(run: Run) -> Iterator[Line]:
    if run.comparison:
        from seatrial.reports.comparison import compared

        yield from compared(run.comparison)
    if beside := run.baseline:
        yield line(
            Span(f"  {run.comparison and run.comparison.baseline}: {' · '.join(digest.heading(beside))}", "faint")
        )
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
