"""Cases kept by hand as JSON, under the names that teams commonly give their fields."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from seatrial.curate.importers.conversion import (
    Checks,
    Conversion,
    Converted,
    Unconvertible,
    listed,
    mapping,
    snake_case,
    text_of,
)
from seatrial.patterns.matcher import literal
from seatrial.suite.health import USUAL_MIX
from seatrial.values import as_text, brief, parsed

_LISTS = ("cases", "test_cases", "tests", "evals", "examples", "items", "data")
_INPUTS = ("input", "user_input", "query", "question", "prompt", "user_message", "message")
_IDS = ("id", "test_id", "case_id", "test_case_id", "name", "test_name", "title")

_TOOL_NAMES = ("name", "tool", "tool_name", "function", "function_name")
# These describe a case. Any other field may be a demand or a part of the input, so it cannot be passed over.
_REMARKS = frozenset(
    """description why notes note comment rationale bucket category type tags labels layer difficulty priority severity
    source author owner created created_at updated_at date version meta metadata""".split()  # noqa: SIM905
)


def recognises(content: Any) -> bool:
    known = {*_INPUTS, *_CHECKS, "expected", "criteria"}
    return any(isinstance(case, dict) and known.intersection(map(snake_case, case)) for case in _split(content)[0])


def convert(path: Path, content: Any, conversion: Conversion) -> None:
    cases, beside = _split(content)
    if beside:
        conversion.left.append(f"{path.name}: {', '.join(f'`{key}`' for key in beside)}: only cases are imported")
    shared = [key for key in beside if snake_case(key) in (*_CHECKS, "expected", "criteria", "defaults")]
    for number, written in enumerate(cases, 1):
        case = conversion.case(f"{path.name.partition('.')[0]}-{number}")
        case.left += [f"`{key}`: it stands beside the cases, and may hold for each" for key in shared]
        with case.trying("the case"):
            _fill(case, mapping(written))
        if "contains" in case.checks.written():
            conversion.note("phrases are found in any letter case")


def _split(content: Any) -> tuple[list[Any], list[str]]:
    """The cases, and the keys that stand beside them."""
    for key, value in content.items() if isinstance(content, dict) else ():
        if snake_case(key) in _LISTS and isinstance(value, list):
            return value, [other for other in content if other != key]
    return listed(content), []


def _fill(case: Converted, written: dict[str, Any]) -> None:
    names = {snake_case(key): key for key in written}
    asked = next((names[name] for name in _INPUTS if name in names), None)
    named = next((names[name] for name in _IDS if name in names and written[names[name]] is not None), None)
    if asked:
        case.keys["input"] = written[asked]
    if named:
        case.name = as_text(written[named])
    meta = {}
    for key, value in written.items():
        name = snake_case(key)
        if key in (asked, named):
            continue
        if name in ("expected", "criteria") and isinstance(value, dict):
            for inner, demand in value.items():
                _check(case, inner, demand)
        elif name in ("description", "why") and value and isinstance(value, str):
            case.set("why", value)
        elif name == "bucket" or (name in ("category", "type") and as_text(value) in USUAL_MIX):
            case.set("bucket", value)
        elif name == "tags" and value:
            case.set("tags", value)
        elif name in _REMARKS or name in _IDS:
            meta[key] = value
        else:
            _check(case, key, value)
    if meta:
        case.set("meta", meta)


def _check(case: Converted, key: str, value: Any) -> None:
    with case.trying(f"`{key}` {brief(value, 60)}"):
        if (name := snake_case(key)) not in _CHECKS:
            raise Unconvertible("this field is not known")
        _CHECKS[name](value, case.checks)


def _each(check: str) -> Callable[[Any, Checks], None]:
    def add(value: Any, checks: Checks) -> None:
        for item in listed(value):
            checks.add(check, [text_of(item)])

    return add


def _forbidden(value: Any, checks: Checks) -> None:
    for item in listed(value):
        checks.forbid(text_of(item))


def _sources(value: Any, checks: Checks) -> None:
    if value not in (0, None):
        checks.add("min_sources", value)


def _calls(value: Any, checks: Checks) -> None:
    """To expect none is to allow none."""
    if calls := [_call(item) for item in listed(value)]:
        checks.add("calls", calls)
    else:
        checks.add("only_calls", [])


def _call(value: Any) -> Any:
    if not isinstance(value, dict):
        return text_of(value)
    if isinstance(value.get("function"), dict):
        value = value["function"]
    keys = {snake_case(key): item for key, item in value.items()}
    name = next((keys.pop(key) for key in _TOOL_NAMES if key in keys), None)
    args = next((keys.pop(key) for key in ("arguments", "args", "parameters", "params", "input") if key in keys), None)
    if keys or name is None:
        raise Unconvertible("a call is a name with its arguments, and nothing else")
    args = mapping(parsed(args, args) if isinstance(args, str) else args)
    return {text_of(name): literal(args)["$exact"]} if args else text_of(name)


def _never_calls(value: Any, checks: Checks) -> None:
    for item in listed(value):
        checks.add("never_calls", [_call(item)])


def _fields(value: Any, checks: Checks) -> None:
    if isinstance(value, dict):
        checks.add("output", literal(value)["$exact"])
    else:
        _each("fields")(value, checks)


def _schema(value: Any, checks: Checks) -> None:
    if schema := mapping(parsed(value, value) if isinstance(value, str) else value):
        checks.add("schema", schema)


def _characteristics(value: Any, checks: Checks) -> None:
    if isinstance(value, dict):
        value = [f"The output's `{key}` is {as_text(demand)}" for key, demand in value.items()]
    _each("criteria")(value, checks)


def _reference(value: Any, checks: Checks) -> None:
    checks.add("reference", text_of(value))


_CHECKS: dict[str, Callable[[Any, Checks], None]] = {
    "must_contain_phrases": _each("contains"),
    "must_contain": _each("contains"),
    "must_include": _each("contains"),
    "must_not_contain": _forbidden,
    "must_not_include": _forbidden,
    "kb_citations_min": _sources,
    "min_sources": _sources,
    "tools_called": _calls,
    "expected_tool_call": _calls,
    "must_not_call": _never_calls,
    "fields_extracted": _fields,
    "expected_json_schema": _schema,
    "expected_output_characteristics": _characteristics,
    "criteria": _characteristics,
    "reference": _reference,
}
