"""Collects messages, calls and results in the order in which they happened."""

import re
from typing import Any

from msgspec.structs import replace

from seatrial.transcript import Call, Message, Role
from seatrial.values import parsed

# Stands for the arguments of a call whose record leaves them out.
OMITTED: Any = object()

_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)(?:</\1>\s*|\Z)", re.DOTALL)


class UnknownShape(Exception):
    """Something that should be a message is not in a form that is understood."""


class Conversation:
    def __init__(self, *, partial: bool = False) -> None:
        """A `partial` one may lack its start, so results of calls that it lacks are kept in `loose`."""
        self.messages: list[Message] = []
        self.calls: list[Call] = []
        self.step = 0
        self.loose: list[tuple[str | None, Any, str | None]] | None = [] if partial else None
        self.speaking = False
        self.structured: Any = None  # An output that the model handed over by calling a tool.

    def hear(self, role: Role, text: str) -> None:
        self.speaking = False
        self.messages.append(Message(role, text))

    def say(self, text: str, thinking: str = "") -> None:
        """A model turn. The calls that follow are its batch."""
        self.step += 1
        self.messages.append(Message("assistant", text, thinking, self.step))
        self.speaking = True

    def add(self, text: str = "", thinking: str = "") -> None:
        """A piece of a model turn. It starts a new turn once a result or another message has ended the last."""
        if not self.speaking:
            self.say("")
        inline, text = split_thinking(text)
        last = self.messages[-1]
        thoughts = "\n".join(filter(None, (last.thinking, thinking, inline)))
        self.messages[-1] = replace(last, text=last.text + text, thinking=thoughts)

    def call(self, name: Any, args: Any, call_id: Any = None, agent: str | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise UnknownShape("a tool call has no name")
        identity = None if call_id is None else str(call_id)
        seen = args is not OMITTED
        self.calls.append(Call(name, arguments(args), step=self.step, id=identity, agent=agent, args_observed=seen))

    def answer(self, result: Any, call_id: Any = None, name: Any = None, error: str | None = None) -> None:
        """Real transcripts repeat ids, so a result goes to the latest batch that awaits one with its id."""
        self.speaking = False
        waiting = [(i, call) for i, call in enumerate(self.calls) if call.returned_at is None]
        by_id = [(i, call) for i, call in waiting if call_id is not None and call.id == str(call_id)]
        by_name = [(i, call) for i, call in waiting if None in (call.id, call_id) and name in (None, call.name)]
        if found := by_id or by_name:
            index, call = next(item for item in found if item[1].step == found[-1][1].step)
            self.calls[index] = replace(call, result=result, error=error, returned_at=self.step)
        elif call_id is None or not any(call.id == str(call_id) and name in (None, call.name) for call in self.calls):
            if self.loose is None:
                raise UnknownShape("a tool result answers a call that is not among the messages")
            self.loose.append((None if call_id is None else str(call_id), result, error))

    @property
    def output(self) -> str:
        """The last thing that the assistant said, unless that was its answer to an earlier question."""
        said, asked_again = "", False
        for message in self.messages:
            if message.role == "assistant":
                said, asked_again = message.text or ("" if asked_again else said), False
            elif message.role == "user":
                asked_again = True
        return said


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking that open models put ahead of their answer, and the answer."""
    thoughts, end = [], 0
    while found := _THINKING.match(text, end):
        thoughts.append(found[2])
        end = found.end()
    return "\n".join(thoughts), text[end:]


def arguments(args: Any) -> Any:
    """Arguments decoded from JSON text where they are that. Invalid JSON stays text."""
    if isinstance(args, str) and args.strip():
        args = parsed(args, default=args)
    return {} if args is None or args is OMITTED or (isinstance(args, str) and not args.strip()) else args
