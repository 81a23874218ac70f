from contextlib import closing
from pathlib import Path
from typing import Any

import click

from seatrial.cli import options
from seatrial.cli.reporting import Reports, with_reports


@click.command()
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
@click.option("--trials", type=int, help="Trials for every case.")
@options.threshold
@options.concurrency
@click.option("--case", multiple=True, metavar="ID", help="Only this case (or glob). May be repeated.")
@click.option("--tag", multiple=True, help="Only cases with this tag. May be repeated.")
@click.option("--bucket", multiple=True, help="Only cases in this bucket. May be repeated.")
@click.option("--failed", is_flag=True, help="Only the cases that did not pass in the latest run.")
@click.option(
    "--resume", is_flag=False, flag_value="latest", metavar="[RUN]", help="Finish a run, and redo its errors."
)
@click.option("--stub", is_flag=True, help="Use no live model: answer from each case's stub or recording.")
@click.option("--record", is_flag=True, help="Save the model's answers for --stub.")
@click.option("--baseline", metavar="RUN", help="Compare with this stored run, in place of the suite's baseline.")
@click.option("--against", metavar="REF", help="Compare with the agent at this git revision, run side by side.")
@click.option("--stop-early", is_flag=True, help="End the run once its verdict cannot change.")
@click.option("--plan", is_flag=True, help="Call no agent: say what the run would cost, and what its rule can detect.")
@click.option("--shard", metavar="I/N", help="Run one of N parts of the cases, for `merge`.")
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@options.no_judge
@options.judge_all
@with_reports
def run(suites: tuple[str, ...], reports: Reports, resume: str | None, plan: bool, **choices: Any) -> int:
    """Run suites (evals/*.yaml), and say whether the agent may ship."""
    from seatrial import api
    from seatrial.cli.progress import Progress

    if resume and Path(resume).suffix:  # In `--resume evals/a.yaml`, what follows is a suite.
        suites, resume = (resume, *suites), "latest"
    reports.prepare(*suites)
    if plan:
        from seatrial.cli.planning import show_plan

        return show_plan(api.request_of(suites, {"resume": resume, **choices}), reports)  # type: ignore[typeddict-item]
    runs = []
    with (
        closing(Progress()) as progress,
        closing(api.run_all(suites, progress, resume=resume, **choices)) as results,
    ):
        for result in results:
            progress.close()
            reports.summarise(result)
            runs.append(result)
    return reports.conclude(runs)
