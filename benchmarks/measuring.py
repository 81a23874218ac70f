"""Times a whole process, or finds its peak memory."""

import contextlib
import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    code: int
    printed: str


def measured(command: list, folder: object, env: dict[str, str], *, memory: bool = False) -> Measured:
    """Memory is the peak over the process and all its children. Sampling that disturbs the time."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = psutil.Popen(list(map(str, command)), cwd=folder, env=env, **streams)
        while memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(member.memory_info().rss for member in [process, *process.children(True)]))
            time.sleep(0.005)
        process.communicate()
        seconds = time.perf_counter() - started
        output.seek(0)
        return Measured(seconds, peak / 1e6, process.returncode, output.read())
