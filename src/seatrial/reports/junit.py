"""JUnit XML. A case is a test, and so is the verdict, so that a consumer sees red exactly when a run is not SHIP."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from seatrial.reports import digest
from seatrial.reports.escapes import in_markup
from seatrial.reports.lines import printable, unstyled
from seatrial.reports.summary import summary
from seatrial.results import CaseResult, Run

_CASE_TAGS = {"pass": None, "fail": "failure", "error": "error"}
_VERDICT_TAGS = {"ship": None, "block": "failure", "inconclusive": "error"}


class _Test(NamedTuple):
    """`tag` is the child element that gives the result. A pass has none."""

    classname: str
    name: str
    seconds: float
    tag: str | None
    message: str
    details: list[str]


def report(runs: Sequence[Run]) -> Iterator[bytes]:
    return (f"{text}\n".encode() for text in _lines(runs))


def _lines(runs: Sequence[Run]) -> Iterator[str]:
    suites = [[_verdict(run), *(_case(run, case) for case in run.cases)] for run in runs]
    totals = _totals((test for tests in suites for test in tests), sum(run.seconds or 0 for run in runs))
    del totals["skipped"]  # The schema has none at the root.
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield f"<testsuites{_attributes(name='seatrial', **totals)}>"
    for run, tests in zip(runs, suites, strict=True):
        started = datetime.fromtimestamp(run.started, UTC).isoformat(timespec="seconds")
        yield f"<testsuite{_attributes(name=run.title, timestamp=started, **_totals(tests, run.seconds or 0))}>"
        yield "<properties>"
        about = [("run", run.id), ("verdict", run.verdict), ("mode", run.mode)]
        for name, value in (*about, *(("notice", notice) for notice in digest.notices(run))):
            yield f"<property{_attributes(name=name, value=value)}/>"
        yield "</properties>"
        yield from map(_element, tests)
        yield "</testsuite>"
    yield "</testsuites>"


def _verdict(run: Run) -> _Test:
    tag = _VERDICT_TAGS[run.verdict] or ("skipped" if run.skipped else None)
    message = f"not run: {run.skipped}" if tag == "skipped" else digest.verdict_line(run)
    return _Test(f"{run.title}.rule", f"verdict{digest.caveats(run)}", 0, tag, message, [*map(unstyled, summary(run))])


def _case(run: Run, case: CaseResult) -> _Test:
    if run.skipped:
        return _Test(run.title, case.id, 0, "skipped", f"not run: {run.skipped}", [])
    kind, text = digest.ruling(run, case)
    details = [text] * (kind == "pass" and case.known_failure is not None)
    if kind not in ("pass", "skipped"):
        details += [*digest.causes(case), f"why it matters: {case.why}" if case.why else ""]
    details.append(digest.ungraded(case))
    seconds = sum(mark.seconds or 0 for mark in case.marks)
    return _Test(run.title, case.id, seconds, _CASE_TAGS.get(kind, "skipped"), text, [*filter(None, details)])


def _totals(tests: Iterable[_Test], seconds: float) -> dict[str, str]:
    tags = Counter(test.tag for test in tests)
    counts = {"tests": tags.total(), "failures": tags["failure"], "errors": tags["error"], "skipped": tags["skipped"]}
    return {name: str(number) for name, number in counts.items()} | {"time": f"{seconds:.3f}"}


def _element(test: _Test) -> str:
    inside = in_markup("\n".join(map(printable, test.details)))
    if test.tag:
        inside = f"<{test.tag}{_attributes(message=test.message)}>{inside}</{test.tag}>"
    elif inside:
        inside = f"<system-out>{inside}</system-out>"
    attributes = _attributes(classname=test.classname, name=test.name, time=f"{test.seconds:.3f}")
    return f"<testcase{attributes}>{inside}</testcase>"


def _attributes(**values: str) -> str:
    return "".join([f' {name}="{in_markup(printable(value))}"' for name, value in values.items()])
