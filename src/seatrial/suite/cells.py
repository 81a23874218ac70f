"""Rows of a spreadsheet or a query as cases. The JSON Schema of a column's key says how its cells are read."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.errors import Invalid, Refusal, suggestion
from seatrial.suite import spec
from seatrial.suite.documents import Document, scalar
from seatrial.suite.health import USUAL_MIX
from seatrial.values import MAX_DEPTH, brief

Schema = dict[str, Any]
Keys = tuple[str | int, ...]

# Lists of names, in none of which a separator could be part of an item.
_NAMES = ("tags", "fields", "unchanged", "calls", "calls_in_order", "only_calls", "never_calls", "model_faults")
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
_REASONS = (("skip",), ("known_failure",))
_NO = ("false", "no", "n", "0", "-", "na", "n/a")
_SEPARATOR = re.compile(r"[,;|\n]")
_DECIMAL_COMMA = re.compile(r"-?\d+,\d\d?|-?0,\d+")
_BARE_ITEM = re.compile(r"\[[^,\"']+\]")


class Column(NamedTuple):
    title: str
    keys: Keys
    read: Callable[[str], Any]


class _Part(dict[str | int, Any]):
    """What several columns fill, as against a mapping that one cell holds."""


def columns_of(titles: Sequence[str]) -> list[Column]:
    columns: dict[Keys, Column] = {}
    for title in titles:
        keys, schema = _follow(title)
        if keys in columns:
            advice = f"Remove one, or for a list number them `{title}.1` and `{title}.2`"
            raise Invalid(f"two columns are named `{title}`. {advice}")
        columns[keys] = Column(title, keys, _reader(keys, schema))
    return list(columns.values())


def case_of(columns: Sequence[Column], cells: Sequence[Any]) -> Any:
    """A database's cell may already be a number or JSON."""
    case = _Part()
    for (title, keys, read), cell in zip(columns, cells, strict=True):
        if cell is None or (isinstance(cell, str) and not cell.strip()):
            continue
        if keys in _REASONS and str(cell).strip().casefold() in _NO:
            continue  # Taken for a reason, it would drop the very cases that were meant to count.
        part: Any = case
        for key in keys[:-1]:
            part = part.setdefault(key, _Part()) if isinstance(part, _Part) else None
        if not isinstance(part, _Part) or keys[-1] in part:
            raise Invalid(f"`{title}` and another column both fill one key. Leave one of the two cells empty")
        try:
            part[keys[-1]] = read(cell) if isinstance(cell, str) else cell
        except Invalid as invalid:
            raise Invalid(f"in `{title}`: {invalid.message}") from None
    return _assembled(case)


def _assembled(part: Any) -> Any:
    if not isinstance(part, _Part):
        return part
    if part and all(isinstance(key, int) for key in part):
        return [_assembled(part[number]) for number in sorted(part)]
    if any(isinstance(key, int) for key in part):
        raise Invalid("a list has both numbered and unnumbered columns. Number them all")
    return {key: _assembled(value) for key, value in part.items()}


def _options(schema: Schema) -> list[Schema]:
    return [inner for option in schema["anyOf"] for inner in _options(option)] if "anyOf" in schema else [schema]


def _follow(title: str) -> tuple[Keys, Schema]:
    """Our own keys may be in any letter case. Those that the user names stay as typed."""
    keys: list[str | int] = []
    schema, words = spec.CASE.schema, [word.strip() for word in title.split(".")]
    if len(words) > MAX_DEPTH or not all(words):
        raise Invalid(f"{brief(title)} cannot name a column. Write it like `expect.contains`")
    while words:
        word, options = words.pop(0), _options(schema)
        ours = re.sub(r"[ -]", "_", word.casefold())
        known = {key: inner for option in options for key, inner in option.get("properties", {}).items()}
        items = [option["items"] for option in options if "items" in option]
        if items and word.isdecimal():
            keys.append(int(word))
            schema = items[0]
        elif ours in known:
            keys.append(ours)
            schema = known[ours]
        elif keys in (["expect", "files"], ["given", "files"]):
            return (*keys, ".".join([word, *words])), {}
        elif not keys and not words and ours in _REMARKS:
            return ("meta", ours), {}
        elif known:
            hint = f"Did you mean `expect.{ours}`?" if not keys and ours in spec.Expect.__annotations__ else ""
            advice = f"{hint or suggestion(ours, known)} For data of your own, name it `meta.{word}`"
            raise Invalid(f"unknown column `{title}`. {advice}")
        else:
            keys.append(word)
            schema = next((inner for option in options if (inner := option.get("additionalProperties"))), {})
    return tuple(keys), schema


def _reader(keys: Keys, schema: Schema) -> Callable[[str], Any]:
    named = [option.get("type", []) for option in _options(schema)]
    types = {kind for kinds in named for kind in ([kinds] if isinstance(kinds, str) else kinds)}
    if keys[-2:] == ("expect", "output"):
        return _whole_output
    if keys[-1] in ("$regex", "$contains", "judge_context") or (keys[:2] == ("given", "files") and len(keys) > 2):
        return str
    if not types:
        return _data if "expect" in keys or keys[:2] == ("given", "state") else str
    if "array" in types and keys[-1] in _NAMES:
        return _names
    if types & {"integer", "number"} and "string" not in types:
        return _number
    if "object" in types or "string" not in types:
        return _data
    own: dict[str | int, Callable[[str], Any]] = {
        "id": str.strip,
        "bucket": _bucket,
        "max_cost": _number,
        "never_contains": _forbidden_phrases,
    }
    return own.get(keys[-1], _phrases if "array" in types else str)


def _bucket(cell: str) -> str:
    """A spreadsheet may capitalise it, and a clause on `adversarial` would then pass over the case."""
    return usual if (usual := cell.strip().casefold()) in USUAL_MIX else cell.strip()


def _data(cell: str) -> Any:
    """As YAML would read it on one line."""
    text = cell.strip()
    if text[0] + text[-1] not in ("[]", "{}", '""') and not text.startswith(('["', '{"')):
        return cell if isinstance(value := scalar(text), str) else value
    try:
        return Document("", Path(), text).parse()
    except Refusal:
        advice = 'Write a list like ["a", "b"], a mapping like {"a": 1}, and text in double quotes'
        raise Invalid(f"{brief(text, 60)} cannot be read. {advice}") from None


def _whole_output(cell: str) -> Any:
    """A cell cannot tell the number 42 from the text that an agent answers with."""
    value = _data(cell)
    return value if isinstance(value, (str, list, dict)) else {"$one_of": [value, cell.strip()]}


def _number(cell: str) -> Any:
    return _data(cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell.strip()) else cell)


def _names(cell: str) -> Any:
    if cell.lstrip()[0] in "[{":
        return _data(cell) if cell.rstrip()[-1] in "]}" else _data(f"[{cell}]")
    if isinstance(value := scalar(cell.strip()), bool):
        return value
    return [scalar(name) for part in _SEPARATOR.split(cell) if (name := part.strip())]


def _phrases(cell: str) -> Any:
    text = cell.strip()
    if _BARE_ITEM.fullmatch(text):
        raise Invalid(f'{text} may be a list or text. Write ["{text[1:-1]}"] for the one, or ["{text}"] for the other')
    return _data(text) if text[0] + text[-1] == "[]" or text.startswith('["') else cell


def _forbidden_phrases(cell: str) -> Any:
    """Several lines taken as one phrase would never be found."""
    value = _phrases(cell)
    return [line.strip() for line in cell.splitlines() if line.strip()] if isinstance(value, str) else value
