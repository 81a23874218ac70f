"""Printing, in which no text of a user's or an agent's can act as a command."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from seatrial.reports.lines import Line

STDOUT = "-"

_STYLES: dict[str, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green", "bold": True},
    "bad": {"fg": "red", "bold": True},
    "unsure": {"fg": "yellow", "bold": True},
}

# Stand-ins for our own symbols, where the console has no such character.
_ASCII = str.maketrans({"✓": "+", "✗": "x", "×": "x", "·": "|", "→": "->", "…": "...", "│": "|"})


def show(lines: Iterable[Line], *, to_stderr: bool = False) -> None:
    from seatrial.reports.lines import printable

    stream = sys.stderr if to_stderr else sys.stdout
    coloured = stream.isatty() and not os.environ.get("NO_COLOR")

    def styled(text: str, tone: str) -> str:
        return click.style(text, **_STYLES[tone]) if coloured and text and tone in _STYLES else text

    text = "".join("".join(styled(printable(text), tone) for text, tone in line).rstrip() + "\n" for line in lines)
    if not stream.encoding.lower().startswith("utf"):
        text = text.translate(_ASCII)
    if os.environ.get("GITHUB_ACTIONS") and ("::" in text or "##[" in text):
        token = os.urandom(16).hex()  # The runner would take these for its own commands.
        text = f"::stop-commands::{token}\n{text}::{token}::\n"
    emit(text, to_stderr=to_stderr)


def emit(text: str, *, to_stderr: bool) -> None:
    """Prints text that is already safe, as it is."""
    stream = sys.stderr if to_stderr else sys.stdout
    with _reader_may_leave(stream.fileno()):
        stream.write(text)
        stream.flush()


def emit_bytes(chunks: Iterable[bytes]) -> None:
    with _reader_may_leave(sys.stdout.fileno()), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
        stdout.writelines(chunks)


def spaced(number: int, lines: Iterable[Line]) -> list[Line]:
    """One of several blocks, which has a blank line above it unless it is the first."""
    return [[], *lines] if number else [*lines]


def ask(prompt: str) -> str:
    """One typed line. Raises EOFError where none comes."""
    click.echo(f"  {prompt}> ", nl=False)
    typed = sys.stdin.buffer.readline().decode(sys.stdin.encoding, "backslashreplace")
    if not (typed and sys.stdin.isatty()):
        click.echo()  # No key was pressed that would have ended the line.
    if not typed:
        raise EOFError
    return typed.strip()


def tell(message: str) -> None:
    from seatrial.reports.lines import line

    show([line(message)], to_stderr=True)


@contextmanager
def _reader_may_leave(descriptor: int) -> Iterator[None]:
    """`seatrial run | head` must still exit with its verdict."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
