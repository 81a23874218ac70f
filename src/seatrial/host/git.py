"""What git knows about a folder."""

import subprocess
from pathlib import Path


def head(folder: Path) -> str | None:
    """The commit that is checked out, or None without git, a repository or a commit."""
    try:
        done = subprocess.run(
            ["git", "rev-parse", "--verify", "--quiet", "HEAD"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    except OSError:
        return None
    return done.stdout.strip() or None
