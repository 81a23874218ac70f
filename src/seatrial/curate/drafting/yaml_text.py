"""Writes values so that the loader reads back just the same."""

import json
import re
from typing import Any

import yaml

from seatrial.values import Spelled

# What YAML takes for a line break, or refuses, unless it is escaped.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
# What the loader might take for a number, a word or a comment, and endings that a block of text would lose.
_NEEDS_QUOTES = re.compile(r"\A(?:[-\d.eE+]+|true|false|null|\s*|[^\n]*#[^\n]*)\Z|\n\s*\n\Z", re.IGNORECASE)
_SHORT_LIST = 60


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def text(self, value: str) -> yaml.Node:
        style = '"' if _UNSAFE.search(value) or _NEEDS_QUOTES.search(value) else "|" if "\n" in value else None
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def spelled(self, value: Spelled) -> yaml.Node:
        resolve: Any = self.resolve
        return self.represent_scalar(resolve(yaml.ScalarNode, value.text, (True, False)), value.text)

    def items(self, value: list[Any]) -> yaml.Node:
        are_names = all(isinstance(item, str) and item.replace("-", "_").isidentifier() for item in value)
        return self.represent_sequence("tag:yaml.org,2002:seq", value, are_names and len(str(value)) < _SHORT_LIST)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(Spelled, _Dumper.spelled)
_Dumper.add_representer(list, _Dumper.items)


def block(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)


def flow(value: Any) -> str:
    """One line, which is both JSON and YAML."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if isinstance(value, Spelled):
        return value.text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
