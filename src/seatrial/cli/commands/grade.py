from typing import Any

import click

from seatrial.cli import options
from seatrial.cli.reporting import Reports, with_reports


@click.command()
@click.argument("suite")
@click.argument("names", nargs=-1, metavar="[RUN or FILE...]")
@options.threshold
@options.no_judge
@options.judge_all
@with_reports
def grade(suite: str, names: tuple[str, ...], reports: Reports, **choices: Any) -> int:
    """Grade a stored run (the latest), or message logs and traces, without calling the agent."""
    from seatrial.api import grading

    if len(names) > 1 or any(map(options.names_file, names)):
        reports.prepare(suite, *names)
        result = grading.grade_files(suite, names, **choices)
    else:
        reports.prepare(suite)
        result = grading.grade(suite, *names, **choices)
    reports.summarise(result)
    return reports.conclude([result])
