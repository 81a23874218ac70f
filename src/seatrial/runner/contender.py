"""A session that is up for a verdict, and the terms on which it is decided."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from msgspec import Struct
from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.decision.tally import Tally, count_up
from seatrial.decision.verdict import confirmations, decide, ruling
from seatrial.results import Decision, Run, RunInfo, Standing, TrialResult
from seatrial.runner.session import Session
from seatrial.suite.model import NO_REGRESSION, Case, Clause


class Terms(Struct, frozen=True):
    """`agreement` is that of the least trusted judge, if every one has a calibration."""

    info: RunInfo
    rule: list[Clause]
    agreement: Fraction | None
    baseline: Baseline | None
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls, info: RunInfo, rule: list[Clause], cases: list[Case], baseline: Baseline | None, judges: list[Standing]
    ) -> Terms:
        rule, notes = [] if info.is_baseline else rule, []
        if info.mode == "stub" and not baseline and any(clause.needs_baseline for clause in rule):
            rule = [clause for clause in rule if not clause.needs_baseline]
            notes.append("A stub run is not held against the baseline, so the clauses on that were left out.")
        shares = [judge.agreement for judge in judges]
        agreement = min(Fraction(share) for share in shares if share) if shares and None not in shares else None
        matched = baseline.matched(cases, info.hashes.tools, filtered=info.filtered) if baseline else None
        return cls(info, rule, agreement, matched, tuple(notes))

    def is_decided(self, tallies: list[Tally]) -> bool:
        return ruling(self.rule, tallies, self.agreement, self.baseline).verdict != "inconclusive"

    def decision(self, tallies: list[Tally], trials_of: Callable[[str], Sequence[TrialResult]]) -> Decision:
        own = tallies[self.info.options.own_cases]
        decision = replace(decide(self.rule, own, self.agreement, self.baseline), notes=self.notes)
        if self.info.options.shard and decision.verdict != "ship" and not self.is_decided(tallies):
            reason = "the other shards may make up for this one, so `seatrial merge` decides"
            decision = replace(decision, verdict="inconclusive", reason=reason)
        if self.baseline:
            from seatrial.decision.comparison import compare

            decision = replace(decision, comparison=compare(self.info, own, self.baseline, trials_of))
        return decision


class Contender:
    """Its session has begun."""

    def __init__(self, session: Session, baseline: Baseline | None) -> None:
        self.session = session
        self._terms = Terms.of(session.info, session.suite.rule, session.stored_cases, baseline, session.standings)

    @property
    def may_confirm(self) -> bool:
        return bool(self._terms.baseline) and any(clause.metric == NO_REGRESSION for clause in self._terms.rule)

    def is_decided(self) -> bool:
        return self._terms.is_decided(self._tallies())

    def confirm(self, control: Session | None) -> None:
        """Queues the next confirmation trials of each case that has none under way."""
        assert self._terms.baseline
        for case, (ours, theirs) in confirmations(self._terms.rule, self._tallies(), self._terms.baseline).items():
            sides = [(self.session, ours), *([(control, theirs)] if control else [])]
            if not any(session.is_confirming(case) for session, _ in sides):
                for session, trials in sides:
                    session.confirm(case, trials)

    def conclude(self, notes: list[str]) -> Run:
        self.session.save()
        decision = self._terms.decision(self._tallies(), self.session.trials)
        return self.session.conclude(replace(decision, notes=(*decision.notes, *notes)))

    def _tallies(self) -> list[Tally]:
        return count_up(self.session.cases, self.session.marks, self._terms.baseline)
