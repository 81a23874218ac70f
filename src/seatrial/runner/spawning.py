"""Starts a worker's process. It imports little, so that the worker can start before the run has."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping

from seatrial import store
from seatrial.errors import Refusal
from seatrial.host import git, processes
from seatrial.runner.board import NOBODY, Board
from seatrial.suite import MAX_CONCURRENCY
from seatrial.world.decorator import TOOLS_URL

MAX_QUEUED = 256
IN_WORKER = "SEATRIAL_WORKER"

_COMMAND = [sys.executable, "-P", "-c", "from seatrial.runner.worker import main; main()"]
_USUAL_START = 0.05


def inherited() -> dict[str, str]:
    """What a worker gets of our own environment. An agent has no business with the record of its own trials."""
    return {name: value for name, value in git.without_repository(os.environ).items() if name != store.VARIABLE}


class Spawned:
    """A worker that starts, and then waits to be briefed."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env, self.since = env, time.monotonic()
        try:
            self._spawn()
        except OSError as error:
            mend = "Make room in the temporary folder, or lower `concurrency`. A run that had begun takes --resume"
            raise Refusal(f"a worker cannot be started: {error.strerror}. {mend}") from None
        assert self.family.process.stdout
        self.output = self.family.process.stdout

    def _spawn(self) -> None:
        self.socket, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as memory, _listener() as listener:
            # Written out, since on a full disk a mapped file with holes kills whoever writes to it.
            memory.write(bytes(Board.size(MAX_CONCURRENCY + MAX_QUEUED)))
            memory.flush()
            self.board = Board(memory.fileno())
            self.board.running = NOBODY
            descriptors = [theirs.fileno(), memory.fileno(), listener.fileno()]
            address = f"http://127.0.0.1:{listener.getsockname()[1]}/{os.urandom(16).hex()}"
            self.family = processes.Family(
                [*_COMMAND, *map(str, descriptors)],
                {**self.env, IN_WORKER: str(os.getpid()), TOOLS_URL: address},
                descriptors,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )


def _listener() -> socket.socket:
    """The worker's server's socket. It is made here so that its address is in the worker's first environment."""
    try:
        return socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    except OSError:
        return socket.socket()  # No loopback. Everything but the tools address works without.


class Spare:
    """A worker that starts while the suite is still being read. It serves if the suite leaves the environment alone."""

    def __init__(self) -> None:
        self._worker: Spawned | None = Spawned(inherited())

    def take(self, env: Mapping[str, str]) -> Spawned:
        if self._worker and self._worker.env == env:
            worker, self._worker = self._worker, None
            worker.since = max(worker.since, time.monotonic() - _USUAL_START)
            return worker
        self.close()
        return Spawned(env)

    def close(self) -> None:
        if worker := self._worker:
            processes.kill(worker.family)
            worker.socket.close()
            worker.output.close()
            self._worker = None
