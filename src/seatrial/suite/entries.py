"""Gathers what a suite lists under `cases`: cases, files of them, and queries."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seatrial.errors import Invalid
from seatrial.suite import spec
from seatrial.suite.documents import MAX_BYTES, SUFFIXES, Document
from seatrial.suite.shapes import Context, unexpected
from seatrial.values import clip

# What seatrial keeps beside a suite, after the suite's name and a dot.
OWN_FILES = ("baseline.json", "labels.jsonl", "calibration.json", "drafts.yaml", "recordings")

_OWN_ENDINGS = tuple(f".{suffix}" for suffix in OWN_FILES)

Place = tuple[str | int, ...]
Entry = tuple[Any, Context, Place]


def is_own_file(path: str | Path) -> bool:
    return any(part.endswith(_OWN_ENDINGS) for part in Path(path).parts)


def entries(listed: Any, context: Context) -> list[Entry]:
    """Each case as written, with the file that it is in and its path there."""
    if not listed:
        raise Invalid("the suite has no cases. Add at least one", "cases")
    found: list[Entry] = []
    size = context.document.size
    for path, value in _items(listed, "cases"):
        if not isinstance(value, str) and not (isinstance(value, dict) and "sql" in value and "id" not in value):
            found.append((value, context, path))
            continue
        for document in _sources(value, context, path):
            content, within = document.parse(), context._replace(document=document)
            size += document.size
            if size > MAX_BYTES:
                raise Invalid(f"the suite is larger than {MAX_BYTES // 10**6} MB. Split it", *path)
            wrapped = isinstance(content, dict) and content.keys() == {"cases"}
            content = content["cases"] if wrapped else content
            if not content or not isinstance(content, (list, dict)):
                raise document.refusal(unexpected(content, "a case, or a list of cases"))
            found += [(case, within, at) for at, case in _items(content, *["cases"] * wrapped)]
    if len(found) > spec.MAX_CASES:
        raise Invalid(f"the suite has more than {spec.MAX_CASES:,} cases. Split it", "cases")
    return found


def _items(value: Any, *path: str) -> list[tuple[Place, Any]]:
    return [((*path, i), item) for i, item in enumerate(value)] if isinstance(value, list) else [(path, value)]


def _sources(written: Any, context: Context, path: Place) -> Iterator[Document]:
    try:
        if isinstance(written, str):
            yield from map(_open, _files(written, context.document))
        else:
            from seatrial.suite.rows import Query

            yield Query(spec.CASES_FROM_SQL.read(written, context)["sql"], context.document, path)
    except Invalid as invalid:
        raise invalid.under(*path) from None


def _files(pattern: str, suite: Document) -> list[Path]:
    try:
        if (suite.folder / pattern).is_file():
            matches = [pattern]
        else:
            matches = glob.glob(pattern, root_dir=suite.folder, recursive=True)  # noqa: PTH207 (allows absolute paths)
        files = [
            file for match in sorted(matches) if not is_own_file(match) and (file := suite.folder / match).is_file()
        ]
    except OSError, ValueError:  # Too long for a path, or with a NUL in it.
        matches, files = [], []
    if files:
        return files
    if any(map(is_own_file, matches)):
        advice = "Name a file of cases. A draft becomes a case through `seatrial accept`"
        raise Invalid(f"`{clip(pattern, 100)}` matches only files that seatrial keeps for itself. {advice}")
    raise Invalid(f"no file matches `{clip(pattern, 100)}`. Paths are relative to the suite file")


def _open(file: Path) -> Document:
    if file.suffix.lower() in SUFFIXES:
        return Document.open(file)
    from seatrial.suite.rows import JsonLines, Sheet

    for kind in (JsonLines, Sheet):
        if file.suffix.lower() in kind.suffixes:
            return kind.open(file)
    raise Invalid(f"cases cannot be read from {file.name}. Use {', '.join(SUFFIXES)}, .jsonl or .csv files")
