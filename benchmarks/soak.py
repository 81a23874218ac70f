"""Runs seatrial through kills, Ctrl-C, a full disk and a flapping judge: `uv run benchmarks/soak.py`. Linux only.

Each run is drawn from its seed, so `--first SEED --runs 1` repeats one. It meets one or two faults, and is resumed.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from soaking.faults import FAULTS, FlappingJudge, small_disk
from soaking.project import AGENTS, BASELINES, FLAWS, Attempt, Project, Saved

SHIP, BLOCK = 0, 1


class Broken(Exception):
    """One of seatrial's promises."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Broken(problem)


def settle(project: Project, attempt: Attempt, codes: set[int], kept: Saved) -> Saved:
    """Waits for the attempt's end, holds it to what must be true after any, and returns all that is saved."""
    code = attempt.finish()
    said = f"exit {code}:\n{attempt.said[-2000:]}"
    require(code in codes or attempt.never_began, f"expected one of {sorted(codes)}, found {said}")
    require(not (project.flaw and code == SHIP), f"a broken agent shipped, {said}")
    require(not (left := project.leftovers()), f"left behind: {left}")
    saved = project.saved()
    for key, (outcome, output) in kept.items():
        require(key in saved, f"the saved trial {key} is gone")
        require(outcome == "error" or saved[key][0] == outcome, f"the outcome of {key} changed from {outcome}")
        require(output is None or saved[key][1] == output, f"the saved trial {key} was run again")
    if project.flaw:
        require("ship" not in project.verdicts(), "a broken agent is stored as shipped")
    return saved


def soak(project: Project, faults: list[str], chance: random.Random, figures: Counter[str]) -> None:
    kept: Saved = {}
    for name in faults:
        fault, attempt = FAULTS[name], project.start()
        attempt.reach(calls=chance.randrange(max(project.planned - len(kept), 1)), then=chance.uniform(0, 0.06))
        kept |= project.saved()
        with fault.strike(project, attempt, chance) as landed:
            attempt.finish()
        kept = settle(project, attempt, {SHIP, BLOCK, *fault.codes}, kept)
        figures[f"{name}: struck"] += bool(landed)
        figures[f"{name}: left the run unfinished"] += attempt.finish() not in (SHIP, BLOCK)
    figures["trials saved before the last resume"] += len(kept)
    last = project.start()
    saved = settle(project, last, {SHIP, BLOCK}, kept)
    check_counts(project, last, saved)
    if not project.flaw and last.finish() == BLOCK:
        # The agent may have been killed for the memory that it took, so such a trial is a failure and stays one.
        reasons = {
            check["reason"] for trial in last.trials() for check in trial["checks"] if check["outcome"] == "fail"
        }
        killed = "kill a worker" in faults and all("killed by signal 9" in reason for reason in reasons)
        require(killed, f"a good agent was blocked: {reasons}")
        settle(project, project.start(anew=True), {SHIP}, saved)
        figures["good agents that needed a new run, after a killed trial"] += 1
    figures["broken agents blocked" if project.flaw else "good agents shipped"] += 1


def check_counts(project: Project, last: Attempt, saved: Saved) -> None:
    """Each reply has a number of its own, which ties a trial to one call of the agent."""
    for case in last.cases():
        planned = sorted(trial["index"] for trial in case["trials"] if trial["index"] < case["planned"])
        require(planned == list(range(case["planned"])), f"{case['id']} has the trials {planned}")
        require(case["passed"] + case["failed"] == case["planned"], f"{case['id']} is miscounted")
    outputs = [trial["output"] for trial in last.trials() if trial["output"]]
    require(len(set(outputs)) == len(outputs), "one call of the agent counts twice")
    stored = {output for _, output in saved.values()}
    require(stored.issuperset(outputs), "the report has a trial that the store lacks")
    if project.baseline == "none":  # Otherwise, confirmation trials are dropped once they cannot matter.
        require(stored.issuperset(last.replies()), "the last attempt made a call that it did not save")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    args = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would its children.
    figures, began = Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, FlappingJudge() as judge, small_disk(Path(folder, "disk")) as disk:
        print(f"The disk is filled by {'RLIMIT_FSIZE and a tmpfs' if disk else 'RLIMIT_FSIZE'}.", flush=True)
        for seed in range(args.first, args.first + args.runs):
            chance = random.Random(seed)
            faults = [list(FAULTS)[seed % len(FAULTS)], *chance.sample(list(FAULTS), chance.randrange(2))]
            drawn = chance.choice(AGENTS), chance.choice([None, chance.choice(FLAWS)]), chance.choice(BASELINES)
            judged = "flapping judge" in faults or drawn[1] == "rude" or chance.random() < 0.2
            with Project(Path(folder), disk, *drawn, judge if judged else None) as project:
                try:
                    soak(project, faults, chance, figures)
                except (Broken, TimeoutError) as broken:
                    figures["FAILED"] += 1
                    print(f"seed {seed} {drawn} {faults}: {broken}", flush=True)
    print(*(f"{number:6,}  {name}" for name, number in sorted(figures.items())), sep="\n")
    print(f"{args.runs} runs in {time.monotonic() - began:.0f} s, of which {figures['FAILED']} failed")
    return bool(figures["FAILED"])


if __name__ == "__main__":
    sys.exit(main())
