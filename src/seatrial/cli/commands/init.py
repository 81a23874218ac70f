import click

from seatrial.cli import console


@click.command()
@click.option("--agent", metavar="FILE:FUNCTION", help="Your agent. Without it, one is looked for.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Write a pipeline, and a suite if there is none.")
@click.option("--source", metavar="URL|PATH", help="Where the pipeline installs seatrial from (where you did).")
@click.option("--template", type=click.Choice(["triage", "extraction"]), help="Write this full example instead.")
def init(agent: str | None, template: str | None, ci: str | None, source: str | None) -> None:
    """Write a starter suite for your agent, or a CI pipeline."""
    from seatrial.reports.lines import line
    from seatrial.starters.examples import start_example
    from seatrial.starters.init import start_project
    from seatrial.starters.pipelines import start_pipeline

    if source and not ci:
        raise click.UsageError("--source is for a pipeline. Add --ci github or --ci gitlab")
    if template and agent:
        raise click.UsageError("a template brings its own agent. Drop --agent, and name yours in the suite afterwards")
    if template:
        console.show(map(line, start_example(template)))
    if ci or not template:
        console.show(map(line, start_pipeline(ci, source, agent) if ci else start_project(agent)))
