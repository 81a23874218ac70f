"""Child processes that can be killed with all that they started, and that die with their parent."""

import contextlib
import fcntl
import io
import os
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

_LINEAGE = "SEATRIAL_LINEAGE"
_FEW = 100
_EXEC_MILLISECONDS = 500


class Family:
    """A process in a session of its own, with its descendants."""

    def __init__(
        self, argv: Sequence[str], env: Mapping[str, str], pass_fds: Collection[int] = (), **options: Any
    ) -> None:
        self._token = os.urandom(8).hex()
        marked = {**env, _LINEAGE: f"{os.environ.get(_LINEAGE, '')} {self._token}"}
        self._sweeper: subprocess.Popen[bytes] | None = None
        held, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb", buffering=0)
        try:
            self.process = subprocess.Popen(
                argv, env=marked, pass_fds=[*pass_fds, held], start_new_session=True, **options
            )
            if sys.platform == "linux":
                # When our end closes, even by `kill -9`, the kernel kills the group. No code has to run.
                fcntl.fcntl(held, fcntl.F_SETOWN, -self.process.pid)
                fcntl.fcntl(held, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(held, fcntl.F_SETFL, os.O_ASYNC)
                if _LINEAGE not in os.environ:  # Otherwise the sweeper of our own family covers this one.
                    self._sweeper = _sweep_later(held, self._token)
        except BaseException:
            self._lifeline.close()
            raise
        finally:
            os.close(held)


def _sweep_later(lifeline: int, token: str) -> subprocess.Popen[bytes] | None:
    """Sweeps if we die without doing so."""
    code = f"from {__name__} import sweep; sweep([{token!r}])"
    return _after_us(lifeline, 'exec "$@"', sys.executable, "-P", "-c", code)


@contextlib.contextmanager
def removed_if_killed(folder: Path) -> Iterator[None]:
    """For a temporary folder, which the caller removes within the context if it lives to."""
    held, lifeline = os.pipe()
    # The pause lets the families die, so that none writes there again.
    remover = _after_us(held, 'sleep 0.3; rm -rf "$1" || { chmod -R u+rwx "$1"; rm -rf "$1"; }', str(folder))
    os.close(held)
    try:
        yield
    finally:
        if remover:
            remover.kill()
            remover.wait()
        os.close(lifeline)


def _after_us(lifeline: int, script: str, *args: str) -> subprocess.Popen[bytes] | None:
    """Runs the script once the lifeline closes. A shell does the waiting, which costs far less than Python would."""
    try:
        return subprocess.Popen(
            ["/bin/sh", "-c", f"read _; {script}", "sh", *args],
            stdin=lifeline,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except FileNotFoundError:
        return None  # An image with no shell.


def kill(*families: Family) -> None:
    """Kills each family's group, and (on Linux) the descendants that have left it."""
    for family in families:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(family.process.pid, signal.SIGKILL)
    for family in families:
        family.process.wait()
    if families:
        sweep([family._token for family in families], families[0].process.pid if len(families) == 1 else None)
    for family in families:
        if family._sweeper:
            family._sweeper.kill()
            family._sweeper.wait()
        family._lifeline.close()


def sweep(tokens: list[str], head: int | None = None) -> None:
    """Kills the families' descendants, whichever group they are in, and any that those started meanwhile."""
    killed: set[int] = set()
    while sys.platform == "linux" and (found := {*_carrying(tokens, head)} - killed):
        killed |= found
        for pid in found:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)


def _carrying(tokens: list[str], head: int | None) -> Iterator[int]:
    """The processes whose environment shows that they descend from one of the families."""
    for pid in _started_after(head):
        with contextlib.suppress(OSError):
            environment = _environment(pid)
            if any(token.encode() in environment for token in tokens):
                yield pid


def _environment(pid: int) -> bytes:
    """In the middle of an `exec` it reads as empty, so that is waited out."""
    for _ in range(_EXEC_MILLISECONDS):
        with io.FileIO(f"/proc/{pid}/environ") as file:
            if environment := file.read():
                return environment
        memory, code, start, end = map(int, status(pid, 23, 26, 50, 51))
        if not memory or (code and start == end):
            break
        time.sleep(0.001)
    return b""


def status(pid: int, *numbers: int) -> list[bytes]:
    """These fields of its `stat`, as proc(5) counts them."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return [fields[number - 3] for number in numbers]


def _started_after(head: int | None) -> Iterable[int]:
    """Ids count up, so after a brief command only a few need a look. To look at all takes longer than it did."""
    if head:
        with contextlib.suppress(OSError):
            latest = int(Path("/proc/loadavg").read_bytes().split()[-1])
            if head <= latest < head + _FEW:
                return range(head + 1, latest + 1)
    return [int(entry.name) for entry in os.scandir("/proc") if entry.name.isdigit()]


def die_with_parent() -> None:
    """For the head of a family, where the kernel does not do it."""
    if sys.platform != "linux":
        import threading

        def watch(parent: int) -> None:
            while os.getppid() == parent:
                time.sleep(0.2)
            os.killpg(0, signal.SIGKILL)

        threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def ending(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with code {returncode}"
    return f"was killed by signal {-returncode} ({signal.strsignal(-returncode)})"
