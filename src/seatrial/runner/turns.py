"""A conversation of several turns as one transcript."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from msgspec.structs import replace

from seatrial.transcript import Call, Message, Transcript
from seatrial.values import as_text
from seatrial.world.witness import shifted


def without_earlier_turns(transcript: Transcript, question: str) -> Transcript:
    """An agent with a memory may return the whole conversation each time. Its calls must count once."""
    asked = [at for at, said in enumerate(transcript.messages) if said.role == "user" and said.text == question]
    past = max((said.step or 0 for said in transcript.messages[: asked[-1]]), default=0) if asked else 0
    if not past:
        return transcript
    return replace(
        transcript,
        messages=tuple(_moved(said, -past) for said in transcript.messages[asked[-1] :]),
        observed_calls=tuple(shifted(call, -past) for call in transcript.observed_calls or () if call.step > past),
    )


def joined(turns: Sequence[Transcript]) -> Transcript:
    """Its input is the list of the turns' inputs, and its output the last turn's."""
    messages: list[Message] = []
    calls: list[Call] = []
    past = 0
    for turn in turns:
        if not any(said.role == "user" for said in turn.messages):
            messages.append(Message("user", as_text(turn.input)))
        messages += [_moved(said, past) for said in turn.messages] or [Message("assistant", as_text(turn.output))]
        calls += [shifted(call, past) for call in turn.observed_calls or ()]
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
        seconds=sum(turn.seconds or 0 for turn in turns),
        stalled=sum(turn.stalled for turn in turns),
        observations={},
        turns=tuple(turns),
    )
    return whole.between(turns[0].start, turns[-1].state)


def _moved(message: Message, by: int) -> Message:
    return message if message.step is None else replace(message, step=message.step + by)
