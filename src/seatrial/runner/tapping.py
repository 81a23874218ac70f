"""Joins what the tap saw to what the agent replied."""

from msgspec.structs import replace

from seatrial.transcript import Call, Transcript
from seatrial.values import parsed
from seatrial.world.witness import merged


def with_tapped(reply: Transcript, tapped: Transcript) -> Transcript:
    """The tap has every model turn, sub-agents' too. The reply may know more of a call, or of one that passed it by."""
    usage = tapped.usage
    # Where an answer came without its usage, the agent's own count lacks it too.
    if usage.total_tokens is not None and (reply.usage.total_tokens or 0) > usage.total_tokens:
        usage = reply.usage  # Some of its model calls went elsewhere.
    counted = replace(reply, usage=usage, model_calls=tapped.model_calls)
    if tapped.observed_calls is None:
        return counted
    calls = tuple(call for call in tapped.observed_calls if not _is_the_output(call, reply))
    return merged(replace(counted, messages=tapped.messages, observed_calls=calls), reply.observed_calls or ())


def _is_the_output(call: Call, reply: Transcript) -> bool:
    """Frameworks get structured output by a call that they never run, and leave it out of their own account."""
    if call.returned_at is not None or reply.observed_calls is None:
        return False
    # Such a call is named after the output's class, or by the framework. Any other may be a real one, left untold.
    if not (call.name[0].isupper() or call.name.startswith(("final_result", "response_format"))):
        return False
    if any(told.name == call.name for told in reply.observed_calls):
        return False
    output = parsed(reply.output, reply.output) if isinstance(reply.output, str) else reply.output
    given = call.args.items() if isinstance(call.args, dict) else ()
    return call.args == {"response": output} or (
        isinstance(output, dict) and bool(given) and all(key in output for key, _ in given)
    )
