import os
from contextlib import closing

import click

from seatrial.cli import console, options
from seatrial.cli.reporting import Reports


@click.command()
@click.argument("suite", required=False)
@click.option("--from", "stored", metavar="RUN", help="Take the trials of a stored run, and call no agent.")
@click.option("--trials", type=int, help="Trials for every case (5, or the case's own if more).")
@options.concurrency
def baseline(suite: str | None, stored: str | None, trials: int | None, concurrency: int | None) -> None:
    """Run 5 trials a case and write the suite's baseline anew, failures and all."""
    from seatrial import api
    from seatrial.api.stored import write_baseline
    from seatrial.cli.progress import Progress
    from seatrial.reports.lines import line

    if stored and trials:
        raise click.UsageError("--from takes the trials that its run has. Drop --trials")
    for source in api.named_or_default(suite):
        run = stored
        if not run:
            with closing(Progress()) as progress:
                result = api.run_for_baseline(source, progress, trials=trials, concurrency=concurrency)
            Reports().summarise(result, next_step=False)
            run = result.id
        console.show([line(f"Wrote {os.path.relpath(write_baseline(source, run))}. Commit it.")])
