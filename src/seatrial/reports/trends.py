"""What a suite's runs say together: where it stands, how it has moved, and how steady one case is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from seatrial.reports.differences import differences
from seatrial.results import GRAVEST_FIRST
from seatrial.store.history import Appearance, Outcomes, Summary, Version
from seatrial.suite.model import Case
from seatrial.values import clip, decode, encode


class Steadiness(NamedTuple):
    """Over the real `runs` of a case's latest version. It is `flaky` in one that has both a pass and a failure."""

    runs: int
    passed: int
    trials: int
    flaky: int
    flips: int


def caveats(run: Summary) -> list[str]:
    """All that makes its verdict less than one on the whole suite and the live agent."""
    found = {
        "stub": run.stub,
        "filtered": run.filtered and not run.shard,
        f"shard {run.shard}": run.shard,
        "judge skipped": run.no_judge and not run.stub,
        "post hoc": run.post_hoc,
        f"graded from {run.graded_from}": run.graded_from,
    }
    return [caveat for caveat, applies in found.items() if applies]


def state(run: Summary) -> str:
    if run.verdict is None:
        return "running" if run.is_alive else "stopped"
    return "baseline" if run.is_baseline else run.verdict


def outcome(of: Outcomes) -> str:
    """Of a case in one run."""
    if of.failed or of.errors:
        return "fail" if of.failed else "error"
    return "skipped" if not of.planned else "pass" if of.passed == of.planned else "unrun"


def is_whole(run: Summary) -> bool:
    return run.verdict is not None and not run.is_baseline and not caveats(run)


def standing(runs: Sequence[Summary]) -> Summary:
    """The run that speaks for a suite, of these with the latest first. A part that ships does not hide a whole that
    blocks, nor one variant another.
    """
    if not (whole := list(filter(is_whole, runs))):
        return next((run for run in runs if not run.is_baseline), runs[0])
    together = [run for run in whole if run.started == whole[0].started]
    return min(together, key=lambda run: GRAVEST_FIRST.index(state(run)))


def series(runs: Sequence[Summary], variant: str | None) -> list[Summary]:
    """Those that measure the same thing, the oldest first."""
    return [run for run in reversed(runs) if is_whole(run) and run.variant == variant]


def changes(runs: Sequence[Summary]) -> dict[str, str]:
    """What is new in each run of a series that has a new bundle or model, by its id."""
    bundles = [run for run in runs if run.bundle]
    found = {now.id: ["the bundle changed"] for was, now in pairwise(bundles) if was.bundle != now.bundle}
    for was, now in pairwise(run for run in runs if run.models):
        if was.models != now.models:
            found.setdefault(now.id, []).append(f"the model changed to {clip(', '.join(now.models), 100)}")
    return {run: " and ".join(news) for run, news in found.items()}


def steadiness(appearances: Sequence[Appearance]) -> Steadiness:
    """An error says nothing about the agent, and a run that was graded again would count its trials twice."""
    real = [
        each
        for each in appearances
        if not (each.run.stub or each.run.graded_from) and each.outcomes.passed + each.outcomes.failed
    ]
    own = [each.outcomes for each in real if (each.hash, each.run.variant) == (real[0].hash, real[0].run.variant)]
    passed, failed = sum(each.passed for each in own), sum(each.failed for each in own)
    flips = sum(bool(was.failed) != bool(now.failed) for was, now in pairwise(own))
    return Steadiness(len(own), passed, passed + failed, sum(each.flaky for each in own), flips)


def edits(versions: Sequence[Version]) -> list[list[str]]:
    """What each version, the newest first, changed from the one before it."""
    return [list(differences(old, new)) for new, old in pairwise(written(each.case) for each in versions)] + [[]]


def written(case: Case) -> dict[str, Any]:
    """With its checks by name. One that `defaults` has too is there twice."""
    keys: dict[str, Any] = decode(encode(case))
    expect: dict[str, Any] = {}
    for check, value in keys.pop("checks"):
        expect[f"{check} (and)" if check in expect else check] = value
    return keys | {"expect": expect}
