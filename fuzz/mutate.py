"""Changes an input as JSON where it is that. Most changes to its bytes would only test the JSON parser."""

import ast
import json
import random
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import atheris

import seatrial

ODD_TEXTS = ["", " ", "\0", "\ud800", "²", "1e999", "9" * 5000, "0/0", "50%", "nan", "(", "{", "$", "a." * 1500, "\n"]
ODD = [
    *ODD_TEXTS,
    *(None, True, False, 0, 1, -1, 0.5, -0.0, 1001, 2**63, 10**30, 10**400, 1e308, 5e-324, float("nan"), float("inf")),
    *([], {}, [[]], [{}], [None], {"": None}, "[" * 1500, json.loads("[" * 99 + "]" * 99)),
]
_LINE = re.compile(rb"(?m)^(?:data: )?([\[{].*)$")


class Mutator:
    """`package` is the reader's, whose short strings are the keys and values that it is likely to look for."""

    def __init__(self, package: str, seeds: list[bytes]) -> None:
        sources = sorted(Path(seatrial.__file__).with_name(package).rglob("*.py"))
        nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text()))]
        names = [node.value for node in nodes if isinstance(node, ast.Constant)]
        names += [getattr(node.target, "id", None) for node in nodes if isinstance(node, ast.AnnAssign)]
        self._words = sorted({name for name in names if isinstance(name, str) and re.fullmatch(r"[\w$.^:-]+", name)})
        lines = [json.loads(line) for seed in seeds for line in _LINE.findall(seed) if _is_json(line)]
        self._parts = [json.dumps(holder[key]) for line in lines for holder, key in _places([line])] or ["0"]

    def __call__(self, data: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        if (lines := list(_LINE.finditer(data))) and chance.random() < 0.8:
            line = chance.choice(lines)
            with suppress(ValueError, RecursionError):
                return (data[: line.start(1)] + self._changed(line[1], chance).encode() + data[line.end(1) :])[:most]
        return atheris.Mutate(data, most)

    def _changed(self, text: str | bytes, chance: random.Random) -> str:
        top = [json.loads(text)]
        holder, key = chance.choice(list(_places(top)))
        old = holder[key]
        new = chance.choice([chance.choice(ODD), chance.choice(self._words), json.loads(chance.choice(self._parts))])
        move = chance.randrange(8)
        if move < 4 and isinstance(old, str) and old.startswith(("{", "[")) and _is_json(old):
            holder[key] = self._changed(old, chance)
        elif move < 2 and isinstance(old, dict):
            old[chance.choice(self._words)] = new
        elif move < 2 and isinstance(old, list):
            old.insert(chance.randint(0, len(old)), chance.choice([new, *old]))
        elif move == 2 and holder is not top:
            del holder[key]
        elif move == 3 and isinstance(holder, dict):
            holder[chance.choice(["", key]) + chance.choice(chance.choice([self._words, ODD_TEXTS]))] = holder.pop(key)
        elif move == 4:
            holder[key] = chance.choice([[old], json.dumps(old), {chance.choice(self._words): old}])
        else:
            holder[key] = new
        return json.dumps(top[0])


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ():
        yield holder, key
        yield from _places(holder[key])


def _is_json(text: str | bytes) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True
