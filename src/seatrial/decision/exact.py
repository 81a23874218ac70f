"""One-sided exact tests of whether one side passes less often than the other."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from math import comb
from operator import mul
from typing import NamedTuple

# Chances below this are dropped from a distribution's ends, which keeps 10,000 cases quick.
_NEGLIGIBLE = 1e-22


class Table(NamedTuple):
    """One case's passes and trials, now and before."""

    passed: int
    trials: int
    passed_before: int
    trials_before: int

    def swapped(self) -> Table:
        return Table(self.passed_before, self.trials_before, self.passed, self.trials)


@lru_cache(maxsize=65536)
def fisher(table: Table) -> Fraction:
    """The chance of this few passes now or fewer, were all the passes dealt out to the trials at random."""
    least, ways = _ways(table.passed + table.passed_before, table.trials, table.trials_before)
    return Fraction(sum(ways[: table.passed - least + 1]), sum(ways))


def stratified(tables: Iterable[Table]) -> float:
    """The same for the passes of all the cases together, each case's being dealt out among its own trials."""
    margins: Counter[tuple[int, int, int]] = Counter()
    observed = 0
    for table, times in Counter(tables).items():
        margins[table.passed + table.passed_before, table.trials, table.trials_before] += times
        observed += table.passed * times
    total = _total(tuple(sorted(margins.items())))
    return min(sum(total.chances[: max(observed - total.least + 1, 0)]), 1.0)


@lru_cache(maxsize=16)
def _total(margins: tuple[tuple[tuple[int, int, int], int], ...]) -> _Chances:
    """Cached, since every look at the confirmation trials asks again about the same planned ones."""
    total = _Chances(0, [1.0])
    for margin, times in margins:
        total = total.plus(_passes(margin, times))
    return total


@lru_cache(maxsize=1024)
def _passes(margin: tuple[int, int, int], cases: int) -> _Chances:
    """Those that fall to now, in so many cases with the same margin."""
    if cases > 1:
        return _passes(margin, cases // 2).plus(_passes(margin, cases - cases // 2))
    least, ways = _ways(*margin)
    every_way = sum(ways)
    return _Chances(least, [way / every_way for way in ways])


def _ways(passes: int, trials: int, trials_before: int) -> tuple[int, list[int]]:
    """The fewest passes that can fall to now, and the ways in which that number and each above it can."""
    least = max(passes - trials_before, 0)
    ways = [comb(trials, least) * comb(trials_before, passes - least)]
    for now in range(least, min(passes, trials)):
        ways.append(ways[-1] * (trials - now) * (passes - now) // ((now + 1) * (trials_before - passes + now + 1)))
    return least, ways


class _Chances(NamedTuple):
    """The distribution of a count, from its `least` value up."""

    least: int
    chances: list[float]

    def plus(self, other: _Chances) -> _Chances:
        short, long = sorted((self.chances, other.chances), key=len)
        backwards, margin = short[::-1], [0.0] * (len(short) - 1)
        padded = margin + long + margin
        sums = [
            sum(map(mul, backwards, padded[at : at + len(short)], strict=True)) for at in range(len(long) + len(margin))
        ]
        kept = [at for at, chance in enumerate(sums) if chance > _NEGLIGIBLE]
        return _Chances(self.least + other.least + kept[0], sums[kept[0] : kept[-1] + 1])
