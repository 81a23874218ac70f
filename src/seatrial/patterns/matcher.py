"""Matches a JSON value against a pattern that `syntax.read_pattern` has accepted."""

import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from seatrial.patterns.pairing import unpaired
from seatrial.values import brief, children, count, exact, is_number

ABSENT: Any = object()


class Mismatch(Struct, frozen=True):
    """`wrong_type` marks a comparison that could not be made: negating it does not make it a match."""

    found: Any
    expected: str
    path: tuple[str | int, ...] = ()
    wrong_type: bool = False

    def describe(self, whole: str) -> str:
        """A sentence, in which `whole` names the value when the mismatch is at its top."""
        where = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in self.path)
        found = "missing" if self.found is ABSENT else brief(self.found)
        place = where[1:] if where.startswith(".") else whole + where
        return f"{place} is {found}, expected {self.expected}"


def match(pattern: Any, value: Any, closed: bool = False) -> Mismatch | None:
    """None if the value matches. `closed` forbids the keys that the pattern does not list."""
    if isinstance(pattern, dict):
        if has_operators(pattern):
            return _gravest(_apply(name, operand, value, closed) for name, operand in pattern.items())
        return _object(pattern, value, closed)
    if isinstance(pattern, list):
        if not isinstance(value, list) or len(value) != len(pattern):
            expected = f"a list of {count(len(pattern), 'item')}: {brief(pattern)}"
            return Mismatch(value, expected) if isinstance(value, list) else _misshapen(pattern, value, expected)
        return _gravest(_at(i, match(item, value[i], closed)) for i, item in enumerate(pattern))
    if pattern == value and isinstance(pattern, bool) == isinstance(value, bool):
        return None
    return Mismatch(value, brief(pattern))


def is_operator(key: str) -> bool:
    return key.startswith("$") and not key.startswith("$$")


def has_operators(pattern: dict[str, Any]) -> bool:
    return any(map(is_operator, pattern))


def literal(value: Any) -> Any:
    """The pattern that matches just this value."""

    def escaped(item: Any) -> Any:
        if isinstance(item, dict):
            return {("$" + key if key.startswith("$") else key): escaped(item[key]) for key in item}
        return [escaped(inner) for inner in item] if isinstance(item, list) else item

    return {"$exact": escaped(value)}


def wants_structure(pattern: Any) -> bool:
    """Whether the pattern is about an object or a list, rather than about text."""
    if not isinstance(pattern, dict) or not has_operators(pattern):
        return isinstance(pattern, (dict, list))
    inner = [pattern.get("$exact"), pattern.get("$not"), *pattern.get("$one_of", ())]
    return bool(pattern.keys() & {"$unordered", "$includes", "$every"}) or any(map(wants_structure, inner))


def _gravest(results: Iterable[Mismatch | None]) -> Mismatch | None:
    """The first mismatch, unless a later one met the wrong type: key order must not hide that."""
    first = None
    for result in results:
        if result and result.wrong_type:
            return result
        first = first or result
    return first


def _at(key: str | int, result: Mismatch | None) -> Mismatch | None:
    return result and replace(result, path=(key, *result.path))


def _misshapen(pattern: Any, value: Any, expected: str) -> Mismatch:
    """A value of another shape, such as an object sent as JSON text, may hide what a comparison inside is after."""
    return Mismatch(value, expected, wrong_type=value is not ABSENT and value is not None and _compares(pattern))


def _compares(pattern: Any) -> bool:
    here = isinstance(pattern, dict) and not pattern.keys().isdisjoint(_COMPARISONS)
    return here or any(map(_compares, children(pattern)))


def _object(pattern: dict[str, Any], value: Any, closed: bool) -> Mismatch | None:
    if not isinstance(value, dict):
        return _misshapen(pattern, value, f"an object: {brief(pattern)}")
    listed = {key.removeprefix("$"): item for key, item in pattern.items()}
    results = [_at(key, match(item, value.get(key, ABSENT), closed)) for key, item in listed.items()]
    if closed:
        results += [Mismatch(value[key], "no such key", (key,)) for key in value if key not in listed]
    return _gravest(results)


