"""Printing, in which no text of a user's or an agent's can act as a command."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from seatrial.errors import Refusal

if TYPE_CHECKING:
    from seatrial.reports.lines import Line

STDOUT = "-"

# How our own reports begin.
_REPORT_STARTS = (
    b'{"format":',
    b'<?xml version="1.0" encoding="UTF-8"?>\n<testsuites name="seatrial"',
    b"<!-- seatrial -->",
    b"<!doctype html>\n<!-- seatrial -->",
)

_STYLES: dict[str, dict[str, Any]] = {
    "strong": {"bold": True},
    "faint": {"dim": True},
    "good": {"fg": "green", "bold": True},
    "bad": {"fg": "red", "bold": True},
    "unsure": {"fg": "yellow", "bold": True},
}

# Stand-ins for our own symbols, where the console has no such character.
_ASCII = str.maketrans({"✓": "+", "✗": "x", "×": "x", "·": "|", "→": "->", "…": "...", "│": "|"})


def show(lines: Iterable["Line"], *, to_stderr: bool = False) -> None:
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


def tell(message: str) -> None:
    from seatrial.reports.lines import line

    show([line(message)], to_stderr=True)


def prepare(destination: str | None, *suites: str, flag: str = "--json") -> None:
    """Finds out now, rather than after the run, whether a report can be written."""
    remove_earlier(destination)
    if destination not in (None, STDOUT):
        with _writing(Path(destination)) as path:
            users_own = (".yaml", ".yml", ".py", *[".json"] * (flag != "--json"))
            if path.suffix in users_own or path.resolve() in [Path(suite).resolve() for suite in suites]:
                raise Refusal(f"cannot write the report to {path}, which looks like your own. Give {flag} a new path")
            path.parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path if path.exists() else path.parent, os.W_OK) or path.is_dir():
                raise Refusal(f"cannot write the report to {path}. Name a file that may be written")


def remove_earlier(destination: str | None) -> None:
    """So that an earlier report's SHIP cannot be taken for that of a run which gave no verdict."""
    if destination not in (None, STDOUT):
        with _writing(Path(destination)) as path:
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    if file.read(100).startswith(_REPORT_STARTS):
                        path.unlink()


def write_json(destination: str, chunks: Iterable[bytes]) -> None:
    if destination == STDOUT:  # The same text to a JSON reader, but no command to a CI runner.
        chunks = (chunk.replace(b"##[", b"#\\u0023[") for chunk in chunks)
    write(destination, chunks)


def write(destination: str, chunks: Iterable[bytes]) -> None:
    if destination == STDOUT:
        with _reader_may_leave(sys.stdout.fileno()), open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            stdout.writelines(chunks)
    else:
        with _writing(Path(destination)) as path, path.open("wb") as file:
            file.writelines(chunks)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    try:
        yield path
    except OSError as error:
        raise Refusal(f"cannot write the report to {path}: {error.strerror}") from None


@contextmanager
def _reader_may_leave(descriptor: int) -> Iterator[None]:
    """`seatrial run | head` must still exit with its verdict."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
