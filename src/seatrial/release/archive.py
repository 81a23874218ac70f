"""What the store keeps of bundles: their files, less any secret, and notes on runs and rollbacks."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from seatrial.errors import Refusal
from seatrial.host import versioned
from seatrial.host.secrets import Secrets, credentials, url_passwords
from seatrial.results import RunInfo
from seatrial.runner import identity
from seatrial.store.runs import RunRecord, Store
from seatrial.suite import variables
from seatrial.suite.model import Suite
from seatrial.values import children, digest, encode, valid_text

FORMAT = 1
MAX_FILE_BYTES = 100_000_000

# Such a file holds secrets that need not be in our own environment, so they could not be redacted.
_OF_SECRETS = re.compile(r"\.env(\.(?!example$|sample$|template$).*)?")

# Files by their paths from the suite. Each has its hash as in `RunInfo.bundle`, or None where it is not there.
States = dict[str, str | None]


class Rollback(Struct, frozen=True):
    """The files that one rollback changes. Until it has `finished`, each may be as it is `before` or `after`."""

    before: States
    after: States
    modes: dict[str, int]
    finished: bool = False


class _Content(Struct):
    format: int
    data: bytes
    redacted: list[str]


class _Shipped(Struct):
    format: int
    entries: list[str]


class _UnderWay(Struct):
    format: int
    stamp: str


class _Resumed(Struct):
    format: int
    at: float


class _Rollbacks(Struct):
    format: int
    done: list[Rollback]


class Archive:
    def __init__(self, store: Store) -> None:
        self.store, self._files = store, store.files

    def begin_run(self, run: str, stamp: str) -> None:
        """Until `end_run` is given the same stamp of its files, the run is not steady."""
        if self.is_steady(run):
            self._put(f"under-way:{run}", _UnderWay(FORMAT, stamp))

    def end_run(self, run: str, stamp: str) -> None:
        if (began := self._get(f"under-way:{run}", _UnderWay)) and began.stamp == stamp:
            self._files.remove(f"under-way:{run}")

    def note_resumed(self, run: str) -> None:
        self._put(f"resumed:{run}", _Resumed(FORMAT, time.time()))

    def ended(self, record: RunRecord) -> float:
        """As a Unix time."""
        resumed = self._get(f"resumed:{record.info.id}", _Resumed)
        return max(record.info.started + (record.seconds or 0), resumed.at if resumed else 0)

    def is_steady(self, run: str) -> bool:
        return self._files.get(f"under-way:{run}") is None

    def keep_shipped(self, suite: Suite, run: RunInfo) -> list[str]:
        """Keeps the bundle of a full run that shipped. Returns why any file could not be kept."""
        if self.entries_of(run.id) is not None:
            return []
        stored, secrets, problems = self._files.stored(), SecretValues(suite), []
        with self._files.atomic():
            for name, state in run.bundle.items():
                if identity.content_of(state) not in stored:
                    try:
                        self.keep(suite.folder / name, state, secrets)
                    except Refusal as refusal:
                        problems.append(str(refusal))
            self._put(f"shipped:{run.id}", _Shipped(FORMAT, suite.bundle))
        return problems

    def entries_of(self, run: str) -> list[str] | None:
        """What `bundle` listed, if the run's files were kept."""
        shipped = self._get(f"shipped:{run}", _Shipped)
        return shipped.entries if shipped else None

    def keep(self, path: Path, state: str, secrets: SecretValues) -> None:
        """Refuses a file that could not be brought back exactly."""
        cannot = f"{os.path.relpath(path)} cannot be kept, since"
        try:
            if _OF_SECRETS.fullmatch(path.name):
                raise Refusal(f"{cannot} it is a file of secrets. Have git ignore it, or leave it out of `bundle`")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise Refusal(f"{cannot} it is larger than {MAX_FILE_BYTES // 10**6} MB. Keep a copy of your own")
            data = path.read_bytes()
        except OSError as error:
            raise Refusal(f"{cannot} it cannot be read: {error.strerror}") from None
        if not identity.is_content(data, state):
            raise Refusal(f"{cannot} it has just been edited")
        content = secrets.hidden(data)
        if secrets.revealed(content) != data:
            raise Refusal(f"{cannot} it holds {', '.join(content.redacted)} in an escaped form. Take that out of it")
        self._put(identity.content_of(state), content)

    def content(self, path: Path, state: str, secrets: SecretValues) -> bytes:
        """Exactly what has this hash, or a refusal."""
        cannot = f"{os.path.relpath(path)} cannot be restored"
        content = self._get(identity.content_of(state), _Content)
        if content is None:
            raise Refusal(f"{cannot}, since the store does not have it. Restore it from git, and try again")
        if identity.is_content(data := secrets.revealed(content), state):
            return data
        if content.redacted:
            names = ", ".join(content.redacted)
            raise Refusal(f"{cannot} exactly, since it held the value of {names}. Set that as it was, and try again")
        raise Refusal(f"{cannot}, since the store's copy is damaged. Restore it from git, and try again")

    def rollbacks(self, suite: Suite) -> list[Rollback]:
        """Those in this working copy that have not been undone, the latest last."""
        found = self._get(_rollbacks_key(suite), _Rollbacks)
        return found.done if found else []

    def set_rollbacks(self, suite: Suite, rollbacks: list[Rollback]) -> None:
        self._put(_rollbacks_key(suite), _Rollbacks(FORMAT, rollbacks))

    def keys_for(self, runs: Iterable[RunInfo]) -> set[str]:
        """What must stay with these runs, and all that an undo needs."""
        stored, states = self._files.stored(), list[str | None]()
        keys = {key for key in stored if key.startswith("rollbacks:")}
        for found in filter(None, (self._get(key, _Rollbacks) for key in keys)):
            states += [state for one in found.done for state in (*one.before.values(), *one.after.values())]
        for run in runs:
            keys |= {f"{note}:{run.id}" for note in ("shipped", "under-way", "resumed")}
            states += run.bundle.values() if f"shipped:{run.id}" in stored else ()
        return stored & (keys | {identity.content_of(state) for state in states if state})

    def _get[T](self, key: str, kind: type[T]) -> T | None:
        text = self._files.get(key)
        return None if text is None else versioned.parse(text, kind, FORMAT, f"`{key}` in the store", "Run the suite")

    def _put(self, key: str, value: Struct) -> None:
        self._files.put(key, encode(value).decode())