def _apply(name: str, operand: Any, value: Any, closed: bool) -> Mismatch | None:
    if name not in _COMPARISONS:
        return _COMBINATORS[name](operand, value, closed)
    fits, kind, compare = _COMPARISONS[name]
    if not fits(value):
        return Mismatch(value, f"{kind} for {name} {brief(operand)}", wrong_type=value is not ABSENT)
    return compare(operand, value, closed)


def _one_of(options: list[Any], value: Any, closed: bool) -> Mismatch | None:
    results = [match(option, value, closed) for option in options]
    gravest = _gravest(results)
    if gravest is None or None in results:
        return None
    return gravest if gravest.wrong_type else Mismatch(value, f"one of {brief(options)}")


def _not(pattern: Any, value: Any, closed: bool) -> Mismatch | None:
    if value is ABSENT:
        return Mismatch(value, f"a value other than {brief(pattern)}")
    result = match(pattern, value)
    if result is None:
        return Mismatch(value, f"anything but {brief(pattern)}")
    return result if result.wrong_type else None


def _length(pattern: Any, value: Any, closed: bool) -> Mismatch | None:
    result = match(pattern, len(value))
    return result and replace(result, found=value, expected=f"a length of {result.expected}, not {len(value)}")


def _includes(patterns: list[Any], items: list[Any], closed: bool) -> Mismatch | None:
    table = [[match(pattern, item, closed) for item in items] for pattern in patterns]
    left = unpaired([[i for i, result in enumerate(row) if result is None] for row in table])
    if not left:
        return None
    gravest = _gravest(_at(i, result) for row in table for i, result in enumerate(row))
    if gravest and gravest.wrong_type:
        return gravest
    another = "another" if None in table[left[0]] else "an"
    return Mismatch(items, f"{another} item that matches {brief(patterns[left[0]])}")


def _unordered(patterns: list[Any], items: list[Any], closed: bool) -> Mismatch | None:
    if len(items) != len(patterns):
        return Mismatch(items, f"{count(len(patterns), 'item')}, in any order: {brief(patterns)}")
    return _includes(patterns, items, closed)


def _every(pattern: Any, items: list[Any], closed: bool) -> Mismatch | None:
    if not items:
        return Mismatch(items, f"at least one item, each matching {brief(pattern)}")
    return _gravest(_at(i, match(pattern, item, closed)) for i, item in enumerate(items))


Operator = Callable[[Any, Any, bool], Mismatch | None]


def _test(holds: Callable[[Any, Any], object], expected: Callable[[Any], str]) -> Operator:
    return lambda operand, value, _: None if holds(value, operand) else Mismatch(value, expected(operand))


def _worded(holds: Callable[[Any, Any], object], words: str) -> Operator:
    return _test(holds, lambda operand: f"{words} {brief(operand)}")


_near = _test(
    lambda value, near: abs(exact(value) - exact(near[0])) <= exact(near[1]),
    lambda near: f"within {near[1]} of {near[0]}",
)

_NUMBER: tuple[Callable[[Any], bool], str] = (is_number, "a number")
_TEXT = (lambda value: isinstance(value, str), "text")
_LIST = (lambda value: isinstance(value, list), "a list")

# Operators that apply to one type of value: the test of that type, its name, and the comparison.
_COMPARISONS: dict[str, tuple[Callable[[Any], bool], str, Operator]] = {
    "$gt": (*_NUMBER, _worded(operator.gt, "more than")),
    "$gte": (*_NUMBER, _worded(operator.ge, "at least")),
    "$lt": (*_NUMBER, _worded(operator.lt, "less than")),
    "$lte": (*_NUMBER, _worded(operator.le, "at most")),
    "$near": (*_NUMBER, _near),
    "$regex": (*_TEXT, _worded(lambda text, regex: re.search(regex, text), "a match for the regex")),
    "$contains": (*_TEXT, _worded(operator.contains, "text that contains")),
    "$len": (lambda value: isinstance(value, (str, list, dict)), "text, a list or an object", _length),
    "$unordered": (*_LIST, _unordered),
    "$includes": (*_LIST, _includes),
    "$every": (*_LIST, _every),
}
_COMBINATORS: dict[str, Operator] = {
    "$exact": lambda pattern, value, _: match(pattern, value, closed=True),
    "$one_of": _one_of,
    "$not": _not,
    "$absent": _test(lambda value, _: value is ABSENT, lambda _: "no such key"),
}
