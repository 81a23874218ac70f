"""Refuses a pattern that is malformed or could never fail, before any agent is called."""

import re
from collections.abc import Callable
from typing import Any

from seatrial.errors import Invalid, suggestion
from seatrial.patterns.matcher import has_operators, is_operator
from seatrial.values import as_typed, brief, is_number

Reader = Callable[[Any], Any]


def read_pattern(pattern: Any) -> Any:
    """The pattern with its operands in their usual form."""
    if isinstance(pattern, list):
        return [_under(i, read_pattern, item) for i, item in enumerate(pattern)]
    if not isinstance(pattern, dict):
        return pattern
    if not has_operators(pattern):
        return {key: _under(key, read_pattern, item) for key, item in pattern.items()}
    for key in filter(is_operator, pattern):
        if key not in _OPERANDS:
            hint = f"{suggestion(key, _OPERANDS)} For a key of that name, write `${key}`."
            raise Invalid(f"unknown operator `{key}`. {hint}", key)
    for key in pattern:
        if not is_operator(key):
            raise Invalid(
                f"the key `{key}` stands beside an operator. "
                "Put the keys inside the operator, as in `{$exact: {id: 1}}`",
                key,
            )
    return {key: _under(key, _OPERANDS[key], operand) for key, operand in pattern.items()}


def read_number_pattern(pattern: Any) -> Any:
    """A pattern on a length or a count, which only a number could ever match."""
    if not is_number(pattern) and not (isinstance(pattern, dict) and has_operators(pattern)):
        raise Invalid(f"found {brief(pattern)}, expected a number or a comparison such as `{{$lte: 2}}`")
    return read_pattern(pattern)


def _under(key: str | int, read: Reader, value: Any) -> Any:
    try:
        return read(value)
    except Invalid as invalid:
        raise invalid.under(key) from None


def _number(operand: Any) -> Any:
    if not is_number(operand):
        raise Invalid(f"found {brief(operand)}, expected a number to compare with")
    return operand


def _text(operand: Any) -> str:
    text = as_typed(operand) if is_number(operand) else operand
    if not isinstance(text, str) or not text:
        raise Invalid(f"found {brief(operand)}, expected some text. For items of a list, use `$includes`")
    return text


def _regex(operand: Any) -> str:
    regex = _text(operand)
    try:
        re.compile(regex)
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"invalid regex {brief(regex)}: {error}. To find plain text, use `$contains`") from None
    return regex


def _near(operand: Any) -> Any:
    if isinstance(operand, list) and len(operand) == 2 and all(map(is_number, operand)) and operand[1] >= 0:
        return operand
    raise Invalid(f"found {brief(operand)}, expected `[value, tolerance]` with a tolerance of 0 or more")


def _patterns(operand: Any) -> Any:
    return read_pattern(operand) if isinstance(operand, list) else [read_pattern(operand)]


def _some_patterns(operand: Any) -> Any:
    if operand == []:
        raise Invalid("the list is empty, so it checks nothing. List at least one item")
    return _patterns(operand)


def _true(operand: Any) -> bool:
    if operand is not True:
        raise Invalid("`$absent` takes only `true`. For a key that must be there, use `{$not: {$absent: true}}`")
    return True


_OPERANDS: dict[str, Reader] = {
    "$exact": read_pattern,
    "$one_of": _some_patterns,
    "$not": read_pattern,
    "$regex": _regex,
    "$contains": _text,
    "$gt": _number,
    "$gte": _number,
    "$lt": _number,
    "$lte": _number,
    "$near": _near,
    "$len": read_number_pattern,
    "$unordered": _patterns,
    "$includes": _some_patterns,
    "$every": read_pattern,
    "$absent": _true,
}
