"""The `no_regression` clause: the suite as a whole, and each case, against the baseline."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from seatrial.decision import confirmation
from seatrial.decision.baseline import Baseline
from seatrial.decision.confirmation import Level, State, may_be_worse, sample
from seatrial.decision.exact import Table, stratified
from seatrial.decision.tally import Finding, Tally
from seatrial.results import NEW_BASELINE, ClauseResult
from seatrial.suite.model import NO_REGRESSION, Clause
from seatrial.values import count, percent

FALSE_ALARMS = Fraction(5, 100)

# Among many cases, some seem to collapse by chance and hold the run. Such a suite has power to spare, so its tests
# make room for that.
_MANY_CASES, _FALSE_ALARMS_OF_MANY = 250, Fraction(2, 100)

# What is wrong, and the case that shows it.
_Complaint = tuple[str, str | None]


class Regression:
    """One such clause on one run. Half its share of the false alarms goes to the suite, and half to the cases."""

    def __init__(self, clause: Clause, rule: Sequence[Clause], tallies: Sequence[Tally], baseline: Baseline) -> None:
        self._clause, self._baseline = clause, baseline
        self._counted = [tally for tally in tallies if tally.case.counts and clause.selects(tally.case)]
        self._pairs = [(tally, tally.before) for tally in self._counted if tally.before]
        self._suspects = [(now, before) for now, before in self._pairs if may_be_worse(now, before)]
        false_alarms = FALSE_ALARMS if len(self._pairs) <= _MANY_CASES else _FALSE_ALARMS_OF_MANY
        self._level: Level = int(2 / false_alarms) * sum(other.metric == NO_REGRESSION for other in rule)
        self._case_level = self._level * max(len(self._pairs), 1)

    def wanted(self) -> Iterator[tuple[str, int, int]]:
        """Each case that needs confirmation trials, with how many of the candidate and of the baseline."""
        for now, before in self._suspects:
            if any(more := confirmation.wanted(now, before, self._case_level, live=self._baseline.live)):
                yield now.case.id, *more

    def finding(self) -> Finding:
        pairs = self._pairs
        best = worst = stratified(Table(n.planned - n.failed, n.planned, b.passed, b.planned) for n, b in pairs)
        if any(now.unknown or before.unknown for now, before in pairs):
            worst = stratified(Table(n.passed, n.planned, b.planned - b.failed, b.planned) for n, b in pairs)
        states = [
            (confirmation.state(sample(now), sample(before, confirmed=self._baseline.live), self._case_level), now)
            for now, before in self._suspects
        ]
        for holds, complaints in ((False, self._failures(best, states)), (None, self._doubts(worst, states))):
            for detail, case in complaints:
                return ClauseResult(self._clause.text, holds, best, detail), case
        detail = f"no worse than the baseline beyond chance, in {count(len(pairs), 'case')}"
        return ClauseResult(self._clause.text, True, best, detail if pairs else "every case is new, and passed"), None

    def _failures(self, p: float, states: list[tuple[State, Tally]]) -> Iterator[_Complaint]:
        if regressed := [now for state, now in states if state is State.REGRESSED]:
            yield f"{regressed[0].case.id} regressed: {self._counts(regressed[0])}", regressed[0].case.id
        if self._is_beyond_chance(p):
            yield self._fall_of_suite(p)
        for tally in self._counted:
            if tally.failed and not tally.before:
                failed = f"{tally.failed} of {count(tally.planned, 'trial')}"
                yield f"{self._unmatched(tally)}, and it failed {failed}", tally.case.id

    def _doubts(self, p: float, states: list[tuple[State, Tally]]) -> Iterator[_Complaint]:
        for state, now in states:
            if state is State.UNPROVEN:
                collapse = f"{now.case.id} has collapsed: {self._counts(now)}"
                yield f"{collapse}. The baseline is too thin to prove it", now.case.id
        for name, precedent in self._baseline.removed.items():
            if self._clause.has_labels(precedent.bucket, precedent.tags):
                gone = f"{name} is in the baseline, and is now deleted, skipped or a known failure"
                yield f"{gone}. If that is meant, {NEW_BASELINE}", None
        for state, now in states:
            if state is State.OPEN:
                suspicion = f"{now.case.id} may have regressed: {self._counts(now)}"
                yield f"{suspicion}, and trials errored or did not run", now.case.id
        if self._is_beyond_chance(p):
            yield "it turns on trials that errored or did not run", None
        for tally in self._counted:
            if tally.unknown and not tally.before:
                yield f"{self._unmatched(tally)}, and trials errored or did not run", tally.case.id
        if not any(before.passed for _, before in self._pairs):
            for now, _ in self._pairs:
                if now.passed < now.planned:
                    yield f"no trial of the baseline passed, so it is no excuse for {now.case.id}", now.case.id

    def _fall_of_suite(self, p: float) -> _Complaint:
        worst, _ = max(self._suspects, key=lambda pair: _share_failed(pair[0]) - _share_failed(pair[1]))
        name, counts = worst.case.id, self._counts(worst)
        if sum(_share_failed(now) > _share_failed(before) for now, before in self._suspects) == 1:
            return f"{name} regressed: {counts}", name
        now, before = (1 - sum(map(_share_failed, side)) / len(side) for side in zip(*self._pairs, strict=True))
        rates = f"{percent(before)} passed in the baseline, {percent(now)} now ({p_value(p)})"
        return f"the suite regressed: {rates}. The worst is {name}: {counts}", name

    def _is_beyond_chance(self, p: float) -> bool:
        return p * self._level <= 1 + 1e-12  # A p of exactly 1/40 may have been rounded up.

    def _counts(self, now: Tally) -> str:
        assert now.before
        sides = sample(now.before, confirmed=self._baseline.live), sample(now)
        return "{} in the baseline, {} now".format(*(f"{side.passed}/{side.passed + side.failed}" for side in sides))

    def _unmatched(self, tally: Tally) -> str:
        why = "was edited" if tally.case.id in self._baseline.edited else "is new"
        return f"{tally.case.id} {why}, so it must pass"


def _share_failed(tally: Tally) -> float:
    return tally.failed / tally.planned


def p_value(p: float) -> str:
    return "p < 1e-12" if p < 1e-12 else f"p = {p:.4f}" if p >= 0.001 else f"p = {p:.2g}"
