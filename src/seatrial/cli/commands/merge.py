import click

from seatrial.cli.reporting import Reports, with_reports


@click.command()
@click.argument("shards", metavar="[RUN or STORE]...", nargs=-1)
@with_reports
def merge(shards: tuple[str, ...], reports: Reports) -> int:
    """Join the shards of a run, and give the verdict on the whole."""
    from seatrial.api import stored

    reports.prepare(*shards)
    runs = stored.merge(shards)
    for run in runs:
        reports.summarise(run)
    return reports.conclude(runs)
