import click

from seatrial.cli import console, options, reporting


@click.command()
@click.argument("suite", required=False)
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many to list.")
@options.json
def runs(suite: str | None, limit: int, json_to: str | None) -> None:
    """List the stored runs, of all suites or of one (its name or its file)."""
    from seatrial.api import stored
    from seatrial.reports import history
    from seatrial.values import encode

    reporting.prepare(json_to)
    records = stored.history(suite, limit)
    if json_to:
        reporting.write_json(json_to, [encode(history.data(records)), b"\n"])
    if json_to != console.STDOUT:
        console.show(history.table(records))
