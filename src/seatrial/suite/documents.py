"""YAML and JSON files, read exactly as typed, and the line of any value in them."""

import json
import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from sys import intern
from typing import Any, ClassVar, Self

import yaml
from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
    StreamEndEvent,
)

from seatrial.errors import Invalid, Refusal
from seatrial.suite.positions import line_at, line_with
from seatrial.values import MAX_DEPTH, Spelled, depth, encode, map_text, valid_text

MAX_BYTES = 100_000_000
SUFFIXES = (".yaml", ".yml", ".json")

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "": None}
_TYPED_STARTS = frozenset(["", *"-0123456789tTfFnN"])
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_GLUED_COMMENT = re.compile(r"[ \t]#\S")
_NOT_YAML = re.compile(r"\\u[dD][89a-fA-F]|[\t\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_TOO_BIG = f"the suite is larger than {MAX_BYTES // 10**6} MB, with its aliases expanded. Split it"
_TOO_DEEP = f"this is nested more than {MAX_DEPTH} levels deep. Flatten it"


class Document:
    """A file of the suite, or a suite built in Python (which has no `text`)."""

    suffixes: ClassVar[tuple[str, ...]] = SUFFIXES

    def __init__(self, name: str, folder: Path, text: str | None = None, *, ours: bool = True) -> None:
        self._ours = ours  # A file that an agent wrote may have comments of any kind.
        self.name = name
        self.folder = folder
        self.text = text
        self.size = len(text or "")

    @classmethod
    def open(cls, path: Path, *, ours: bool = True) -> Self:
        name = display(path)
        if path.suffix.lower() not in cls.suffixes:
            raise Refusal(f"{name}: expected a file that ends in .yaml, .yml or .json")
        try:
            if path.stat().st_size > MAX_BYTES:
                raise Refusal(f"{name}: {_TOO_BIG}")
            return cls(name, path.absolute().parent, path.read_text(encoding="utf-8-sig"), ours=ours)
        except OSError as error:
            raise Refusal(f"{name}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise Refusal(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8") from None
        except ValueError as error:
            raise Refusal(f"{name!r} cannot be a path: {error}") from None

    def parse(self) -> Any:
        assert self.text is not None
        return self.parse_part(self.text, 1)

    def parse_part(self, text: str, first_line: int) -> Any:
        try:
            return self._parse_json(text) if self._is_json else self._parse_yaml(text)
        except _BadLine as bad:
            raise Refusal(f"{self.name}:{bad.line + first_line}: {bad.problem}") from None

    def refusal(self, invalid: Invalid) -> Refusal:
        return Refusal(f"{self.place(invalid.path)}: {invalid.message}")

    def place(self, path: Sequence[str | int]) -> str:
        """`file:line` of a value."""
        if self.text is None:
            return self.name + "".join(f"[{key!r}]" for key in path)
        return self._placed(lambda text: line_at(text, path))

    def place_of(self, typed: str) -> str:
        """`file:line` of the first mention of some text."""
        return self._placed(lambda text: line_with(text, typed))

    def _placed(self, find_line: Callable[[str], int | None]) -> str:
        try:
            line = None if self.text is None else find_line(self._as_yaml(self.text))
        except yaml.YAMLError:
            line = None
        return self.name if line is None else f"{self.name}:{line + 1}"

    @property
    def _is_json(self) -> bool:
        return self.name.lower().endswith(".json")

    def _as_yaml(self, text: str) -> str:
        """JSON is YAML line for line, once rid of tabs, odd characters and surrogate escapes."""
        return _NOT_YAML.sub(_stand_in, text) if self._is_json else text

    def _parse_json(self, text: str) -> Any:
        def located(problem: str) -> _BadLine:
            self._parse_yaml(self._as_yaml(text))  # Raises the same problem, with its line.
            return _BadLine(0, problem)

        def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            mapping = dict(pairs)
            if len(mapping) < len(pairs):
                raise located("a key is repeated. Keep one of the two")
            return mapping

        try:
            value = json.loads(text, object_pairs_hook=unique, parse_float=scalar, parse_constant=str)
        except json.JSONDecodeError as error:
            problem = f"invalid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
            advice = "Put text in double quotes, and remove comments and trailing commas"
            raise _BadLine(error.lineno - 1, f"{problem}. {advice}") from None
        except ValueError:
            raise _BadLine(0, "a number has thousands of digits. Put it in quotes") from None
        except RecursionError:
            raise located(_TOO_DEEP) from None
        if depth(value) > MAX_DEPTH:
            raise located(_TOO_DEEP)
        return map_text(value, valid_text) if re.search(r"\\u[dD]", text) else value

    def _parse_yaml(self, text: str) -> Any:
        try:
            builder = _Builder(text, self._ours)
            value = builder.document()
        except yaml.MarkedYAMLError as error:
            advice = "Indent with spaces, and put quotes around text that has `: ` in it or starts with a symbol"
            mark = error.context_mark if "end of stream" in str(error.problem) else error.problem_mark
            problem = _TOO_DEEP if "nesting depth" in str(error.problem) else f"invalid YAML: {error.problem}. {advice}"
            raise _BadLine(mark.line if mark else 0, problem) from None
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position)
            raise _BadLine(line, f'{error.reason}. Inside double quotes, write one as "\\x1b"') from None
        self.size = builder.size
        return value


def display(path: Path) -> str:
    relative = os.path.relpath(path)
    return valid_text(str(path) if relative.startswith("../..") else relative)


def _stand_in(found: re.Match[str]) -> str:
    """A surrogate escape moves to the private use area, so that keys which differed still do."""
    return " " if len(found[0]) == 1 else f"\\ue{found[0][-1]}"


class _BadLine(Exception):
    def __init__(self, line: int, problem: str) -> None:
        self.line = line
        self.problem = problem


def scalar(text: str) -> Any:
    """Types only JSON's own spellings, so that `NO`, `00420` and `12:30` stay text."""
    if len(text) < 6 and (word := text.lower()) in _WORDS:
        return _WORDS[word]
    number = _NUMBER.fullmatch(text)
    if not number:
        return text
    if not number.lastindex and text != "-0":
        return int(text)
    return Spelled(text) if math.isfinite(float(text)) else text


class _Builder:
    """Builds values straight from the C parser's events: many times faster than a stock loader."""

    def __init__(self, text: str, wary: bool) -> None:
        self.size = len(text)
        self._next: Callable[[], Any] = yaml.CBaseLoader(text).get_event
        self._anchors: dict[str, Any] = {}
        self._merging = 0
        self._measures: dict[int, tuple[int, int, Any]] = {}
        self._lines = _LINE_BREAK.split(text) if wary and _GLUED_COMMENT.search(text) else None

    def document(self) -> Any:
        self._next()
        if type(self._next()) is StreamEndEvent:
            return None
        value = self._value(self._next(), 1)
        self._next()
        if type(event := self._next()) is not StreamEndEvent:
            raise _bad(event, "a second YAML document starts here. Keep one document in each file")
        return value

    def _value(self, event: Any, level: int) -> Any:
        kind = type(event)
        if kind is ScalarEvent:
            value = event.value
            if not event.style:
                if self._lines:
                    self._refuse_glued_comment(event, self._lines)
                if value[:1] in _TYPED_STARTS and event.tag is None:
                    value = scalar(value)
        elif kind is AliasEvent:
            return self._alias(event, level)
        elif level > MAX_DEPTH:
            raise _bad(event, _TOO_DEEP)
        elif kind is MappingStartEvent:
            value = self._mapping(level + 1)
        else:
            assert kind is SequenceStartEvent
            value = []
            while type(item := self._next()) is not SequenceEndEvent:
                value.append(self._value(item, level + 1))
        if event.tag is not None and event.tag != "tag:yaml.org,2002:str":
            raise _bad(event, f"YAML reads `{event.tag}` as a tag, and tags are not supported. Put text in quotes")
        if event.anchor is not None:
            self._anchors[event.anchor] = value
        return value

    def _mapping(self, level: int) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] | None = None
        next_event, read = self._next, self._value
        while type(event := next_event()) is not MappingEndEvent:
            if type(event) is not ScalarEvent:
                raise _bad(event, "a key must be text. Put quotes around a value that starts with `{` or `[`")
            key = intern(event.value)
            if key in mapping or (merged is not None and key == "<<"):
                raise _bad(event, f"the key `{key}` is repeated. Keep one of the two, or merge their values")
            if key == "<<" and not event.style:
                self._merging += 1  # A merge adds no level to the value, but it does to the text.
                if self._merging > MAX_DEPTH:
                    raise _bad(event, _TOO_DEEP)
                merged = _merge(event, read(next_event(), level - 1))
                self._merging -= 1
            else:
                mapping[key] = read(next_event(), level)
        return mapping if merged is None else merged | mapping

    def _alias(self, event: Any, level: int) -> Any:
        if event.anchor not in self._anchors:
            raise _bad(event, f"`*{event.anchor}` names no anchor above it. If it is text, put it in quotes")
        value = self._anchors[event.anchor]
        size, levels = self._measure(value)
        self.size += size
        if self.size > MAX_BYTES:
            raise _bad(event, _TOO_BIG)
        if level + levels > MAX_DEPTH + 1:
            raise _bad(event, _TOO_DEEP)
        return value

    def _measure(self, value: Any) -> tuple[int, int]:
        """Its size and depth, without expanding its aliases. The value is kept so that its id is not reused."""
        if id(value) not in self._measures:
            if isinstance(value, (dict, list)):
                parts = [self._measure(part) for part in (*value, *(value.values() if isinstance(value, dict) else ()))]
                size, levels = 2 + sum(size + 1 for size, _ in parts), 1 + max((n for _, n in parts), default=0)
            else:
                size, levels = len(encode(value)), 0
            self._measures[id(value)] = size, levels, value
        return self._measures[id(value)][:2]

    @staticmethod
    def _refuse_glued_comment(event: Any, lines: list[str]) -> None:
        end = event.end_mark
        rest = lines[end.line][end.column :].strip() if end.line < len(lines) else ""
        if rest[:1] == "#" and rest[1:2].strip():
            raise _bad(
                event,
                f"YAML reads `{rest.split()[0]}` and the rest of its line as a comment. "
                "Put quotes around the value, or a space after the `#` if it is a comment",
            )


def _merge(event: Any, sources: Any) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for source in sources if isinstance(sources, list) else [sources]:
        if not isinstance(source, dict):
            raise _bad(event, "`<<` merges mappings, and this is not one")
        merged = source | merged
    return merged


def _bad(event: Any, problem: str) -> _BadLine:
    return _BadLine(event.start_mark.line, problem)
