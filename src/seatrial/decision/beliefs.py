"""What a few trials of each case say of its true pass rate.

Five passes in five do not make a case perfect. The cases' rates are taken to come from one Beta distribution, which
is itself uncertain, and each case's own trials then move it from there.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from math import exp, lgamma, log, sqrt
from random import Random

# A Beta's a + b: from cases that each nearly always or never pass, to cases that are all alike.
_LIKENESSES = (0.1, 0.3, 1, 3, 10, 30, 100)
_STEPS = [step / 5 for step in range(-20, 21)]


class Beliefs:
    def __init__(self, counts: Sequence[tuple[int, int]]) -> None:
        """`counts` are each case's passes and failures. One with neither is thought to be like the others."""
        self._counts = counts
        seen = Counter(pair for pair in counts if any(pair))
        passed, failed = (sum(pair[side] * times for pair, times in seen.items()) + 0.5 for side in (0, 1))
        spread = 1 / sqrt(seen.total() * passed * failed / (passed + failed) ** 2 + 0.25)
        means = [1 / (1 + failed / passed * exp(step * spread)) for step in _STEPS]
        self._shapes = [(mean * likeness, (1 - mean) * likeness) for mean in means for likeness in _LIKENESSES]
        support = [_log_support(a, b, seen) for a, b in self._shapes]
        best = max(support)
        self._weights = list(accumulate(exp(one - best) for one in support))

    def draw(self, random: Random) -> list[float]:
        """One set of pass rates that could have given these trials."""
        [(a, b)] = random.choices(self._shapes, cum_weights=self._weights)
        return [random.betavariate(a + passed, b + failed) for passed, failed in self._counts]


def _log_support(a: float, b: float, seen: Counter[tuple[int, int]]) -> float:
    """The beta-binomial likelihood, times Jeffreys' prior on the log odds of the mean."""
    chances = (
        times * (_log_beta(a + passed, b + failed) - _log_beta(a, b)) for (passed, failed), times in seen.items()
    )
    return sum(chances) + log(sqrt(a * b) / (a + b))


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
