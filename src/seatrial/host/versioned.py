"""JSON files that are kept beside a suite, in git. Each has a `format`."""

from pathlib import Path
from typing import Any

import msgspec

from seatrial.errors import Refusal
from seatrial.values import encode


class _Versioned(msgspec.Struct):
    format: int


def parse[T](text: str, kind: type[T], newest: int, where: object, mend: str) -> T:
    try:
        if (found := msgspec.json.decode(text, type=_Versioned).format) > newest:
            raise Refusal(f"{where} has format {found}, and this seatrial reads up to {newest}. Upgrade seatrial")
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Refusal(f"{where} cannot be read: {error}. {mend}") from None


def read[T](path: Path, kind: type[T], newest: int, mend: str) -> T:
    try:
        return parse(path.read_text(encoding="utf-8-sig"), kind, newest, path, mend)
    except (OSError, UnicodeDecodeError) as error:
        raise Refusal(f"{path} cannot be read: {error}. {mend}") from None


def write(path: Path, value: Any) -> None:
    replace(path, msgspec.json.format(encode(value), indent=1) + b"\n")


def replace(path: Path, data: bytes) -> None:
    """Whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(exist_ok=True)
        partial.write_bytes(data)
        partial.replace(path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
