"""How well a judge agrees with labels."""

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

from msgspec import Struct

from seatrial.judging.calibration import FEWEST_LABELS, LEAST_AGREEMENT

Status = Literal["calibrated", "short", "inconclusive"]
EXIT_CODES: dict[Status, int] = {"short": 1, "inconclusive": 3, "calibrated": 0}  # The gravest first.


class Pair(Struct, frozen=True):
    """A label and the judge's verdict, as levels. Unless they are `on_scale`, 0 is a failure and 1 a pass.

    `judge` is None where it gave no verdict. `criterion` is None for the verdict on a whole trial.
    """

    where: str
    human: int
    judge: int | None
    criterion: str | None = None
    on_scale: bool = False
    evidence: str = ""
    note: str = ""


class Agreement(Struct, frozen=True):
    """A false pass is a level above the label's. `kappa` is Cohen's, over the pairs that have a verdict."""

    labels: int
    agreed: int
    false_passes: int
    false_failures: int
    unjudged: int
    kappa: float | None

    @property
    def share(self) -> float | None:
        """A label that the judge gave no verdict on is not agreed with."""
        return self.agreed / self.labels if self.labels else None


class Measurement(Struct, frozen=True):
    """Of one judge, or one list that votes. `pairs` are those that `overall` is of."""

    judge: str
    status: Status
    reason: str
    overall: Agreement
    criteria: dict[str, Agreement]
    pairs: list[Pair]
    disagreements: list[Pair]


class Findings(Struct, frozen=True):
    """`source` names the suite or the file. `left_out` counts the labels that could not be used."""

    source: str
    judges: list[Measurement]
    left_out: int
    labelled_by: Sequence[str] = ()
    cost: float | None = None
    saved_to: str | None = None

    @property
    def status(self) -> Status:
        return next(status for status in EXIT_CODES if any(judge.status == status for judge in self.judges))

    @property
    def overall(self) -> Agreement:
        return agreement([pair for judge in self.judges for pair in judge.pairs])


def agreement(pairs: Sequence[Pair]) -> Agreement:
    both = [(pair.human, pair.judge) for pair in pairs if pair.judge is not None]
    above, below = sum(judge > human for human, judge in both), sum(judge < human for human, judge in both)
    size, agreed = len(both), len(both) - above - below
    by_human, by_judge = Counter(human for human, _ in both), Counter(judge for _, judge in both)
    chance = sum(times * by_judge[level] for level, times in by_human.items())
    # Where both only ever gave one level, chance explains everything and kappa is 0 / 0.
    kappa = (agreed * size - chance) / (size * size - chance) if chance < size * size else None
    return Agreement(len(pairs), agreed, above, below, len(pairs) - size, kappa)


def measure(judge: str, pairs: list[Pair], in_detail: Sequence[Pair]) -> Measurement:
    """`pairs` decide, and `in_detail` are the same verdicts for each criterion."""
    by_criterion: dict[str, list[Pair]] = {}
    for pair in in_detail:
        if pair.criterion:
            by_criterion.setdefault(pair.criterion, []).append(pair)
    overall, criteria = agreement(pairs), {name: agreement(own) for name, own in by_criterion.items()}
    status, reason = _status(overall, {pair.human for pair in pairs})
    disagreements = [pair for pair in in_detail if pair.judge != pair.human]
    return Measurement(judge, status, reason, overall, criteria, pairs, disagreements)


def _status(found: Agreement, verdicts: set[int]) -> tuple[Status, str]:
    if found.labels < FEWEST_LABELS:
        return "inconclusive", f"it takes {FEWEST_LABELS} labels, and has {found.labels}"
    if len(verdicts) < 2:
        return "inconclusive", f"every label is a {'pass' if 1 in verdicts else 'failure'}, and it takes some of each"
    agreed, needed = f"it agrees with {found.agreed} of {found.labels} labels", f"{float(LEAST_AGREEMENT):.0%}"
    if Fraction(found.agreed, found.labels) >= LEAST_AGREEMENT:
        return "calibrated", f"{agreed}, which is at least {needed}"
    if Fraction(found.agreed + found.unjudged, found.labels) < LEAST_AGREEMENT:
        return "short", f"{agreed}, which is under {needed}"
    return "inconclusive", f"{agreed}, and gave no verdict on {found.unjudged} that could bring it to {needed}"
