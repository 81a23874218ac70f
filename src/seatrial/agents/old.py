"""An agent as it was at a commit, beside today's tools and checks."""

import os
import sys
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from seatrial import agents
from seatrial.agents.base import Agent
from seatrial.errors import Refusal
from seatrial.host.usercode import UserCode, imported_files
from seatrial.suite.model import OldTree
from seatrial.world.scene import Stage


def old_agent(written: dict[str, Any], stage: Stage) -> Agent:
    tree = msgspec.convert(written["old"], OldTree)
    _move_into(tree)
    folder = tree.moved(stage.folder)
    agent = agents.connect(written["agent"], replace(stage, folder=folder, code=UserCode(folder, {})))
    stage.code.comes_last = True
    _prove(tree, [Path(file).resolve() for file in (*imported_files(), *agent.files)], written["agent"])
    return agent


def _move_into(tree: OldTree) -> None:
    """Whatever led into the working tree now leads into the checkout first. Installed packages stay as they are."""

    def moved(entry: str) -> str:
        is_installed = Path(entry).resolve().is_relative_to(Path(sys.prefix).resolve())
        return entry if is_installed else str(tree.moved(Path(entry)))

    sys.path[:] = dict.fromkeys([*map(moved, sys.path), *sys.path])
    if listed := os.environ.get("PYTHONPATH"):
        os.environ["PYTHONPATH"] = os.pathsep.join(map(moved, listed.split(os.pathsep)))
    here = tree.moved(Path.cwd())
    here.mkdir(parents=True, exist_ok=True)
    os.chdir(here)


def _prove(tree: OldTree, files: list[Path], written: Any) -> None:
    """Were today's code to run on both sides, no regression could ever show."""
    for file in files:
        if file.is_relative_to(tree.repository):
            name = file.relative_to(tree.repository)
            raise Refusal(
                f"it took {name} from the working tree, and not from that commit. Name it as `file.py:function`"
            )
    is_only_a_model = isinstance(written, dict) and "model" in written and "system" not in written
    if not is_only_a_model and not any(file.is_relative_to(tree.checkout) for file in files):
        raise Refusal("none of its files came from that commit. Name it by a path that is relative to the suite file")
