"""Finds a value's line by reading its file again, so that a valid suite never pays for lines."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

import yaml
from yaml import CollectionEndEvent, CollectionStartEvent, MappingStartEvent, ScalarEvent


def line_at(text: str, path: Sequence[str | int]) -> int:
    """From 0. A value that came through an alias or a merge gets the line on which it was brought in."""
    events = _events(text)
    value = next(events, None)
    line: int = value.start_mark.line if value else 0
    for key in path:
        if not isinstance(value, CollectionStartEvent):
            break
        start, value = _entry(events, key, named=isinstance(value, MappingStartEvent))
        line = start.start_mark.line if start else line
    return line


def line_with(text: str, typed: str) -> int | None:
    """From 0, the first value that holds this text. Comments are passed over."""
    scalars = (event for event in _events(text) if isinstance(event, ScalarEvent))
    return next((event.start_mark.line for event in scalars if typed in event.value and event.start_mark), None)


def _events(text: str) -> Iterator[Any]:
    """Those that follow the start of the stream and of the document."""
    return islice(yaml.parse(text, Loader=yaml.CBaseLoader), 2, None)


def _entry(events: Iterator[Any], key: str | int, *, named: bool) -> tuple[Any, Any]:
    """The events with which an entry of the open collection and its value start."""
    merge = None
    for index in count():
        start = next(events)
        if isinstance(start, CollectionEndEvent):
            break
        name, value = (start.value, next(events)) if named else (index, start)
        if name == key:
            return start, value
        merge = start if name == "<<" else merge
        unclosed = int(isinstance(value, CollectionStartEvent))
        while unclosed:
            inner = next(events)
            unclosed += isinstance(inner, CollectionStartEvent) - isinstance(inner, CollectionEndEvent)
    return merge, None
