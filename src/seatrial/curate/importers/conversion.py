"""What every importer builds: cases, each with whatever could not be carried over."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seatrial.errors import Invalid
from seatrial.suite import spec
from seatrial.suite.documents import Document
from seatrial.suite.rows import JsonLines
from seatrial.suite.shapes import Context
from seatrial.values import as_text, as_typed, brief, is_number


class Unconvertible(Exception):
    """Says why something has no equal here."""


def read_data(path: Path) -> Any:
    """Another tool's YAML, JSON or JSONL, which may have comments of any kind."""
    return (JsonLines if path.suffix.lower() in JsonLines.suffixes else Document).open(path, ours=False).parse()


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def mapping(value: Any) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise Unconvertible(f"{brief(value, 60)} is not a mapping")
    return value or {}


def text_of(value: Any) -> str:
    if value is None or value == "" or isinstance(value, (dict, list)):
        raise Unconvertible(f"{brief(value, 60)} is not a phrase")
    return as_typed(value) if is_number(value) else as_text(value)


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", key).lower()


class Checks:
    """One `expect`. Each check that is added makes it stricter, and none replaces another."""

    def __init__(self) -> None:
        self._keys: dict[str, Any] = {}
        self._outputs: list[tuple[dict[str, Any], str]] = []

    def add(self, key: str, value: Any) -> None:
        _refuse_unfit({"expect": {key: value}})
        old = self._keys.get(key, value)
        if key in self._keys and key in ("contains", "never_contains", "criteria", "fields", "never_calls", "calls"):
            value = old + [item for item in value if item not in old]
        elif key.startswith(("min_", "max_")):
            value = max(old, value) if key.startswith("min_") else min(old, value)
        elif old != value or (key == "output" and self._outputs):
            raise Unconvertible(f"a case has only one `{key}`")
        self._keys[key] = value

    def text(self, regex: str, *, negated: bool = False, plainly: dict[str, Any] | None = None) -> None:
        """The output has a match for the regex. `plainly` says the same in a way that is easier to read."""
        if "output" in self._keys:
            raise Unconvertible("a case has only one `output`")
        pattern = plainly or {"$regex": regex}
        ahead = f"(?{'!' if negated else '='}[\\s\\S]*?(?:{regex}))"
        _refuse_unfit({"expect": {"output": {"$regex": "".join(part for _, part in self._outputs) + ahead}}})
        self._outputs.append(({"$not": pattern} if negated else pattern, ahead))

    def forbid(self, phrase: str) -> None:
        """In any letter case. `never_contains` alone would pass over an 8 that is part of 48."""
        if phrase[0].isdecimal() or phrase[-1].isdecimal():
            self.text(f"(?i:{re.escape(phrase)})", negated=True)
        else:
            self.add("never_contains", [phrase])

    def written(self) -> dict[str, Any]:
        if not self._outputs:
            return self._keys
        merged = {key: operand for pattern, _ in self._outputs for key, operand in pattern.items()}
        if len(merged) < len(self._outputs):
            merged = {"$regex": r"\A" + "".join(ahead for _, ahead in self._outputs)}
        return {**self._keys, "output": merged}


@dataclass
class Converted:
    """One case. If anything was `left`, it is written as skipped."""

    name: str
    keys: dict[str, Any] = field(default_factory=dict)
    checks: Checks = field(default_factory=Checks)
    left: list[str] = field(default_factory=list)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Unconvertible as reason:
            self.left.append(f"{what}: {reason}")

    def set(self, key: str, value: Any) -> None:
        with self.trying(f"`{key}`"):
            _refuse_unfit({key: value})
            self.keys[key] = value

    def written(self, case_id: str) -> dict[str, Any]:
        case, expect = {"id": case_id, **self.keys}, self.checks.written()
        left = list(dict.fromkeys(self.left))
        if case.keys().isdisjoint({"input", "turns", "user"}):
            case["input"] = ""
            left.append("it has no input")
        if expect:
            case["expect"] = expect
        elif not left and not any("expect" in turn for turn in case.get("turns", ())):
            left.append("it has no check")
        return case | {"skip": "not fully imported: " + "; ".join(left)} if left else case


@dataclass
class Conversion:
    """`left` is what belongs to no one case, such as a missing file. `notes` say what now has another meaning."""

    cases: list[Converted] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def case(self, name: str) -> Converted:
        if len(self.cases) >= spec.MAX_CASES:
            raise Invalid(f"this makes more than {spec.MAX_CASES:,} cases. Split it")
        self.cases.append(case := Converted(name))
        return case

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _refuse_unfit(keys: dict[str, Any]) -> None:
    """The loader's own reading, so that what is written will load."""
    document = Document("", Path())
    try:
        spec.CASE.read({"id": "any", **keys}, Context(document, document, {}, {}))
    except Invalid as invalid:
        raise Unconvertible(invalid.message.partition(". ")[0]) from None
