"""What makes an agent the same agent from one run to the next."""

import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.results import RunInfo, changed_files
from seatrial.values import clip, valid_text


def hashed(folder: Path, files: Iterable[str | Path]) -> dict[str, str]:
    """Each file's hash, by its path from the folder."""
    root, paths = folder.resolve(), {Path(file).resolve() for file in files if Path(file).is_file()}
    return {
        valid_text(os.path.relpath(path, root)): sha256(path.read_bytes()).hexdigest()[:16] for path in sorted(paths)
    }


def refuse_changes(stored: RunInfo, now: RunInfo) -> None:
    files = clip(", ".join(changed_files(stored.files, now.files)), 200)
    parts = {
        "rule": "its rule",
        "cases": "its cases",
        "agent": f"the agent, its checks' code or its environment{f' ({files})' if files else ''}",
    }
    if changed := [words for key, words in parts.items() if getattr(stored.hashes, key) != getattr(now.hashes, key)]:
        raise Refusal(
            f"run {stored.id} cannot be resumed, since there was a change to {' and '.join(changed)}. "
            "Start a new run, or undo the change"
        )
