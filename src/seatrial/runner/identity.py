"""What makes an agent the same agent from one run to the next."""

import os
from collections.abc import Iterable
from hashlib import file_digest
from pathlib import Path

from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.results import RunInfo, changed_files
from seatrial.suite.model import Suite
from seatrial.values import clip, digest, valid_text


def hashed(folder: Path, files: Iterable[str | Path]) -> dict[str, str]:
    """Each file's hash, by its path from the folder."""
    try:
        return {valid_text(os.path.relpath(path, folder)): _hash(path) for path in sorted(map(Path, files))}
    except OSError as error:
        raise Refusal(f"{error.filename} cannot be read: {error.strerror}") from None


def of_code(suite: Suite, files: Iterable[str]) -> dict[str, str]:
    """The files that a worker has loaded. Those of an old tree are named as they would be in today's."""
    paths, tree = {Path(file).resolve() for file in files if Path(file).is_file()}, suite.old_tree
    old = {path for path in paths if tree and path.is_relative_to(tree.checkout)}
    return hashed(suite.folder.resolve(), paths - old) | (hashed(tree.moved(suite.folder), old) if tree else {})


def of_bundle(suite: Suite) -> tuple[dict[str, str], str | None]:
    """Its files, and one hash of them and of how the suite names its agent."""
    if not suite.bundle:
        return {}, None
    from seatrial.suite import bundles

    if tree := suite.old_tree:
        suite = replace(suite, folder=tree.moved(suite.folder))
    files = hashed(suite.folder, bundles.files(suite, may_be_missing=bool(tree)))
    return files, digest([files, suite.agent, suite.env])


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:32]


def refuse_changes(stored: RunInfo, now: RunInfo) -> None:
    files = clip(", ".join(changed_files(stored.files, now.files)), 200)
    parts = {
        "rule": "its rule",
        "cases": "its cases",
        "baseline": "its baseline",
        "bundle": f"its bundle ({clip(', '.join(changed_files(stored.bundle, now.bundle)), 200) or '`agent`'})",
        "agent": f"the agent, its checks' code or its environment{f' ({files})' if files else ''}",
    }
    if changed := [words for key, words in parts.items() if getattr(stored.hashes, key) != getattr(now.hashes, key)]:
        raise Refusal(
            f"run {stored.id} cannot be resumed, since there was a change to {' and '.join(changed)}. "
            "Start a new run, or undo the change"
        )
