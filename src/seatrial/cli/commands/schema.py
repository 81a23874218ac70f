import click

from seatrial.cli import console, reporting


@click.command()
def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    import json

    from seatrial.suite.spec import json_schema

    reporting.write_json(console.STDOUT, [json.dumps(json_schema(), indent=2).encode(), b"\n"])
