"""One record of a message log as a transcript: messages, bare or wrapped, or a request with its response."""

import re
from typing import Any

from msgspec.structs import replace

from seatrial.formats import messages
from seatrial.formats.conversation import Conversation, UnknownShape
from seatrial.formats.listed import read_calls, require_listed
from seatrial.formats.replies import from_event_stream
from seatrial.formats.traces import content
from seatrial.formats.turns import Json
from seatrial.formats.usage import read_usage, total_usage
from seatrial.transcript import Call, Message, Transcript
from seatrial.values import as_text, brief, clip, parsed

_CONVERSATIONS = ("messages", "traj", "trajectory", "conversation", "transcript", "history", "all_messages", "items")
_ASKED = ("request", "request_body", "input", "inputs", "contents", "prompt", "question", "query")
_ANSWERED = ("response", "response_body", "output", "outputs", "completion", "answer", "structured_response")
_LISTED = ("calls", "tool_calls", "toolCalls")
_LIKE_CALLS = re.compile("call|used|steps|actions|invocations", re.IGNORECASE)  # Lists that are not read.
_CASE = ("case_id", "case", "task_id")
_CONTINUED = ("previous_response_id", "conversation", "cachedContent", "cached_content")


def case_of(record: Any) -> str | None:
    if not isinstance(record, dict):
        return None
    named = next((record[key] for key in _CASE if isinstance(record.get(key), (str, int))), None)
    return case_of(record.get("metadata")) if named is None else str(named)


def is_record(value: Json) -> bool:
    return any(value.get(key) is not None for key in (*_CONVERSATIONS, *_ASKED, *_ANSWERED))


def read(record: Any) -> Transcript:
    if isinstance(record, list) or content.is_message(record):
        if not (items := content.messages_in(record)):
            raise UnknownShape(f"{brief(record, 60)} is not a list of messages")
        return _of_messages(items, is_request=False)
    if not isinstance(record, dict):
        raise UnknownShape(f"{brief(record, 60)} is neither an object nor a list")
    asked, answered = _body(record, _ASKED), _body(record, _ANSWERED)
    if asked is None and "custom_id" in record:  # A line of a batch's input.
        asked = record.get("body", record.get("params"))
    whole = next((found for key in _CONVERSATIONS if (found := content.messages_in(record.get(key)))), None)
    if whole is None and (strange := next((key for key in _CONVERSATIONS if type(record.get(key)) is list), None)):
        raise UnknownShape(f"`{strange}` holds no messages in a known form: {brief(record[strange], 60)}")
    if whole is None and asked is None and answered is None:
        raise UnknownShape(
            f"it holds neither messages nor spans. Its keys are: {clip(', '.join(record), 100) or 'none'}"
        )
    request = asked if isinstance(asked, dict) else record
    if request is asked and "model" in request and isinstance(request.get("input"), str):
        asked = request["input"]
    if before := whole or content.messages_in(asked) or []:
        before = [*content.system_of(record), *before]
    after = content.messages_in(answered)
    if after is None and messages.holds_model_message(answered):
        raise UnknownShape(f"its answer holds a model's messages in a form that is not known: {brief(answered, 60)}")
    if after and not before and asked is not None and "model" in request:
        before = [{"role": "user", "content": as_text(asked)}]
    if after and _repeats(after, before):
        is_abridged = whole and len(content.read(after)[0].calls) < len(content.read(whole)[0].calls)
        before, after = (before, []) if is_abridged else ([], after)
    if whole and after and whole[-len(after) :] == after:
        after = []
    items = [*before, *(after or ())]
    is_request = bool(request.keys() & {"model", "contents"})
    transcript = _of_messages(items, is_request=is_request) if items else Transcript(output_observed=False)
    if after is None and answered is not None:
        # Bare text says nothing of the calls that led to it, unless the messages reach that far.
        told = whole and transcript.messages and transcript.messages[-1].role == "assistant"
        calls = transcript.observed_calls if told else None
        turns = transcript.turns
        if turns and told:
            turns = (*turns[:-1], replace(turns[-1], output=answered))
        elif turns:
            turns = (*turns, Transcript(input=_last_question(transcript), output=answered))
        transcript = replace(transcript, output=answered, output_observed=True, observed_calls=calls, turns=turns)
    if any(isinstance(request.get(key), str) for key in _CONTINUED) and "model" in request:
        transcript = replace(transcript, observed_calls=None)  # The provider holds the earlier turns.
    if asked is not None and content.messages_in(asked) is None:
        transcript = replace(transcript, input=asked)
    return _with_listed(record, transcript)


