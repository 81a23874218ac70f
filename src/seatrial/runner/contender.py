"""A session that is up for a verdict, with the baseline that it is held against."""

from fractions import Fraction
from functools import cached_property

from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.decision.tally import Tally, count_up
from seatrial.decision.verdict import confirmations, decide, ruling
from seatrial.results import Run
from seatrial.runner.session import Session
from seatrial.suite.model import NO_REGRESSION


class Contender:
    """Its session has begun."""

    def __init__(self, session: Session, baseline: Baseline | None) -> None:
        self.session, info = session, session.info
        self._baseline = baseline and baseline.matched(session.stored_cases, info.hashes.tools, filtered=info.filtered)
        self._rule, self._notes = [] if info.is_baseline else session.suite.rule, []
        if info.mode == "stub" and not baseline and any(clause.needs_baseline for clause in self._rule):
            self._rule = [clause for clause in self._rule if not clause.needs_baseline]
            self._notes.append("A stub run is not held against the baseline, so the clauses on that were left out.")

    @property
    def may_confirm(self) -> bool:
        return bool(self._baseline) and any(clause.metric == NO_REGRESSION for clause in self._rule)

    def is_decided(self) -> bool:
        return ruling(self._rule, self._tallies(), self._agreement, self._baseline).verdict != "inconclusive"

    def confirm(self, control: Session | None) -> None:
        """Queues the next confirmation trials of each case that has none under way."""
        assert self._baseline
        for case, (ours, theirs) in confirmations(self._rule, self._tallies(), self._baseline).items():
            sides = [(self.session, ours), *([(control, theirs)] if control else [])]
            if not any(session.is_confirming(case) for session, _ in sides):
                for session, trials in sides:
                    session.confirm(case, trials)

    def conclude(self, notes: list[str]) -> Run:
        session, tallies = self.session, self._tallies()
        session.save()
        decision = decide(self._rule, tallies, self._agreement, self._baseline)
        if self._baseline:
            from seatrial.decision.comparison import compare

            decision = replace(decision, comparison=compare(session.info, tallies, self._baseline, session.trials))
        return session.conclude(replace(decision, notes=(*self._notes, *notes)))

    def _tallies(self) -> list[Tally]:
        return count_up(self.session.cases, self.session.marks, self._baseline)

    @cached_property
    def _agreement(self) -> Fraction | None:
        """That of the least trusted judge, if every one has a calibration."""
        shares = [standing.agreement for standing in self.session.standings]
        return min(Fraction(share) for share in shares if share) if shares and None not in shares else None
