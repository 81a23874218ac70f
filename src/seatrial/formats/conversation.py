"""Collects messages, calls and results in the order in which they happened."""

from typing import Any

from msgspec.structs import replace

from seatrial.transcript import Call, Message, Role
from seatrial.values import parsed


class UnknownShape(Exception):
    """Something that should be a message is not in a form that is understood."""


class Conversation:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.calls: list[Call] = []
        self.step = 0

    def hear(self, role: Role, text: str) -> None:
        self.messages.append(Message(role, text))

    def say(self, text: str, thinking: str = "") -> None:
        """A model turn. The calls that follow are its batch."""
        self.step += 1
        self.messages.append(Message("assistant", text, thinking, self.step))

    def call(self, name: Any, args: Any, call_id: Any = None, agent: str | None = None) -> None:
        if not isinstance(name, str) or not name:
            raise UnknownShape("a tool call has no name")
        identity = None if call_id is None else str(call_id)
        self.calls.append(Call(name, arguments(args), step=self.step, id=identity, agent=agent))

    def answer(self, result: Any, call_id: Any = None, name: Any = None, error: str | None = None) -> None:
        """Real transcripts repeat ids, so a result goes to the latest batch that awaits one with its id."""
        waiting = [(i, call) for i, call in enumerate(self.calls) if call.returned_at is None]
        by_id = [(i, call) for i, call in waiting if call_id is not None and call.id == str(call_id)]
        by_name = [(i, call) for i, call in waiting if None in (call.id, call_id) and name in (None, call.name)]
        if found := by_id or by_name:
            index, call = next(item for item in found if item[1].step == found[-1][1].step)
            self.calls[index] = replace(call, result=result, error=error, returned_at=self.step)
        elif not any(call_id is None or call.id in (None, str(call_id)) for call in self.calls):
            raise UnknownShape("a tool result answers a call that is not among the messages")

    @property
    def output(self) -> str:
        """The last thing that the assistant said."""
        said = (message.text for message in reversed(self.messages) if message.role == "assistant")
        return next((text for text in said if text), "")


def arguments(args: Any) -> Any:
    """Arguments decoded from JSON text where they are that. Invalid JSON stays text."""
    if isinstance(args, str) and args.strip():
        args = parsed(args, default=args)
    return {} if args is None or (isinstance(args, str) and not args.strip()) else args
