"""Where a pipeline is to install seatrial from. A bare name would fetch whatever an index has under that name."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from seatrial.errors import Refusal
from seatrial.host import git

_MEND = "Give --source a git+https:// URL, a wheel's URL, or a wheel that you commit to this repository"


def requirement(given: str | None) -> tuple[str, list[str]]:
    """What to give pip, and what to tell the user. No message repeats a URL as it came, which may hold a secret."""
    source, whence = (given, "--source is") if given else (_installed_from(), "seatrial was installed from")
    if re.search(r"[\x00-\x1f]|\$\{\{", source):
        raise Refusal(f"{whence} not a path or URL that a pipeline can hold. {_MEND}")
    try:
        url = urlsplit(source)
    except ValueError:
        raise Refusal(f"{whence} not a valid URL. {_MEND}") from None
    if url.scheme == "file" or not url.scheme:
        return _in_repository(Path(url2pathname(url.path) if url.scheme else source), whence), []
    if not url.hostname or url.hostname in ("localhost", "127.0.0.1", "::1") or url.scheme.endswith("file"):
        raise Refusal(f"{whence} an address on this machine, which CI cannot reach. {_MEND}")
    if url.query:
        raise Refusal(f"{whence} a URL with a query, which may be a secret. {_MEND}")
    login, _, host = url.netloc.rpartition("@")
    public = url._replace(netloc=f"git@{host}" if login == "git" else host).geturl()
    needs_access = f"CI needs its own access to {host}: no credential is written to the pipeline."
    return f"seatrial @ {public}", [needs_access] if login else []


def _installed_from() -> str:
    """As installers record it, by PEP 610."""
    recorded = distribution("seatrial").read_text("direct_url.json")
    if not recorded:
        raise Refusal(f"there is no record of where seatrial was installed from. {_MEND}")
    origin = json.loads(recorded)
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    hashes = origin.get("archive_info", {}).get("hashes", {})
    details = {"sha256": hashes.get("sha256"), "subdirectory": origin.get("subdirectory")}
    return f"{url}#{'&'.join(f'{key}={value}' for key, value in details.items() if value)}".removesuffix("#")


def _in_repository(path: Path, whence: str) -> str:
    if not path.exists():
        raise Refusal(f"{whence} neither a URL nor a path that exists. {_MEND}")
    if not path.resolve().is_relative_to(Path.cwd()):
        raise Refusal(f"{whence} {path}, outside this project, where CI cannot reach it. {_MEND}")
    relative = f"./{path.resolve().relative_to(Path.cwd())}"
    try:
        git.git(Path(), "check-ignore", "--", relative)
    except OSError:
        return relative
    raise Refusal(f"{whence} {path}, which git ignores, so CI will not have it. {_MEND}")
