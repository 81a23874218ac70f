"""What `--record` saves for `--stub`: each answer, with hashes of the request that it belongs to."""

import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from seatrial.formats.turns import Request, Turn
from seatrial.host import versioned
from seatrial.values import digest

FORMAT = 1

# These keys are hashed as other parts, or differ between runs without changing what is asked.
_NOT_SETTINGS = {"model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options"}
_NOT_SETTINGS |= {"metadata", "user", "safety_identifier", "prompt_cache_key", "previous_response_id", "conversation"}


class Asked(Struct, frozen=True, omit_defaults=True):
    """A request in parts, so that a stale recording can say which has changed. No prompt is in it."""

    path: str
    model: str | None = None
    system_prompt: str | None = None
    tools: str | None = None
    messages: str | None = None
    settings: str | None = None

    def differences(self, other: "Asked") -> list[str]:
        return [
            part.replace("_", " ") for part in self.__struct_fields__ if getattr(self, part) != getattr(other, part)
        ]


class Recorded(Struct, frozen=True, omit_defaults=True):
    """A model's `turn`, or else the `body` of another kind of answer."""

    request: Asked
    turn: Turn | None = None
    body: Any = None


class Recording(Struct, frozen=True):
    format: int
    case: str
    exchanges: list[Recorded]


def asked(path: str, body: dict[str, Any], request: Request | None) -> Asked:
    if request is None:
        return Asked(path, messages=digest(body, 12))
    # What the model said earlier comes from the recording itself, in a form that varies with the SDK.
    heard = [said.text for said in request.conversation.messages if said.role == "user"]
    results = [call.result for call in request.conversation.calls] + [result for _, result, _ in request.loose_results]
    settings = {key: value for key, value in body.items() if key not in _NOT_SETTINGS}
    parts = (request.system, request.tools, [heard, results], settings)
    return Asked(path, request.model, *(digest(part, 12) if part else None for part in parts))


def without_thinking(turn: Turn) -> Turn:
    return replace(turn, thinking="")


def path_of(folder: Path, case_id: str) -> Path:
    """An id may be any text, and a file system may ignore letter case."""
    name = re.sub(r"[^a-z0-9_-]+", "-", case_id.lower()).strip("-")[:80]
    return folder / f"{name if name == case_id else f'{name}.{digest(case_id, 8)}'.lstrip('.')}.json"


def read(path: Path) -> Recording:
    return versioned.read(path, Recording, FORMAT, "Make it again with --record")
