"""Fills in the starter files, and writes them. No file is ever replaced."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from seatrial.errors import Refusal

# GitHub's workflows have their own use for Jinja's usual braces.
_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "files"),
    variable_start_string="<<",
    variable_end_string=">>",
    block_start_string="<%",
    block_end_string="%>",
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    undefined=StrictUndefined,
)
_TEMPLATES.filters["json"] = lambda value: json.dumps(value, ensure_ascii=False)


def filled(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def write_new(files: Mapping[Path, str]) -> list[str]:
    """Returns what to tell the user."""
    new = [path for path in files if not os.path.lexists(path)]
    try:
        for path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(files[path], encoding="utf-8")
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    return [f"Wrote {path}" for path in new]