def _rollbacks_key(suite: Suite) -> str:
    """Several machines may share a store."""
    return f"rollbacks:{digest([os.uname().nodename, valid_text(str(suite.folder.resolve())), suite.name])}"


class SecretValues:
    """Takes a suite's secrets out of a file's bytes, and puts today's values back."""

    def __init__(self, suite: Suite) -> None:
        own = variables.fill(suite.env, suite.source, os.environ, required=False)
        env, written = {**os.environ, **own}, [identity.with_variables(suite), suite.notify]
        values = variables.mentioned(written, os.environ) | credentials(env) | url_passwords(env)
        values |= {name: env[name] for name in _key_variables(written) if name in env}
        self._values = {name: valid_text(value).strip() for name, value in values.items()}
        self._secrets = Secrets(values)

    def hidden(self, data: bytes) -> _Content:
        text = data.decode(errors="surrogateescape")
        redacted = self._secrets.redact(text)
        names = [name for name in self._values if f"[redacted:{name}]" in redacted] if redacted != text else []
        return _Content(FORMAT, redacted.encode(errors="surrogateescape"), names)

    def revealed(self, content: _Content) -> bytes:
        data = content.data
        for name in content.redacted:
            data = data.replace(f"[redacted:{name}]".encode(), self._values.get(name, "").encode())
        return data


def _key_variables(written: object) -> Iterable[str]:
    if isinstance(written, dict) and isinstance(name := written.get("api_key_env"), str):
        yield name
    for child in children(written):
        yield from _key_variables(child)
