"""Works out one clause, with the unknown trials at their best and at their worst."""

from collections.abc import Sequence
from fractions import Fraction

from seatrial.decision import metrics
from seatrial.decision.baseline import Baseline
from seatrial.decision.tally import Finding, Tally, only, without
from seatrial.results import NEW_BASELINE, ClauseResult
from seatrial.suite.model import NO_REGRESSION, Clause, is_percentage, is_share, trials_needed
from seatrial.values import count


def evaluate(
    clause: Clause,
    rule: Sequence[Clause],
    tallies: Sequence[Tally],
    agreement: Fraction | None,
    baseline: Baseline | None,
) -> Finding:
    def left_open(why: str) -> Finding:
        return ClauseResult(clause.text, None, None, why), None

    selected = [tally for tally in tallies if clause.selects(tally.case)]
    if not selected:
        return ClauseResult(clause.text, None, None, "this run has no case or check for it", applies=False), None
    counted = [only(tally, clause.check) if clause.check else tally for tally in selected if tally.case.counts]
    if not counted:
        return left_open("all its cases are skipped or known failures")
    if clause.metric == "judge_agreement":
        if agreement is None:
            return left_open("no calibration is in force. Run `seatrial calibrate`")
        shown = _shown(agreement, clause)
        return ClauseResult(clause.text, clause.met_by(agreement), float(agreement), f"it is {shown}"), None
    if not clause.needs_baseline:
        return _measured(clause, counted)
    if baseline is None:
        return left_open(f"there is no baseline yet: {NEW_BASELINE}")
    if clause.metric == NO_REGRESSION:
        from seatrial.decision.regression import Regression

        return Regression(clause, rule, tallies, baseline).finding()
    before = [tally.before for tally in counted if tally.before]
    if not before:
        return left_open(f"the baseline has none of its cases as they are now: {NEW_BASELINE}")
    if (fewest := min(tally.planned for tally in before)) < trials_needed(clause.metric):
        return left_open(f"the baseline has only {count(fewest, 'trial')} of a case: {NEW_BASELINE}")
    if clause.of == "change":
        return _measured(clause, [tally for tally in counted if tally.before])
    return _measured(clause, [tally.before or Tally(tally.case, (), 0, 0, 0) for tally in counted])


_FAILS, _OPEN, _HOLDS = range(3)


def _measured(clause: Clause, counted: list[Tally]) -> Finding:
    groups = [[tally] for tally in counted] if clause.each_case else [counted]
    holds, _, group = min((_rank(clause, group) for group in groups), key=lambda ranked: ranked[:2])
    value = (metrics.observed_change if clause.of == "change" else metrics.observed)(clause.metric, group)
    where = f" in {group[0].case.id}" if clause.each_case else ""
    if holds == _OPEN:
        detail = f"it turns on trials that errored, did not run or were not measured{where}"
    else:
        detail = "" if value is None else f"it is {_shown(value, clause)}{where}"
    result = ClauseResult(clause.text, (False, None, True)[holds], None if value is None else float(value), detail)
    suspects = [tally for tally in group if (tally.unknown if holds == _OPEN else tally.failed)]
    return result, group[0].case.id if clause.each_case else _weakest(suspects)


def _rank(clause: Clause, group: list[Tally]) -> tuple[int, metrics.Value, list[Tally]]:
    """Whether it fails, is open or holds, and a number that is lower for a worse group."""
    low, high = (metrics.change_bounds if clause.of == "change" else metrics.bounds)(clause.metric, group)
    return clause.met_by(low) + clause.met_by(high), low if clause.at_least else -low, group


def every_uncovered_case_passes(rule: Sequence[Clause], tallies: Sequence[Tally], has_baseline: bool) -> Finding | None:
    """The clause that every rule has. A clause on one check covers that check alone."""
    covering = [clause for clause in rule if _limits_failures(clause)]
    uncovered = []
    for tally in tallies:
        is_new = has_baseline and not tally.before
        checks = [c.check for c in covering if c.selects(tally.case) and not (is_new and c.of == "change")]
        if not checks:
            uncovered.append(tally)
        elif None not in checks:
            waived = {name for check in checks if check for name in tally.case.results_of(check)}
            uncovered.append(without(tally, waived))
    if not uncovered:
        return None
    text = "every case passes, beyond what the clauses allow" if covering else "every case passes"
    value = sum(tally.passed == tally.case.trials for tally in uncovered) / len(uncovered)
    if value == 1:
        return ClauseResult(text, True, value), None
    if failing := [tally for tally in uncovered if tally.failed]:
        worst = min(failing, key=_share_not_failed)
        others = f", and {count(len(failing) - 1, 'other case')} failed too" if len(failing) > 1 else ""
        detail = f"{worst.case.id} failed {worst.failed} of {count(worst.planned, 'trial')}{others}"
        return ClauseResult(text, False, value, detail), worst.case.id
    unknown = [
        (sum(t.errors for t in uncovered), "errored"),
        (sum(t.unrun for t in uncovered), "did not run"),
    ]
    detail = " and ".join(f"{count(number, 'trial')} {what}" for number, what in unknown if number)
    return ClauseResult(text, None, value, detail), _weakest([tally for tally in uncovered if tally.unknown])


def _limits_failures(clause: Clause) -> bool:
    limits = is_share(clause.metric) if clause.at_least else clause.metric == "failed_trials"
    return clause.metric == NO_REGRESSION or (limits and clause.of != "baseline")


def _share_not_failed(tally: Tally) -> float:
    return 1 - tally.failed / tally.planned


def _weakest(tallies: list[Tally]) -> str | None:
    return min(tallies, key=lambda tally: (_share_not_failed(tally), -tally.errors)).case.id if tallies else None


def _shown(value: metrics.Value, clause: Clause) -> str:
    """With enough digits to tell it from the bound."""
    scale, unit = (100, "%") if is_percentage(clause.metric) else (1, "")
    number, bound = float(value * scale), float(Fraction(clause.bound) * scale)
    for digits in range(max(3, len(str(int(number)))), 17):
        if (text := f"{number:.{digits}g}") != f"{bound:.{digits}g}" or number == bound:
            return text + unit
    return f"{number}{unit}"
