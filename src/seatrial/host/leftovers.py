"""Finds the user's code that is still running after its agent has replied."""

import inspect
import os
import sys
import threading
import time
import traceback
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from seatrial.host.processes import status
from seatrial.host.usercode import is_users, pending_tasks

_PATIENCE, _GLANCE = 1.0, 0.005

# Not the user's coroutines, yet what they start in order to call a tool.
_CALLING = ("Trial.acall", "tool.<locals>.", "to_thread", "wait_for")

# Python's own helpers, which last as long as the worker and call no tool.
_HELPERS = (b"multiprocessing.resource_tracker", b"multiprocessing.forkserver")


# The unfinished work of thread pools, and whether each is the user's own function.
_submitted: dict[Future[Any], bool] = {}


def watch_pools() -> None:
    """Work that a pool has handed to a sleeping thread shows in no queue and no frame."""
    submit = ThreadPoolExecutor.submit

    def noted(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = submit(pool, function, *args, **kwargs)
        _submitted[future] = _is_users_function(function)
        future.add_done_callback(_submitted.pop)
        return future

    ThreadPoolExecutor.submit = noted  # type: ignore[assignment,method-assign]


def running() -> set[int]:
    """The ids of the pools' work, threads and child processes that may yet call a tool."""
    work = {id(future) for future, is_theirs in _submitted.copy().items() if is_theirs or not future.running()}
    return work | _busy_threads() | _children()


def outlast(residents: set[int]) -> bool:
    """Gives it a moment to end, so that its calls count for this trial. Says whether any of it goes on."""
    deadline = time.monotonic() + _PATIENCE
    while (tasks := _users_tasks()) or running() - residents:
        if time.monotonic() > deadline:
            return True
        if tasks:  # They move only while their loop runs.
            tasks[0].get_loop().run_until_complete(sys.modules["asyncio"].sleep(_GLANCE))
        else:
            time.sleep(_GLANCE)
    return False


async def outlast_tasks(owner: ContextVar[Any]) -> None:
    """The same on a loop that trials share, for the tasks that have the caller's `owner`."""
    asyncio, deadline = sys.modules["asyncio"], time.monotonic() + _PATIENCE
    while time.monotonic() < deadline and any(
        task.get_context().get(owner) is owner.get() and _may_call_tools(task)
        for task in asyncio.all_tasks() - {asyncio.current_task()}
    ):
        await asyncio.sleep(_GLANCE)


def _users_tasks() -> list[Any]:
    return list(filter(_may_call_tools, pending_tasks()))


def _may_call_tools(task: Any) -> bool:
    code = getattr(task.get_coro(), "cr_code", None)
    return bool(code and (is_users(code.co_filename) or code.co_qualname.startswith(_CALLING)))


def _busy_threads() -> set[int]:
    # A thread that has only just started has no frame of the user's yet.
    due = {
        thread.ident
        for thread in threading.enumerate()
        if isinstance(thread, threading.Timer) or _is_users_function(getattr(thread, "_target", None))
    }
    return {
        ident
        for ident, top in sys._current_frames().items()
        if ident != threading.get_ident() and (ident in due or any(map(_does_users_work, traceback.walk_stack(top))))
    }


def _does_users_work(place: tuple[Any, int]) -> bool:
    code = place[0].f_code
    return is_users(code.co_filename) or code.co_qualname.startswith("tool.<locals>.")  # A decorated tool's wrapper.


def _is_users_function(function: Any) -> bool:
    return inspect.isroutine(function) and is_users(
        getattr(getattr(inspect.unwrap(function), "__code__", None), "co_filename", "<built in>")
    )


def _children() -> set[int]:
    started = sys.modules["multiprocessing"].active_children() if "multiprocessing.context" in sys.modules else ()
    found = {child.pid for child in started}
    with suppress(OSError):  # Only Linux lists the others.
        for thread in os.listdir("/proc/self/task"):  # noqa: PTH208 (runs for every trial)
            with suppress(OSError), open(f"/proc/self/task/{thread}/children", "rb") as listed:  # noqa: PTH123
                found.update(filter(_may_call, map(int, listed.read().split())))
    return found


def _may_call(pid: int) -> bool:
    try:
        [state] = status(pid, 3)
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError, IndexError:
        return False
    return state != b"Z" and not any(helper in command for helper in _HELPERS)
