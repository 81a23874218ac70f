"""How a rule would treat an agent like the one on record: unchanged, and with lower pass rates."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from math import ceil
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.decision.beliefs import Beliefs
from seatrial.decision.simulation import Agent, Simulated, baseline_of, simulate
from seatrial.results import CheckResult, Mark
from seatrial.suite.model import Case, Clause

# A drop is detected if the agent then ships in no more than one run in this many.
MISSED_ONE_IN = 5

_SUITE_DROPS = (1, 2, 3, 5, 7, 10, 15, 20, 25, 30, 40, 50, 60, 80, 100)
_CASE_DROPS = (10, 20, 30, 40, 50, 60, 70, 80, 90, 100)

# In units of one case with a few trials, simulated once. These keep the answer to a few seconds.
_MOST_IN_A_RUN, _FOR_UNCHANGED, _FOR_EACH_DROP = 400, 25_000, 3_000

# Turns the cases' pass rates into those of a changed agent.
_Change = Callable[[list[float]], list[float]]


class Power(Struct, frozen=True, kw_only=True):
    """From `runs` simulated runs of `cases` cases. Drops are in the pass rate, and None if none is detected.

    `confirmations` is the mean number of such trials for a case, on both sides together.
    """

    runs: int
    cases: int
    blocked: float
    inconclusive: float
    confirmations: float
    suite_drop: float | None
    case_drop: float | None
    case: str

    @property
    def stops_most(self) -> bool:
        """Then its stopping a worse agent would say nothing."""
        return self.blocked + self.inconclusive > 0.5


def power(
    rule: Sequence[Clause],
    cases: Sequence[Case],
    history: Mapping[str, Sequence[Mark]],
    baseline: Baseline | None,
    *,
    live: bool,
) -> Power:
    """`history` has the graded trials of some of the cases. A `live` baseline is drawn anew for each run."""
    cases = _affordable(rule, cases, history)
    rehearsal = _Rehearsal(rule, cases, [history.get(case.id, ()) for case in cases], baseline, live)
    runs = [rehearsal.run(list) for _ in range(min(max(_FOR_UNCHANGED // _work(cases), 30), 400))]
    verdicts, steadiest = Counter(run.verdict for run in runs), rehearsal.steadiest
    found = Power(
        runs=len(runs),
        cases=len(cases),
        blocked=verdicts["block"] / len(runs),
        inconclusive=verdicts["inconclusive"] / len(runs),
        confirmations=sum(sum(run.confirmations) for run in runs) / len(runs) / len(cases),
        suite_drop=None,
        case_drop=None,
        case=cases[steadiest].id,
    )
    if found.stops_most:
        return found

    def all_fall(drop: float) -> _Change:
        def change(rates: list[float]) -> list[float]:
            kept = 1 - drop * len(rates) / max(sum(rates), drop)
            return [rate * kept for rate in rates]

        return change

    def one_falls(drop: float) -> _Change:
        return lambda rates: [rate - drop * (position == steadiest) for position, rate in enumerate(rates)]

    suite_drop, case_drop = rehearsal.least(_SUITE_DROPS, all_fall), rehearsal.least(_CASE_DROPS, one_falls)
    return replace(found, suite_drop=suite_drop, case_drop=case_drop)


class _Rehearsal:
    """Its trials are copies of past ones, so that clauses on time, cost, score or one check are worked out too."""

    def __init__(
        self,
        rule: Sequence[Clause],
        cases: Sequence[Case],
        history: list[Sequence[Mark]],
        baseline: Baseline | None,
        live: bool,
    ) -> None:
        self._rule, self._cases, self._baseline, self._live = rule, cases, baseline, live
        self._random = Random(0)
        passes = [sum(mark.outcome == "pass" for mark in marks) for marks in history]
        counts = [(passed, len(marks) - passed) for passed, marks in zip(passes, history, strict=True)]
        self._beliefs = Beliefs(counts)
        self.steadiest = max(range(len(cases)), key=lambda at: (counts[at][0] + 1) / (sum(counts[at]) + 2))
        anyones = [marks[0] for marks in history if marks]
        self._examples = [_examples(case, marks or anyones) for case, marks in zip(cases, history, strict=True)]

    def run(self, change: _Change) -> Simulated:
        rates = self._beliefs.draw(self._random)
        old_agent = self._agent(rates)
        baseline = baseline_of(old_agent, self._cases) if self._live else self._baseline
        return simulate(self._rule, self._cases, self._agent(change(rates)), baseline, old_agent)

    def least(self, points: Sequence[int], change_by: Callable[[float], _Change]) -> float | None:
        """The least of these drops that is detected."""
        runs = min(max(_FOR_EACH_DROP // _work(self._cases), 10), 50)

        def is_detected(drop: int) -> bool:
            shipped = 0
            for _ in range(runs):
                shipped += self.run(change_by(drop / 100)).verdict == "ship"
                if shipped * MISSED_ONE_IN > runs:
                    return False
            return True

        at = bisect_left(points, True, key=is_detected)
        return points[at] / 100 if at < len(points) else None

    def _agent(self, rates: list[float]) -> Agent:
        draw = self._random.random

        def agent(position: int, indexes: range) -> list[Mark]:
            (passes, failures), rate = self._examples[position], rates[position]
            kinds = [passes if draw() < rate else failures for _ in indexes]
            return [replace(kind[int(draw() * len(kind))], index=i) for i, kind in enumerate(kinds, indexes.start)]

        return agent


def _examples(case: Case, marks: Sequence[Mark]) -> tuple[list[Mark], list[Mark]]:
    """Passing trials and failing ones. A case that has never failed is taken to fail its first check."""
    faults = (CheckResult(min(case.results_of(case.all_checks[0][0])), "fail"),)
    passes, failures = ([mark for mark in marks if mark.outcome == outcome] for outcome in ("pass", "fail"))
    return (
        passes or [replace(mark, outcome="pass", faults=()) for mark in marks],
        failures or [replace(mark, outcome="fail", faults=faults) for mark in marks],
    )


def _work(cases: Sequence[Case]) -> int:
    return sum(1 + case.trials // 15 for case in cases)


def _affordable(rule: Sequence[Clause], cases: Sequence[Case], history: Mapping[str, Sequence[Mark]]) -> list[Case]:
    """All the cases, or a sample that has one with a history and one for each clause."""
    size = ceil(len(cases) * _MOST_IN_A_RUN / _work(cases))
    if size >= len(cases):
        return list(cases)
    needed = [next((case for case in cases if clause.selects(case)), cases[0]) for clause in rule]
    needed.append(next(case for case in cases if history.get(case.id)))
    return list({case.id: case for case in (*Random(0).sample(cases, size), *needed)}.values())
