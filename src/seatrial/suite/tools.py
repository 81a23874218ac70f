"""Tools as they are written."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from msgspec.structs import replace

from seatrial.errors import Invalid, suggestion
from seatrial.suite import model
from seatrial.suite.expectations import ARGUMENTS, JSON_SCHEMA
from seatrial.suite.shapes import (
    ANYTHING,
    FLAG,
    REFERENCE,
    TEXT,
    Context,
    many,
    mapping,
    record,
    shape,
    unexpected,
    whole,
)
from seatrial.values import is_number


@shape(type="string")
def _EXCEPTION(value: Any, context: Context) -> Any:
    name = TEXT.read(value, context)
    if name.isidentifier():
        return name
    if ":" in name or "." not in name:
        return REFERENCE.read(name, context)
    reference = ":".join(name.rsplit(".", 1))
    context.references.setdefault(reference, model.Mention(context.document, name))  # As typed, to find its line.
    return REFERENCE.read(reference, context)


class Raises(TypedDict, total=False):
    type: Annotated[str, _EXCEPTION, "A built-in exception, package.module:Class, or any other name."]
    message: Annotated[str, TEXT, "What the error says."]


_TYPED_ERROR = record(Raises, "`raises`")


@shape(anyOf=[TEXT.schema, _TYPED_ERROR.schema])
def _RAISES(value: Any, context: Context) -> model.Raises:
    if isinstance(value, dict) and value:
        return model.Raises(**_TYPED_ERROR.read(value, context))
    return model.Raises(message=TEXT.read(value, context))


@shape(type="number", minimum=0)
def _DELAY(value: Any, _: Context) -> float:
    if not is_number(value) or not 0 <= value < 1e6:
        raise unexpected(value, "a number of seconds")
    return float(value)


class Behaviour(TypedDict, total=False):
    returns: Annotated[Any, ANYTHING, "The result."]
    raises: Annotated[str | Raises, _RAISES, "An error in place of a result. With `python`, after its effect."]
    python: Annotated[str | Callable[..., Any], REFERENCE, "file.py:function of (state, **args)."]
    live: Annotated[Literal[True], FLAG, "Runs the real body of the function that has @seatrial.tool."]
    delay: Annotated[float, _DELAY, "Seconds before the answer."]


class Reply(Behaviour, total=False):
    when: Annotated[Mapping[str, Any], ARGUMENTS, "Only for arguments that match this pattern."]
    times: Annotated[int, whole(1), "Only this many times in a trial."]


def _behaviour(keys: dict[str, Any]) -> model.Behaviour:
    chosen = [key for key in ("returns", "python", "live", "raises") if key in keys and (key == "returns" or keys[key])]
    if not chosen:
        raise Invalid("this says nothing of what the tool does. Add `returns`, `raises`, `python`, `live` or `replies`")
    if len(chosen) > 1 and chosen not in (["python", "raises"], ["live", "raises"]):
        advice = "Keep one, or list them under `replies` with `times` or `when`"
        raise Invalid(f"`{chosen[0]}` and `{chosen[1]}` cannot both answer one call. {advice}", chosen[1])
    return model.Behaviour(**keys)


_REPLY_KEYS = record(Reply, "a reply")
_REPLY = shape(**_REPLY_KEYS.schema)(lambda value, context: _behaviour(_REPLY_KEYS.read(value, context)))


class Tool(Behaviour, total=False):
    description: Annotated[str, TEXT, "What a model is told of the tool."]
    parameters: Annotated[Any, JSON_SCHEMA, "A JSON Schema. A call that breaks it fails the trial."]
    replies: Annotated[Sequence[Reply], many(_REPLY), "The first that fits and is not used up answers."]


_TOOL_KEYS = record(Tool, "a tool")


@shape(**_TOOL_KEYS.schema)
def _TOOL(value: Any, context: Context) -> model.Tool:
    for key in value.keys() & {"when", "times"} if isinstance(value, dict) else ():
        raise Invalid(f"`{key}` belongs in an item of `replies`, followed by what answers the other calls", key)
    keys = _TOOL_KEYS.read(value, context)
    description, parameters = keys.pop("description", None), keys.pop("parameters", None)
    if "replies" not in keys:
        return model.Tool([_behaviour(keys)], description, parameters)
    for key in keys.keys() - {"replies", "delay"}:
        raise Invalid(f"`{key}` stands beside `replies`. Make it the last of them", key)
    replies = keys["replies"]
    for number, reply in enumerate(replies[:-1]):
        if reply.when is None and reply.times is None:
            raise Invalid(
                "this reply answers every call, so those after it never would. Add `when` or `times`", "replies", number
            )
    delayed = [replace(reply, delay=reply.delay + keys.get("delay", 0)) for reply in replies]
    return model.Tool(delayed, description, parameters)


TOOLS = mapping(_TOOL, "{send_email: {returns: sent}}", may_be_empty=True)


def refuse_undeclared(checks: Sequence[tuple[str, Any]], declared: Mapping[str, model.Tool]) -> None:
    """A misspelt name under `never_calls` would pass for ever."""
    for key, value in checks:
        for name in model.tools_named(key, value):
            if name not in declared:
                problem = f"`{key}` names `{name}`, which is not among the `tools`. {suggestion(name, declared)}"
                raise Invalid(f"{problem} If the agent runs it by itself, list it with `live: true`", "expect", key)
        for name, pattern in value if key == "never_calls" else ():
            _refuse_unknown_arguments(name, pattern, declared[name].parameters or {})


def _refuse_unknown_arguments(tool: str, pattern: Any, parameters: Mapping[str, Any]) -> None:
    """An open schema allows other arguments, so there only one that is nearly a known one is taken for a slip."""
    from difflib import get_close_matches

    known = parameters.get("properties")
    if not (isinstance(known, dict) and isinstance(pattern, dict)) or "patternProperties" in parameters:
        return
    for name in pattern.keys() - known.keys():
        is_closed = parameters.get("additionalProperties") is False
        if not name.startswith("$") and (is_closed or get_close_matches(name, known, cutoff=0.85)):
            problem = f"`never_calls` names the argument `{name}`, which is not among the `parameters` of {tool}"
            raise Invalid(f"{problem}. {suggestion(name, known)}", "expect", "never_calls")
