from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from seatrial.cli import console
from seatrial.cli.reporting import Reports

if TYPE_CHECKING:
    from seatrial.results import Run


@click.command()
def demo() -> None:
    """Watch a planted regression get caught. Needs no key and no network."""
    from seatrial import api
    from seatrial.reports.lines import BLANK, Span, line
    from seatrial.starters.demo import tour

    def narrate(texts: Iterable[str]) -> None:
        console.show([*(line(Span(text, "faint")) for text in texts), BLANK])

    def run_suite(path: Path) -> Run:
        result = api.run(path)
        Reports().summarise(result, next_step=False)
        console.show([BLANK])
        return result

    tour(narrate, run_suite)
