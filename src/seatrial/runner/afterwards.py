"""What is made of stored runs without calling anything: a baseline, and a comparison."""

from pathlib import Path

from msgspec.structs import replace

from seatrial.decision.comparison import compare
from seatrial.decision.tally import count_up
from seatrial.errors import Refusal
from seatrial.results import Comparison, Options
from seatrial.runner import baselines, runs
from seatrial.runner.sides import refuse_other_baseline
from seatrial.store.runs import Store
from seatrial.suite import MAX_TRIALS
from seatrial.suite.loader import SuiteSource, load


def write_baseline(source: SuiteSource, name: str) -> Path:
    store, suite = Store(create=False), load(source, Options(trials=MAX_TRIALS))  # Enough for any `pass^K`.
    refuse_other_baseline(suite)
    info = runs.find(store, name, suite.name).info
    flaws = {
        f"is of the suite {info.suite}": info.suite != suite.name,
        "was a stub run": info.mode == "stub",
        "has only some of the cases": info.filtered,
        "graded files, and called no agent": bool(info.graded_from and not store.find(info.graded_from)),
        "skipped the judge": any(case.skipped_checks for case in store.cases(info.id)),
    }
    for flaw in filter(flaws.get, flaws):
        raise Refusal(f"run {info.id} {flaw}, so it cannot be the baseline of {suite.name}. Drop --from")
    path = suite.beside("baseline.json")
    baselines.write(path, baselines.stored(store, info), info)
    return path


def compare_runs(before: str, after: str) -> Comparison:
    store = Store(create=False)
    info = runs.find(store, after).info
    if Path(before).is_file():
        baseline, mode = baselines.read(Path(before)), "real"
    else:
        earlier = runs.find(store, before).info
        baseline, mode = baselines.stored(store, earlier), earlier.mode
    if mode != info.mode:
        raise Refusal("only one of these is a stub run, which says nothing of the live model. Name two of a kind")
    cases = store.cases(info.id)
    baseline = replace(baseline, from_checkout=False).matched(cases, info.hashes.tools, filtered=info.filtered)
    tallies = count_up(cases, store.marks(info.id, len(cases)), baseline)
    positions = {case.id: position for position, case in enumerate(cases)}
    return compare(info, tallies, baseline, lambda case: list(store.trials(info.id, positions[case])))
