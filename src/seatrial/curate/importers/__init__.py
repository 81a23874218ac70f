"""Converts other tools' cases. One that loses anything on the way is skipped, so that it cannot pass on less."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.curate.importers import adk, common_fields, promptfoo
from seatrial.curate.importers.conversion import Conversion, read_data
from seatrial.errors import Invalid, Refusal
from seatrial.host.secrets import Secrets, credentials
from seatrial.suite.documents import SUFFIXES
from seatrial.suite.rows import JsonLines, Sheet

# The first that recognises a file converts it.
_FORMATS = (adk, promptfoo, common_fields)
_LONGEST_ID = 60


class Imported(NamedTuple):
    """`cases` are as they are to be written. `left` and `notes` are those of the `Conversion`."""

    cases: list[dict[str, Any]]
    left: list[str]
    notes: list[str]


def convert(paths: Sequence[Path]) -> Imported:
    conversion = Conversion()
    for path in paths:
        try:
            _convert(path, conversion)
        except Invalid as invalid:
            raise Refusal(f"{path}: {invalid.message}") from None
    secrets = Secrets(credentials(os.environ))
    cases = []
    uses: dict[str, int] = {}
    for case in conversion.cases:
        if secrets.redact_data(content := case.written("")) != content:
            case.left.append("it held a secret, which was redacted")
        cases.append(secrets.redact_data(case.written(_free_id(secrets.redact(case.name), uses))))
    left, notes = secrets.redact_data([conversion.left, conversion.notes])
    return Imported(cases, left, notes)


def _convert(path: Path, conversion: Conversion) -> None:
    if path.suffix.lower() in Sheet.suffixes:
        promptfoo.convert(path, promptfoo.read_sheet(path), conversion)
    elif path.suffix.lower() not in (*SUFFIXES, *JsonLines.suffixes):
        raise Invalid("name a file that ends in .yaml, .yml, .json, .jsonl or .csv")
    elif path.name == adk.CONFIG:
        conversion.left.append(f"{path}: it has no cases. Its criteria are read with each eval set beside it")
    else:
        content = read_data(path)
        if not (known := next((each for each in _FORMATS if each.recognises(content)), None)):
            raise Invalid("this is not promptfoo's, an ADK eval set, or cases with an `input` or `user_input`")
        known.convert(path, content, conversion)


def _free_id(name: str, uses: dict[str, int]) -> str:
    """A name that is fit for an id stays as it is."""
    if not re.fullmatch(r"[\w.-]+", name):
        name = "-".join(re.findall(r"\w+", name.lower()))[:_LONGEST_ID].rstrip("-") or "case"
    free = name
    while free in uses:
        uses[name] += 1
        free = f"{name}-{uses[name]}"
    uses[free] = 1
    return free
