"""Users' and agents' text, made literal in each format.

Any report may be printed in a CI log, where `##[` anywhere in a line and `::` at its start are commands.
"""

import re
from html import escape

from seatrial.reports.lines import printable

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#]|_(?![^\W_])|(?<![^\W_])_|:(?=\S)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+]))")


def in_markup(text: str) -> str:
    """For HTML and XML, in an element or an attribute. Line breaks and tabs are kept."""
    if not text.isprintable():
        text = re.sub("[^\n\t]+", lambda found: printable(found[0]), text.replace("\r\n", "\n"))
    return escape(text).replace("##[", "##&#91;").replace("::", "&#58;&#58;")


def in_markdown(text: str) -> str:
    """On one line, which may be a table's cell."""
    return _LIST_MARKER.sub(r"\1\\", _MARKDOWN.sub(r"\\\g<0>", printable(text).strip()))


def in_log(text: str) -> str:
    """On one line, for a log that another program prints."""
    return re.sub(r"^(\s*)::", r"\1\\x3a:", printable(text)).replace("##[", r"##\x5b")
