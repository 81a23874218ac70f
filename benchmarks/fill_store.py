"""Fills an empty store with 1,000 runs and 1,000,000 trials, and times the queries of a dashboard on it.

    python benchmarks/fill_store.py URL [RUNS]

A store that already has runs is only timed.
"""

import random
import sys
import time

from msgspec.structs import replace

from seatrial.decision.tally import count_up
from seatrial.decision.verdict import decide
from seatrial.results import CheckResult, Hashes, RunInfo, mark_of
from seatrial.runner import identity, runs
from seatrial.store import history
from seatrial.store.runs import Store, TrialRecord
from seatrial.suite.model import Case
from seatrial.transcript import Served, Transcript
from seatrial.values import digest, encode

SUITES = ("billing", "billing", "billing", "triage", "extraction")
CASES, TRIALS = 200, 5
ORIGINALS = 10  # The other runs have their trials copied from these inside the database, which is far quicker.

COPY = """
    INSERT INTO seatrial_trials (run, position, trial, outcome, models, mark, checks, log, transcript)
    SELECT '{}', position, trial, outcome, models, mark, checks, log, transcript FROM seatrial_trials WHERE run = '{}'
"""


def cases_at(edition: int) -> list[Case]:
    """Each edition rewords every twentieth case."""
    return [
        Case(
            id=f"invoice-{number}",
            input=f"Invoice customer {number} for {800 + edition * (number % 20 == 0)} euros",
            checks=[("contains", ["sent"])],
            trials=TRIALS,
            timeout=60,
            bucket=("common", "edge", "adversarial")[number % 3],
            tags=[f"team-{number % 4}"],
        )
        for number in range(CASES)
    ]


def trial(chance: random.Random, position: int, index: int, original: int) -> TrialRecord:
    fails = original % 3 == 2 and chance.random() < (0.4 if position % 10 == 0 else 0.01)
    checks = [CheckResult("contains", "fail", 'the output lacks "sent"') if fails else CheckResult("contains", "pass")]
    output = "I could not find that customer." if fails else f"Invoice {chance.randrange(10**6)} was sent."
    transcript = Transcript(input=f"Invoice customer {position}", output=output, seconds=chance.lognormvariate(0, 0.4))
    mark = replace(
        mark_of(index, checks, transcript),
        tokens=(tokens := chance.randrange(800, 3000)),
        cost=tokens * 2e-6,
        served=(Served(f"model-{original // 4}"),),
    )
    return TrialRecord(position, mark, checks, encode(transcript), "")


def fill(store: Store, total: int) -> None:
    chance, originals = random.Random(0), []
    for number in range(total):
        cases = cases_at(number // 100)
        bodies = [encode(case) for case in cases]
        info = RunInfo(
            id=digest(number, 8),
            suite=SUITES[number % len(SUITES)],
            path=None,
            started=time.time() - 3600 * (total - number),
            hashes=Hashes("rule", digest(number // 100), "agent", "settings", "tools", bundle=digest(number // 25)),
            commit=digest(["commit", number]),
        )
        store.begin(info, [], list(zip(identity.of_bodies(bodies), bodies, strict=True)))
        if number < ORIGINALS:
            store.add(info.id, [trial(chance, at, index, number) for at in range(CASES) for index in range(TRIALS)])
            decision = decide([], count_up(cases, store.marks(info.id, CASES)))
            originals.append((info.id, decision))
        else:
            original, decision = chance.choice(originals)
            store.database.run(COPY.format(info.id, original))
        store.conclude(info.id, chance.uniform(60, 90), decision)


def time_queries(store: Store) -> None:
    run = history.runs(store, "billing", 1)[0].id
    queries = {
        "the suites": lambda: history.suites(store),
        "all runs of a suite": lambda: history.runs(store, "billing"),
        "a case in its latest 200 runs": lambda: history.appearances(store, "billing", "invoice-20"),
        "a case in all runs": lambda: history.appearances(store, "billing", "invoice-40", None),
        "a case's versions": lambda: history.versions(store, "billing", "invoice-20"),
        "a run's progress": lambda: history.progress(store, run),
        "a whole run, without transcripts": lambda: runs.read(store, runs.find(store, run)),
        "a case's trials": lambda: list(store.trials(run, 20)),
    }
    for name, query in queries.items():
        began = time.perf_counter()
        assert query()
        print(f"{name:34}{(time.perf_counter() - began) * 1000:6.1f} ms")


if __name__ == "__main__":
    opened, began = Store(create=True, url=sys.argv[1]), time.perf_counter()
    if not history.runs(opened, limit=1):
        fill(opened, int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
        print(f"Filled in {time.perf_counter() - began:.0f} s")
    time_queries(opened)
