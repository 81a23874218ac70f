"""What the project in the current folder is built on, read from its source. Nothing is imported."""

import ast
import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from seatrial.suite.providers import PROVIDERS

JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")

_ENTRY_POINTS = ("run", "agent", "run_agent", "runAgent", "respond", "answer", "chat", "ask", "handle", "invoke")
_NOT_SOURCE = re.compile(r"^[.]|^(tests?|evals|node_modules|dist|build|site-packages)$|^test_|[._](test|spec|d)\.")
_DEPTH = 4
_MOST_FILES = 2000

# By the package that is imported, each framework before the SDKs under it.
_LIBRARIES = {
    "langgraph": "LangGraph",
    "langchain": "LangChain",
    "pydantic_ai": "Pydantic AI",
    "agents": "OpenAI Agents",
    "anthropic": "the anthropic SDK",
    "openai": "the openai SDK",
    "groq": "the groq SDK",
}
_MAKERS = {"Agent", "compile", "create_agent", "create_react_agent"}
_FRAMEWORKS = {"langgraph", "langchain", "pydantic_ai", "agents"}


class SourceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_javascript = path.suffix in JAVASCRIPT
        try:
            self._text = path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError:
            self._text = ""

    @cached_property
    def imports(self) -> set[str]:
        """The words in the names of the packages that it imports, so `@ai-sdk/openai` gives `openai`."""
        if self.is_javascript:
            names = re.findall(r"""\b(?:from|require\(|import\()\s*["']([@\w][^"']*)""", self._text)
        else:
            names = re.findall(r"^\s*(?:from|import)\s+(\w[\w.]*)", self._text, re.MULTILINE)
            names += [part for line in re.findall(r"^import (.+)", self._text, re.MULTILINE) for part in line.split()]
        words = {word for name in names for word in (*re.findall(r"\w+", name), *re.findall(r"[a-z]+", name))}
        # A project may well have a package of its own called `agents`.
        is_framework = re.search(r"^from agents import [\s(\w,]*\b(Agent|Runner)\b|@openai/agents", self._text, re.M)
        return words if is_framework else words - {"agents"}

    @property
    def library(self) -> str | None:
        return next((name for package, name in _LIBRARIES.items() if package in self.imports), None)

    @property
    def providers(self) -> set[str]:
        """Frameworks take a model as text such as "openai:gpt-5"."""
        words = self.imports | set(re.findall(r"""["']([a-z]+)[-\w]*:[\w.-]+["']""", self._text))
        return (words | ({"openai"} if "agents" in self.imports else set())) & PROVIDERS.keys()

    def entry_point(self) -> str | None:
        """A function of one input with a likely name, or else a framework's agent."""
        functions, objects = (self._exports(), []) if self.is_javascript else self._definitions()
        likely = (name for names in (functions, objects) for name in (*_ENTRY_POINTS, "default") if name in names)
        # An agent is defined after those that it hands over to.
        return next(likely, objects[-1] if objects else None)

    def _exports(self) -> list[str]:
        named = re.findall(r"\bexport\s+(?:async\s+)?function\s+(\w+)", self._text)
        named += re.findall(r"(?:\bexport\s+const\s+|\bexports\.)(\w+)\s*=\s*(?:async\b|function\b|\()", self._text)
        named += re.findall(r"\bexport\s+(default)\s+(?:async\b|function\b|\()", self._text)
        listed = re.findall(r"(?:\bexport|\bmodule\.exports\s*=)\s*\{([^}]*)", self._text)
        return named + re.findall(r"\w+", " ".join(listed))

    def _definitions(self) -> tuple[list[str], list[str]]:
        try:
            body = ast.parse(self._text).body
        except SyntaxError, ValueError:
            return [], []
        functions, objects = [], []
        for node in body:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() if _takes_one_input(node.args):
                    functions.append(node.name)
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if value:
                    objects += [name] if self.imports & _FRAMEWORKS and _makes_an_agent(value) else []
        return functions, objects


class Survey:
    def __init__(self) -> None:
        self.files = [SourceFile(path) for path in islice(_source_paths(), _MOST_FILES)]

    @property
    def library(self) -> str | None:
        found = {file.library for file in self.files}
        return next((name for name in _LIBRARIES.values() if name in found), None)

    @property
    def providers(self) -> list[str]:
        return sorted({provider for file in self.files for provider in file.providers})

    def agent(self) -> str | None:
        """It is looked for in files with a likely name, and then in any that uses a model."""
        named = [file for file in self.files if re.search("agent|bot", file.path.stem, re.IGNORECASE)]
        for file in (*named, *(file for file in self.files if file.library)):
            if name := file.entry_point():
                return f"{file.path}:{name}"
        return None


def _source_paths() -> Iterator[Path]:
    for folder, folders, names in os.walk("."):
        is_done = len(Path(folder).parts) >= _DEPTH or "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_done else sorted(name for name in folders if not _NOT_SOURCE.search(name))
        paths = (Path(folder, name) for name in sorted(names) if not _NOT_SOURCE.search(name))
        yield from (path for path in paths if path.suffix in (".py", *JAVASCRIPT) and path.is_file())


def _takes_one_input(arguments: ast.arguments) -> bool:
    required = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    return bool(arguments.args) and sum(argument.arg != "trial" for argument in required) <= 1


def _makes_an_agent(value: ast.expr) -> bool:
    """Such as `Agent[Deps](...)`, or `builder.compile().with_config(...)`."""
    match value:
        case ast.Call(ast.Attribute(ast.Name("re"))):
            return False
        case ast.Call(ast.Attribute(inner, "with_config")):
            return _makes_an_agent(inner)
        case ast.Call(ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(ast.Name(name))):
            return name in _MAKERS
    return False
