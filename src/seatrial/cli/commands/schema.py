lazy import json

import click

from seatrial.cli import console, reporting
lazy from seatrial.suite.spec import json_schema


@click.command()
def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    reporting.write_json(console.STDOUT, [json.dumps(json_schema(), indent=2).encode(), b"\n"])
