from pathlib import Path

import click

from seatrial.cli import console, options, reporting
from seatrial.errors import Refusal


@click.command()
@click.argument("suite", required=False)
@click.option("--labels", "table", metavar="FILE", help="Measure a CSV with `human` and `judge` columns instead.")
@options.json
def calibrate(suite: str | None, table: str | None, json_to: str | None) -> int:
    """Measure a suite's judge against its labels.

    Exit codes: 0 at 85% agreement or more, 1 below that, 3 on too few labels.
    """
    from seatrial.curate import calibrate, labels
    from seatrial.judging.agreement import EXIT_CODES
    from seatrial.reports.calibration import report, summary

    if suite and table:
        raise Refusal("--labels measures a file on its own, and no suite's judge. Give a suite or --labels")
    reporting.prepare(json_to, *filter(None, [suite, table]))
    if table:
        findings = calibrate.of_table(Path(table))
    else:
        loaded = labels.open_suite(suite)
        reporting.prepare(json_to, str(labels.path_of(loaded)))
        findings = calibrate.of_suite(loaded)
    console.show(summary(findings), to_stderr=json_to == console.STDOUT)
    if json_to:
        reporting.write_json(json_to, report(findings))
    return EXIT_CODES[findings.status]
