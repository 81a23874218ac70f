from collections.abc import Iterable
from pathlib import Path

import click

from seatrial.cli import console
from seatrial.cli.reporting import Reports
lazy from seatrial import api
lazy from seatrial.reports.lines import BLANK, Span, line
lazy from seatrial.results import Run
lazy from seatrial.starters.demo import tour


@click.command()
def demo() -> None:
    """Watch a planted regression get caught. Needs no key and no network."""

    def narrate(texts: Iterable[str]) -> None:
        console.show([*(line(Span(text, "faint")) for text in texts), BLANK])

    def run_suite(path: Path) -> Run:
        result = api.run(path)
        Reports().summarise(result, next_step=False)
        console.show([BLANK])
        return result

    tour(narrate, run_suite)
