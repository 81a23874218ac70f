"""Whether one case has regressed, and how many more trials it takes to tell.

The test is on a sample of a fixed size, so looking at it early adds no false alarm: a case is blocked early only if
the whole sample would block it too.
"""

from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from seatrial.decision.exact import Table, fisher
from seatrial.decision.tally import Tally

CONFIRMATIONS = 30

# Whatever broke these will break the next ones too, and `--resume` redoes them.
_MOST_ERRORS = 3

# A test's level is one in this many.
Level = int

# That of 150 cases. Among more, too many would collapse by chance if each were followed to the end.
_OF_MANY_CASES: Level = 6000


class State(Enum):
    CLEARED = "it is no worse beyond chance"
    REGRESSED = "it is worse beyond chance"
    UNPROVEN = "it has collapsed, and the baseline is too thin to prove it"
    OPEN = "it needs more trials"


class Sample(NamedTuple):
    """Of the `size` trials that the test is on, `asked` have been planned or asked for so far."""

    passed: int
    failed: int
    asked: int
    size: int

    def with_passes(self, more: int) -> Sample:
        return self._replace(passed=self.passed + more, asked=self.asked + more)

    def with_failures(self, more: int) -> Sample:
        return self._replace(failed=self.failed + more, asked=self.asked + more)


def sample(tally: Tally, *, confirmed: bool = True) -> Sample:
    outcomes = [mark.outcome for mark in tally.confirmations] if confirmed else []
    return Sample(
        tally.passed + outcomes.count("pass"),
        tally.failed + outcomes.count("fail"),
        tally.planned + len(outcomes),
        tally.planned + CONFIRMATIONS * confirmed,
    )


def may_be_worse(now: Tally, before: Tally) -> bool:
    """By the planned trials. Confirmation trials count once they are run, even if `--resume` then mends an error."""
    trials, trials_before = now.case.trials, before.case.trials
    return now.passed * trials_before < (trials_before - before.failed) * trials or bool(now.confirmations)


@lru_cache(maxsize=65536)
def state(now: Sample, before: Sample, level: Level) -> State:
    if fisher(Table(now.size - now.failed, now.size, before.passed, before.size)) * level <= 1:
        return State.REGRESSED
    if fisher(Table(now.passed, now.size, before.size - before.failed, before.size)) * level <= 1:
        return State.OPEN
    may_yet_collapse = not before.failed and 3 * now.passed < min(now.size, 2 * now.asked) and level <= _OF_MANY_CASES
    if not (may_yet_collapse or _has_collapsed(now.passed, now.asked, before.asked - before.failed, before.asked)):
        return State.CLEARED
    is_final = before.asked == before.size or now.asked == now.size
    if is_final and _has_collapsed(now.size - now.failed, now.size, before.passed, before.asked):
        return State.UNPROVEN
    return State.OPEN


def _has_collapsed(passed: int, trials: int, passed_before: int, trials_before: int) -> bool:
    if passed_before == trials_before:
        return 3 * passed < trials
    return 2 * passed_before > trials_before and not passed


def wanted(now: Tally, before: Tally, level: Level, *, live: bool) -> tuple[int, int]:
    """More trials for the candidate and for the baseline: the fewest that could settle the case."""
    ours, theirs = sample(now), sample(before, confirmed=live)
    if state(ours, theirs, level) is not State.OPEN or not now.passed + now.failed:
        return 0, 0
    if sum(mark.outcome == "error" for mark in (*now.confirmations, *before.confirmations)) >= _MOST_ERRORS:
        return 0, 0
    # The baseline is spared while the candidate passes them all, if that is enough to clear it.
    at_best = state(ours.with_passes(ours.size - ours.asked), theirs, level)
    both = live and (ours.failed > now.failed or at_best is not State.CLEARED)
    behind = len(now.confirmations) - len(before.confirmations) if both else 0
    if behind > 0:
        return 0, behind
    more = _fewest(ours, theirs, level, both)
    return more, max(more + behind, 0) * both


@lru_cache(maxsize=65536)
def _fewest(ours: Sample, theirs: Sample, level: Level, both: bool) -> int:
    for more in range(1, ours.size - ours.asked):
        beside = min(more, theirs.size - theirs.asked) * both
        best = ours.with_passes(more), theirs.with_failures(beside)
        worst = ours.with_failures(more), theirs.with_passes(beside)
        if any(state(*sides, level) is not State.OPEN for sides in (best, worst)):
            return more
    return ours.size - ours.asked
