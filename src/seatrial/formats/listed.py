"""The calls that an agent lists itself, in a `Reply`."""

from typing import Any

from seatrial.errors import suggestion
from seatrial.formats.conversation import OMITTED, UnknownShape, arguments
from seatrial.transcript import Call
from seatrial.values import brief, plain

_CALL_KEYS = ("name", "args", "result", "error", "agent", "step", "arguments", "id", "returned_at", "type")


def require_listed(shown: tuple[Call, ...], listed: tuple[Call, ...]) -> None:
    rest = [(call.name, call.args) for call in listed]
    for call in shown:
        if (call.name, call.args) not in rest:
            raise UnknownShape(f"`calls` leaves out {call}, which its messages show")
        rest.remove((call.name, call.args))


def read_calls(calls: list[Any]) -> tuple[Call, ...]:
    """Without steps, each listed call follows the one before it."""
    records = [plain(call, lenient=True) for call in calls]
    for fields in records:
        if not isinstance(fields, dict) or not isinstance(fields.get("name"), str) or not fields["name"]:
            raise UnknownShape(f'the call {brief(fields, 60)} is not like {{"name": ..., "args": {{...}}}}')
    has_steps = any("step" in fields for fields in records)
    for position, (call, fields) in enumerate(zip(calls, records, strict=True), 1):
        if isinstance(call, Call):  # Its JSON form leaves out the defaults.
            fields["step"] = call.step
            if fields.pop("args_observed", True):
                fields.setdefault("args", {})
        if not has_steps:
            fields["step"] = position
    return tuple(map(_read_call, records))


def _read_call(fields: dict[str, Any]) -> Call:
    # Arguments, a failure or a sub-agent's calls under another name would go unseen, and a check would pass.
    for key in fields:
        if key not in _CALL_KEYS:
            raise UnknownShape(f"a call has the key `{key}`. {suggestion(key, _CALL_KEYS[:6])}".rstrip(".?"))
    step = fields.get("step")
    returned_at = fields.get("returned_at", step)
    if type(step) is not int or not (returned_at is None or (type(returned_at) is int and returned_at >= step)):
        raise UnknownShape("give every call a whole number as its `step` and no earlier `returned_at`, or give none")
    args = fields.get("args", fields.get("arguments", OMITTED))
    return Call(
        fields["name"],
        arguments(args),
        fields.get("result"),
        str(fields["error"]) if fields.get("error") else None,
        step=step,
        returned_at=returned_at,
        agent=str(fields["agent"]) if fields.get("agent") else None,
        args_observed=args is not OMITTED,
    )
