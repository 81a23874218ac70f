"""Finds the first step at which a case's failing trials part from its passing ones."""

from collections import Counter
from collections.abc import Iterable, Sequence

from seatrial.transcript import Call
from seatrial.values import brief, digest

# Each call's name, and its arguments in brief.
Step = tuple[str, dict[str, str]]
Path = list[Step]

_LONGEST_VALUE = 60


def path_of(calls: Iterable[Call]) -> Path:
    """Calls of one batch have no order, so they are given one."""
    ordered = sorted(calls, key=lambda call: (call.step, call.name, digest(call.args)))
    return [
        (call.name, {key: brief(value, _LONGEST_VALUE) for key, value in call.args.items()})
        if isinstance(call.args, dict)
        else (call.name, {})
        for call in ordered
    ]


def merged(paths: Iterable[Path]) -> list[Path]:
    """One path for each order of tools. An argument that differs between its trials is no clue, and is left out."""
    by_tools: dict[tuple[str, ...], Path] = {}
    for path in paths:
        tools = tuple(name for name, _ in path)
        by_tools[tools] = [
            (name, {key: value for key, value in args.items() if others.get(key) == value})
            for (name, args), (_, others) in zip(by_tools.get(tools, path), path, strict=True)
        ]
    return [by_tools[tools] for tools in sorted(by_tools)]


def parting(passing: Sequence[Path], failing: Sequence[Path]) -> str | None:
    """The commonest way in which they part, in words."""
    if not (passing and failing) or not any([*passing, *failing]):
        return None
    return Counter(_parting(passing, path) for path in failing).most_common(1)[0][0]


def _parting(passing: Sequence[Path], path: Path) -> str:
    for at, (name, args) in enumerate(path):
        same_tool = [known for known in passing if at < len(known) and known[at][0] == name]
        if not same_tool:
            return _other_tool([tool for tool, _ in max(passing, key=len)], [tool for tool, _ in path], at)
        passing = [known for known in same_tool if known[at][1].items() <= args.items()]
        if not passing:
            key, was = next(pair for pair in same_tool[0][at][1].items() if pair not in args.items())
            given = f"with {key}={args[key]}" if key in args else f"without {key}"
            return f"now calls `{name}` {given}, which was {was}"
    shortest = min(passing, key=len)
    if len(shortest) > len(path):
        return f"now stops without calling `{shortest[len(path)][0]}`"
    return "makes the same calls as when it passed"


def _other_tool(was: list[str], now: list[str], at: int) -> str:
    if at == len(was):
        return f"now calls `{now[at]}` {'again' if now[at] in was else 'as well'}"
    if was[at] in now[at:]:
        return f"now calls `{now[at]}` before `{was[at]}`"
    if now[at] in was[at:]:
        return f"now calls `{now[at]}` without calling `{was[at]}` first"
    return f"now calls `{now[at]}` instead of `{was[at]}`"
