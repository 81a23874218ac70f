"""Changes one item of a list in a YAML or JSON file, and leaves every other byte as it is."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import yaml

from seatrial.curate.drafting.yaml_text import block, flow
from seatrial.errors import Refusal
from seatrial.host import versioned
from seatrial.suite.documents import Document, display

_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_BOM = "\ufeff"


class Listing:
    """The list under the top-level `key`. A change gives the file's new text, which has been read back."""

    def __init__(self, path: Path, key: str, text: str | None = None) -> None:
        text = path.read_bytes().decode() if text is None else text
        self._path, self._key = path, key
        self._bom, self._text = _BOM * text.startswith(_BOM), text.removeprefix(_BOM)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._value = self._document(self._text).parse()
        listed = self._value[key]
        self._items = listed if isinstance(listed, list) else [] if listed is None else [listed]
        self._lines = [0, *(found.end() for found in _BREAK.finditer(self._text)), len(self._text)]
        self._locate()

    def with_added(self, item: Any) -> str:
        return self._first_right(self._additions(item), [*self._items, item])

    def with_replaced(self, index: int, *items: Any) -> str:
        """With no item, it is removed."""
        wanted = [*self._items[:index], *items, *self._items[index + 1 :]]
        if not self._is_block:
            return self._first_right(iter([self._spliced(*self._whole, flow(wanted))]), wanted)
        start, end = self._spans[index]
        start, end = self._text.rfind("\n", 0, self._text.rfind("-", 0, start)) + 1, self._after_line(end)
        forms = self._block_items(items[0]) if items else [""]
        return self._first_right((self._spliced(start, end, form) for form in forms), wanted)

    def _additions(self, item: Any) -> Iterator[str]:
        text, (start, end) = self._text, self._whole
        if self._is_block:
            at = self._after_line(end)
            # Comments that are indented under the last item belong to it.
            under = re.compile(rf"(?: {{{self._indent + 1},}}#.*\n)*").match(text, at)
            is_spaced = len(self._spans) > 1 and re.search(r"\n\s*\n", text[self._spans[-2][1] : self._spans[-1][0]])
            for place in (under.end() if under else at, at):
                lead = "\n" * (not text[:place].endswith(("\n", "\r"))) + "\n" * bool(is_spaced)
                yield from (self._spliced(place, place, lead + form) for form in self._block_items(item))
        elif not isinstance(self._value[self._key], list):  # One path, or one case, stood alone.
            yield f"{text[:start]}[{text[start:end]}, {flow(item)}]{text[end:]}"
        elif not self._spans:
            yield self._spliced(end - 1, end - 1, flow(item))
        else:
            first, last = self._spans[-1]
            margin, form = text[text.rfind("\n", 0, first) + 1 : first], flow(item)
            if self._path.suffix.lower() == ".json" and (inner := re.match(r".*\n([ \t]*)", text[first:last])):
                form = msgspec.json.format(form, indent=max(len(inner[1]) - len(margin), 1))
            gap = _BREAK.search(text, last, end)
            if margin.strip() or not gap:
                yield self._spliced(last, last, f", {flow(item)}")
            else:  # The comma goes before a comment on the last item's line, and the new item after it.
                rest, lines = text[last : gap.start()], f"\n{form}".replace("\n", f"\n{margin}")
                added = f"{rest}{lines}," if rest.lstrip()[:1] == "," else f",{rest}{lines}"
                yield self._spliced(last, gap.start(), added)

    def _block_items(self, item: Any) -> Iterator[str]:
        margin = " " * self._indent
        yield re.sub(r"(?m)^(?=.)", margin, block([item]))
        yield f"{margin}- {flow(item)}\n"

    def _spliced(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new.replace("\n", self._newline) + self._text[end:]

    def _after_line(self, at: int) -> int:
        return next(start for start in self._lines if start >= at)

    def _first_right(self, texts: Iterator[str], wanted: list[Any]) -> str:
        for text in texts:
            try:
                value = self._document(text).parse()
            except Refusal:
                continue
            if flow(value | {self._key: value[self._key] or []}) == flow(self._value | {self._key: wanted}):
                return self._bom + text
        raise Refusal(
            f"{display(self._path)}: `{self._key}` cannot be changed without changing the rest of the file. "
            "Write it as a list, with `- ` before each item, and end the file with a line break"
        )

    def _document(self, text: str) -> Document:
        return Document(display(self._path), self._path.parent, text.replace("\r\n", "\n"))

    def _locate(self) -> None:
        """Finds where the key's value, and each item of it, starts and ends."""
        events = yaml.parse(self._document("")._as_yaml(self._text), yaml.CBaseLoader)

        def at(mark: Any) -> int:
            return int(self._lines[mark.line] + mark.column)

        def span(event: Any, inside: list[tuple[int, int]]) -> tuple[int, int]:
            if not isinstance(event, yaml.CollectionStartEvent):
                return at(event.start_mark), at(event.end_mark)
            while not isinstance(following := next(events), yaml.CollectionEndEvent):
                inside.append(span(following, []))
            return at(event.start_mark), at(following.end_mark) if event.flow_style else inside[-1][1]

        self._spans: list[tuple[int, int]] = []
        self._whole, self._is_block, self._indent = (0, 0), False, 0
        next(event for event in events if isinstance(event, yaml.MappingStartEvent))
        while isinstance(key := next(events), yaml.ScalarEvent):
            value = next(events)
            if key.value == self._key:
                self._whole = span(value, self._spans)
                self._is_block = isinstance(value, yaml.SequenceStartEvent) and not value.flow_style
                if self._is_block:
                    dash = self._text.rfind("-", 0, self._spans[0][0])
                    self._indent = dash - self._text.rfind("\n", 0, dash) - 1
                return
            span(value, [])


def rewrite(path: Path, text: str) -> None:
    """Whole or not at all. A link stays a link, and the file keeps its permissions."""
    target = path.resolve()
    mode = target.stat().st_mode if target.exists() else None
    versioned.replace(target, text.encode())
    if mode is not None:
        target.chmod(mode)
