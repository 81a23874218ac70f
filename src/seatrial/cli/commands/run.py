from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli import console, options
from seatrial.cli.reporting import Reports, with_reports

if TYPE_CHECKING:
    from seatrial.results import Run
    from seatrial.runner.spawning import Spare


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
@click.option("--changed", is_flag=True, help="Skip a suite that would pass `verify`.")
@click.option("--rollback", is_flag=True, help="If a full run is BLOCK, restore the bundle that last shipped.")
@click.option("--watch", is_flag=True, help="Run again whenever the suite or its bundle changes.")
@click.option("--shard", metavar="I/N", help="Run one of N parts of the cases, for `merge`.")
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@options.no_judge
@options.judge_all
@with_reports
def run(suites: tuple[str, ...], reports: Reports, resume: str | None, plan: bool, watch: bool, **choices: Any) -> int:
    """Run suites (evals/*.yaml), and say whether the agent may ship."""
    if resume and Path(resume).suffix:  # In `--resume evals/a.yaml`, what follows is a suite.
        suites, resume = (resume, *suites), "latest"
    reports.prepare(*suites)
    choices["resume"] = resume
    if watch:
        return _watch(suites, reports, plan, choices)
    if plan:
        from seatrial.cli.planning import show_plan

        return show_plan(suites, reports, choices)
    return reports.conclude(_run(suites, reports, choices))


def _run(suites: Sequence[str], reports: Reports, choices: dict[str, Any]) -> list[Run]:
    from seatrial.runner.spawning import Spare

    with closing(Spare()) as spare:  # It starts while we import the rest, which is half of a small run.
        return _run_with(spare, suites, reports, choices)


def _run_with(spare: Spare, suites: Sequence[str], reports: Reports, choices: dict[str, Any]) -> list[Run]:
    from seatrial import api
    from seatrial.cli.progress import Progress
    from seatrial.reports.lines import Span, line

    runs = []
    with closing(Progress()) as progress, closing(api.run_all(suites, progress, spare, **choices)) as results:
        for result in results:
            progress.close()
            if result.skipped:
                skip = line(Span("SKIPPED", "good"), f"  {result.title}: {result.skipped} in run {result.id}")
                console.show([skip], to_stderr=reports.take_stdout)
            else:
                reports.summarise(result)
            runs.append(result)
    return runs


def _watch(suites: Sequence[str], reports: Reports, plan: bool, choices: dict[str, Any]) -> int:
    from seatrial import api
    from seatrial.cli.releasing import keep_running

    for flag in ["plan"] * plan + [name for name in ("resume", "rollback") if choices[name]]:
        raise click.UsageError(f"--watch cannot go with --{flag}. Give one of them")

    def once(changed: Sequence[str]) -> list[Run]:
        reports.prepare(*changed)
        reports.conclude(runs := _run(changed, reports, choices))
        return runs

    asked = api.request_of(suites, choices).options  # type: ignore[arg-type]
    keep_running(suites or list(map(str, api.named_or_default(None))), asked, reports.destinations.values(), once)
