"""What git knows about a folder, and clean checkouts of it."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

# A git hook sets these, and they would turn every git command of a trial on the project's own repository.
_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


def without_repository(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if name not in _REPOSITORY}


def git(folder: Path, *args: str, stdin: str = "") -> str:
    """Raises OSError, with git's own words, if it fails."""
    done = subprocess.run(
        ["git", *args],
        cwd=folder,
        env=without_repository(os.environ),
        input=stdin,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    if done.returncode:
        raise OSError(f"git {args[0]}: {done.stderr.strip()}")
    return done.stdout.removesuffix("\n")


def commit(folder: Path, revision: str = "HEAD") -> str | None:
    """None without git, a repository or such a commit."""
    try:
        return git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except OSError, ValueError:
        return None


def unignored(folder: Path) -> list[str] | None:
    """The paths under a folder that git tracks or would. None outside a repository."""
    try:
        return git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    except OSError:
        return None


def is_tracked(path: Path) -> bool:
    try:
        return bool(git(path.parent, "--literal-pathspecs", "ls-files", "--", path.name))
    except OSError:
        return False


def ignored(folder: Path, paths: list[Path]) -> set[Path]:
    try:
        listed = git(folder, "check-ignore", "-z", "--stdin", stdin="\0".join(map(str, paths))) if paths else ""
    except OSError:  # As git also does when none is ignored.
        return set()
    return set(map(Path, listed.split("\0")[:-1]))


def check_out(folder: Path, commit: str, destination: Path) -> None:
    """A repository of its own with no remote, so that nothing done in it reaches the one that holds `folder`."""
    source = folder / git(folder, "rev-parse", "--git-common-dir")
    git(folder, "clone", "--quiet", "--shared", "--no-checkout", "--origin=origin", "--", str(source), str(destination))
    git(destination, "checkout", "--quiet", "--detach", commit)
    git(destination, "remote", "remove", "origin")
