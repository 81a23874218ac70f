"""Writes a starter suite into the current folder, to match the agent that is there."""

import json
import os
from itertools import count
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.starters.survey import JAVASCRIPT, SourceFile, Survey
from seatrial.starters.writing import filled, write_new
from seatrial.suite.spec import json_schema

_SUITE = Path("evals", "agent.yaml")
_SCHEMA = Path("evals", "suite.schema.json")
_BRIDGE = Path("evals", "run-agent.mjs")
_TSX = Path("node_modules", ".bin", "tsx")


def start_project(agent: str | None) -> list[str]:
    """Returns what to tell the user."""
    if _SUITE.exists():
        raise Refusal(f"{_SUITE} is already there. Run it with `seatrial run`, or move it to start again")
    if agent and ":" not in agent:
        raise Refusal(f"--agent: found `{agent}`, expected `file.py:function` or `package.module:function`")
    if agent and (file := agent.rpartition(":")[0]).endswith((".py", *JAVASCRIPT)) and not Path(file).is_file():
        raise Refusal(f"--agent: there is no file {file}. Give its path from this folder")
    survey = Survey()
    agent = agent or survey.agent()
    files, advice = _for_agent(agent, survey) if agent else _with_sample(survey)
    files[_SCHEMA] = json.dumps(json_schema(), separators=(",", ":")) + "\n"
    return [*write_new(files), *advice]


def _for_agent(agent: str, survey: Survey) -> tuple[dict[Path, str], list[str]]:
    target, _, name = agent.rpartition(":")
    path, files = os.path.relpath(target, _SUITE.parent), {}
    bundle = _bundle(target)
    written: object = f"{path}:{name}" if target.endswith(".py") else agent
    if target.endswith(JAVASCRIPT):
        runner = f"../{_TSX}" if target.endswith("ts") and _TSX.exists() else "node"
        written = {"command": [runner, f"./{_BRIDGE.name}"]}
        files[_BRIDGE] = filled("init/run-agent.mjs", path=path, name=name)
        bundle.append(_BRIDGE.name)
    advice = [f"The suite points at {agent}. Its five cases are examples: rewrite them for your agent."]
    if not (library := SourceFile(Path(target)).library or survey.library):
        files[_SUITE] = filled("init/suite.yaml", agent=written, bundle=bundle)
        return files, [*advice, "Next: seatrial run"]
    uploads_traces = any("agents" in file.imports for file in survey.files)
    files[_SUITE] = filled("init/tapped.yaml", agent=written, bundle=bundle, uploads_traces=uploads_traces)
    return files, [
        *advice,
        f"It uses {library}, so the tap will see its model calls. With a live model, its own tools really run.",
        "Next: seatrial run --stub (free, with no key), then seatrial run",
    ]


def _bundle(target: str) -> list[str]:
    """The agent's folder, or where that also holds the suite, its code alone. An installed package has none."""
    module = target.replace(".", "/")
    places = [f"{root}{module}{end}" for root in ("", "src/") for end in (".py", "/__init__.py")]
    file = next((Path(name) for name in (target, *places) if Path(name).is_file()), None)
    if file is None:
        return []
    if not _SUITE.resolve().is_relative_to(file.parent.resolve()):
        code = file.parent
    else:  # No run sees what JavaScript imports.
        code = file.with_name(f"*{file.suffix}") if file.suffix in JAVASCRIPT else file
    prompts = [Path("prompts")] if any(Path("prompts").glob("[!.]*")) else []
    return [os.path.relpath(path, _SUITE.parent) for path in dict.fromkeys([code, *prompts])]


def _with_sample(survey: Survey) -> tuple[dict[Path, str], list[str]]:
    names = (Path(f"{'sample_' * taken}agent.py") for taken in count())
    sample = next(path for path in names if not os.path.lexists(path))
    suite = filled("init/suite.yaml", agent=f"../{sample}:run", bundle=[f"../{sample}"])
    files = {sample: filled("init/agent.py"), _SUITE: suite}
    advice = [f"{sample} is a scripted sample. Replace it with your agent, and the five cases with yours."]
    if survey.library:
        advice.append(
            f"This project uses {survey.library}, but no function of one input was found. "
            f"To test yours, delete {_SUITE} and run `seatrial init --agent FILE:FUNCTION`."
        )
    return files, [*advice, "Next: seatrial run"]