def _body(record: Json, keys: tuple[str, ...]) -> Any:
    """Gateways and batch files keep a request or a response under `body`, often as text."""
    key = next((key for key in keys if record.get(key) is not None), None)
    value = record[key] if key else None
    if key and key.startswith(("request", "response")):
        value = value.get("body", value) if isinstance(value, dict) else value
        if isinstance(value, str) and value.startswith(("data:", "event:")):
            return from_event_stream(value.encode())
        if isinstance(value, str) and content.messages_in(inner := parsed(value, None)):
            return inner
    return value


def _repeats(after: list[Any], before: list[Any]) -> bool:
    """A graph's output is its whole state, the question included."""
    return bool(before) and len(after) > 1 and any(said.role == "user" for said in content.read(after)[0].messages)


def _last_question(transcript: Transcript) -> str | None:
    return next((said.text for said in reversed(transcript.messages) if said.role == "user"), None)


def _with_listed(record: Json, transcript: Transcript) -> Transcript:
    if lists := [_listed(record[key]) for key in _LISTED if isinstance(record.get(key), list)]:
        calls = max(lists, key=len)
        for other in lists:
            require_listed(other, calls)
        if calls or not transcript.observed_calls:
            require_listed(transcript.observed_calls or (), calls)
            transcript = replace(transcript, observed_calls=calls)
    elif not transcript.observed_calls and any(
        _LIKE_CALLS.search(key) for key, value in record.items() if value and isinstance(value, list)
    ):
        transcript = replace(transcript, observed_calls=None)
    if isinstance(record.get("usage"), dict):
        transcript = replace(transcript, usage=read_usage(record["usage"]))
    return transcript


def _listed(calls: list[Any]) -> tuple[Call, ...]:
    return read_calls([call.get("function") or call if isinstance(call, dict) else call for call in calls])


def _of_messages(items: list[Any], *, is_request: bool) -> Transcript:
    conversation, spent = content.read(items)
    said, calls = conversation.messages, tuple(conversation.calls)
    questions = [message.text for message in said if message.role == "user"]
    # A tool loop ends in an answer with no calls, so such an answer alone says nothing of what came before.
    lone = not questions and not calls
    observed = conversation.step > 0 and not lone and not conversation.loose
    output = conversation.output if conversation.structured is None else conversation.structured
    turns = _turns(said, calls) if len(questions) > 1 else []
    # It has no words, or stops at a tool's result, before the answer. Only a dialogue may end so, as in a transfer.
    cut = conversation.structured is None and any(call.step == call.returned_at == conversation.step for call in calls)
    answered = conversation.step > 0 and not ((cut or output == "") and (is_request or len(turns) < 2))
    return Transcript(
        input=turns[0].input if turns else questions[-1] if questions else None,
        output=output if answered else None,
        output_observed=answered,
        messages=tuple(replace(message, step=None) for message in said) if lone else tuple(said),
        observed_calls=calls if observed else None,
        usage=total_usage(spent),
        turns=tuple(turns) if len(turns) > 1 else (),
    )


def _turns(said: list[Message], calls: tuple[Call, ...]) -> list[Transcript]:
    """Each question with what it led to. A greeting joins the first turn, and a last word with no reply joins none."""
    groups: list[list[Message]] = [[]]
    asked = answered = False
    for message in said:
        if message.role == "user" and answered:
            groups.append([])
            answered = False
        groups[-1].append(message)
        asked = asked or message.role == "user"
        answered = answered or (asked and message.role == "assistant")
    turns, past = [], 0
    for group in groups if answered else groups[:-1]:
        last = max(message.step or 0 for message in group)
        turn = Conversation()
        turn.messages = [m if m.step is None else Message(m.role, m.text, m.thinking, m.step - past) for m in group]
        turns.append(
            Transcript(
                input=[message.text for message in group if message.role == "user"][-1],
                output=turn.output,
                messages=tuple(turn.messages),
                observed_calls=tuple(call.moved(-past) for call in calls if past < call.step <= last),
            )
        )
        past = last
    return turns
