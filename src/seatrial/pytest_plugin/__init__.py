"""Suites as pytest tests. Every pytest run imports this, so the rest waits until a suite is named.

PYTEST_DONT_REWRITE
"""

import os
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_LISTED = pytest.StashKey[list[Path]]()
_SHARED = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("seatrial_suites", "Suite files to collect: paths or globs, from the root directory", type="args")
    group = parser.getgroup("seatrial")
    group.addoption("--seatrial-trials", type=int, metavar="N", help="Trials for every case.")
    group.addoption("--seatrial-stub", action="store_true", help="Use no live model.")
    group.addoption("--seatrial-no-judge", action="store_true", help="Skip the judge's checks.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "seatrial: a case or the verdict of a seatrial suite")
    listed = config.stash[_LISTED] = []
    for pattern in config.getini("seatrial_suites"):
        import glob

        from seatrial.suite.entries import is_own_file

        found = sorted(glob.glob(pattern, root_dir=config.rootpath, recursive=True))  # noqa: PTH207 (absolute paths)
        if not found:
            raise pytest.UsageError(f"seatrial_suites: no file matches `{pattern}` in {config.rootpath}. Correct it")
        listed += [Path(os.path.normpath(config.rootpath / name)) for name in found if not is_own_file(name)]


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Generator[None, list[Any], list[Any]]:
    others = yield
    is_named = not others and file_path.suffix.lower() in (".yaml", ".yml", ".json")
    if file_path in parent.config.stash[_LISTED] or (is_named and parent.session.isinitpath(file_path)):
        from seatrial.pytest_plugin.nodes import SuiteFile

        return [*others, SuiteFile.from_parent(parent, path=file_path)]
    return others


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[Any]) -> Generator[None]:
    """A plain `pytest` runs the listed suites even where `testpaths` or `norecursedirs` would pass them by."""
    config = session.config
    if config.stash[_LISTED] and config.args_source != config.ArgsSource.ARGS:
        from seatrial.pytest_plugin.nodes import SuiteFile

        collected = {item.path for item in items}
        for path in dict.fromkeys(config.stash[_LISTED]):
            if path not in collected and config.invocation_params.dir in (config.rootpath, *path.parents):
                items += session.genitems(SuiteFile.from_parent(session, path=path))
    return (yield)


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Names a folder in which the workers of pytest-xdist agree on who runs each suite."""
    if _SHARED not in node.config.stash:
        folder = node.config.stash[_SHARED] = f"{tempfile.gettempdir()}/seatrial-pytest-{os.urandom(16).hex()}"
        node.config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    node.workerinput["seatrial_folder"] = node.config.stash[_SHARED]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """A passing test prints nothing, but a verdict must say what it is worth."""
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, ())]
    properties = [pair for report in reports for pair in getattr(report, "user_properties", ())]
    if told := [text for name, text in properties if name == "seatrial"]:
        terminalreporter.section("seatrial")
        terminalreporter.line("\n".join(told))
