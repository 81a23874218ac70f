"""Grades transcripts that no agent made. No judge is asked, and nothing is stored."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import cast

from msgspec import Raw
from msgspec.structs import replace

from seatrial.grading import CHECKS, grade
from seatrial.grading.evidence import Evidence
from seatrial.results import JUDGED, Options, Outcome
from seatrial.runner.protocol import Job
from seatrial.runner.session import Session
from seatrial.suite.model import Case, Checks, Suite, is_users_code
from seatrial.transcript import Transcript
from seatrial.values import encode
from seatrial.world.scene import Scene

# These need a model, or a world that only a real trial has.
OUT_OF_REACH = frozenset([*JUDGED, "files", "sql", "command"])
_ON_TRANSCRIPT = frozenset(CHECKS) - OUT_OF_REACH


def outcomes(suite: Suite, trials: Iterable[tuple[Case, Transcript]]) -> list[Outcome]:
    """Of each, by the checks that are within reach. Only those that get as far as the user's code cost a worker."""
    found: list[Outcome] = []
    waiting: dict[int, tuple[Case, bytes]] = {}
    for case, transcript in trials:
        outcome = _here(case, transcript, suite)
        if outcome != "fail" and case.runs_code:
            waiting[len(found)] = case, encode(transcript)
        found.append(outcome)
    for number, outcome in _in_workers(suite, waiting) if waiting else ():
        if outcome != "pass":
            found[number] = outcome
    return found


def _here(case: Case, transcript: Transcript, suite: Suite) -> Outcome:
    outcome: Outcome = "pass"
    turns = [(turn.checks, said) for turn, said in zip(case.turns, transcript.turns, strict=False)]
    for checks, said in (*turns, (case.checks, transcript)):
        ours = [check for check in checks if check[0] in _ON_TRANSCRIPT and not is_users_code(*check)]
        evidence = Evidence(said, cast(Scene, None), suite.sources, bool(suite.tools or case.tools))
        try:  # These checks look at no scene, and never suspend.
            grade(ours, evidence, lambda _: None).__await__().send(None)
        except StopIteration as graded:
            for result in graded.value:
                if result.outcome == "fail":
                    return "fail"
                outcome = "error" if result.outcome == "error" else outcome
    return outcome


def _in_workers(suite: Suite, waiting: dict[int, tuple[Case, bytes]]) -> Iterator[tuple[int, Outcome]]:
    def kept(checks: Checks) -> Checks:
        return [check for check in checks if is_users_code(*check)]

    cases = [
        replace(
            case, checks=kept(case.checks), turns=[replace(t, checks=kept(t.checks)) for t in case.turns], judges=[]
        )
        for case in {case.id: case for case, _ in waiting.values()}.values()
    ]
    positions = {case.id: position for position, case in enumerate(cases)}
    numbers: list[list[int]] = [[] for _ in cases]
    with closing(Session(suite, cases, Options(), calls_agent=False)) as session:
        session.check(time.time(), lambda: False)
        jobs = []
        for number, (case, data) in waiting.items():
            position = positions[case.id]
            jobs.append(Job(position, len(numbers[position]), Raw(session.bodies[position]), Raw(data), "grade"))
            numbers[position].append(number)
        session.pool.add(jobs, len(jobs))
        while session.pool.busy:
            for trial in session.pool.step():
                yield numbers[trial.position][trial.mark.index], trial.mark.outcome
