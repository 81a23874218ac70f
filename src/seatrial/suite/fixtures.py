"""`given.files` as it is written. What it names is pinned now, so that every trial starts from the same."""

import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from seatrial.errors import Invalid
from seatrial.host import git
from seatrial.suite.expectations import refuse_escape
from seatrial.suite.model import Files
from seatrial.suite.shapes import TEXT, Context, read_key, shape, unexpected
from seatrial.values import as_text, as_typed, is_number


@shape(type=["string", "object"])
def FILES(value: Any, context: Context) -> Files:
    if isinstance(value, str):
        folder = context.path(value)
        if not (context.suite.folder / folder).is_dir():
            raise Invalid(f"there is no folder `{value}`. Paths are relative to the suite file")
        return Files(folder=folder, digest=context.once(folder, lambda: _digest(context.suite.folder / folder)))
    if not isinstance(value, dict):
        raise unexpected(value, "a folder, `{path: text}` or `{git: REF}`")
    if "git" in value:
        return _checkout(value, context)
    for name in value:
        refuse_escape(name)
    return Files(inline={name: _content(content) for name, content in value.items()})


@shape(**FILES.schema)
def OVERLAY(value: Any, context: Context) -> Files:
    files: Files = FILES.read(value, context)
    if files.commit:
        raise Invalid("a checkout cannot be laid over other files. Put it under `given`", "git")
    return files


def _content(content: Any) -> str:
    return "" if content is None else as_typed(content) if is_number(content) else as_text(content)


def _checkout(value: dict[str, Any], context: Context) -> Files:
    for key in value.keys() - {"git", "repo"}:
        raise Invalid(f"unknown key `{key}` beside `git`. Only `repo` may stand there", key)
    revision = read_key("git", TEXT, value["git"], context)
    folder = context.path(read_key("repo", TEXT, value["repo"], context)) if "repo" in value else "."
    commit = context.once(f"{folder}\0{revision}", lambda: git.commit(context.suite.folder / folder, revision))
    if not commit:
        raise Invalid(
            f"`{revision}` is not a commit of a git repository at `{folder}`. Commit first, or mend it", "git"
        )
    return Files(folder=folder, commit=commit)


def _digest(folder: Path) -> str:
    digest = sha256()
    try:
        for parent, subfolders, names in os.walk(folder, followlinks=True):
            subfolders[:] = sorted(set(subfolders) - {".git", ".seatrial", "__pycache__"})
            for path in sorted(Path(parent, name) for name in names):
                digest.update(os.fsencode(path.relative_to(folder)) + b"\0" + sha256(path.read_bytes()).digest())
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}") from None
    return digest.hexdigest()[:32]
