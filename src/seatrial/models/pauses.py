"""When a model may be asked again, if ever. A file carries that between a run's workers."""

import contextlib
import time
from pathlib import Path

from seatrial.values import encode, parsed


class Pauses:
    """Each line of the file is the end of a pause, on the clock that all processes share, or a reason to stop."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._read = 0
        self._until = 0.0
        self.stopped: str | None = None

    def pause(self, seconds: float) -> None:
        if seconds > self.seconds_left():
            self._tell(time.monotonic() + seconds)

    def stop(self, reason: str) -> None:
        self._tell(reason)

    def seconds_left(self) -> float:
        """It also brings `stopped` up to date."""
        if self._path:
            with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
                file.seek(self._read)
                for line in file:
                    if line.endswith(b"\n"):
                        self._read += len(line)
                        self._hear(parsed(line.decode(), 0.0))
        return self._until - time.monotonic()

    def _tell(self, news: float | str) -> None:
        self._hear(news)
        if self._path:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            with self._path.open("ab", buffering=0) as file:
                file.write(encode(news) + b"\n")

    def _hear(self, news: float | str) -> None:
        if isinstance(news, str):
            self.stopped = self.stopped or news
        else:
            self._until = max(self._until, news)
