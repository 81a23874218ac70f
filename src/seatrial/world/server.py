"""A worker's loopback server. It runs in a thread, and unless asked to, loads only when something first connects."""

import os
import select
import socket
import threading
import time
from typing import TYPE_CHECKING

from seatrial.host.usercode import standard_library_first
from seatrial.world.scene import Stage

if TYPE_CHECKING:
    from seatrial.world.routes import Handler


class Server:
    def __init__(self, stage: Stage, listener: socket.socket, tap: Handler | None) -> None:
        self._stage, self._listener, self._tap = stage, listener, tap
        self._loading = threading.Lock()
        self._started = False
        # A child forked in the middle of our imports would wait for ever on their locks.
        release = self._loading.release
        os.register_at_fork(before=self._loading.acquire, after_in_parent=release, after_in_child=release)
        if listener.getsockname()[1]:
            threading.Thread(target=self._start_on_demand, daemon=True).start()

    def start(self) -> None:
        with self._loading:
            if not self._started:
                began = time.perf_counter()
                with standard_library_first():
                    from seatrial.world.routes import serve
                serve(self._stage, self._listener, self._tap)
                self._started = True
                self._stage.excuse(time.perf_counter() - began)

    def _start_on_demand(self) -> None:
        poller = select.poll()
        poller.register(self._listener, select.POLLIN)
        poller.poll()
        self.start()
