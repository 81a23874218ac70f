import click

from seatrial.cli import console


@click.command()
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
def verify(suites: tuple[str, ...]) -> int:
    """Exit 0 only if exactly this bundle, these cases and this rule have shipped in a full run."""
    from seatrial.api import named_or_default, shipping
    from seatrial.cli.releasing import show_verification
    from seatrial.reports.lines import line
    from seatrial.results import EXIT_CODES, worst

    sources = suites or named_or_default(None)
    results = [shipping.verify(source) for source in sources]
    for source, result in zip(sources, results, strict=True):
        show_verification(result, str(source))
    verdict = worst(result.verdict for result in results)
    if len(results) > 1:
        console.show([line(f"{sum(map(bool, results))} of {len(results)} suites are verified.")])
    return EXIT_CODES[verdict]
