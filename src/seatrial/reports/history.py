"""The list of stored runs."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from seatrial.reports.lines import VERDICT_TONES, Line, Span, line
from seatrial.reports.structured import FORMAT, about
from seatrial.store.runs import RunRecord


def table(records: Sequence[RunRecord]) -> Iterator[Line]:
    if not records:
        yield line("No runs yet. Start one with `seatrial run`.")
    width = max((len(record.info.title) for record in records), default=0)
    for info, _, _, decision in records:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.started))
        verdict, cases = Span("unfinished".ljust(12), "faint"), ""
        if decision:
            verdict = Span(decision.verdict.upper().ljust(12), VERDICT_TONES[decision.verdict])
            verdict = Span("baseline".ljust(12), "faint") if info.is_baseline else verdict
            cases = f"  {decision.overall.counts.cases_passed}/{decision.overall.counts.cases} cases"
        notes = [
            info.commit and f"commit {info.commit[:7]}",
            info.mode == "stub" and "stub",
            info.filtered and "filtered",
            info.options.shard and "shard {}/{}".format(*info.options.shard),
            bool(info.merged_from) and "merged",
            info.post_hoc and "post hoc",
            info.graded_from and f"graded from {info.graded_from}",
        ]
        remarks = "".join(f" · {note}" for note in notes if note)
        title = f"  {when}  {info.title:<{width}}  "
        yield line(Span(info.id, "strong"), title, verdict, cases, Span(remarks, "faint"))


def data(records: Sequence[RunRecord]) -> dict[str, Any]:
    runs = [
        about(info, seconds)
        | {"verdict": decision and decision.verdict, "metrics": decision.overall.metrics if decision else {}}
        for info, _, seconds, decision in records
    ]
    return {"format": FORMAT, "runs": runs}
