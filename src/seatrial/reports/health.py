"""What `doctor` found, for a terminal and as JSON."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict

from seatrial.reports.lines import BLANK, Line, Span, line
from seatrial.suite.health import Health
from seatrial.values import clip, count, encode, percent

FORMAT = 1

_MOST_SHOWN = 10


def summary(health: Health) -> Iterator[Line]:
    yield line(Span(health.suite, "strong"), f" · {count(health.cases, 'case')}")
    for finding in health.findings:
        yield BLANK
        yield line(Span("! ", "unsure"), Span(finding.message, "strong"))
        for item in finding.items[:_MOST_SHOWN]:
            yield line(f"    {item.name}  ", Span(clip(item.detail, 200), "faint"))
        if (rest := len(finding.items) - _MOST_SHOWN) > 0:
            yield line(Span(f"    and {rest:,} more, which --json lists", "faint"))
        yield line(f"  {finding.advice}.")
    yield BLANK
    yield from map(line, _faults(health))
    shares = [
        f"{name} {percent(bucket.share)}" + (f" (usual {percent(bucket.usual)})" if bucket.usual else "")
        for name, bucket in health.buckets.items()
    ]
    yield line("buckets: ", " · ".join(shares))
    yield line(Span(count(len(health.findings), "finding"), "unsure" if health.findings else "good"))


def _faults(health: Health) -> Iterator[str]:
    if health.share_caught is not None:
        catches = {kind.replace("_", " "): catch for kind, catch in health.faults.items() if catch.planted}
        each = " · ".join(f"{kind} {catch.caught:,}/{catch.planted:,}" for kind, catch in catches.items())
        yield f"planted faults caught: {percent(health.share_caught)} ({each})"
        if untested := sum(catch.untested for catch in catches.values()):
            yield f"  {untested:,} of the rest might be caught by a judge, or by a check on what the call really does"
    elif health.with_trials:
        yield "no fault was planted: the stored trials have no call, field or number"
    if without := health.cases - health.with_trials:
        yield f"no stored passing trial to plant faults in: {count(without, 'case')}. `seatrial run` stores some"


def report(suites: Sequence[Health]) -> Iterator[bytes]:
    listed = [{**asdict(health), "share_caught": health.share_caught} for health in suites]
    yield encode({"format": FORMAT, "suites": listed}) + b"\n"
