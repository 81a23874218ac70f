"""Fills in `${NAME}`, in the few places of a suite that allow it."""

import re
from collections.abc import Mapping
from typing import Any

from seatrial.errors import Refusal
from seatrial.suite.model import Source
from seatrial.values import map_text

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


def fill(value: Any, source: Source, env: Mapping[str, str], required: bool = True) -> Any:
    """`$${NAME}` stands for the text `${NAME}`."""

    def lookup(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        name = found[2]
        if required and name not in env:
            raise Refusal(f"{source.place_of(found[0])}: the variable {name} is not set. Export it, and run again")
        return env.get(name, "")

    return map_text(value, lambda text: _VARIABLE.sub(lookup, text))


def named(value: Any) -> list[str]:
    return [name for escaped, name in _VARIABLE.findall(str(value)) if not escaped]


def mentioned(value: Any, env: Mapping[str, str]) -> dict[str, str]:
    """The variables that the value names, of those that are set."""
    return {name: env[name] for _, name in _VARIABLE.findall(str(value)) if name in env}
