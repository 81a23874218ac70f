import click

from seatrial.cli import console, options, reporting


@click.command()
@click.argument("before", metavar="A")
@click.argument("after", metavar="B", default="latest")
@options.json
def compare(before: str, after: str, json_to: str | None) -> None:
    """Show what got worse and better from run A (or a baseline file) to run B, and what was changed."""
    from seatrial.api import stored
    from seatrial.reports import structured
    from seatrial.reports.comparison import compared
    from seatrial.values import encode

    reporting.prepare(json_to, before)
    found = stored.compare(before, after)
    if json_to:
        reporting.write_json(json_to, [encode({"format": structured.FORMAT} | structured.comparison(found)), b"\n"])
    console.show(compared(found), to_stderr=json_to == console.STDOUT)
