import click

from seatrial.cli import console


@click.command()
@click.option("--agent", metavar="FILE:FUNCTION", help="Your agent. Without it, one is looked for.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Write a pipeline, and a suite if there is none.")
@click.option("--source", metavar="URL|PATH", help="Where the pipeline installs seatrial from (where you did).")
def init(agent: str | None, ci: str | None, source: str | None) -> None:
    """Write a starter suite for your agent, or a CI pipeline."""
    from seatrial.reports.lines import line
    from seatrial.starters.init import start_project
    from seatrial.starters.pipelines import start_pipeline

    if source and not ci:
        raise click.UsageError("--source is for a pipeline. Add --ci github or --ci gitlab")
    console.show(map(line, start_pipeline(ci, source, agent) if ci else start_project(agent)))
