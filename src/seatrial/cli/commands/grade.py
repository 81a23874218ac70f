from typing import Any

import click

from seatrial.cli import options
from seatrial.cli.commands.show import _is_file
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
    from seatrial import api

    if len(names) > 1 or any(map(_is_file, names)):
        reports.prepare(suite, *names)
        result = api.grade_files(suite, names, **choices)
    else:
        reports.prepare(suite)
        result = api.grade(suite, *names, **choices)
    reports.summarise(result)
    return reports.conclude([result])
