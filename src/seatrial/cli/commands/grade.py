from typing import Any

import click

from seatrial.cli import options
from seatrial.cli.reporting import Reports, with_reports


@click.command()
@click.argument("suite")
@click.argument("run", default="latest")
@options.threshold
@options.no_judge
@options.judge_all
@with_reports
def grade(suite: str, run: str, reports: Reports, **choices: Any) -> int:
    """Grade a stored run by today's suite, without calling the agent."""
    from seatrial import api

    reports.prepare(suite)
    result = api.grade(suite, run, **choices)
    reports.summarise(result)
    return reports.conclude([result])
