"""JSON values: making them from Python objects, and showing them in a line."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from os import PathLike, fspath
from typing import Any, TypeGuard

import msgspec

MAX_DEPTH = 100


class Spelled(float):
    """A number that remembers how it was typed, because `contains: 1.50` means the text `1.50`."""

    text: str

    def __new__(cls, text: str) -> Spelled:
        number = super().__new__(cls, text)
        number.text = text
        return number


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def as_typed(number: float) -> str:
    return number.text if isinstance(number, Spelled) else str(number)


def exact(number: float) -> Decimal:
    """The number as it is written, so that 0.1 is a tenth."""
    return Decimal(as_typed(number))


def _simplify(value: Any) -> Any:
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, str):
        return "".join(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, (int, float)):
        return float(value) if isinstance(value, float) else int(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


def _simplify_or_repr(value: Any) -> Any:
    try:
        return _simplify(value)
    except TypeError, ValueError:
        return repr(value)


encode: Callable[[Any], bytes] = msgspec.json.Encoder(enc_hook=_simplify, decimal_format="number").encode
decode: Callable[[bytes | str], Any] = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(enc_hook=_simplify, order="deterministic").encode
_encode_anything = msgspec.json.Encoder(enc_hook=_simplify_or_repr, decimal_format="number").encode


def plain(value: Any, *, lenient: bool = False) -> Any:
    """A deep copy as JSON would carry it. An object with no JSON form is a TypeError, or its repr if lenient."""
    if type(value) is str:
        return valid_text(value)
    if type(value) is dict and not value:
        return {}
    dump = _encode_anything if lenient else encode
    try:
        try:
            data = dump(value)
        except UnicodeEncodeError:
            hook = _simplify_or_repr if lenient else _simplify
            data = dump(map_text(msgspec.to_builtins(value, enc_hook=hook, builtin_types=[Decimal]), valid_text))
        copy = decode(data)
    except RecursionError:
        raise TypeError("the value contains itself, or is nested without end") from None
    if _is_too_deep(copy, data.count(b"[") + data.count(b"{")):
        raise TypeError(f"the value is nested more than {MAX_DEPTH} levels deep")
    return copy


def parsed(text: str, default: Any) -> Any:
    """The value that the text spells in JSON, or the default."""
    try:
        with suppress(ValueError):  # Several times quicker, but it refuses lone surrogates, which models do write.
            value = decode(text)
            return default if _is_too_deep(value, text.count("[") + text.count("{")) else value
        return plain(json.loads(text, parse_constant=int))  # int() refuses NaN, which is not JSON
    except ValueError, TypeError, RecursionError:
        return default


def _is_too_deep(value: Any, brackets: int) -> bool:
    return brackets > MAX_DEPTH and depth(value) > MAX_DEPTH


def valid_text(text: str) -> str:
    """The text with each lone surrogate spelled as an escape, so that it can be written anywhere."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {map_text(key, change): map_text(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_text(item, change) for item in value]
    return value


def children(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def depth(value: Any) -> int:
    levels, level = 0, [value]
    while level := [item for item in level if isinstance(item, (dict, list))]:
        levels += 1
        level = [child for item in level for child in children(item)]
    return levels


def texts(value: Any) -> Iterator[str]:
    """Each value inside as text, without the keys and the nulls."""
    if isinstance(value, (dict, list)):
        for child in children(value):
            yield from texts(child)
    elif value is not None:
        yield as_text(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def closed_object(properties: dict[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object, in the form that every provider's structured output accepts."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def brief(value: Any, limit: int = 100) -> str:
    """The value as one short line of JSON."""
    return clip(json.dumps(value[:limit] if isinstance(value, str) else value, ensure_ascii=False), limit)


def digest(value: Any, length: int = 32) -> str:
    """Of a JSON value, whatever the order of its keys."""
    from hashlib import sha256

    return sha256(_encode_sorted(value)).hexdigest()[:length]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def percent(share: float) -> str:
    """Rounded, but never to 0% or 100% unless it is that."""
    rounded = round(share * 100)
    if rounded in (0, 100) and share not in (0, 1):
        return "<1%" if rounded == 0 else ">99%"
    return f"{rounded}%"
