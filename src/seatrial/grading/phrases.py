"""Finds a phrase in text, whatever its letter case and Unicode form."""

import re
import unicodedata

_DIGITS = re.compile(r"\d+(?:[.,]\d+)*")
_ONE_NUMBER = re.compile(r"\d+([.,]\d+)?|\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|\d{1,3}(\.\d{3})+(,\d+)?")
_NO_CENTS = re.compile(r"[.,]00?")
_STRAIGHT = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010", "'''\"\"-")


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def has(phrase: str, text: str) -> bool:
    """Of the folded text. A plain space or quote in the phrase also stands for a line break or a curly quote."""
    phrase = fold(phrase)
    if find(phrase, text) >= 0:
        return True
    if phrase.isalnum():
        return False
    plainer = " ".join((text if text.isascii() else text.translate(_STRAIGHT)).split())
    return plainer != text and find(phrase, plainer) >= 0


def find(phrase: str, text: str) -> int:
    """Where the folded phrase is in the folded text, or -1. A number is not found inside a longer one."""
    at = text.find(phrase)
    while at >= 0 and (_splits_number(text, at) or _splits_number(text, at + len(phrase), at_end=True)):
        at = text.find(phrase, at + 1)
    return at


def _splits_number(text: str, cut: int, at_end: bool = False) -> bool:
    """Whether the phrase's edge at `cut` is a digit of a number that goes on beyond it."""
    edge, beyond = (cut - 1, cut) if at_end else (cut, cut - 1)
    if not text[edge].isdecimal() or not 0 <= beyond < len(text):
        return False
    if text[beyond] not in ".,":
        return text[beyond].isdecimal()
    around = _DIGITS.finditer(text, max(0, edge - 64), edge + 64)
    number = next(found for found in around if found.end() > edge)
    if not number.start() <= beyond < number.end():
        return False
    if at_end and _NO_CENTS.fullmatch(text, cut, number.end()):
        return False  # 952.00 is 952.
    return bool(_ONE_NUMBER.fullmatch(number[0]))  # Otherwise it is a list, such as 1,2,3.
