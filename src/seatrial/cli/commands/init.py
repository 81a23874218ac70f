import click

from seatrial.cli import console


@click.command()
@click.option("--agent", metavar="FILE.py:FUNCTION", help="Your agent. Without it, one is looked for.")
def init(agent: str | None) -> None:
    """Write a starter suite, and a sample agent if there is none."""
    from seatrial.reports.lines import line
    from seatrial.starters.init import start_project

    console.show(map(line, start_project(agent)))
