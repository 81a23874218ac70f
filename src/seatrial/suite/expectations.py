"""The shapes of the values under `expect`. None of them accepts a check that could not fail."""

from pathlib import PurePosixPath
from typing import Any

from seatrial.errors import Invalid, Refusal
from seatrial.patterns.schemas import validator
from seatrial.patterns.syntax import read_number_pattern, read_pattern
from seatrial.results import OUR_RESULTS
from seatrial.suite.documents import SUFFIXES, Document
from seatrial.suite.shapes import ANY_TEXT, REFERENCE, TEXT, Context, Shape, many, mapping, read_key, shape, unexpected

_TEXTS = many(TEXT)
_WORKSHEET = mapping(REFERENCE, "{row: file.py:function}")
_CALL_SCHEMA = {"type": ["string", "object"], "minProperties": 1, "maxProperties": 1}

# JSON Schema ignores the keys that it does not know, so any output fits `{amount: number}`.
_SCHEMA_DEMANDS = frozenset(
    """$ref $dynamicRef $recursiveRef type enum const format pattern allOf anyOf oneOf not if
    properties patternProperties additionalProperties unevaluatedProperties propertyNames required
    dependencies dependentRequired dependentSchemas minProperties maxProperties
    items prefixItems unevaluatedItems contains uniqueItems minItems maxItems minLength maxLength
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf""".split()  # noqa: SIM905
)

COUNT = Shape(lambda value, _: read_number_pattern(value), {"type": ["integer", "object"]})


@shape()
def PATTERN(value: Any, _: Context) -> Any:
    if value is None or value == {}:
        raise Invalid("the pattern is empty, so it checks nothing. To mean just that value, wrap it in `$exact`")
    return read_pattern(value)


@shape(type=["object", "null"])
def ARGUMENTS(value: Any, _: Context) -> Any:
    """A pattern on a call's arguments, or None for any arguments."""
    if value is not None and not isinstance(value, dict):
        raise unexpected(value, "a pattern on the arguments, such as `{amount: 800}`")
    return read_pattern(value)


@shape(**_CALL_SCHEMA)
def CALL(value: Any, context: Context) -> tuple[str, Any]:
    if not isinstance(value, dict):
        name = TEXT.read(value, context)
        if "," in name or "(" in name:
            raise unexpected(value, "one tool's name. Write several as `[a, b]`, and arguments as `{a: {id: 1}}`")
        return name, None
    if len(value) != 1:
        raise unexpected(value, "a tool's name, or `{name: pattern}`. Give each call its own list item")
    [(name, arguments)] = value.items()
    return name, read_key(name, ARGUMENTS, arguments, context)


_PAIR = many(CALL)


@shape(type="array", items=_CALL_SCHEMA, minItems=2, maxItems=2)
def _ORDERED_PAIR(value: Any, context: Context) -> Any:
    if not isinstance(value, list) or len(value) != 2:
        raise unexpected(value, "a pair of calls, such as `[look_up, refund]`")
    return _PAIR.read(value, context)


_PAIRS = many(_ORDERED_PAIR)


@shape(**_PAIRS.schema)
def BEFORE(value: Any, context: Context) -> Any:
    alone = isinstance(value, list) and value and not any(isinstance(item, list) for item in value)
    return _PAIRS.read([value] if alone else value, context)


@shape(anyOf=[{"const": True}, _TEXTS.schema])
def UNCHANGED(value: Any, context: Context) -> Any:
    if value is False:
        raise Invalid("`unchanged: false` checks nothing. Use `state` to say what must change")
    return value if value is True else _TEXTS.read(value, context)


@shape(type=["object", "string"])
def JSON_SCHEMA(value: Any, context: Context) -> Any:
    """Inline or in a file. A file is read now, so that the case's hash covers it."""
    if isinstance(value, str) and value.lower().endswith(SUFFIXES):
        try:
            value = Document.open(context.suite.folder / context.path(value)).parse()
        except Refusal as refusal:
            raise Invalid(str(refusal)) from None
    if not isinstance(value, dict) or not value:
        raise unexpected(value, "a JSON Schema, or the path of a file that holds one")
    if _SCHEMA_DEMANDS.isdisjoint(value):
        advice = "Write it like `{type: object, required: [id], properties: {id: {type: string}}}`"
        raise Invalid(f"JSON Schema demands nothing by any of these keys, so it checks nothing. {advice}")
    validator(value)
    return value


@shape(**JSON_SCHEMA.schema)
def SCHEMA_OR_MODEL(value: Any, context: Context) -> Any:
    is_model = isinstance(value, str) and ":" in value and not value.lower().endswith(SUFFIXES)
    return (REFERENCE if is_model else JSON_SCHEMA).read(value, context)


_WORDS = many(ANY_TEXT)


@shape(**_WORDS.schema)
def ARGV(value: Any, context: Context) -> Any:
    if isinstance(value, str) and len(value.split()) > 1:
        raise unexpected(value, f"a list, since no shell splits it: `[{', '.join(value.split())}]`")
    listed = value if isinstance(value, list) else [value]
    # `true` and `false` are programs too.
    argv = _WORDS.read([str(word).lower() if isinstance(word, bool) else word for word in listed], context)
    if not argv[0] or any("\0" in word for word in argv):
        raise unexpected(value, "a program and its arguments, with no NUL in them")
    return argv


def refuse_escape(name: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts or "\0" in name:
        raise Invalid(f"`{name}` is not a file inside the working folder. Write it like `src/main.py`", name)


_FILE_PATTERNS = mapping(PATTERN, "{notes.txt: {$contains: done}}")


@shape(**_FILE_PATTERNS.schema)
def FILES(value: Any, context: Context) -> Any:
    patterns = _FILE_PATTERNS.read(value, context)
    for name in patterns:
        refuse_escape(name)
    return patterns


_REFERENCES = many(REFERENCE)


@shape(anyOf=[_REFERENCES.schema, _WORKSHEET.schema])
def PYTHON(value: Any, context: Context) -> list[tuple[str, str]]:
    """Each function, with the name that its result goes by."""
    if not isinstance(value, dict):
        return [("python", reference) for reference in _REFERENCES.read(value, context)]
    for row in value.keys() & OUR_RESULTS:
        raise Invalid(f"`{row}` names a stage of the trial. Give this row another name", row)
    return list(_WORKSHEET.read(value, context).items())
