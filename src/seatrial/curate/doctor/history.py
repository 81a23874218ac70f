"""What the stored runs say of today's cases."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

from seatrial.store import database
from seatrial.store.runs import Store
from seatrial.suite.health import Finding, Item
from seatrial.suite.model import Case, Suite
from seatrial.transcript import Transcript
from seatrial.values import count

_RUNS = 10


class Showing(NamedTuple):
    """One case in one run. `agent` is the hash of the agent."""

    agent: str
    passed: int
    failed: int


class Past(NamedTuple):
    """`passing` reads each case's latest passing trial. `showings` are by case and variant, the latest first."""

    passing: dict[str, Callable[[], Transcript]]
    showings: dict[tuple[str, str | None], list[Showing]]


def read(suite: Suite, cases: list[Case]) -> Past:
    past = Past({}, {})
    if not database.exists():
        return past
    store, today = Store(create=False), {case.id: case for case in cases}
    runs = (run.info for run in store.history(suite.name) if not run.info.is_baseline)
    for run in islice(runs, _RUNS):
        stored = store.cases(run.id)
        for position, (old, marks) in enumerate(zip(stored, store.marks(run.id, len(stored)), strict=True)):
            if old.id not in today or _situation(old) != _situation(today[old.id]):
                continue
            outcomes = [mark.outcome for mark in marks]
            if "pass" in outcomes and old.id not in past.passing:
                past.passing[old.id] = partial(_passing, store, run.id, position)
            showing = Showing(run.hashes.agent, outcomes.count("pass"), outcomes.count("fail"))
            # A run that was graded again repeats another's trials, and a stub has no model to waver.
            if run.mode == "real" and not run.graded_from and (showing.passed or showing.failed):
                past.showings.setdefault((old.id, run.variant), []).append(showing)
    return past


def _situation(case: Case) -> Any:
    return case.input, [turn.input for turn in case.turns], case.user, case.given, case.tools, case.model_faults


def _passing(store: Store, run: str, position: int) -> Transcript:
    return next(trial.transcript for trial in store.trials(run, position) if trial.outcome == "pass")


def flipping(past: Past) -> Iterator[Finding]:
    items = {
        case: Item(case, detail + (f" of the variant {variant}" if variant else ""))
        for (case, variant), showings in past.showings.items()
        if (detail := _wavering(showings))
    }
    advice = (
        "Compare a passing and a failing trial with `seatrial show latest CASE`. Loosen a check that fails a right "
        "answer, mend the agent if the answer is wrong, or mark the case `known_failure` meanwhile"
    )
    yield Finding("flipping", f"The verdict keeps flipping in {count(len(items), 'case')}", advice, [*items.values()])


def _wavering(showings: list[Showing]) -> str | None:
    """Across changes to the agent, two flips are only a regression and its fix."""
    current = [showing for showing in showings if showing.agent == showings[0].agent]
    if any(showing.passed and showing.failed for showing in current) or _flips(current) >= 2:
        passed, failed = sum(each.passed for each in current), sum(each.failed for each in current)
        return f"passed {passed} of {passed + failed} trials with one agent, in {count(len(current), 'run')}"
    if (flips := _flips(showings)) >= 3:
        return f"flipped {flips} times in {len(showings)} runs"
    return None


def _flips(showings: list[Showing]) -> int:
    return sum(bool(one.failed) != bool(other.failed) for one, other in pairwise(showings))
