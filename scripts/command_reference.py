"""Writes docs/commands.md from the commands themselves: `uv run python scripts/command_reference.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from seatrial.cli.commands import seatrial

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"


def reference() -> str:
    root = click.Context(seatrial, info_name="seatrial", **seatrial.context_settings)
    head = ["<!-- Written by scripts/command_reference.py. Edit the commands, not this page. -->", "# Commands"]
    return "\n\n".join([*head, *_section(root)]) + "\n"


def _section(context: click.Context) -> Iterator[str]:
    command = context.command
    if context.parent:
        yield f"## {context.command_path.removeprefix('seatrial ')}"
    yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
    yield inspect.cleandoc(command.help or "").replace("*", "\\*")
    options = [param.get_help_record(context) for param in command.params if isinstance(param, click.Option)]
    if rows := [f"| `{flags}` | {' '.join(text.split())} |" for flags, text in map(_escaped, filter(None, options))]:
        yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            yield from _section(click.Context(command.get_command(context, name), context, name))


def _escaped(cells: tuple[str, str]) -> list[str]:
    return [cell.replace("|", "\\|") for cell in cells]


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
