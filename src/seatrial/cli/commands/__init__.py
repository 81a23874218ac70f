"""One module for each command. Each imports what it needs when it is called, so that `--help` is instant."""

from importlib import import_module
from pathlib import Path

import click


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(path.stem.rstrip("_") for path in Path(__file__).parent.glob("[a-z]*.py"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        name = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="seatrial")
def seatrial() -> None:
    """May this change to your AI agent ship?

    Exit codes: 0 ship, 1 block, 2 invalid use or suite, 3 inconclusive, 4 a fault of seatrial's own,
    130 interrupted.
    """
