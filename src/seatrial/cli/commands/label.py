import os
import shlex
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from seatrial.cli import console

if TYPE_CHECKING:
    from seatrial.judging.questions import Question

_YES_OR_NO = {
    **dict.fromkeys(("y", "yes", "p", "pass", "true", "1"), 1),
    **dict.fromkeys(("n", "no", "f", "fail", "false", "0"), 0),
}


class _Skipped(Exception):
    pass


@click.command()
@click.argument("suite", required=False)
@click.argument("run", required=False)
@click.option("--by", default="person", metavar="NAME", help="Who gives these labels.")
@click.option("--case", multiple=True, metavar="ID", help="Only this case (or glob). May be repeated.")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="Trials to offer.")
@click.option("--again", is_flag=True, help="Offer the trials that have a label, to change it.")
def label(suite: str | None, run: str | None, by: str, case: tuple[str, ...], limit: int, again: bool) -> None:
    """Give your own verdicts on stored trials, to measure the judge by."""
    from seatrial.curate import labels
    from seatrial.reports.calibration import revealing, to_label
    from seatrial.reports.lines import BLANK, line
    from seatrial.values import count

    loaded = labels.open_suite(suite)
    review = labels.Review(loaded, by)
    offers, added = review.offers(limit, run=run, cases=case, again=again), 0
    with suppress(EOFError):
        for number, offer in enumerate(offers, 1):
            heading = f"{number}/{len(offers)} · {offer.case.id} · run {offer.run}, trial {offer.trial}"
            console.show(to_label(heading, offer.transcript, offer.case.judge_context))
            with suppress(_Skipped):
                levels, note = [_level(question) for question in offer.questions], ""
                try:
                    note = console.ask("note (Enter for none)")
                finally:  # Leaving at this prompt does not lose the answers.
                    review.add(offer, levels, note)
                    added += 1
                console.show(revealing(offer.judged))
    path = os.path.relpath(labels.path_of(loaded))
    outcome = f"{count(added, 'label')} saved" if offers else "No stored trial is left to label"
    console.show([BLANK, line(f"{outcome}. {path} has {len(review.labels):,}.")])
    if review.labels and any(found.judges for found in loaded.cases):
        console.show([line(f"Next: {shlex.join(['seatrial', 'calibrate', str(loaded.path)])}")])


def _level(question: Question) -> int:
    from seatrial.reports.calibration import asking

    console.show(asking(question))
    top = len(question.levels) - 1
    keys, hint = ({str(n): n for n in range(top + 1)}, f"0-{top}") if question.rubric else (_YES_OR_NO, "y, n")
    while (typed := console.ask(f"{hint}, s to skip, q to quit").lower()) not in keys:
        if typed in ("q", "quit"):
            raise EOFError
        if typed in ("s", "skip"):
            raise _Skipped
    return keys[typed]
