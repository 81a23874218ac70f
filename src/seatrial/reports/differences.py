"""What changed between two JSON values, a line for each place."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from seatrial.values import brief, encode

_WIDTH = 300


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            place = f"{path}.{key}" if path else key
            if key in old and key in new:
                yield from differences(old[key], new[key], place)
            else:
                yield _one_sided(place, old[key], "-") if key in old else _one_sided(place, new[key], "+")
    elif isinstance(old, list) and isinstance(new, list):
        yield from _list_differences(old, new, path)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"~ {path or 'the state'}: {brief(old, _WIDTH)} → {brief(new, _WIDTH)}"


def _list_differences(old: list[Any], new: list[Any], path: str) -> Iterator[str]:
    """Items are aligned first, so that removing one does not show as a change to all those after it."""
    matcher = SequenceMatcher(None, list(map(encode, old)), list(map(encode, new)))
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        gone, come = range(old_start, old_end), range(new_start, new_end)
        if kind == "equal":
            continue
        for was, now in zip(gone, come, strict=False):
            yield from differences(old[was], new[now], f"{path}[{now}]")
        yield from (_one_sided(f"{path}[{at}]", old[at], "-") for at in gone[len(come) :])
        yield from (_one_sided(f"{path}[{at}]", new[at], "+") for at in come[len(gone) :])


def _one_sided(place: str, value: Any, sign: str) -> str:
    return f"{sign} {place}: {brief(value, _WIDTH)}"
