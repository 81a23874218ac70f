import click

from seatrial.cli import console, options, reporting


@click.command()
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@click.option("--strict", is_flag=True, help="Exit 1 if there is any finding.")
@options.json
def doctor(suites: tuple[str, ...], strict: bool, json_to: str | None) -> int:
    """Test the suite itself, with no agent or model call (default evals/*.yaml)."""
    from seatrial.curate.doctor import examine
    from seatrial.reports.health import report, summary
    from seatrial.suite.loader import default_suites

    reporting.prepare(json_to, *suites)
    found = [examine(source) for source in suites or default_suites()]
    for number, health in enumerate(found):
        console.show(console.spaced(number, summary(health)), to_stderr=json_to == console.STDOUT)
    if json_to:
        reporting.write_json(json_to, report(found))
    return int(strict and any(health.findings for health in found))
