"""Work that takes longer than a page should: it runs in a thread, and its page looks in on it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

_MOST_KEPT = 100
_PATIENCE = 0.15


def in_thread[T](work: Callable[[], T]) -> Future[T]:
    """A thread for each, so that none queues behind a slow one, and a daemon, so that none holds up Ctrl-C."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Jobs:
    def __init__(self) -> None:
        self._jobs: dict[tuple[str, ...], Future[Any]] = {}
        self._lock = threading.Lock()

    def start[T](self, key: tuple[str, ...], work: Callable[[], T]) -> Future[T]:
        """A second click joins the job that is under way, so that no judge is paid twice."""
        with self._lock:
            if key not in self._jobs or self._jobs[key].done():
                self._jobs.pop(key, None)
                self._jobs[key] = in_thread(work)
            job = self._jobs[key]
            for old in [old for old, kept in self._jobs.items() if kept.done()][:-_MOST_KEPT]:
                del self._jobs[old]
        wait([job], _PATIENCE)
        return job

    def find(self, key: tuple[str, ...]) -> Future[Any] | None:
        return self._jobs.get(key)
