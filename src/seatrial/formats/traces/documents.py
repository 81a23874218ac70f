"""A file as the JSON values in it, one at a time, whether it is JSON, JSONL, an event stream or OTLP's protobuf."""

import gzip
import json
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BufferedIOBase, BufferedReader, FileIO
from pathlib import Path
from typing import Any

import msgspec

from seatrial.errors import Refusal
from seatrial.formats.replies import from_event_stream
from seatrial.formats.traces import otlp
from seatrial.values import MAX_DEPTH, decode, depth, plain

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # No JSON has these, and protobuf's field tags do.
_LARGEST = 256 << 20
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep, which is the limit"


def documents(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with the line on which it starts."""
    try:
        with BufferedReader(FileIO(path), 1 << 20) as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(otlp.GZIP) else raw
            head = file.peek(4096)[:4096]
            if head.startswith((b"\n", b"\0")) and _BINARY.search(head):
                for data in _frames(path, file) if head.startswith(b"\0") else [_rest(path, file)]:
                    yield 1, otlp.from_protobuf(data, logs="logs" in path.name.lower())
            elif head.removeprefix(BOM_UTF8).lstrip().startswith((b"data:", b"event:")):
                yield 1, from_event_stream(_rest(path, file))
            else:
                yield from _lines(path, file)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _rest(path: Path, file: BufferedIOBase) -> bytes:
    return _bounded(path, file.read(_LARGEST + 1))


def _bounded(path: Path, data: bytes) -> bytes:
    """A small gzip file may hold any amount."""
    if len(data) > _LARGEST:
        raise Refusal(f"{path}: one value in it is over {_LARGEST >> 20} MB, which is the limit. Write a record a line")
    return data


def _frames(path: Path, file: BufferedIOBase) -> Iterator[bytes]:
    """The Collector's file exporter puts each request's length before it."""
    while length := file.read(4):
        yield _bounded(path, file.read(min(int.from_bytes(length), _LARGEST + 1)))


def _lines(path: Path, file: BufferedIOBase) -> Iterator[tuple[int, Any]]:
    by_line = bool({".jsonl", ".ndjson"}.intersection(path.suffixes))
    for number, line in enumerate(iter(lambda: file.readline(_LARGEST + 1), b""), 1):
        line = _bounded(path, line).removeprefix(BOM_UTF8)  # On any line, as files get joined end to end.
        if not line or line.isspace():
            continue
        try:
            value = _decoded(path, line, number)
        except msgspec.DecodeError, UnicodeDecodeError:
            # Unless it opens a value that is spread over lines, the slower reader mends it or says what is wrong.
            spread = not by_line or line.strip() in (b"{", b"[")
            yield from _whole(path, line + _rest(path, file) if spread else line.rstrip(), number)
        else:
            by_line = True
            yield number, value


def _decoded(path: Path, data: bytes, line: int) -> Any:
    try:
        value = decode(data)
    except RecursionError:
        raise Refusal(f"{path}:{line}: {_TOO_DEEP}") from None
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH and depth(value) > MAX_DEPTH:
        raise Refusal(f"{path}:{line}: {_TOO_DEEP}")
    return value


def _whole(path: Path, data: bytes, first: int) -> Iterator[tuple[int, Any]]:
    """Python's own reader also takes values end to end, NaN and half a surrogate pair, all of which loggers write."""
    try:
        value = _decoded(path, data, first)
    except msgspec.DecodeError, UnicodeDecodeError:
        pass
    else:
        yield first, value
        return
    try:
        text = data.decode()
    except UnicodeDecodeError as error:
        raise Refusal(f"{path}:{first + data.count(10, 0, error.start)}: it is not UTF-8. Save it as that") from None
    line, position, start = first, 0, 0
    while (following := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, following), following
        try:
            value, position = json.JSONDecoder().raw_decode(text, start)
            value = plain(value)
        except json.JSONDecodeError as error:
            raise Refusal(
                f"{path}:{first + error.lineno - 1}: it is not JSON ({error.msg.removesuffix(' at')} at column "
                f"{error.colno}). Mend or remove that line"
            ) from None
        except RecursionError, TypeError:
            raise Refusal(f"{path}:{line}: {_TOO_DEEP}") from None
        except ValueError as error:
            raise Refusal(f"{path}:{line}: {error}") from None
        yield line, value
