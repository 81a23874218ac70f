"""The verdict on a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction

from seatrial.decision.clauses import Finding, evaluate, every_uncovered_case_passes
from seatrial.decision.figures import figures
from seatrial.decision.tally import Tally, tally
from seatrial.results import Decision, Figures, Mark, Verdict
from seatrial.suite.model import Case, Clause
from seatrial.values import count


def decide(
    rule: Sequence[Clause], cases: Sequence[Case], marks: Sequence[Sequence[Mark]], agreement: Fraction | None = None
) -> Decision:
    """`marks[i]` are the finished trials of `cases[i]`. The rest of its planned trials are unknown."""
    tallies = [tally(case, own) for case, own in zip(cases, marks, strict=True)]
    counted = [tally for tally in tallies if tally.case.counts]
    written = [evaluate(clause, tallies, agreement) for clause in rule]
    implied = every_uncovered_case_passes(rule, counted)
    overall = figures(counted)

    def by(labels: Callable[[Case], Iterable[str]]) -> dict[str, Figures]:
        groups: dict[str, list[Tally]] = defaultdict(list)
        for member in counted:
            for label in labels(member.case):
                groups[label].append(member)
        return {name: overall if len(group) == len(counted) else figures(group) for name, group in groups.items()}

    verdict, reason, case = _verdict(rule, written, implied, counted, overall)
    clauses = [result for result, _ in (*written, *([implied] if implied else []))]
    buckets, tags = by(lambda case: (case.bucket,)), by(lambda case: dict.fromkeys(case.tags))
    return Decision(verdict, reason, case, clauses, overall, buckets, tags)


def _verdict(
    rule: Sequence[Clause],
    written: list[Finding],
    implied: Finding | None,
    counted: list[Tally],
    overall: Figures,
) -> tuple[Verdict, str, str | None]:
    doubts: list[tuple[str, str | None]] = []
    for clause, (result, case) in zip(rule, written, strict=True):
        if result.applies and not result.holds:
            reason = f"{result.text} {'is open' if result.holds is None else 'is missed'}: {result.detail}"
            if result.holds is False and clause.otherwise == "block":
                return "block", reason, case
            doubts.append((reason, case))
    if implied and not implied[0].holds:
        if implied[0].holds is False:
            return "block", implied[0].detail, implied[1]
        doubts.append((implied[0].detail, implied[1]))
    if not counted:
        doubts.append(("every case is skipped or a known failure", None))
    elif ungraded := next((tally.case.id for tally in counted if not tally.passed + tally.failed), None):
        doubts.append((f"{ungraded} has no graded trial", ungraded))
    elif not overall.counts.passed:
        doubts.append(("no trial passed", counted[0].case.id))
    if doubts:
        return "inconclusive", *doubts[0]
    passed = f"{overall.counts.cases_passed:,} of {count(len(counted), 'case')} passed"
    return "ship", f"the rule holds, and {passed}" if rule else passed, None
