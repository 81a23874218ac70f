"""The verdict on a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from seatrial.decision.baseline import Baseline
from seatrial.decision.clauses import evaluate, every_uncovered_case_passes
from seatrial.decision.figures import figures
from seatrial.decision.tally import Tally
from seatrial.results import ClauseResult, Decision, Figures, Verdict
from seatrial.suite.model import NO_REGRESSION, Case, Clause
from seatrial.values import count


class Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    case: str | None
    clauses: list[ClauseResult]


def decide(
    rule: Sequence[Clause],
    tallies: Sequence[Tally],
    agreement: Fraction | None = None,
    baseline: Baseline | None = None,
) -> Decision:
    """The ruling, with the figures that a report shows."""
    counted = [tally for tally in tallies if tally.case.counts]
    overall = figures(counted)

    def by(labels: Callable[[Case], Iterable[str]]) -> dict[str, Figures]:
        groups: dict[str, list[Tally]] = defaultdict(list)
        for member in counted:
            for label in labels(member.case):
                groups[label].append(member)
        return {name: overall if len(group) == len(counted) else figures(group) for name, group in groups.items()}

    buckets, tags = by(lambda case: (case.bucket,)), by(lambda case: dict.fromkeys(case.tags))
    return Decision(*ruling(rule, tallies, agreement, baseline), overall, buckets, tags)


def ruling(
    rule: Sequence[Clause],
    tallies: Sequence[Tally],
    agreement: Fraction | None = None,
    baseline: Baseline | None = None,
) -> Ruling:
    """Planned trials that have not finished are unknown, so a SHIP or a BLOCK stands whatever they come to."""
    counted = [tally for tally in tallies if tally.case.counts]
    written = [evaluate(clause, rule, tallies, agreement, baseline) for clause in rule]
    implied = every_uncovered_case_passes(rule, counted, baseline is not None)
    clauses = [result for result, _ in (*written, *([implied] if implied else []))]
    doubts: list[tuple[str, str | None]] = []
    for clause, (result, case) in zip(rule, written, strict=True):
        if result.applies and not result.holds:
            missed = f"{result.text} {'is open' if result.holds is None else 'is missed'}: {result.detail}"
            reason = result.detail if clause.metric == NO_REGRESSION else missed
            if result.holds is False and clause.otherwise == "block":
                return Ruling("block", reason, case, clauses)
            doubts.append((reason, case))
    if implied and not implied[0].holds:
        if implied[0].holds is False:
            return Ruling("block", implied[0].detail, implied[1], clauses)
        doubts.append((implied[0].detail, implied[1]))
    if not counted:
        doubts.append(("every case is skipped or a known failure", None))
    elif ungraded := next((tally.case.id for tally in counted if not tally.passed + tally.failed), None):
        doubts.append((f"{ungraded} has no graded trial", ungraded))
    elif not any(tally.passed for tally in counted):
        doubts.append(("no trial passed", counted[0].case.id))
    if doubts:
        return Ruling("inconclusive", *doubts[0], clauses)
    passed = f"{sum(tally.passed == tally.case.trials for tally in counted):,} of {count(len(counted), 'case')} passed"
    return Ruling("ship", f"the rule holds, and {passed}" if rule else passed, None, clauses)


def confirmations(rule: Sequence[Clause], tallies: Sequence[Tally], baseline: Baseline) -> dict[str, tuple[int, int]]:
    """The further trials of the candidate and of the baseline that each case needs next."""
    from seatrial.decision.regression import Regression

    tests = [Regression(clause, rule, tallies, baseline) for clause in rule if clause.metric == NO_REGRESSION]
    return {name: (ours, theirs) for test in tests for name, ours, theirs in test.wanted()}
