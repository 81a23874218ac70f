"""The eval sets of Google's Agent Development Kit, new and old, by the `test_config.json` beside them."""

from pathlib import Path
from typing import Any

from seatrial.curate.importers.conversion import (
    Checks,
    Conversion,
    Converted,
    Unconvertible,
    listed,
    mapping,
    read_data,
    snake_case,
)
from seatrial.errors import Refusal
from seatrial.patterns.matcher import literal
from seatrial.suite.documents import display
from seatrial.values import as_text

CONFIG = "test_config.json"

_TRAJECTORY = "tool_trajectory_avg_score"
_LIKENESS = ("response_match_score", "final_response_match_v2")
_DEFAULT_CRITERIA = {_TRAJECTORY: 1.0, "response_match_score": 0.8}
_MATCH_TYPES = {"0": "EXACT", "1": "IN_ORDER", "2": "ANY_ORDER"}


def recognises(content: Any) -> bool:
    if isinstance(content, dict):
        return "eval_cases" in _keys(content)
    return any(
        isinstance(item, dict)
        and ("expected_tool_use" in item or item.keys() == {"query", "reference"} or item.keys() >= {"name", "data"})
        for item in listed(content)
    )


def convert(path: Path, content: Any, conversion: Conversion) -> None:
    criteria, stem = _criteria(path.with_name(CONFIG)), path.name.partition(".")[0]
    if isinstance(content, dict):
        cases = listed(_keys(content)["eval_cases"])
    else:  # An old test file is one conversation, and an old eval set names several.
        cases = content if any(isinstance(item, dict) and "data" in item for item in content) else [{"data": content}]
    for written in cases:
        case = conversion.case(stem)
        with case.trying("the case"):
            keys = _keys(written)
            name = as_text(keys.get("eval_id", keys.get("name", stem)))
            case.name = name.rpartition("/")[2].removesuffix(".test.json")
            _fill(case, keys, criteria, conversion)


def _keys(value: Any) -> dict[str, Any]:
    """ADK reads both `eval_id` and `evalId`, and writes null for what is absent."""
    return {snake_case(key): item for key, item in mapping(value).items() if item is not None}


def _criteria(path: Path) -> dict[str, dict[str, Any]]:
    try:
        written = mapping(mapping(read_data(path)).get("criteria")) if path.exists() else _DEFAULT_CRITERIA
    except Unconvertible as reason:
        raise Refusal(f"{display(path)}: {reason}. Write it like {as_text({'criteria': _DEFAULT_CRITERIA})}") from None
    return {name: _keys(value) if isinstance(value, dict) else {"threshold": value} for name, value in written.items()}


def _fill(case: Converted, keys: dict[str, Any], criteria: dict[str, Any], conversion: Conversion) -> None:
    turns = []
    for number, written in enumerate(listed(keys.get("conversation", keys.get("data"))), 1):
        turn, checks, said = _keys(written), Checks(), ""
        with case.trying(f"turn {number}"):
            said = turn["query"] if "query" in turn else _text(turn.get("user_content"), whole=True)
        for name, criterion in criteria.items():
            with case.trying(f"`{name}`"):
                rubrics = [*listed(keys.get("rubrics")), *listed(turn.get("rubrics"))]
                _check(name, criterion, turn, rubrics, checks, conversion)
        turns.append((said, checks))
    if len(turns) == 1:
        case.keys["input"], case.checks = turns[0]
    elif turns:
        case.set("turns", [{"input": said} | ({"expect": e} if (e := own.written()) else {}) for said, own in turns])
    elif scenario := _keys(keys.get("conversation_scenario")):
        case.keys["input"] = scenario.get("starting_prompt", "")
        case.set("meta", scenario)
        case.left.append("`conversation_scenario`: write it as a `user`, with checks")
    if state := _keys(keys.get("session_input", keys.get("initial_session"))).get("state"):
        case.set("given", {"state": state})
        conversion.note("the session's state is now `given.state`. Start the agent's session from `trial.state`")
    if state := keys.get("final_session_state"):
        case.checks.add("state", literal(state)["$exact"])


def _check(
    name: str,
    criterion: dict[str, Any],
    turn: dict[str, Any],
    rubrics: list[Any],
    checks: Checks,
    conversion: Conversion,
) -> None:
    if name == _TRAJECTORY:
        _trajectory(as_text(criterion.get("match_type", 0)), _calls(turn), checks)
        if criterion.get("threshold") != 1:
            conversion.note(f"`{name}` below 1 let some turns miss their calls. Now every turn must make them")
    elif name in _LIKENESS:
        if reference := as_text(turn.get("reference") or _text(turn.get("final_response"))).strip():
            checks.add("reference", reference)
            conversion.note(f"`{name}` is now `reference`: a judge must find that each answer agrees with the gold one")
    elif name.startswith("rubric_based_"):
        contents = [_keys(_keys(rubric).get("rubric_content")) for rubric in listed(criterion.get("rubrics")) + rubrics]
        checks.add("criteria", [content.get("text_property") for content in contents])
    else:
        raise Unconvertible("no check does the same")


def _trajectory(match_type: str, calls: list[dict[str, Any]], checks: Checks) -> None:
    kind = _MATCH_TYPES.get(match_type, snake_case(match_type).upper())
    if kind not in _MATCH_TYPES.values():
        raise Unconvertible(f"the match type {match_type} is not known")
    if calls:
        checks.add("calls" if kind == "ANY_ORDER" else "calls_in_order", calls)
    if kind == "EXACT":
        checks.add("max_calls", len(calls))


def _calls(turn: dict[str, Any]) -> list[dict[str, Any]]:
    between = _keys(turn.get("intermediate_data"))
    parts = [part for event in listed(between.get("invocation_events")) for part in _parts(_keys(event).get("content"))]
    uses = listed(turn.get("expected_tool_use", between.get("tool_uses")))
    calls = [*map(_keys, uses), *(_keys(part["function_call"]) for part in parts if "function_call" in part)]
    if not all(call.keys() & {"name", "tool_name"} for call in calls):
        raise Unconvertible("a call has no name")
    return [
        {as_text(call.get("name", call.get("tool_name"))): literal(call.get("args", call.get("tool_input", {})))}
        for call in calls
    ]


def _parts(content: Any) -> list[dict[str, Any]]:
    return [_keys(part) for part in listed(_keys(content).get("parts"))]


def _text(content: Any, *, whole: bool = False) -> str:
    parts = _parts(content)
    if whole and (not parts or any(part and "text" not in part for part in parts)):
        raise Unconvertible("the user's message is not all text")
    return "\n".join(as_text(part["text"]) for part in parts if "text" in part and not part.get("thought"))
