"""Imports and calls the user's Python. Only workers do this."""

import importlib
import inspect
import os
import pickle
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import cache, reduce
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from seatrial.errors import Refusal, describe, suggestion
from seatrial.host.signatures import signature

if TYPE_CHECKING:
    import asyncio

_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_STANDARD = f"{Path(os.__file__).parent}{os.sep}"
_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +(\.+)[\w. ]*import\b", re.MULTILINE)


class UserCode:
    """Finds what `file.py:name`, `package.module:name` or the label of a pickled object refers to.

    Where it `comes_last`, its folders do not shadow those of the code that was imported before it.
    `find` may be wrapped, to change what a reference leads to.
    """

    def __init__(self, folder: Path, pickles: Mapping[str, bytes]) -> None:
        self.comes_last = False
        self.find: Callable[[str], Any] = self._find
        self._folder = folder
        self._pickles = pickles
        self._found: dict[str, Any] = {}
        sys.path[:0] = [str(folder), str(Path.cwd())]

    def __getitem__(self, reference: str) -> Any:
        if reference not in self._found:
            try:
                self._found[reference] = self.find(reference)
                _import_deferred()
            except Refusal:
                raise
            except BaseException as error:
                raise Refusal(f"{describe(error)}{_advice(error)}") from error
        return self._found[reference]

    def _find(self, reference: str) -> Any:
        if reference in self._pickles:
            found = pickle.loads(self._pickles[reference])
            return self.find(found) if isinstance(found, str) else found
        target, _, name = reference.rpartition(":")
        module = self._import_file(target) if target.endswith(".py") else importlib.import_module(target)
        try:
            return reduce(getattr, name.split("."), module)
        except AttributeError:
            known = [key for key, item in vars(module).items() if callable(item) and not key.startswith("_")]
            raise Refusal(f"{target} has no `{name}`. {suggestion(name, known)}") from None

    def _import_file(self, target: str) -> ModuleType:
        """Imports it under the name that the user's own code would use, so that both get one module."""
        path = (self._folder / target).resolve()
        if not path.is_file():
            raise Refusal(f"there is no file {target}. Paths are relative to the suite file")
        root = _import_root(path)
        name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
        if str(root) not in sys.path:
            sys.path.insert(len(sys.path) if self.comes_last else 0, str(root))
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        if name not in sys.stdlib_module_names and origin(name) == path:
            return importlib.import_module(name)
        # Its own name is taken, as that of `email.py` is. Beside old code, relative imports need its package.
        package = "".join(name.rpartition(".")[:2]) if self.comes_last else ""
        name = f"{package}_seatrial_{abs(hash(path))}"
        if name not in sys.modules:
            spec = spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
        return sys.modules[name]


def _import_deferred() -> None:
    """What the project imports with `lazy`, from Python 3.15 on, is part of its hash and may have its tools."""
    tried: set[str] = set()
    while waiting := {*getattr(sys, "lazy_modules", ())} - tried:
        tried |= waiting
        for name in sorted(waiting):
            with suppress(Exception):  # The agent meets that itself, if it ever uses the name.
                if _is_users_package(name.partition(".")[0]):
                    importlib.import_module(name)


def _is_users_package(name: str) -> bool:
    spec = find_spec(name)
    if spec and spec.has_location:
        return is_users(str(spec.origin))
    return any(map(is_users, (spec and spec.submodule_search_locations) or ()))


def _import_root(path: Path) -> Path:
    """The folder above the file's package. A relative import shows a package that has no `__init__.py`."""
    root = next((folder for folder in path.parents if not (folder / "__init__.py").is_file()), path.parent)
    levels = max(map(len, _RELATIVE_IMPORT.findall(path.read_bytes())), default=0)
    return path.parents[levels] if path.parents.index(root) < levels < len(path.parents) else root


@contextmanager
def standard_library_first() -> Iterator[None]:
    """For our own late imports, which a `queue.py` of the user's must not answer."""
    sys.path.insert(0, _STANDARD)
    try:
        yield
    finally:
        sys.path.remove(_STANDARD)


def origin(name: str) -> Path | None:
    try:
        spec = find_spec(name)
    except ModuleNotFoundError, ValueError:
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _advice(error: BaseException) -> str:
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users(frame.filename)]
    where = f" (at {os.path.relpath(frames[-1].filename)}:{frames[-1].lineno})" if frames else ""
    if isinstance(error, ModuleNotFoundError):
        return f"{where}. Check the name, and that seatrial is installed in the same environment as your agent"
    return where


def users_traceback(error: BaseException) -> str:
    """The traceback, without our own frames above the user's."""
    import traceback

    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OURS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def is_users(filename: str) -> bool:
    return not filename.startswith((_OURS, _STANDARD, "<")) and "-packages/" not in filename


def imported_files() -> list[str]:
    """The user's own source files that this process has imported."""
    modules = [module for module in list(sys.modules.values()) if type(module) is ModuleType]
    files = {vars(module).get("__file__") for module in modules}
    return sorted(file for file in files if isinstance(file, str) and is_users(file))


def distrust_fresh_bytecode() -> None:
    """Python dates cached bytecode to the second, so a quick edit could leave the old agent running."""
    path_stats = SourceFileLoader.path_stats

    def settled_stats(self: SourceFileLoader, path: str) -> Mapping[str, Any]:
        stats = path_stats(self, path)
        if abs(time.time() - stats["mtime"]) < 2:
            raise OSError  # The loader then neither reads nor writes bytecode.
        return stats

    SourceFileLoader.path_stats = settled_stats  # type: ignore[method-assign]


def takes_trial(function: Callable[..., Any]) -> bool:
    try:
        return "trial" in signature(function).parameters
    except TypeError, ValueError:
        return False


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def settled(result: Any) -> Any:
    """The result of the user's function, sync or async.

    A worker that runs one trial at a time has no running loop, so that sync code is free to start its
    own. There this never suspends, and awaitables run on one loop that lasts as long as the worker.
    """
    if type(result) is str or not inspect.isawaitable(result):
        return result
    asyncio = sys.modules.get("asyncio") or _import_asyncio()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return await result
    return _lasting_loop().run(_awaited(result), context=copy_context())


def block_on(awaitable: Any) -> Any:
    """For sync code that meets an async function, perhaps on the very thread of a running loop."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(copy_context().run, asyncio.run, _awaited(awaitable)).result()


def pending_tasks() -> set[Any]:
    """Those that were left on the loop of a worker that runs one trial at a time."""
    if not _lasting_loop.cache_info().currsize:
        return set()
    tasks: set[Any] = sys.modules["asyncio"].all_tasks(_lasting_loop().get_loop())
    return {task for task in tasks if inspect.iscoroutine(task.get_coro())}


def _import_asyncio() -> ModuleType:
    with standard_library_first():
        return importlib.import_module("asyncio")


async def _awaited(awaitable: Any) -> Any:
    return await awaitable


@cache
def _lasting_loop() -> asyncio.Runner:
    import asyncio

    return asyncio.Runner()
