"""Writes a starter suite into the current folder. It never replaces a file."""

import ast
import json
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.suite.spec import json_schema

_FILES = Path(__file__).parent / "files" / "init"
_SUITE = Path("evals", "agent.yaml")
_SCHEMA = Path("evals", "suite.schema.json")
_ENTRY_POINTS = ("run", "agent", "run_agent", "respond", "answer", "chat", "ask", "handle", "invoke")


def start_project(agent: str | None) -> list[str]:
    """Returns what to tell the user."""
    if _SUITE.exists():
        raise Refusal(f"{_SUITE} is already there. Run it with `seatrial run`, or move it to start again")
    if agent and ":" not in agent:
        raise Refusal(f"--agent: found `{agent}`, expected `file.py:function` or `package.module:function`")
    if agent and (file := agent.rpartition(":")[0]).endswith(".py") and not Path(file).is_file():
        raise Refusal(f"--agent: there is no file {file}. Give its path from this folder")
    agent = agent or next(_agents_here(), None)
    files: dict[Path, str] = {}
    if agent:
        advice = f"The suite points at {agent}. Its five cases are examples: rewrite them for your agent."
    else:
        names = (Path(f"{'sample_' * taken}agent.py") for taken in count())
        sample = next(path for path in names if not os.path.lexists(path))
        files[sample], agent = (_FILES / "agent.py").read_text(), f"{sample}:run"
        advice = f"{sample} is a scripted sample. Replace it with your agent, and the five cases with yours."
    target, _, name = agent.rpartition(":")
    reference = f"{os.path.relpath(target, _SUITE.parent)}:{name}" if target.endswith(".py") else agent
    files[_SUITE] = (_FILES / "suite.yaml").read_text().replace("AGENT", json.dumps(reference))
    files[_SCHEMA] = json.dumps(json_schema(), separators=(",", ":")) + "\n"
    new = [path for path in files if not os.path.lexists(path)]
    try:
        for path in new:
            path.parent.mkdir(exist_ok=True)
            path.write_text(files[path])
    except OSError as error:
        raise Refusal(f"cannot write {error.filename}: {error.strerror}") from None
    return [*(f"Wrote {path}" for path in new), advice, "Next: seatrial run"]


def _agents_here() -> Iterator[str]:
    """Functions of one input, with a likely name, in files with a likely name. Nothing is imported."""
    patterns = ("*agent*.py", "*bot*.py", "*/*agent*.py", "src/*/*agent*.py")
    for path in (path for pattern in patterns for path in sorted(Path().glob(pattern))):
        if any(part.startswith((".", "test")) for part in path.parts):
            continue
        try:
            body = ast.parse(path.read_bytes()).body
        except (OSError, SyntaxError, ValueError):
            continue
        functions = [node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
        names = {function.name for function in functions if function.args.args}
        yield from (f"{path}:{name}" for name in _ENTRY_POINTS if name in names)
