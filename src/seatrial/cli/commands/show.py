import click

from seatrial.cli import console
from seatrial.cli.reporting import Reports, with_reports


@click.command()
@click.argument("run", required=False)
@click.argument("case", required=False)
@with_reports
def show(run: str | None, case: str | None, reports: Reports) -> None:
    """Show a run (the latest), or one case's trials in full."""
    from msgspec.structs import replace

    from seatrial import api
    from seatrial.reports.trials import case_in_full

    reports.prepare()
    result, chosen = api.stored(run, case)
    if chosen is None:
        reports.summarise(result)
    elif not reports.take_stdout:
        console.show(case_in_full(result, chosen))
    reports.conclude([replace(result, cases=[chosen]) if chosen else result])
