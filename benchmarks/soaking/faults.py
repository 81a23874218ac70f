"""What the soak does to a run. Each fault lasts as long as its context, which says whether it found a target."""

import os
import random
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from soaking.project import Attempt, Project

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from judge_server import JudgeServer, completion

INVALID, INCONCLUSIVE, INTERRUPTED = 2, 3, 130

_SOON = {"retry-after-ms": "5"}
_TROUBLES = [
    *((status, _SOON, None) for status in (429, 500, 503)),
    (429, {}, {"error": {"code": "insufficient_quota"}}),
    completion({"content": "It passes."}),
    completion({"content": "{"}, "length"),
]


class FlappingJudge(JudgeServer):
    """While it has a `chance`, it answers most requests badly."""

    chance: random.Random | None = None

    def choose(self, request: Any) -> Any:
        chance = self.chance
        return chance.choice(_TROUBLES) if chance and chance.random() < 0.7 else super().choose(request)


@contextmanager
def small_disk(folder: Path) -> Iterator[Path | None]:
    """None for a user who may not mount one."""
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        yield None
        return
    try:
        yield folder
    finally:
        subprocess.run(["umount", folder], check=True)


@contextmanager
def _signal(number: int, project: Project, attempt: Attempt, chance: random.Random) -> Iterator[bool]:
    """To the whole group, as a terminal sends Ctrl-C."""
    if is_running := attempt.process.poll() is None:
        os.killpg(attempt.process.pid, number)
    yield is_running


@contextmanager
def _kill_worker(project: Project, attempt: Attempt, chance: random.Random) -> Iterator[bool]:
    workers = sorted(pid for pid, command in project.processes().items() if "seatrial.runner.worker" in command)
    with suppress(ProcessLookupError):
        if workers:
            os.kill(chance.choice(workers), signal.SIGKILL)
    yield bool(workers)


@contextmanager
def _fill_disk(project: Project, attempt: Attempt, chance: random.Random) -> Iterator[bool]:
    is_running = attempt.process.poll() is None
    if not project.disk or chance.random() < 0.5:
        if is_running:
            with suppress(ProcessLookupError):
                resource.prlimit(attempt.process.pid, resource.RLIMIT_FSIZE, (chance.choice([0, 4096, 65536]),) * 2)
        yield is_running
        return
    filler = project.disk / "filler"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 20))
    try:
        yield is_running
    finally:
        filler.unlink()


@contextmanager
def _flap(project: Project, attempt: Attempt, chance: random.Random) -> Iterator[bool]:
    project.judge.chance = random.Random(chance.random())
    try:
        yield attempt.process.poll() is None
    finally:
        project.judge.chance = None


class Fault(NamedTuple):
    """`codes` are the exit codes that it may cause."""

    strike: Callable[[Project, Attempt, random.Random], AbstractContextManager[bool]]
    codes: tuple[int, ...]


FAULTS = {
    "kill the run": Fault(partial(_signal, signal.SIGKILL), (-signal.SIGKILL,)),
    "kill a worker": Fault(_kill_worker, (INVALID, INCONCLUSIVE)),
    "Ctrl-C": Fault(partial(_signal, signal.SIGINT), (INTERRUPTED, -signal.SIGINT)),
    "full disk": Fault(_fill_disk, (INVALID, INCONCLUSIVE)),
    "flapping judge": Fault(_flap, (INCONCLUSIVE,)),
}
