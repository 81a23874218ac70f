"""A run whose trials are drawn at random, and decided by the code that decides real ones."""

from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from seatrial.decision.baseline import Baseline, Fingerprint, Precedent
from seatrial.decision.tally import count_up
from seatrial.decision.verdict import confirmations, ruling
from seatrial.results import Mark, Verdict
from seatrial.suite.model import Case, Clause

# Gives the trials with these indexes of the case at this position.
Agent = Callable[[int, range], list[Mark]]

_UNCHANGED = Fingerprint("", None)


class Simulated(NamedTuple):
    """The verdict, and each case's confirmation trials on both sides together."""

    verdict: Verdict
    confirmations: list[int]


def by_chance(rates: Sequence[float], random: Random) -> Agent:
    """An agent that passes each case at its rate."""
    draw = random.random

    def agent(position: int, indexes: range) -> list[Mark]:
        rate = rates[position]
        return [Mark(index, "pass" if draw() < rate else "fail") for index in indexes]

    return agent


def baseline_of(agent: Agent, cases: Sequence[Case], trials: int | None = None) -> Baseline:
    """One that was written with so many trials a case, or else one that runs beside the candidate."""
    precedents = {
        case.id: Precedent(_UNCHANGED, trials or case.trials, agent(position, range(trials or case.trials)))
        for position, case in enumerate(cases)
    }
    return Baseline(name="simulated", cases=precedents, live=trials is None)


def simulate(
    rule: Sequence[Clause],
    cases: Sequence[Case],
    agent: Agent,
    baseline: Baseline | None = None,
    old_agent: Agent | None = None,
) -> Simulated:
    """The `old_agent` gives a live baseline's confirmation trials.

    A real run stops confirming at the first block. This one rules again only at the end, which is the same verdict.
    """
    marks = [agent(position, range(case.trials)) for position, case in enumerate(cases)]
    tallies, further = count_up(cases, marks, baseline), [0] * len(cases)
    verdict = ruling(rule, tallies, None, baseline).verdict
    if baseline is None or verdict != "inconclusive":
        return Simulated(verdict, further)
    baseline = replace(baseline, cases=dict(baseline.cases))
    positions = {case.id: position for position, case in enumerate(cases)}
    while wanted := confirmations(rule, tallies, baseline):
        for name, (ours, theirs) in wanted.items():
            at, precedent = positions[name], baseline.cases[name]
            marks[at] = _extended(marks[at], agent, at, ours)
            if theirs:
                assert old_agent
                baseline.cases[name] = replace(precedent, marks=_extended(precedent.marks, old_agent, at, theirs))
            [tallies[at]] = count_up([cases[at]], [marks[at]], baseline)
            further[at] += ours + theirs
    return Simulated(ruling(rule, tallies, None, baseline).verdict, further)


def _extended(marks: Sequence[Mark], agent: Agent, position: int, more: int) -> list[Mark]:
    return [*marks, *agent(position, range(len(marks), len(marks) + more))]
