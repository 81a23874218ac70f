"""What `--record` saves for `--stub`: each answer, with hashes of the request that it belongs to."""

import os
import re
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.json import decode
from msgspec.structs import replace

from seatrial.formats.turns import Request, Turn
from seatrial.host import versioned
from seatrial.host.secrets import Secrets
from seatrial.values import digest, encode

FORMAT = 1

# These keys are hashed as other parts, or differ between runs without changing what is asked.
_NOT_SETTINGS = {"model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options"}
_NOT_SETTINGS |= {"metadata", "user", "safety_identifier", "prompt_cache_key", "previous_response_id", "conversation"}


class Asked(Struct, frozen=True, omit_defaults=True):
    """A request in parts, so that a stale recording can say which has changed. All but `path` are hashes."""

    path: str
    model: str | None = None
    system_prompt: str | None = None
    tools: str | None = None
    messages: str | None = None
    settings: str | None = None

    def differences(self, other: Asked) -> list[str]:
        differing = (part for part in self.__struct_fields__ if getattr(self, part) != getattr(other, part))
        return [part.replace("_", " ") for part in differing]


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
    # An assistant's message may be an example in the prompt. If it is a replayed answer, its spacing may differ.
    heard = [
        said.text if said.role == "user" else "".join(said.text.split())
        for said in request.conversation.messages
        if said.role == "user" or (said.role == "assistant" and said.text.strip())
    ]
    results = [call.result for call in request.conversation.calls] + [result for _, result, _ in request.loose_results]
    settings = {key: value for key, value in body.items() if key not in _NOT_SETTINGS}
    parts = (request.model, request.system, request.tools, [heard, results], settings)
    return Asked(path, *(digest(part, 12) if part else None for part in parts))


def without_thinking(turn: Turn) -> Turn:
    return replace(turn, thinking="")


def with_steady_ids(recorded: Recorded, number: int) -> Recorded:
    """A provider's call ids are random, and would make every new recording differ from the last."""
    if not recorded.turn:
        return recorded
    calls = tuple(replace(call, id=f"call_{number}_{at}") for at, call in enumerate(recorded.turn.calls, 1))
    return replace(recorded, turn=replace(recorded.turn, calls=calls))


def path_of(folder: Path, case_id: str) -> Path:
    """An id may be any text, and a file system may ignore letter case."""
    name = re.sub(r"[^a-z0-9_-]+", "-", case_id.lower()).strip("-")[:80]
    return folder / f"{name if name == case_id else f'{name}.{digest(case_id, 8)}'.lstrip('.')}.json"


def read(path: Path) -> Recording:
    """What was redacted from an answer is put back, where its variable is set."""
    recording = versioned.read(path, Recording, FORMAT, "Make it again with --record")
    data = encode(recording)
    if not (names := re.findall(r"\[redacted:#?(\w+)\]", data.decode())):
        return recording
    secrets = Secrets({name: os.environ.get(name, "") for name in names})
    return decode(secrets.restore_json(data, secrets.hints("").keys()), type=Recording)
