"""The kinds of agent as they are written."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any, TypedDict

from seatrial.errors import Invalid, suggestion
from seatrial.suite.expectations import ARGV
from seatrial.suite.models import MODEL
from seatrial.suite.shapes import ANY_TEXT, ANYTHING, JSONPATH, REFERENCE, TEXT, Context, mapping, record, shape, whole
from seatrial.values import texts

_PLACEHOLDERS = ("$input", "$messages", "$trial_id", "$tools_url", "$tap_url", "$workdir")

# After `sh -c` or `perl -e`, `$input` is a variable of the script's own.
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,2}[cer]")


class Http(TypedDict, total=False):
    url: Annotated[str, TEXT, "Where each input is POSTed."]
    headers: Annotated[Mapping[str, str], mapping(ANY_TEXT, "{X-Team: billing}", may_be_empty=True), "Its headers."]
    body: Annotated[Any, ANYTHING, 'Its JSON body ({"input": $input}).']
    output: Annotated[str, JSONPATH, "A JSONPath to the reply in the response."]


class HttpAgent(TypedDict, total=False):
    http: Annotated[Http, record(Http, "`http`", required=("url",)), "An agent behind a URL."]


class CommandAgent(TypedDict, total=False):
    command: Annotated[Sequence[str], ARGV, "A program and its arguments. The input is on stdin, or is $input."]
    version: Annotated[Sequence[str], ARGV, "A command that prints the program's version."]


class ModelAgent(TypedDict, total=False):
    model: Annotated[Any, MODEL, "The model that runs the built-in tool loop."]
    system: Annotated[str, TEXT, "A file with the system prompt."]
    max_steps: Annotated[int, whole(1, 1000), "The most model turns for one input (20)."]


_KINDS = {
    "model": record(ModelAgent, "a model agent", required=("model",)),
    "command": record(CommandAgent, "a command agent", required=("command",)),
    "http": record(HttpAgent, "an HTTP agent", required=("http",)),
}


@shape(anyOf=[REFERENCE.schema, *(kind.schema for kind in _KINDS.values())])
def AGENT(value: Any, context: Context) -> Any:
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise Invalid("for an agent behind a URL, write `agent: {http: {url: ...}}`")
    if not isinstance(value, dict):
        return REFERENCE.read(value, context)
    kind = next((kind for kind in _KINDS if kind in value), None)
    if kind is None:
        key = next(iter(value), "")
        raise Invalid(f"unknown kind of agent `{key}`. {suggestion(key, _KINDS)}", key)
    agent = _KINDS[kind].read(value, context)
    if kind == "http":
        _refuse_idle_placeholders(agent["http"])
    elif kind == "command":
        for flag, word in pairwise(agent["command"]):
            if not _SCRIPT_FLAG.fullmatch(flag):
                _refuse_spliced(word, "command")
    return agent


def _refuse_spliced(text: str, *path: str) -> None:
    for name in _PLACEHOLDERS:
        if name in text and text != name:
            raise Invalid(f"`{name}` stands inside other text. It is replaced only where it is the whole value", *path)


def _refuse_idle_placeholders(http: dict[str, Any]) -> None:
    """A placeholder that is sent as it stands would give the agent the same question in every case."""
    for key in ("body", "headers"):
        for text in texts(http.get(key)):
            _refuse_spliced(text, "http", key)
    if "body" in http and not {"$input", "$messages"} & set(texts([http["body"], http.get("headers")])):
        raise Invalid("the request never carries the case's input. Add `$input` or `$messages`", "http", "body")
