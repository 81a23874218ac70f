"""Finds the user's code that is still running after its agent has replied."""

import sys
import threading
import time
import traceback

from seatrial.host.usercode import is_users, pending_tasks

_PATIENCE = 1.0


def busy_threads() -> set[int]:
    timers = {thread.ident for thread in threading.enumerate() if isinstance(thread, threading.Timer)}
    return {
        ident
        for ident, top in sys._current_frames().items()
        if ident != threading.get_ident()
        and (ident in timers or any(is_users(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(top)))
    }


def outlast(residents: set[int]) -> bool:
    """Gives it a moment to end, so that its calls count for this trial. Says whether any of it goes on."""
    deadline = time.monotonic() + _PATIENCE
    while busy_threads() - residents:
        if time.monotonic() > deadline:
            return True
        time.sleep(0.005)
    return any(is_users(task.get_coro().cr_code.co_filename) for task in pending_tasks())
