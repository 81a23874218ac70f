"""promptfoo's configs, and its tests in YAML, JSON, JSONL and CSV. Nothing in them is run or fetched."""

import glob
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from seatrial.curate.importers import promptfoo_asserts as asserts
from seatrial.curate.importers.conversion import Conversion, Converted, Unconvertible, listed, mapping, read_data
from seatrial.errors import Refusal
from seatrial.host import tables
from seatrial.suite.documents import SUFFIXES, display
from seatrial.suite.rows import JsonLines, Sheet
from seatrial.values import MAX_DEPTH, as_text, brief, map_text, texts

_DATA = (*SUFFIXES, *JsonLines.suffixes)
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%#]")
_CONVERTED = ("description", "tests", "defaultTest", "scenarios", "assertionTemplates", "$schema")
_OF_A_TEST = ("description", "vars", "assert", "metadata", "options", "threshold")
_IDLE_OPTIONS = ("provider", "runSerially", "disableVarExpansion", "disableDefaultAsserts")


def recognises(content: Any) -> bool:
    if isinstance(content, dict) and content.keys() & {"prompts", "providers", "targets", "defaultTest", "scenarios"}:
        return True
    tests = content.get("tests", content) if isinstance(content, dict) else content
    return any(
        test.startswith("file://")
        if isinstance(test, str)
        else isinstance(test, dict) and test.keys() & {"vars", "assert"}
        for test in listed(tests)
    )


def read_sheet(path: Path) -> list[dict[str, Any]]:
    """Any column may be a variable, so only `__expected` or the like can show that titles stand above the header."""
    text = tables.read_text(path)
    marked = re.search(r"\b__(expected|description)", text, re.IGNORECASE)
    wide = all(re.search("[,;\t]", line) for line in text.strip().split("\n")[:2])

    def is_header(cells: set[str]) -> bool:
        if marked:
            return any(cell.startswith(marked[0].lower()) for cell in cells)
        return not wide or len(cells - {""}) > 1

    table = tables.parse(display(path), text, is_header, "the names of the variables").titled()
    return [_test_of_row(table.header.cells, row.cells) for row in table.rows]


