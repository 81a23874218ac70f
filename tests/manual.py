"""The manual as data: its pages, and their fenced blocks, inline code, links and anchors."""

import re
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^```(.*?)\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
CODE = re.compile(r"(`+)(.+?)\1(?!`)", re.DOTALL)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """The name that its first line gives it, as in `# agent.py`."""
        found = re.match(r"# (\S+\.\w+)\n", self.text)
        return found and found[1]


class Page:
    def __init__(self, path):
        self.path, self.name, self.text = path, path.name, path.read_text(encoding="utf-8")
        self.prose = FENCE.sub("", self.text)

    def __str__(self):
        return self.name

    @cached_property
    def blocks(self):
        fences = FENCE.finditer(self.text)
        return [Block(self.name, self.text.count("\n", 0, found.start()) + 1, *found.groups()) for found in fences]

    @cached_property
    def code(self):
        return [" ".join(found[2].split()) for found in CODE.finditer(self.prose)]

    @cached_property
    def words(self):
        """Each name that stands in inline code."""
        return set(re.findall(r"[\w$]+", " ".join(self.code)))

    @cached_property
    def links(self):
        """The file and the anchor of each relative link."""
        targets = re.findall(r"\]\((?!https?://)([^)#]*)#?([^)]*)\)", CODE.sub("code", self.prose))
        return [((self.path.parent / file).resolve() if file else self.path, anchor) for file, anchor in targets]

    @cached_property
    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.*)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


PAGES = {path.name: Page(path) for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = [block for page in PAGES.values() for block in page.blocks]


def blocks(language, page=None):
    return [block for block in BLOCKS if block.language == language and page in (None, block.page)]
