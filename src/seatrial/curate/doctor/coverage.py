"""What the suite leaves out: tools, tags, buckets, and a judge's calibration."""

import os
from collections import Counter
from collections.abc import Collection, Iterator

from seatrial.errors import Invalid, Refusal
from seatrial.judging import calibration
from seatrial.runner.model_access import judges_of
from seatrial.suite import variables
from seatrial.suite.health import USUAL_MIX, Bucket, Finding, Item
from seatrial.suite.model import Case, Suite, tools_named
from seatrial.suite.models import resolve
from seatrial.values import count, digest, percent


def tools(suite: Suite, cases: list[Case], called: Collection[str]) -> Iterator[Finding]:
    named = {name for case in cases for check in case.all_checks for name in tools_named(*check)}
    declared = dict.fromkeys([*suite.tools, *(name for case in suite.cases for name in case.tools)])
    detail = "no check names it, and no stored passing trial calls it"
    items = [Item(name, detail) for name in declared if name not in named and name not in called]
    advice = "Add a case that must call it, and one that must not, or remove the tool"
    yield Finding("tool", f"No case covers {count(len(items), 'tool')}", advice, items)


def tags(suite: Suite) -> Iterator[Finding]:
    """A clause on a tag that no case has at all is refused when the suite is read."""
    counted = {tag for case in suite.cases if case.counts for tag in case.tags}
    others = Counter(tag for case in suite.cases for tag in case.tags if tag not in counted)
    items = [Item(tag, f"{count(number, 'case')}, skipped or known to fail") for tag, number in others.items()]
    advice = "Bring one of those cases back, or add one with the tag"
    yield Finding("tag", f"No case that counts has {count(len(items), 'tag')}", advice, items)


def buckets(cases: list[Case]) -> dict[str, Bucket]:
    sizes = Counter(case.bucket for case in cases)
    return {
        name: Bucket(sizes[name], sizes[name] / max(len(cases), 1), USUAL_MIX.get(name)) for name in USUAL_MIX | sizes
    }


def mix(found: dict[str, Bucket]) -> Iterator[Finding]:
    items = [
        Item(name, f"{percent(bucket.share)} of the cases, where {percent(bucket.usual)} is usual")
        for name, bucket in found.items()
        if bucket.usual and bucket.share < bucket.usual / 2
    ]
    advice = (
        "Give each case its `bucket`. `seatrial draft` proposes more, and `seatrial promote` makes one of a failure"
    )
    yield Finding("buckets", f"The mix is thin in {count(len(items), 'bucket')}", advice, items)


def calibrations(suite: Suite, cases: list[Case]) -> Iterator[Finding]:
    """No key is needed, since no judge is asked."""
    try:
        models = {digest(judge): resolve(_filled(judge, suite)) for judge in judges_of(cases)}
    except Invalid as invalid:
        raise Refusal(f"{suite.source.place(['judge'])}: {invalid.message}") from None
    standings = calibration.standings(suite, models)
    items = [Item(found.judge, found.text) for found in standings if found.status != "calibrated"]
    advice = "Record your own verdicts with `seatrial label`, then run `seatrial calibrate`"
    yield Finding("calibration", f"No calibration vouches for {count(len(items), 'judge')}", advice, items)


def _filled(judge: dict[str, object], suite: Suite) -> dict[str, object]:
    """Its address is no part of what was calibrated."""
    return {
        key: variables.fill(value, suite.source, os.environ, required=key != "base_url") for key, value in judge.items()
    }
