"""Output that may never end."""

_HALF = 32_000


class Log:
    """The start and the end of some output, however much there is."""

    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._cut = False

    def add(self, data: bytes) -> None:
        room = _HALF - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        if len(self._tail) > _HALF:
            del self._tail[:-_HALF]
            self._cut = True

    def text(self) -> str:
        # The end resumes at a line's start, so that it cannot open with the second half of a secret.
        rest = "…\n[output left out]\n".encode() + self._tail.partition(b"\n")[2] if self._cut else self._tail
        return (self._head + rest).decode(errors="backslashreplace")

    def last_line(self) -> str:
        return self.text().strip().rpartition("\n")[2].strip()
