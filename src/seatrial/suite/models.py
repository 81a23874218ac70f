"""Models, prices and stub scripts as they are written."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from seatrial.errors import Invalid, suggestion
from seatrial.suite import model
from seatrial.suite.providers import PROVIDERS
from seatrial.suite.shapes import ANY_TEXT, ANYTHING, TEXT, Context, many, mapping, record, shape, unexpected, whole
from seatrial.values import as_text, is_number


class Model(TypedDict, total=False):
    model: Annotated[str, TEXT, "provider:id, or with `base_url` just the id."]
    base_url: Annotated[str, TEXT, "The server, in place of the provider's."]
    api_key_env: Annotated[str, TEXT, "The variable that holds the key, in place of the provider's usual one."]
    params: Annotated[Mapping[str, Any], mapping(ANYTHING, "{temperature: 0}"), "Sent with each request."]


_MODEL_KEYS = record(Model, "a model", required=("model",))


@shape(anyOf=[{"type": "string"}, _MODEL_KEYS.schema])
def MODEL(value: Any, context: Context) -> dict[str, Any]:
    """As written, since it may still hold `${NAME}`s. `resolve` finishes it."""
    keys: dict[str, Any] = _MODEL_KEYS.read(value if isinstance(value, dict) else {"model": value}, context)
    if "${" not in keys["model"]:
        resolve(keys)
    if not keys.get("api_key_env", "KEY").isidentifier():
        raise Invalid("`api_key_env` is the name of a variable, not the key. Write it like `MY_API_KEY`", "api_key_env")
    return keys


def resolve(keys: Mapping[str, Any]) -> model.Model:
    provider, colon, name = keys["model"].partition(":")
    rest = {key: value for key, value in keys.items() if key != "model"}
    if provider in PROVIDERS and name.strip():
        return model.Model(name.strip(), provider, **rest)
    if "base_url" in keys:
        return model.Model(keys["model"], **rest)
    hint = suggestion(provider, PROVIDERS) if colon and name else f"Write it like `openai:{provider}`."
    raise Invalid(f"`{keys['model']}` does not name a provider and a model. {hint} For another server, add `base_url`")


@shape(type=["number", "string"])
def DOLLARS(value: Any, _: Context) -> float:
    try:
        amount = float(value.removeprefix("$")) if isinstance(value, str) else value
    except ValueError:
        amount = None
    if not is_number(amount) or not 0 <= amount < 1e9:
        raise unexpected(value, "an amount in US dollars, such as 0.05")
    return float(amount)


class Price(TypedDict, total=False):
    input: Annotated[float, DOLLARS, "US dollars for a million input tokens."]
    output: Annotated[float, DOLLARS, "US dollars for a million output tokens."]
    cache_read: Annotated[float, DOLLARS, "For a million tokens read from the cache (as `input`)."]
    cache_write: Annotated[float, DOLLARS, "For a million tokens written to the cache (as `input`)."]


PRICES = mapping(record(Price, "a price", required=("input", "output")), "{my-model: {input: 1, output: 4}}")
MODEL_FAULTS = many(whole(400, 599), may_be_empty=True)


@shape(type=["string", "object"])
def _CALLS(value: Any, context: Context) -> list[tuple[str, Any]]:
    if isinstance(value, str):
        return [(TEXT.read(value, context), {})]
    if not isinstance(value, dict) or not value or not all(isinstance(args or {}, dict) for args in value.values()):
        raise unexpected(value, "a call such as `{look_up: {id: 7}}`")
    return [(name, args or {}) for name, args in value.items()]


@shape()
def _SAID(value: Any, context: Context) -> Any:
    return as_text(value) if isinstance(value, (dict, list)) else ANY_TEXT.read(value, context)


class StubReply(TypedDict, total=False):
    say: Annotated[Any, _SAID, "The model's text. An object or a list is sent as JSON."]
    call: Annotated[Any, many(_CALLS), "{name: args}, or a list of them for one batch."]


_STUB_KEYS = record(StubReply, "a stub reply")


@shape(**_STUB_KEYS.schema)
def _STUB_REPLY(value: Any, context: Context) -> model.Scripted:
    keys = _STUB_KEYS.read(value, context)
    if not keys:
        raise Invalid("this reply is empty. Add `say` or `call`")
    return model.Scripted(keys.get("say", ""), [call for calls in keys.get("call", ()) for call in calls])


STUB = many(_STUB_REPLY)
