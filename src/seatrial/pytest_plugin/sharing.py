"""One run for all the workers of pytest-xdist."""

import fcntl
from collections.abc import Callable
from pathlib import Path

from seatrial.api import stored
from seatrial.errors import Refusal
from seatrial.results import Run
from seatrial.values import decode, digest, encode

_LOST = "the worker that was running this suite stopped. `seatrial runs` shows the run, which can be resumed"


def once(folder: Path, name: str, run: Callable[[], Run]) -> Run:
    """The first worker to ask runs it. The others wait, and then read it from the store."""
    folder.mkdir(mode=0o700, exist_ok=True)
    note = folder / digest(name)
    with note.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not note.exists():
            note.write_bytes(encode({"refusal": _LOST}))  # Trials have side effects, so nobody starts them again.
            try:
                result = run()
            except Refusal as refusal:
                note.write_bytes(encode({"refusal": str(refusal)}))
                raise
            note.write_bytes(encode({"run": result.id}))
            return result
    noted = decode(note.read_bytes())
    if "refusal" in noted:
        raise Refusal(noted["refusal"])
    return stored.find(noted["run"])[0]
