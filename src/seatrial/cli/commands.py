"""The commands. Each imports what it needs when it is called, so that `--help` is instant."""

import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.cli import console

if TYPE_CHECKING:
    from seatrial.results import Run

_json_option = click.option("--json", "json_to", metavar="PATH", help="Write a JSON report (- is stdout).")
_threshold_option = click.option(
    "--threshold", metavar="SHARE", help="Ship if this share of the cases pass, for a suite with no rule."
)
_no_judge_option = click.option("--no-judge", is_flag=True, help="Skip the judge's checks.")
_judge_all_option = click.option("--judge-all", is_flag=True, help="Judge even the trials that a code check failed.")


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="seatrial")
def seatrial() -> None:
    """May this change to your AI agent ship?

    Exit codes: 0 ship, 1 block, 2 invalid use or suite, 3 inconclusive, 4 a fault of seatrial's own,
    130 interrupted.
    """


@seatrial.command()
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
@click.option("--trials", type=int, help="Trials for every case.")
@_threshold_option
@click.option("--concurrency", type=int, help="Trials in flight.")
@click.option("--case", multiple=True, metavar="ID", help="Only this case (or glob). May be repeated.")
@click.option("--tag", multiple=True, help="Only cases with this tag. May be repeated.")
@click.option("--bucket", multiple=True, help="Only cases in this bucket. May be repeated.")
@click.option("--failed", is_flag=True, help="Only the cases that did not pass in the latest run.")
@click.option(
    "--resume", is_flag=False, flag_value="latest", metavar="[RUN]", help="Finish a run, and redo its errors."
)
@click.option("--stub", is_flag=True, help="Use no live model: answer from each case's stub or recording.")
@click.option("--record", is_flag=True, help="Save the model's answers for --stub.")
@_no_judge_option
@_judge_all_option
@_json_option
def run(suites: tuple[str, ...], json_to: str | None, resume: str | None, **options: Any) -> int:
    """Run suites (evals/*.yaml), and say whether the agent may ship."""
    from seatrial import api
    from seatrial.cli.progress import Progress

    if resume and Path(resume).suffix:  # In `--resume evals/a.yaml`, what follows is a suite.
        suites, resume = (resume, *suites), "latest"
    console.prepare(json_to, *suites)
    runs: list[Run] = []
    with (
        closing(Progress()) as progress,
        closing(api.run_all(suites, progress, resume=resume, **options)) as results,
    ):
        for result in results:
            progress.close()
            _summarise(result, json_to, first=not runs)
            runs.append(result)
    return _conclude(runs, json_to)


@seatrial.command()
@click.argument("suite")
@click.argument("run", default="latest")
@_threshold_option
@_no_judge_option
@_judge_all_option
@_json_option
def grade(suite: str, run: str, json_to: str | None, **options: Any) -> int:
    """Grade a stored run by today's suite, without calling the agent."""
    from seatrial import api

    console.prepare(json_to, suite)
    result = api.grade(suite, run, **options)
    _summarise(result, json_to)
    return _conclude([result], json_to)


@seatrial.command()
@click.argument("run", required=False)
@click.argument("case", required=False)
@_json_option
def show(run: str | None, case: str | None, json_to: str | None) -> None:
    """Show a run (the latest), or one case's trials in full."""
    from msgspec.structs import replace

    from seatrial import api
    from seatrial.reports.trials import case_in_full

    console.prepare(json_to)
    result, chosen = api.stored(run, case)
    if chosen is None:
        _summarise(result, json_to)
    elif json_to != console.STDOUT:
        console.show(case_in_full(result, chosen))
    _conclude([replace(result, cases=[chosen]) if chosen else result], json_to)


@seatrial.command()
@click.argument("suite", required=False)
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many to list.")
@_json_option
def runs(suite: str | None, limit: int, json_to: str | None) -> None:
    """List the stored runs, of all suites or of one (its name or its file)."""
    from seatrial import api
    from seatrial.reports import history
    from seatrial.values import encode

    console.prepare(json_to)
    records = api.history(suite, limit)
    if json_to:
        console.write_json(json_to, [encode(history.data(records)), b"\n"])
    if json_to != console.STDOUT:
        console.show(history.table(records))


@seatrial.command()
@click.option("--agent", metavar="FILE.py:FUNCTION", help="Your agent. Without it, one is looked for.")
def init(agent: str | None) -> None:
    """Write a starter suite, and a sample agent if there is none."""
    from seatrial.reports.lines import line
    from seatrial.starters.init import start_project

    console.show(map(line, start_project(agent)))


@seatrial.command()
def demo() -> int:
    """Watch a planted regression get caught. Needs no key and no network."""
    from seatrial import api
    from seatrial.reports.lines import BLANK, Span, line
    from seatrial.starters.demo import tour

    def narrate(texts: Iterable[str]) -> None:
        console.show([*(line(Span(text, "faint")) for text in texts), BLANK])

    def run_suite(path: Path) -> "Run":
        result = api.run(path)
        _summarise(result, None, next_step=False)
        console.show([BLANK])
        return result

    tour(narrate, run_suite)
    return 0


@seatrial.command()
def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    from seatrial.suite.spec import json_schema

    console.write_json(console.STDOUT, [json.dumps(json_schema(), indent=2).encode(), b"\n"])


def _summarise(run: "Run", json_to: str | None, *, first: bool = True, next_step: bool = True) -> None:
    from seatrial.reports.summary import summary

    console.show([*([] if first else [[]]), *summary(run, next_step)], to_stderr=json_to == console.STDOUT)


def _conclude(runs: list["Run"], json_to: str | None) -> int:
    from seatrial.results import EXIT_CODES, worst

    verdict = worst(run.verdict for run in runs)
    if json_to:
        from seatrial.reports.structured import report

        console.write_json(json_to, report(runs))
    if len(runs) > 1:
        from seatrial.reports.summary import overall

        console.show(overall(runs), to_stderr=json_to == console.STDOUT)
    return EXIT_CODES[verdict]
