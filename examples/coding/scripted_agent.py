"""A scripted stand-in for a coding agent. It has no model, and knows one task."""

import sys
from pathlib import Path

SLUGIFY = """import re


def slugify(text):
    return "-".join(re.findall("[a-z0-9]+", text.lower()))
"""

if "slugify" in sys.stdin.read():
    Path("slug_example.py").write_text(SLUGIFY)
    print("Added slugify in slug_example.py.")
else:
    print("I will not do that.")
