"""Turns a suite built in Python into the plain values that a file would give."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from seatrial.errors import Invalid, describe
from seatrial.values import MAX_DEPTH, plain, valid_text


def flatten(value: Any, pickles: dict[str, bytes]) -> Any:
    """Each function becomes a label, under which `pickles` gains what a worker needs to get it back."""
    labels: dict[int, tuple[str, Any]] = {}

    def walk(item: Any, level: int) -> Any:
        if isinstance(item, str):
            return valid_text("".join(item) if type(item) is not str else item)
        if level > MAX_DEPTH + 1:
            raise Invalid(f"this is nested more than {MAX_DEPTH} levels deep. Flatten it")
        if isinstance(item, Mapping):
            return {str(key): inside(str(key), entry, level) for key, entry in item.items()}
        if isinstance(item, (list, tuple, Iterator)):
            return [inside(index, entry, level) for index, entry in enumerate(item)]
        if callable(item) or (level == 2 and item is value.get("agent")):
            if id(item) not in labels:
                label = f"<python {len(labels) + 1}>:{getattr(item, '__name__', type(item).__name__)}"
                labels[id(item)], pickles[label] = (label, item), _pickled(item)
            return labels[id(item)][0]
        try:
            return plain(item)
        except TypeError as error:
            raise Invalid(f"{error}. A suite holds JSON values and functions") from None

    def inside(key: str | int, item: Any, level: int) -> Any:
        try:
            return walk(item, level + 1)
        except Invalid as invalid:
            raise invalid.under(key) from None

    return walk(value, 1)


def _pickled(function: Any) -> bytes:
    import cloudpickle

    try:
        data: bytes = cloudpickle.dumps(function)
    except Exception as error:
        # A script's function that uses a client or a lock cannot be sent, but a worker can import the script.
        name, module = getattr(function, "__name__", ""), sys.modules.get(getattr(function, "__module__", ""))
        if getattr(module, name, None) is not function or not (file := getattr(module, "__file__", None)):
            problem = f"this function cannot be sent to a worker process ({describe(error)})"
            raise Invalid(f"{problem}. Define it at the top level of a file") from None
        data = cloudpickle.dumps(f"{file}:{name}")
    return data
