"""Keeps secret values out of everything that is written."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote
from zlib import crc32

from msgspec import Struct
from msgspec.structs import asdict, replace

from seatrial.values import decode, encode, map_text, parsed, valid_text

_CREDENTIAL = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)$", re.IGNORECASE)
# No URL parser: a password that breaks the URL is the very one that gets quoted in an error.
_URL_PASSWORD = re.compile(r"://[^:/@]*:(?!\d+/[^@]*\?)(.+)@|[?&]password=([^&]+)")
_PLACEHOLDER = re.compile(r"\[redacted:(\w+)\]")
_NUMBER_PLACEHOLDER = re.compile(r"\[redacted:#(\w+)\]")
# Any number in another field of a struct is ours.
_USERS_DATA = ("input", "output", "state", "start_state", "args", "result", "meta")
# Fields that hold our own words, which must stay readable.
_OUR_OWN = ("role", "outcome", "check", "stop", "prompt", "status", "score", "agreement")

# A shorter value turns up in ordinary text by chance, and hiding it there would only spell it out.
_SHORTEST_FILLED = 4
_SHORTEST_CREDENTIAL = 8


def is_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name))


def credentials(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value for name, value in environment.items() if len(value) >= _SHORTEST_CREDENTIAL and is_credential(name)
    }


def url_passwords(urls: Mapping[str, str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, url in urls.items():
        if written := _URL_PASSWORD.search(url):
            typed = written[1] or written[2]
            found |= {f"{name}_PASSWORD": unquote(typed), f"{name}_PASSWORD_AS_TYPED": typed}
    return found


def passwords_in_urls(environment: Mapping[str, str]) -> dict[str, str]:
    """Each with its colon and `@`, so that a password such as `postgres` is hidden only where it is one."""
    found = {name: _URL_PASSWORD.search(value) for name, value in environment.items() if "@" in value}
    return {f"{name}_LOGIN": f":{written[1]}@" for name, written in found.items() if written and written[1]}


class Secrets:
    """Replaces each value with `[redacted:NAME]`, also where it was quoted, escaped or cut short."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        self._values: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._traces: set[bytes] = set()
        self.add(values or {})

    def add(self, values: Mapping[str, str]) -> None:
        for name, raw in values.items():
            value = valid_text(raw).strip()
            if len(value) < _SHORTEST_FILLED:
                continue
            self._values[name] = value
            for form in _spellings(value):
                self._names.setdefault(form, name)
                self._traces.add(_in_json(form[:_SHORTEST_FILLED]).encode())

    def redact(self, text: str) -> str:
        found = [form for form in self._names if form[:_SHORTEST_FILLED] in text]
        if not found:
            return text
        starts = "|".join(re.escape(form[:_SHORTEST_FILLED]) for form in found)
        found.sort(key=len, reverse=True)
        pieces, done = [], 0
        for start in (hit.start() for hit in re.finditer(f"(?=(?:{starts}))", text)):
            for form in found if start >= done else ():
                shown = text[start : start + len(form)]
                head, cut, _ = shown.partition("…")
                if shown == form or (cut and len(head) >= _SHORTEST_FILLED and form.startswith(head)):
                    pieces += [text[done:start], f"[redacted:{self._names[form]}]"]
                    done = start + len(shown if shown == form else head)
                    break
        return "".join(pieces) + text[done:]

    def hints(self, salt: str) -> dict[str, str]:
        return {name: f"{crc32((salt + value).encode()) % 1021:x}" for name, value in self._values.items()}

    def may_be_in(self, data: bytes) -> bool:
        """A quick look at some JSON, so that only the rare document with a secret is taken apart."""
        return any(trace in data for trace in self._traces)

    def redact_data(self, value: Any) -> Any:
        """Redacts the text anywhere in a JSON value or one of our structs."""
        if isinstance(value, Struct):
            fields = {
                name: self._redact_value(item) if name in _USERS_DATA else self.redact_data(item)
                for name, item in asdict(value).items()
                if name not in _OUR_OWN
            }
            return replace(value, **fields)
        if isinstance(value, (list, tuple)):
            return type(value)(map(self._redact_value, value))
        if isinstance(value, dict):
            return {self.redact(key): self._redact_value(item) for key, item in value.items()}
        return self.redact(value) if isinstance(value, str) else value

    def _redact_value(self, value: Any) -> Any:
        """A secret made of digits may have been echoed as a number, and must be restored as one."""
        name = self._names.get(str(value)) if type(value) is int else None
        return f"[redacted:#{name}]" if name else self.redact_data(value)

    def restore_json(self, data: bytes, names: Collection[str]) -> bytes:
        """Puts back the values of these names, so that a stored trial is graded as it happened."""
        if b"[redacted:" not in data:
            return data

        def restore(text: str) -> Any:
            if (number := _NUMBER_PLACEHOLDER.fullmatch(text)) and number[1] in names:
                return parsed(self._values[number[1]], text)
            return _PLACEHOLDER.sub(lambda hit: self._values[hit[1]] if hit[1] in names else hit[0], text)

        return encode(map_text(decode(data), restore))


def _spellings(value: str) -> set[str]:
    """As it is, in a URL, and escaped up to three times, as when a reason quotes a reply that holds JSON."""
    forms = {value}
    for _ in range(3):
        forms |= {escaped for form in forms for escaped in (json.dumps(form)[1:-1], _in_json(form), repr(form)[1:-1])}
    return forms | {quote(value), quote(value, safe=""), quote_plus(value)}


def _in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
