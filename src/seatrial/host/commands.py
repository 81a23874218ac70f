"""Runs a program to its end, and leaves nothing of it behind."""

import asyncio
import contextlib
import os
import selectors
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seatrial.host import git, processes

Sink = Callable[[bytes], None]


async def run(argv: Sequence[str], folder: Path, env: Mapping[str, str], stdin: bytes, out: Sink, err: Sink) -> int:
    """Returns its exit code. A sink may raise, or the caller cancel, to have it killed."""
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    family = processes.Family(argv, git.without_repository(env) | {"PWD": str(folder)}, cwd=folder, bufsize=0, **pipes)
    try:
        await asyncio.to_thread(_communicate, family.process, stdin, out, err)
    finally:
        processes.kill(family)
    return family.process.returncode


def _communicate(process: subprocess.Popen[bytes], stdin: bytes, out: Sink, err: Sink) -> None:
    """Ends when the program does, even if a child that it left still holds its pipes."""
    assert process.stdin and process.stdout and process.stderr
    unsent = memoryview(stdin)
    with selectors.DefaultSelector() as selector, process.stdin, process.stdout, process.stderr:
        os.set_blocking(process.stdin.fileno(), False)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, out)
        selector.register(process.stderr, selectors.EVENT_READ, err)
        while selector.get_map():
            ended = process.poll() is not None
            for key, _ in selector.select(0 if ended else 0.02):
                if key.data is None:
                    sent = len(unsent)
                    with contextlib.suppress(BrokenPipeError):
                        sent = os.write(key.fd, unsent[: 1 << 16])
                    if not (unsent := unsent[sent:]):
                        selector.unregister(key.fd)
                        process.stdin.close()
                elif data := os.read(key.fd, 1 << 20):
                    key.data(data)
                else:
                    selector.unregister(key.fd)
            if ended:
                return
    process.wait()
