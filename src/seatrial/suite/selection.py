"""Picks cases by id, tag and bucket."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from seatrial.errors import Refusal, suggestion
from seatrial.results import Options
from seatrial.suite.model import Case, Suite


def select(cases: list[Case], options: Options) -> list[Case]:
    """The cases that meet every kind of filter given, and any one value of each kind."""
    if options.cases:
        ids = _matching(options.cases, [case.id for case in cases])
        cases = [case for case in cases if case.id in ids]
    if options.tags:
        cases = [case for case in cases if not set(options.tags).isdisjoint(case.tags)]
    if options.buckets:
        cases = [case for case in cases if case.bucket in options.buckets]
    return cases


def read_shard(typed: str | None) -> tuple[int, int] | None:
    if typed is None:
        return None
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", typed.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise Refusal(f"--shard: found `{typed}`, expected I/N with I from 1 to N, such as 1/4")
    return int(found[1]), int(found[2])


def refuse_idle_filters(suites: Sequence[Suite], options: Options) -> None:
    """A misspelt value must not shrink the run unnoticed."""
    filters: list[tuple[str, Iterable[str], Callable[[Case], Iterable[str]]]] = [
        ("--case", options.cases, lambda case: [case.id]),
        ("--tag", options.tags, lambda case: case.tags),
        ("--bucket", options.buckets, lambda case: [case.bucket]),
    ]
    for flag, values, names_of in filters:
        if not values:
            continue
        known = dict.fromkeys(name for suite in suites for case in suite.cases for name in names_of(case))
        for value in values:
            if value not in known and not (flag == "--case" and _matching([value], known)):
                raise Refusal(f"{flag} {value} selects no case. {suggestion(value, known)}")
    if not any(select(suite.cases, options) for suite in suites):
        raise Refusal("these filters select no case together. Drop one of them")


def _matching(patterns: Iterable[str], ids: Iterable[str]) -> set[str]:
    """A pattern is an id, or else a glob."""
    known = set(ids)
    globs = set(patterns) - known
    return (known & set(patterns)) | {name for name in known if any(fnmatchcase(name, glob) for glob in globs)}
