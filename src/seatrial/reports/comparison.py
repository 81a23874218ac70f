"""A run beside its baseline."""

from collections import Counter
from collections.abc import Iterator, Sequence

from seatrial.decision.regression import FALSE_ALARMS, p_value
from seatrial.reports.lines import BLANK, OUTCOME_TONES, SIGNS, Line, Span, Tone, dollars, duration, line
from seatrial.results import OUR_RESULTS, CaseChange, CaseResult, Comparison, Outcome, Run
from seatrial.suite.spec import Expect
from seatrial.values import clip, count, percent

_MOST_CASES = 15

# With fewer cases, the result is about those very prompts.
_FEW_CASES = 5

_MOST_FINDINGS = 3


def compared(found: Comparison) -> Iterator[Line]:
    counts = f"{len(found.worse):,} worse · {len(found.better):,} better · {len(found.same):,} the same"
    yield line(Span(f"Against {found.baseline}", "strong"), f": {counts}")
    yield from _changes("worse", "bad", found.worse)
    yield from _changes("better", "good", found.better)
    if found.same:
        same = _listed([f"{case.id} {case.passed}/{case.trials}" for case in found.same])
        yield line(Span(f"  same    {same}", "faint"))
    if found.difference is not None and found.interval:
        before, now = found.measures["pass_rate"]
        low, high = map(points, found.interval)
        change = f"{points(found.difference)} points (95% interval {low} to {high})"
        yield line(f"  pass rate {percent(before)} → {percent(now)}: {change}; {significance(found)}")
    if others := measures(found):
        yield line(Span(f"  {' · '.join(others)}", "faint"))
    if found.changed:
        yield line(f"  changed: {_listed(found.changed)}")
    else:
        yield line(Span("  no change was seen in the agent", "faint"))
    yield from (line(Span(f"  {caution}", "unsure")) for caution in cautions(found))


def worksheets(run: Run) -> Iterator[Line]:
    """For a small experiment, what each row found on each side. Trials that found the same are told once."""
    if not run.baseline or len(run.cases) >= _FEW_CASES:
        return
    names = run.baseline.variant or "before", run.variant or "now"
    width = min(max(map(len, names)), 40)
    for cases in zip(run.baseline.cases, run.cases, strict=True):
        sides = [_findings(case) for case in cases]
        for number, row in enumerate({**sides[0], **sides[1]}):
            if not number:
                yield BLANK
                yield line(Span(f"Worksheet of {cases[0].id}", "strong"))
            yield line(f"  {row}")
            for name, case, side in zip(names, cases, sides, strict=True):
                found = side.get(row, Counter())
                if missing := case.planned - found.total():
                    found["error", "the trial did not get this far"] = missing
                ranked = sorted(found.most_common(), key=lambda finding: finding[0][0] == "pass")
                for (outcome, evidence), times in ranked[:_MOST_FINDINGS]:
                    word = "not evaluated" if outcome == "error" else outcome
                    told = f"{SIGNS[outcome]} {times}/{case.planned} {word}"
                    yield line(f"    {name:<{width}}  ", Span(told, OUTCOME_TONES[outcome]), f"  {clip(evidence, 200)}")
                if len(ranked) > _MOST_FINDINGS:
                    yield line(Span(f"    … and {len(ranked) - _MOST_FINDINGS:,} more; --json lists them all", "faint"))


def _findings(case: CaseResult) -> dict[str, Counter[tuple[Outcome, str]]]:
    rows: dict[str, Counter[tuple[Outcome, str]]] = {}
    for result in (result for trial in case.trials for result in trial.checks):
        if result.check not in Expect.__annotations__ and result.check not in OUR_RESULTS:
            rows.setdefault(result.check, Counter())[result.outcome, result.reason] += 1
    return rows


def points(share: float) -> str:
    return f"{share * 100:+.1f}".removesuffix(".0")


def significance(found: Comparison) -> str:
    is_beyond = round(found.p, 12) <= float(FALSE_ALARMS)  # 0/3 against 3/3 is exactly 1/20.
    return f"one-sided {p_value(found.p)}, {'beyond' if is_beyond else 'within'} chance at 5%"


def measures(found: Comparison) -> list[str]:
    ways = {
        "latency_p50": ("p50", duration),
        "latency_p90": ("p90", duration),
        "tokens": ("tokens", "{:,.0f}".format),
        "cost": ("cost", dollars),
        "score": ("score", percent),
    }
    known = [(*ways[metric], *values) for metric, values in found.measures.items() if metric in ways]
    return [f"{name} {shown(before)} → {shown(now)}" for name, shown, before, now in known]


def cautions(found: Comparison) -> Iterator[str]:
    if found.rule_changed:
        yield "The rule has changed."
    for names, what in ((found.new, "new"), (found.edited, "edited"), (found.removed, "removed")):
        if names:
            yield f"Not compared, {count(len(names), f'{what} case')}: {_listed(names)}"
    if found.ungraded:
        yield f"Not compared, {count(len(found.ungraded), 'case')} with no graded trial: {_listed(found.ungraded)}"
    if found.unknown_trials:
        yield f"Left out: {count(found.unknown_trials, 'trial')} that errored or did not run."
    cases = [*found.worse, *found.better, *found.same]
    if 0 < len(cases) < _FEW_CASES:
        runs = count(sum(case.trials + case.trials_before for case in cases), "run")
        yield (
            f"{runs} of {count(len(cases), 'prompt')} cannot show how often this happens, nor that it holds for "
            "other prompts, models or versions."
        )


def changed_since(found: Comparison | None) -> str:
    return f". Changed since: {_listed(found.changed)}" if found and found.changed and found.worse else ""


def _changes(word: str, tone: Tone, cases: Sequence[CaseChange]) -> Iterator[Line]:
    width = min(max((len(case.id) for case in cases[:_MOST_CASES]), default=0), 40)
    for case in cases[:_MOST_CASES]:
        counts = f"{case.passed_before}/{case.trials_before} → {case.passed}/{case.trials}"
        yield line(Span(f"  {word:<8}", tone), f"{case.id:<{width}}  {counts}", f"  {case.parting or ''}")
    if len(cases) > _MOST_CASES:
        yield line(Span(f"  … and {len(cases) - _MOST_CASES:,} more; --json lists them all", "faint"))


def _listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - 6:,} more" if len(names) > 6 else ""
    return ", ".join(clip(name, 100) for name in names[:6]) + more
