"""JSON Schema validation, which never fetches a `$ref`."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from seatrial.errors import Invalid
from seatrial.values import clip, decode, encode

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def validator(schema: dict[str, Any]) -> Validator:
    return _compiled(encode(schema))


def violation(schema: dict[str, Any], value: Any, whole: str) -> str | None:
    """Where and how the value first breaks the schema. `whole` names the value itself."""
    for error in validator(schema).iter_errors(value):
        return f"{'.'.join(map(str, error.instance_path)) or whole}: {clip(error.message, 300)}"
    return None


@lru_cache(maxsize=1024)
def _compiled(schema: bytes) -> Validator:
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(decode(schema), validate_formats=True, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        problem = clip(str(error).splitlines()[0], 300)
        raise Invalid(f"invalid JSON Schema: {problem}. Mend it, and keep each `$ref` within the schema") from None