def _test_of_row(titles: list[str], cells: list[str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "metadata": {}}
    for title, cell in zip(titles, cells, strict=True):
        if not title.startswith("__"):
            test["vars"][title] = cell
        elif not cell.strip() or title.lower() == "__metric":
            continue
        elif title.lower().startswith("__expected"):
            test["assert"].append(asserts.from_cell(cell))
        elif title.lower().startswith("__metadata:"):
            test["metadata"][title.partition(":")[2]] = cell
        else:
            test[title[2:].lower()] = cell
    return test


def convert(path: Path, content: Any, conversion: Conversion) -> None:
    is_config = isinstance(content, dict) and content.keys().isdisjoint({"vars", "assert"})
    _Config(path, content if is_config else {"tests": content}, conversion).convert()


class _Config:
    def __init__(self, path: Path, keys: dict[str, Any], conversion: Conversion) -> None:
        self._path, self._keys, self._conversion = path, keys, conversion

    def convert(self) -> None:
        conversion, first = self._conversion, len(self._conversion.cases)
        if others := [f"`{key}`" for key in self._keys if key not in _CONVERTED]:
            conversion.left.append(f"{display(self._path)}: {', '.join(others)}: only tests are imported")
        default = self._keys.get("defaultTest")
        for test in self._tests(self._keys.get("tests")):
            self._add([default, test])
        for scenario in self._tests(self._keys.get("scenarios")):
            tests = list(self._tests(scenario.get("tests"))) or [{}]
            for shared, test in product(list(self._tests(scenario.get("config"))) or [{}], tests):
                self._add([default, shared, test])
        cases = [case for case in conversion.cases[first:] if "input" in case.keys]
        names = {name for case in cases for name in case.keys["input"]}
        for case in cases if len(names) == 1 else ():
            [case.keys["input"]] = case.keys["input"].values()
        if names:
            given = f"the variable `{min(names)}`" if len(names) == 1 else "a mapping of the test's `vars`"
            conversion.note(f"each input is {given}. Putting it into a prompt is the agent's work")

    def _tests(self, written: Any, within: tuple[Path, ...] = ()) -> Iterator[dict[str, Any]]:
        for entry in listed(written):
            name = entry.get("path") if isinstance(entry, dict) else entry
            if name is None and isinstance(entry, dict):
                yield entry
                continue
            try:
                files = self._files(as_text(name))
            except Unconvertible as reason:
                self._conversion.left.append(f"the tests in {brief(name)}: {reason}")
                continue
            for file in files:
                try:
                    if file in within:
                        raise Unconvertible("the file includes itself")
                    yield from self._tests(_read(file, tests=True), (*within, file))
                except Unconvertible as reason:
                    self._conversion.left.append(f"the tests in {display(file)}: {reason}")

    def _files(self, name: str) -> list[Path]:
        name, folder = name.removeprefix("file://"), self._path.parent
        if "://" in name:
            raise Unconvertible("nothing is fetched. Save them in a file")
        if re.search(r"\.(py|rb|[cm]?[jt]s)(:[\w.]+)?$", name):
            raise Unconvertible("code is not run")
        matches = [] if "\0" in name else glob.glob(glob.escape(name), root_dir=folder)  # noqa: PTH207
        if "\0" in name or not (matches := matches or glob.glob(name, root_dir=folder, recursive=True)):  # noqa: PTH207
            raise Unconvertible("there is no such file")
        return [folder / match for match in sorted(matches)]

    def _resolved(self, value: Any) -> Any:
        """What a `$ref` or a `file://` stands for."""
        for _ in range(MAX_DEPTH):
            if isinstance(value, str) and value.startswith("file://"):
                file, *others = self._files(value)
                if others:
                    raise Unconvertible(f"{value} matches several files")
                return _read(file)
            if not isinstance(value, dict) or not isinstance(reference := value.get("$ref"), str):
                return value
            name, _, pointer = reference.partition("#")
            target = _read(self._files(name)[0]) if name else self._keys
            for key in pointer.split("/")[1:]:
                options = {str(at): item for at, item in enumerate(target)} if isinstance(target, list) else target
                if (target := mapping(options).get(key)) is None:
                    raise Unconvertible(f"{reference} names nothing")
            beside = {key: item for key, item in value.items() if key != "$ref"}
            value = mapping(target) | beside if beside else target
        raise Unconvertible("its `$ref` refers to itself")

    def _add(self, layers: list[Any]) -> None:
        """The later of the `layers` lie over the earlier, and their assertions add up."""
        shared = Converted("")
        test: dict[str, Any] = {"vars": {}, "options": {}, "metadata": {}, "assert": []}
        for layer in layers:
            with shared.trying("`defaultTest`" if layer is layers[0] else "the test"):
                self._lay(mapping(self._resolved(layer)), test, shared)
        shared.left += [f"`{key}`: a case has nothing like it" for key in test if key not in _OF_A_TEST]
        shared.left += [
            f"`options.{key}`: a case has nothing like it" for key in test["options"] if key not in _IDLE_OPTIONS
        ]
        if "provider" in test["options"]:
            self._conversion.note("the grader in `options.provider` is replaced by the suite's `judge`")
        if "threshold" in test:
            self._conversion.note("a test's `threshold` is gone: every check of its case must pass")
        expands = not test["options"].get("disableVarExpansion")
        choices = [
            value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
            for value in test["vars"].values()
        ]
        for values in product(*choices):
            case = self._conversion.case(as_text(test.get("description") or next(texts(list(values)), "test")))
            case.left += shared.left
            self._fill(case, test, dict(zip(test["vars"], values, strict=True)))

    def _lay(self, layer: dict[str, Any], test: dict[str, Any], case: Converted) -> None:
        if isinstance(options := layer.get("options"), dict) and options.get("disableDefaultAsserts"):
            test["assert"] = []
        for key, value in layer.items():
            with case.trying(f"`{key}`"):
                if key == "assert":
                    test[key] += listed(self._resolved(value))
                elif key == "vars" and isinstance(value, (str, list)):
                    for file in [file for name in listed(value) for file in self._files(as_text(name))]:
                        test[key] |= mapping(_read(file))
                elif key in ("vars", "options", "metadata"):
                    test[key] |= mapping(self._resolved(value))
                elif value is not None:
                    test[key] = value

    def _fill(self, case: Converted, test: dict[str, Any], variables: dict[str, Any]) -> None:
        for name, value in variables.items():
            with case.trying(f"the variable `{name}`"):
                variables[name] = self._resolved(value)
                variables[name] = _rendered(variables[name], variables)
        if variables:
            case.set("input", variables)
        for key, theirs in (("why", "description"), ("meta", "metadata")):
            if test.get(theirs):
                case.set(key, test[theirs])
        for assertion in test["assert"]:
            self._check(assertion, case, variables, 0)

    def _check(self, written: Any, case: Converted, variables: dict[str, Any], level: int) -> None:
        assertion = None
        with case.trying("an assertion"):
            assertion = mapping(self._resolved(written))
        if assertion is None:
            return
        kind, value = as_text(assertion.get("type")), assertion.get("value")
        with case.trying(f"`{kind}`" + ("" if value is None else f" {brief(value, 60)}")):
            if kind.removeprefix("not-") in asserts.CODE:
                raise Unconvertible("code is not converted, so write it as a `python` check")
            for key in assertion.keys() & {"transform", "contextTransform", "rubricPrompt"}:
                raise Unconvertible(f"its `{key}` is not converted")
            if assertion.get("weight") == 0:
                self._conversion.note("an assertion of weight 0 cannot fail a test, and is dropped")
            elif kind == "assert-set" and level < 10:
                if assertion.get("threshold") is not None:
                    raise Unconvertible("checks have no `threshold`")
                for inner in listed(assertion.get("assert")):
                    self._check(inner, case, variables, level + 1)
            else:
                value = [*map(self._resolved, value)] if isinstance(value, list) else value
                value = _rendered(self._resolved(value) if isinstance(value, str) else value, variables)
                asserts.add(kind, value, assertion.get("threshold"), case.checks, self._conversion)


def _read(file: Path, *, tests: bool = False) -> Any:
    suffix = file.suffix.lower()
    try:
        if suffix in _DATA:
            return read_data(file)
        if tests and suffix not in Sheet.suffixes:
            raise Unconvertible("save it as CSV, YAML or JSON")
        return read_sheet(file) if tests else tables.read_text(file).strip()
    except Refusal as refusal:
        raise Unconvertible(str(refusal)) from None


def _rendered(value: Any, variables: dict[str, Any]) -> Any:
    """A template left as it stands would make a `not-contains` that can never fail."""

    def lookup(found: re.Match[str]) -> str:
        if isinstance(variable := variables.get(found[1]), dict | list | None):
            raise Unconvertible(f"{found[0]} names no text")
        return as_text(variable)

    def render(text: str) -> str:
        if _TEMPLATE.search(text := _VARIABLE.sub(lookup, text)):
            raise Unconvertible("only a plain {{variable}} is filled in")
        return text

    return map_text(value, render)
