"""An agent as it was at a commit, beside today's tools and checks.

Were today's code to run on both sides, no regression could ever show. So every way into the working tree is led into
the checkout: the import path, the current folder, the environment, and packages that were installed from it.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec.structs import replace

from seatrial import agents
from seatrial.agents.base import Agent
from seatrial.errors import Refusal
from seatrial.host.usercode import UserCode, imported_files, is_users, origin, standard_library_first
from seatrial.suite.model import OldTree
from seatrial.world.scene import Stage


def old_agent(written: dict[str, Any], stage: Stage) -> Agent:
    tree = msgspec.convert(written["old"], OldTree)
    installed = dict(_installed_from(tree))
    _move_into(tree, list(installed))
    border = _Border(tree, {file for files in installed.values() for file in files})
    sys.meta_path.insert(0, border)
    folder = tree.moved(stage.folder)
    code = UserCode(folder, {})
    agent = agents.connect(written["agent"], replace(stage, folder=folder, code=code))
    files = {Path(file).resolve() for file in (*imported_files(), *agent.files)}
    _prove(tree, files, written["agent"])
    _keep_todays(stage, tree, code, files)
    return agent


def _installed_from(tree: OldTree) -> Iterator[tuple[Path, list[Path]]]:
    """Each project of the repository that pip or uv has installed, with the modules that were copied from it."""
    for record in (found for entry in sys.path for found in Path(entry).glob("*.dist-info/direct_url.json")):
        source = json.loads(record.read_bytes())
        url = urlsplit(source["url"])
        if url.scheme != "file" or not (path := Path(unquote(url.path)).resolve()).is_relative_to(tree.repository):
            continue
        if "dir_info" not in source:  # A wheel, which may have been built here or be a stranger's.
            yield Path(tree.repository), []
            continue
        with standard_library_first():
            from importlib.metadata import Distribution

        names = [name for name in Distribution.at(record.parent).files or () if name.suffix == ".py"]
        yield path, [(record.parents[1] / name).resolve() for name in names]


def _move_into(tree: OldTree, projects: list[Path]) -> None:
    def moved(entry: str) -> str:
        """What git does not keep, such as a virtual environment, stays where it is."""
        twin = tree.moved(Path(entry))
        return str(twin) if twin.is_relative_to(tree.checkout) and os.path.exists(twin) else entry  # noqa: PTH110

    for name, value in os.environ.items():
        if "/" in value and name != "HOME":
            entries = value.split(os.pathsep)
            os.environ[name] = os.pathsep.join(moved(entry) if entry.startswith("/") else entry for entry in entries)
    # The first two are the suite's folder and the current one, which a program of the agent's would not have.
    roots = [*sys.path[2:], *(str(root) for project in projects for root in (project / "src", project))]
    if old_roots := [moved(root) for root in roots if moved(root) != root]:
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*old_roots, os.environ.get("PYTHONPATH")]))
    sys.path[:] = dict.fromkeys([*map(moved, sys.path[:2]), *old_roots, *sys.path])
    here = tree.moved(Path.cwd())
    here.mkdir(parents=True, exist_ok=True)
    os.chdir(here)


class _Border:
    """Sees every import, however late. Only the suite's own code may have a module that the commit lacks."""

    def __init__(self, tree: OldTree, copies: set[Path]) -> None:
        self._tree, self._copies = tree, copies

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        tree = self._tree
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not spec and path and not self._old_code_asks():
            spec = PathFinder.find_spec(name, [str(_today(tree, Path(entry))) for entry in path])
        if not (spec and spec.has_location and spec.origin):
            return spec
        if (file := Path(spec.origin).resolve()) in self._copies:
            raise ImportError(f"`{name}` is an installed copy of today's code. Install it with `pip install -e`")
        if not (is_users(str(file)) and file.is_relative_to(tree.repository)):
            return spec
        if (twin := tree.moved(file)).is_file():
            return spec_from_file_location(name, twin)
        if self._old_code_asks():
            raise ImportError(f"{file.relative_to(tree.repository)} is in the working tree, and not in that commit")
        return spec

    def _old_code_asks(self) -> bool:
        places = f"{self._tree.checkout}/", f"{self._tree.repository}/"
        frame: FrameType | None = sys._getframe()
        while frame and not (is_users(file := frame.f_code.co_filename) and file.startswith(places)):
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename.startswith(places[0])


def _today(tree: OldTree, path: Path) -> Path:
    return tree.repository / path.relative_to(tree.checkout) if path.is_relative_to(tree.checkout) else path


def _prove(tree: OldTree, files: set[Path], written: Any) -> None:
    for file in sorted(files):
        if file.is_relative_to(tree.repository):
            name = file.relative_to(tree.repository)
            raise Refusal(
                f"it took {name} from the working tree, and not from that commit. "
                "Name the agent by a path that is relative to the suite file, and that the commit has"
            )
    is_only_a_model = isinstance(written, dict) and "model" in written and "system" not in written
    if not is_only_a_model and not any(file.is_relative_to(tree.checkout) for file in files):
        raise Refusal("none of its files came from that commit. Name it by a path that is relative to the suite file")


def _keep_todays(stage: Stage, tree: OldTree, old: UserCode, agents_files: set[Path]) -> None:
    """Both sides are graded alike: the checks, tools and hooks that the suite names come from today's files."""
    find = stage.code.find

    def todays(reference: str) -> Any:
        target, _, name = reference.rpartition(":")
        found = (stage.folder / target).resolve() if target.endswith(".py") else origin(target)
        if not found or not (file := _today(tree, found)).is_file() or (twin := tree.moved(file)) == file:
            return find(reference)
        if twin in agents_files and twin.read_bytes() == file.read_bytes():
            return old[f"{twin}:{name}"]
        function = find(f"{file}:{name}")
        if twin in agents_files and (shared := next(_variables(function, set()), None)):
            raise Refusal(
                f"it reads `{shared}` in a file that has changed, so under --against it would not see the old "
                f"agent's `{shared}`. Move `{name}` to a file of its own, and import `{shared}` there"
            )
        return function

    stage.code.comes_last, stage.code.find = True, todays


def _variables(function: Callable[..., Any], seen: set[str]) -> Iterator[str]:
    """Those of its module that it names, itself or through the module's other functions."""
    module: dict[str, Any] = getattr(function, "__globals__", {})
    for name in _names(function.__code__) if module else ():
        if name in module and name not in seen:
            seen.add(name)
            if getattr(module[name], "__globals__", {}) is module:
                yield from _variables(module[name], seen)
            elif not callable(module[name]) and not isinstance(module[name], ModuleType):
                yield name


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
