"""The shapes that a suite's values take. Each both reads a value and describes it as JSON Schema."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_type_hints

from seatrial.errors import Invalid, suggestion
from seatrial.suite.documents import Document
from seatrial.suite.model import Mention
from seatrial.values import as_typed, brief, is_number


class Context(NamedTuple):
    """The file being read, the suite's own file, and the Python references met so far."""

    document: Document
    suite: Document
    references: dict[str, Mention]
    remembered: dict[str, Any]

    def once(self, key: str, find: Callable[[], Any]) -> Any:
        """For what many cases name, and is slow to look up."""
        if key not in self.remembered:
            self.remembered[key] = find()
        return self.remembered[key]

    def path(self, typed: str) -> str:
        """A path as seen from the suite's folder. A file of cases may also mean one beside itself."""
        beside = self.document.folder / typed
        if self.document.folder == self.suite.folder or not os.path.exists(beside):  # noqa: PTH110 (never raises)
            return typed
        return os.path.relpath(beside, self.suite.folder)


Read = Callable[[Any, Context], Any]


class Shape:
    def __init__(self, read: Read, schema: Mapping[str, Any]) -> None:
        self.read = read
        self.schema = dict(schema)


def shape(**schema: Any) -> Callable[[Read], Shape]:
    return lambda read: Shape(read, schema)


def unexpected(value: Any, expected: str) -> Invalid:
    return Invalid(f"found {'nothing' if value is None else brief(value, 60)}, expected {expected}")


ANYTHING = Shape(lambda value, _: value, {})


@shape(type=["string", "number"])
def ANY_TEXT(value: Any, _: Context) -> str:
    if isinstance(value, str):
        return value
    if is_number(value):
        return as_typed(value)
    raise unexpected(value, "text. If that is the text, put it in quotes")


@shape(type=["string", "number"], minLength=1)
def TEXT(value: Any, context: Context) -> str:
    text: str = value if type(value) is str else ANY_TEXT.read(value, context)
    if not text.strip():
        raise Invalid("the text is empty. Write something, or remove it")
    return text


@shape(**TEXT.schema)
def REASON(value: Any, context: Context) -> Any:
    if isinstance(value, bool):
        raise unexpected(value, "the reason, as text. Write it, or remove the key")
    return TEXT.read(value, context)


@shape(type="boolean")
def FLAG(value: Any, _: Context) -> bool:
    if not isinstance(value, bool):
        raise unexpected(value, "`true` or `false`")
    return value


@shape(type="number", exclusiveMinimum=0)
def SECONDS(value: Any, _: Context) -> float:
    if not is_number(value) or not 0 < value < 1e9:
        raise unexpected(value, "a number of seconds above 0")
    return float(value)


def whole(least: int, most: int = 10**15) -> Shape:
    bounds = f"of {least} or more" if most == 10**15 else f"from {least} to {most:,}"

    def read(value: Any, _: Context) -> int:
        if not is_number(value) or value != int(value) or not least <= value <= most:
            raise unexpected(value, f"a whole number {bounds}")
        return int(value)

    return Shape(read, {"type": "integer", "minimum": least, "maximum": most})


def choice(*words: str) -> Shape:
    def read(value: Any, _: Context) -> Any:
        if value not in words:
            raise Invalid(f"found {brief(value)}. {suggestion(str(value), words)}")
        return value

    return Shape(read, {"enum": list(words)})


def many(item: Shape, *, may_be_empty: bool = False) -> Shape:
    """A list, whose one item may stand alone."""

    def read(value: Any, context: Context) -> list[Any]:
        if not isinstance(value, list):
            return [item.read(value, context)]
        if not value and not may_be_empty:
            raise Invalid("the list is empty, so it does nothing. List at least one item, or remove it")
        items: list[Any] = []
        try:
            for entry in value:
                items.append(item.read(entry, context))
        except Invalid as invalid:
            raise invalid.under(len(items)) from None
        return items

    listed = {"type": "array", "items": item.schema, "minItems": 0 if may_be_empty else 1}
    return Shape(read, {"anyOf": [listed, item.schema]})


def read_key(key: str, item: Shape, value: Any, context: Context) -> Any:
    try:
        return item.read(value, context)
    except Invalid as invalid:
        raise invalid.under(key) from None


def mapping(item: Shape, example: str, *, may_be_empty: bool = False) -> Shape:
    """Names of the user's choice, each with a value."""

    def read(value: Any, context: Context) -> dict[str, Any]:
        if not isinstance(value, dict) or not (value or may_be_empty):
            raise unexpected(value, f"a mapping such as `{example}`")
        return {key: read_key(key, item, entry, context) for key, entry in value.items()}

    return Shape(read, {"type": "object", "additionalProperties": item.schema})


_VARIABLES = mapping(ANY_TEXT, "{MODEL: small}", may_be_empty=True)


@shape(**_VARIABLES.schema)
def ENVIRONMENT(value: Any, context: Context) -> dict[str, str]:
    variables: dict[str, str] = _VARIABLES.read(value, context)
    for name, text in variables.items():
        if not name or "=" in name:
            raise Invalid(f"{brief(name)} cannot name a variable. Write it like `NAME: value`", name)
        if "\0" in name + text:
            raise Invalid("a variable cannot hold a NUL character. Remove it", name)
    return variables


def record(kind: Any, where: str, *, required: tuple[str, ...] = ()) -> Shape:
    """A TypedDict whose fields are `Annotated[type, shape, description]`."""
    notes = {key: hint.__metadata__ for key, hint in get_type_hints(kind, include_extras=True).items()}
    readers: dict[str, Read] = {key: note[0].read for key, note in notes.items()}

    def read(value: Any, context: Context) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise unexpected(value, f"the keys of {where}, such as `{next(iter(readers))}:`")
        fields = {}
        for key, entry in value.items():
            if key not in readers:
                raise Invalid(f"unknown key `{key}` in {where}. {suggestion(key, readers)}", key)
            try:
                fields[key] = readers[key](entry, context)
            except Invalid as invalid:
                if not any(isinstance(step, str) for step in invalid.path) and f"`{key}`" not in invalid.message:
                    invalid.message = f"in `{key}`: {invalid.message}"
                raise invalid.under(key) from None
        for key in required:
            if key not in fields:
                raise Invalid(f"{where} has no `{key}`. Add it: {notes[key][1]}")
        return fields

    properties = {key: {**item.schema, "description": about} for key, (item, about) in notes.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return Shape(read, {**schema, "required": list(required)} if required else schema)


@shape(type="string", pattern=".:.")
def REFERENCE(value: Any, context: Context) -> str:
    """`file.py:name` or `package.module:name`. The last colon splits them, since a Windows path has one too."""
    target, _, name = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    if not target or not name:
        raise unexpected(value, "`file.py:function` or `package.module:function`")
    reference = f"{context.path(target) if target.endswith('.py') else target}:{name}"
    context.references.setdefault(reference, Mention(context.document, value))
    return reference


@shape(type="string", pattern=r"^\$")
def JSONPATH(value: Any, context: Context) -> str:
    import jsonpath

    text: str = TEXT.read(value, context)
    try:
        jsonpath.compile(text, strict=True)
    except jsonpath.JSONPathError as error:
        raise Invalid(f"invalid JSONPath {brief(text)}: {error.message}. Write it like `$.sources[*]`") from None
    return text
