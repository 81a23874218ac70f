import click

from seatrial.cli import console, options, reporting
from seatrial.cli.reporting import Reports, with_reports
from seatrial.errors import Refusal


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN or FILE...] [CASE]")
@with_reports
def show(names: tuple[str, ...], reports: Reports) -> None:
    """Show a run (the latest), one case's trials in full, or how a message log or a trace is read."""
    if names and options.names_file(names[0]):
        files, case = (names, None) if options.names_file(names[-1]) else (names[:-1], names[-1])
        _show_files(files, case, reports)
    elif len(names) > 2:
        raise click.UsageError("Name one run and one case at most.")
    else:
        _show_run(names, reports)


def _show_run(names: tuple[str, ...], reports: Reports) -> None:
    from msgspec.structs import replace

    from seatrial.api import stored
    from seatrial.reports.trials import case_in_full

    reports.prepare()
    result, chosen = stored.find(*names)
    if chosen is None:
        reports.summarise(result)
    elif not reports.take_stdout:
        console.show(case_in_full(result, chosen))
    reports.conclude([replace(result, cases=[chosen]) if chosen else result])


def _show_files(files: tuple[str, ...], case: str | None, reports: Reports) -> None:
    from seatrial.reports import recorded

    if others := reports.destinations.keys() - {"json"}:
        raise Refusal(f"--{min(others)} reports on a run. For a file, use --json")
    reports.prepare(*files)
    transcripts = recorded.chosen(files, case)
    if destination := reports.destinations.get("json"):
        reporting.write_json(destination, recorded.report(transcripts))
    else:
        for number, each in enumerate(transcripts):
            console.show(console.spaced(number, recorded.in_full(each)))
