"""Replaces email addresses, phone numbers, card numbers and keys, each by the same stand-in wherever it is."""

import re
from collections import Counter
from typing import Any

from msgspec import Struct

_LETTER = r"[^\W\u2e80-\ud7ff]"  # Chinese, Japanese and Korean put no space around a number or an address.
_START = rf"(?:(?<=\\[nrt])|(?<!{_LETTER})(?<!\\))"  # Text may hold JSON, where a line starts after `\n`.
_END = f"(?!{_LETTER})"
_GAP = "[ .\u00a0\u2010-\u2013-]"
_SECRET_NAME = (
    r"api[_ -]?key|(?:access|auth|refresh|session)[_ -]?token|secret(?:[_ -]?(?:access[_ -]?)?key)?|passw(?:or)?d"
)
_PHONE_NAME = r"phone|mobile|\btel\b|\bcell\b|\bfax\b|whatsapp|msisdn|call me|text me"
_FORMS = {
    "redacted": r"\[redacted:#?\w+\]",
    "key": rf"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?|{_START}(?:"
    r"(?:[spr]k[-_]|gsk_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|whsec_|npm_)(?=[\w-]{0,200}[\dA-Z])[\w-]{16,}"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}|AIza[\w-]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)|(?<=[Bb]earer )[\w.~+/-]{16,}=*",
    "email": rf"{_START}{_LETTER}(?:{_LETTER}|[.%+'-]){{0,63}}(?:@|%40)(?:[\w-]{{1,63}}\.){{1,8}}[A-Za-z]{{2,}}",
    "card": rf"{_START}(?<!\d\.)(?:[2-6]\d{{3}}(?:{_GAP}?\d{{4}}){{3}}(?:\d{{3}})?"
    rf"|3\d{{3}}{_GAP}?\d{{6}}{_GAP}?\d{{4,5}}){_END}",
    "phone": rf"{_START}(?<!\d[.:/-])(?:\+\d(?:[ ()./\u00a0-]{{0,2}}\d){{7,14}}"
    rf"|(?:1{_GAP})?(?:\(\d{{3}}\) ?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}"
    rf"|(?!\d\d[./-]\d\d[./-]\d{{4}})\(?0[1-9]\d{{0,3}}\)?[ ./-]\d(?:{_GAP}?\d){{5,8}}){_END}(?!-\w)",
    "digits": rf"{_START}\d(?:[ -]?\d){{6,14}}{_END}",
}
_FIND = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _FORMS.items()))
_NAMED_SECRET = re.compile(
    rf"""(?i:{_SECRET_NAME})\\?["']?(?: is |\s?[:=]\s?)\\?["']?"""
    r"""((?=[^\s"']{0,99}\d)[^\s"'\\&,;]{7,}[^\s"'\\&,;.])|://[^\s:/@]*:([^\s/@]{4,})@"""
)
_IS_SECRET = re.compile(f"(?:{_SECRET_NAME})$", re.IGNORECASE).search
_IS_PHONE = re.compile(_PHONE_NAME, re.IGNORECASE).search
_SHORTEST_SECRET = 6
_PHONE_DIGITS = 9  # The same number may be written with its country's code, or without.


class Replacement(Struct, frozen=True):
    """What was replaced is never kept."""

    kind: str
    by: str
    times: int


def scrubbed(value: Any) -> tuple[Any, list[Replacement]]:
    """A copy of a JSON value with stand-ins, which have the form of what they stand for."""
    scrubber = _Scrubber()
    scrubber.walk(value)  # What only its label gives away in one place must be known in all the others.
    scrubber.used.clear()
    clean = scrubber.walk(value)
    return clean, [Replacement(kind, by, times) for (kind, by), times in scrubber.used.items()]


class _Scrubber:
    def __init__(self) -> None:
        self.used: Counter[tuple[str, str]] = Counter()
        self._known: dict[str, dict[str, str]] = {"key": {}, "email": {}, "card": {}, "phone": {}}

    def walk(self, value: Any, label: str = "") -> Any:
        if isinstance(value, dict):
            return {self._name(key): self.walk(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.walk(item, label) for item in value]
        if type(value) is int and (text := self._text(str(value), label)) != str(value):
            return int(_digits(text))
        return self._text(value, label) if isinstance(value, str) else value

    def _name(self, key: str) -> str:
        """A password may be a word such as `output`, and the names of fields must survive that."""
        return key if key.replace("_", "").isalpha() else self._text(key, "")

    def _text(self, text: str, label: str) -> str:
        named = [found[1] or found[2] for found in _NAMED_SECRET.finditer(text)]
        for secret in [text] if _IS_SECRET(label) and len(text) >= _SHORTEST_SECRET else named:
            if not secret.startswith("[redacted:"):
                self._stand_in("key", secret)
        text = _FIND.sub(lambda found: self._replace(found, label), text)
        for secret in sorted(self._known["key"], key=len, reverse=True):
            if times := text.count(secret):
                text = text.replace(secret, self._known["key"][secret])
                self.used["key", self._known["key"][secret]] += times
        return text

    def _replace(self, found: re.Match[str], label: str) -> str:
        kind, text = found.lastgroup or "", found[0]
        if kind == "redacted":
            self.used["key", text] += 1
            return text
        if kind == "key":
            self._stand_in(kind, text)
            return text  # Every known key is replaced next.
        identity = text.lower().replace("%40", "@") if kind == "email" else _digits(text)
        if kind == "card" and _luhn(identity):
            return text
        if kind in ("phone", "digits"):
            identity, before = identity[-_PHONE_DIGITS:], found.string[max(found.start() - 24, 0) : found.start()]
            is_labelled = _IS_PHONE(f"{label} {before}") and not re.match(r"\d{4}-\d\d-\d\d", text)
            if kind == "digits" and not is_labelled and identity not in self._known["phone"]:
                return text
            kind = "phone"
        stand_in = self._stand_in(kind, identity)
        self.used[kind, stand_in] += 1
        return stand_in

    def _stand_in(self, kind: str, identity: str) -> str:
        known = self._known[kind]
        number = len(known) + 1
        card = f"400000{number:09}"
        forms = {
            "key": f"replaced-key-{number}",
            "email": f"person{number}@example.com",
            "phone": f"+1{202 + number // 100}55501{number % 100:02}",  # 555-01xx is kept for fiction.
            "card": f"{card}{-_luhn(card + '0') % 10}",
        }
        return known.setdefault(identity, forms[kind])


def _digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _luhn(digits: str) -> int:
    """0 for a valid card number."""
    return sum(sum(divmod(int(digit) * (1 + at % 2), 10)) for at, digit in enumerate(reversed(digits))) % 10
