"""Server-sent events whose data is JSON."""

from collections.abc import Iterator
from typing import Any

from seatrial.errors import AgentFailed
from seatrial.formats.conversation import UnknownShape
from seatrial.values import as_text, brief, clip, encode, parsed

DONE = b"data: [DONE]\n\n"


class BrokenResponse(AgentFailed):
    """A response was cut short, or holds an error. `error` is the provider's own account, if it gave one."""

    def __init__(self, message: str, error: Any = None) -> None:
        super().__init__(message)
        self.error = error


def failure(error: Any) -> BrokenResponse:
    said = error.get("message") if isinstance(error, dict) else None
    return BrokenResponse(f"the response holds an error: {clip(as_text(said or error), 500)}", error)


def require_no_error(body: dict[str, Any]) -> None:
    if body.get("error") or body.get("type") == "error":
        raise failure(body.get("error") or body)


def cut_short() -> BrokenResponse:
    return BrokenResponse("the response was cut short")


def events(data: bytes) -> list[dict[str, Any]]:
    """Each event's object. An event named `error` always has the key `error`."""
    found = []
    for name, text in _frames(data):
        if name == "error":
            value = parsed(text, default=text)
            has_key = isinstance(value, dict) and value.get("error")
            found.append(value if has_key else {"type": "error", "error": value or "no reason was given"})
        elif isinstance(value := parsed(text, default=None), dict):
            found.append(value)
        elif text.strip() not in ("", "[DONE]") and name != "ping":
            raise UnknownShape(f"the event {brief(text, 60)} is not a JSON object")
    return found


def is_done(data: bytes) -> bool:
    last_line = max(data.rfind(b"\ndata:"), data.rfind(b"\rdata:"), 0)
    return [text.strip() for _, text in _frames(data[last_line:]) if text][-1:] == ["[DONE]"]


def write(event: dict[str, Any]) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return name.encode() + b"data: " + encode(event) + b"\n\n"


def _frames(data: bytes) -> Iterator[tuple[str, str]]:
    name, lines = "", list[str]()
    # Not `splitlines`, which also breaks at characters that JSON text may hold, such as U+2028.
    for line in data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n").split("\n"):
        field, _, value = line.partition(":")
        if not line:
            if lines or name:
                yield name, "\n".join(lines)
            name, lines = "", []
        elif field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
    # The standard drops an unfinished event. One that is whole but for its line ends may be the error, so it is kept.
    text = "\n".join(lines)
    if name == "error" or text == "[DONE]" or isinstance(parsed(text, default=None), dict):
        yield name, text
