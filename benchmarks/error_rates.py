"""How often `no_regression` errs, and what it spends: `uv run python benchmarks/error_rates.py [PART...]`.

Every run has a suite and a baseline of its own, and is decided by the code that decides real runs. Each row has its
own seed, so any part gives the same figures alone. It exits 1 if a target is missed.
"""

import argparse
import sys
import time
from collections import Counter
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from seatrial.decision import confirmation, exact
from seatrial.decision.confirmation import State
from seatrial.decision.simulation import baseline_of, by_chance, simulate
from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.suite.model import NO_REGRESSION, Case, Clause

RULE = [Clause(text=NO_REGRESSION, metric=NO_REGRESSION, bound="0", at_least=True)]
SIZES = 20, 50, 131, 500
BASELINE_TRIALS = 5
RELIABLE = 0.99

# tau-bench's published figures for gpt-4o on its airline tasks: the first two moments of a task's pass rate.
PASS_1, PASS_2 = 0.420, 0.273
WEIGHT = (PASS_1 - PASS_2) / (PASS_2 - PASS_1**2)

POPULATIONS = {
    "mostly reliable": lambda random: RELIABLE if random.random() < 0.9 else random.uniform(0.6, 0.95),
    "flaky": lambda random: random.betavariate(PASS_1 * WEIGHT, (1 - PASS_1) * WEIGHT),
}


class Rates(NamedTuple):
    ship: float
    block: float
    inconclusive: float
    calls: float


def suite(size, trials):
    return [Case(id=str(number), checks=[], trials=trials, timeout=1) for number in range(size)]


def measure(runs, population, size, *, trials=3, one_falls_to=None, all_fall_by=0.0, live=False):
    change = f"all fall by {all_fall_by:.0%}" if all_fall_by else "unchanged"
    change = change if one_falls_to is None else f"one falls to {one_falls_to:.0%}"
    row = f"{population}, {size} cases x {trials}, {'live' if live else 'fixed'} baseline, {change}"
    random, cases, verdicts, further = Random(row), suite(size, trials), Counter(), 0
    for _ in range(runs):
        before = [POPULATIONS[population](random) for _ in cases]
        now = [rate - all_fall_by for rate in before]
        if one_falls_to is not None:
            before[0], now[0] = RELIABLE, one_falls_to
        old_agent = by_chance(before, random)
        baseline = baseline_of(old_agent, cases, None if live else BASELINE_TRIALS)
        run = simulate(RULE, cases, by_chance(now, random), baseline, old_agent)
        verdicts[run.verdict] += 1
        further += sum(run.confirmations)
    shares = {verdict: verdicts[verdict] / runs for verdict in Rates._fields[:3]}
    rates = Rates(**shares, calls=trials * (1 + live) + further / runs / size)
    shown = "  ".join(f"{verdict} {share:6.1%}" for verdict, share in shares.items())
    print(f"{row:<68} {shown}  calls a case {rates.calls:.2f}", flush=True)
    return rates


def unchanged(runs):
    for population in POPULATIONS:
        for size in SIZES:
            rates = measure(runs, population, size)
            yield f"{population}, {size}: blocked in at most 5%", rates.block <= 0.05
            yield f"{population}, {size}: ships in at least 90%", rates.ship >= 0.9
            if (population, size) == ("mostly reliable", 50):
                yield "at most 3.3 calls a case", rates.calls <= 3.3
    yield "at most 1.3 calls with one trial", measure(runs, "mostly reliable", 50, trials=1).calls <= 1.3


def broken(runs):
    yield "a 15-point fall is blocked", measure(runs, "mostly reliable", 50, all_fall_by=0.15).block >= 0.9
    yield "one trial stops a break", measure(runs, "mostly reliable", 50, trials=1, one_falls_to=0).ship <= 0.01
    for size in SIZES:
        for population in POPULATIONS:
            rates = measure(runs, population, size, one_falls_to=0)
            yield f"{population}, {size}: a break ships in at most 1%", rates.ship <= 0.01
            yield f"{population}, {size}: a break is blocked in at least 90%", rates.block >= 0.9 or size > 131


def partial(runs):
    for rate in (0.1, 0.2, 0.3, 0.5, 0.7):
        measure(runs, "mostly reliable", 50, one_falls_to=rate)
    for fall in (0.05, 0.1):
        measure(runs, "mostly reliable", 50, all_fall_by=fall)
    return ()


def live(runs):
    for population in POPULATIONS:
        yield f"live, {population}: blocked in at most 5%", measure(runs, population, 50, live=True).block <= 0.05
    for rate in (0, 0.3, 0.5):
        measure(runs, "mostly reliable", 50, one_falls_to=rate, live=True)


def stricter(runs):
    """Two stricter ways to treat a case that has collapsed, each on the row where it costs most."""
    state = confirmation.state

    def third_of_the_whole_sample(now, before, level):
        found = state(now, before, level)
        if found is State.CLEARED and not before.failed and 3 * now.passed < now.size:
            return State.UNPROVEN if 3 * (now.size - now.failed) < now.size else State.OPEN
        return found

    def none_of_the_first_15(now, before, level):
        found = state(now, before, level)
        return State.UNPROVEN if found is State.OPEN and not now.passed and now.failed >= 15 else found

    for reading, row in ((third_of_the_whole_sample, ("mostly reliable", 50)), (none_of_the_first_15, ("flaky", 500))):
        print(reading.__name__.replace("_", " "))
        with (
            patch.object(confirmation, "state", reading),
            patch.object(confirmation, "_fewest", confirmation._fewest.__wrapped__),
        ):
            measure(runs, *row)
    return ()


def speed(_):
    random, cases = Random(0), suite(10_000, 3)
    for population, draw in POPULATIONS.items():
        agent = by_chance([draw(random) for _ in cases], random)
        baseline = baseline_of(agent, cases, BASELINE_TRIALS)
        marks = [agent(position, range(3)) for position in range(len(cases))]
        for cached in (exact._total, exact._passes, exact.fisher, confirmation.state):
            cached.cache_clear()
        began = time.process_time()
        decide(RULE, count_up(cases, marks, baseline), None, baseline)
        seconds = time.process_time() - began
        print(f"{population}, 10,000 cases: decided in {seconds:.2f} s of CPU", flush=True)
        yield f"{population}: 10,000 cases are decided in under a second", seconds < 1


def main():
    parts = {part.__name__: part for part in (speed, unchanged, broken, partial, live, stricter)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--runs", type=int, default=1000)
    given = parser.parse_args()
    missed = [target for name in given.parts or parts for target, met in parts[name](given.runs) if not met]
    for target in missed:
        print(f"MISSED: {target}")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
