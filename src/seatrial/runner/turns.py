"""A conversation of several turns as one transcript."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from msgspec.structs import replace

from seatrial.transcript import Call, Message, Transcript
from seatrial.values import as_text, plain


def as_history(turn: Transcript) -> list[dict[str, Any]]:
    return [{"role": "user", "content": plain(turn.input)}, {"role": "assistant", "content": plain(turn.output)}]


def without_earlier_turns(transcript: Transcript, question: str, previous: Transcript) -> Transcript:
    """An agent with a memory may return the whole conversation each time. Its calls must count once."""
    messages, calls = transcript.messages, transcript.observed_calls
    start = _start_of_turn(messages, question, previous.messages)
    past = max((said.step or 0 for said in messages[:start]), default=0)
    if not past:
        return transcript
    return replace(
        transcript,
        messages=tuple(_moved(said, -past) for said in messages[start:]),
        observed_calls=calls and tuple(call.moved(-past) for call in calls if call.step > past),
    )


def _start_of_turn(messages: tuple[Message, ...], question: str, previous: tuple[Message, ...]) -> int:
    """What repeats the previous reply is surest: the agent may reword the question, or put it to its model twice."""
    if 0 < len(previous) < len(messages) and messages[: len(previous)] == previous:
        return len(previous)
    return max((at for at, said in enumerate(messages) if said.role == "user" and said.text == question), default=0)


def joined(turns: Sequence[Transcript]) -> Transcript:
    """Its input is the list of the turns' inputs, and its output the last turn's."""
    messages: list[Message] = []
    calls: list[Call] = []
    past = 0
    for turn in turns:
        if not any(said.role == "user" for said in turn.messages):
            messages.append(Message("user", as_text(turn.input)))
        messages += [_moved(said, past) for said in turn.messages] or [Message("assistant", as_text(turn.output))]
        calls += [call.moved(past) for call in turn.observed_calls or ()]
        past = max([past, *(said.step or 0 for said in messages), *(call.step for call in calls)])
    narrowest = next((turn for turn in reversed(turns) if turn.watched is not None), turns[-1])
    whole = replace(
        turns[-1],
        input=[turn.input for turn in turns],
        messages=tuple(messages),
        observed_calls=None if any(turn.observed_calls is None for turn in turns) else tuple(calls),
        watched=narrowest.watched,
        unwatched=narrowest.unwatched,
        usage=reduce(add, (turn.usage for turn in turns)),
        model_calls=tuple(call for turn in turns for call in turn.model_calls),
        seconds=sum(turn.seconds or 0 for turn in turns),
        stalled=sum(turn.stalled for turn in turns),
        observations={},
        turns=tuple(turns),
    )
    return whole.between(turns[0].start, turns[-1].state)


def _moved(message: Message, by: int) -> Message:
    return message if message.step is None else replace(message, step=message.step + by)
