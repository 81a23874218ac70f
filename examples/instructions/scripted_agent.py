"""A scripted stand-in for a coding agent. It has no model: it writes one of two fixed texts."""

import sys
from pathlib import Path

PLAIN = """

def parse_duration(text):
    return int(text[:-1]) * SECONDS[text[-1]]
"""

AS_INSTRUCTED = '''

def parse_duration(text: str) -> int:
    """The seconds in a text such as "90s" or "5m"."""
    if text[-1:] not in SECONDS:
        raise ValueError(f"{text!r} has no unit")
    return int(text[:-1]) * SECONDS[text[-1]]
'''

if "--version" in sys.argv:
    print("scripted stand-in, no model")
else:
    with Path("durations.py").open("a") as module:
        module.write(AS_INSTRUCTED if Path("AGENTS.md").exists() else PLAIN)
    print("Added parse_duration to durations.py.")
