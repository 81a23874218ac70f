"""Puts a trace's turns and tool runs in order, so that each call counts once.

One call may show three times: as the model asks for it, as it runs, and in the history of each later request.
"""

from bisect import bisect_left
from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from seatrial.formats.conversation import Conversation
from seatrial.formats.traces.captured import Exchange
from seatrial.formats.traces.spans import Span
from seatrial.transcript import Call, Message, Usage

_OUTPUT_TOOL = "final_result"


class _Entry(Struct):
    call: Call
    ran: Span | None = None


def question_of(conversation: Conversation) -> str | None:
    return next((said.text for said in reversed(conversation.messages) if said.role == "user" and said.text), None)


class Timeline:
    def __init__(self, *, structured: bool) -> None:
        """`structured` says that the trace is Pydantic AI's, which hands over an output by calling a tool."""
        self.messages: list[Message] = []
        self.spent: list[Usage] = []
        self.answer: Any = None
        self._structured = structured
        self._entries: list[_Entry] = []
        self._by_name: dict[str, list[_Entry]] = defaultdict(list)
        self._starts: list[int] = []  # When each step began.
        self._heard: set[tuple[str, str]] = set()
        self._unread: list[int] = []  # Steps whose answer would not show its calls.
        self._owed: list[int] = []  # Those of them that are known to have made some.
        self._starts_late = False

    def turn(self, exchange: Exchange, agent: str | None, *, nested: bool) -> None:
        """A `nested` turn is taken inside a tool, so it is not the answer to the user."""
        start, said = exchange.span.start, exchange.said
        if exchange.asked:
            self._recall(exchange.asked, start, agent)
        self.spent.append(exchange.usage)
        spoken, calls = _since_question(said) if said else ([], [])
        handed = [call for call in calls if self._is_output(call)]
        steps = {message.step: self._say(message, start) for message in spoken or [Message("assistant")]}
        for call in calls:
            if call not in handed:
                step = steps[call.step]
                returned_at = None if call.returned_at is None else steps.get(call.returned_at, step)
                self._add(replace(call, step=step, returned_at=returned_at, agent=agent))
        owes = not calls and any(word in exchange.finish for word in ("tool", "function"))
        if owes or not exchange.whole:
            self._unread.append(len(self._starts))
            self._owed += [len(self._starts)] * owes
        if not nested:
            # Words that come with a call are not the answer yet, and no words at all were not captured.
            pending = owes or any(call.returned_at is None for call in calls)
            self.answer = spoken[-1].text or None if spoken and not pending else None
            if handed and handed[0].args_observed:
                self.answer = handed[0].args

    def run(self, span: Span, call: Call, agent: str | None, inside: list[str]) -> None:
        """A tool's span. `inside` are the ids of the spans above it."""
        if self._is_output(call):
            return
        entry = self._asked_for(call) or self._running(call, span, inside)
        if entry is None:
            entry = self._add(replace(call, step=self._step_for(span), agent=agent))
        known = entry.call
        args = known if known.args_observed else call
        entry.ran = entry.ran or span
        entry.call = replace(
            known,
            args=args.args,
            args_observed=args.args_observed,
            result=call.result if known.result is None else known.result,
            error=known.error or call.error,
            id=known.id or call.id,
        )

    def calls(self) -> tuple[Call, ...] | None:
        """None unless the model's answers, or else the tools' own spans, would show every call."""
        steps = {entry.call.step for entry in self._entries}
        traced = any(entry.ran for entry in self._entries)
        unseen = self._owed if traced else self._unread
        if not self._starts or self._starts_late or any(step not in steps for step in unseen):
            return None
        return tuple(sorted(map(self._finished, self._entries), key=lambda call: call.step))

    def _finished(self, entry: _Entry) -> Call:
        if entry.call.returned_at is not None or entry.ran is None or not entry.ran.end:
            return entry.call
        return replace(entry.call, returned_at=max(entry.call.step, bisect_left(self._starts, entry.ran.end)))

    def _say(self, message: Message, start: int) -> int:
        self._starts.append(start)
        self.messages.append(replace(message, step=len(self._starts)))
        return len(self._starts)

    def _add(self, call: Call) -> _Entry:
        self._entries.append(entry := _Entry(call))
        self._by_name[call.name].append(entry)
        return entry

    def _recall(self, history: Conversation, start: int, agent: str | None) -> None:
        """A request repeats the calls so far, with their results. Those before its question are another trace's."""
        systems = [said for said in history.messages if said.role == "system"]
        for said in (*systems, Message("user", question_of(history) or "")):
            if said.text and (said.role, said.text) not in self._heard:
                self._heard.add((said.role, said.text))
                self.messages.append(said)
        recent, claimed, missed = _since_question(history)[1], set[int](), []
        ids = {call.id for call in history.calls}
        for call in reversed(history.calls):
            same = (each for each in reversed(self._by_name[call.name]) if _is_same(each.call, call, ids))
            if entry := next((each for each in same if id(each) not in claimed), None):
                claimed.add(id(entry))
                self._complete(entry, call)
            elif call in recent and not self._is_output(call):
                missed.append(call)
        # A request that continues a stored response has the results without the calls.
        for call_id, result, error in history.loose or ():
            if entry := next((each for each in reversed(self._entries) if call_id and each.call.id == call_id), None):
                self._complete(entry, replace(entry.call, result=result, error=error, returned_at=0))
            elif not self._starts and question_of(history) is None:
                self._starts_late = True
        steps: dict[int, int] = {}
        for call in reversed(missed):
            if call.step not in steps:
                steps[call.step] = self._missed_step(start, call.step == missed[0].step)
            step = steps[call.step]
            self._add(replace(call, step=step, returned_at=None if call.returned_at is None else step, agent=agent))

    def _missed_step(self, start: int, is_latest: bool) -> int:
        """The step of a call that only a history shows. If its turn has no span, that turn's usage is unknown."""
        if is_latest and self._unread[-1:] == [len(self._starts)] and self._starts:
            return len(self._starts)
        self.spent.append(Usage())
        return self._say(Message("assistant"), start)

    def _complete(self, entry: _Entry, told: Call) -> None:
        call = entry.call
        if told.args_observed and not call.args_observed:
            call = replace(call, args=told.args, args_observed=True)
        if told.returned_at is not None and call.returned_at is None:
            # What the model was told is the result as a reply would have it.
            result = call.result if told.result in (None, "") else told.result
            call = replace(call, result=result, error=call.error or told.error, returned_at=len(self._starts))
        entry.call = call

    def _asked_for(self, call: Call) -> _Entry | None:
        waiting = [entry for entry in self._by_name[call.name] if entry.ran is None]
        waiting.sort(key=lambda entry: -entry.call.step)
        open_ = [entry for entry in waiting if entry.call.returned_at is None]
        by_id = [entry for entry in waiting if call.id and entry.call.id == call.id]
        by_args = [entry for entry in open_ or waiting if call.args_observed and entry.call.args == call.args]
        by_name = [entry for entry in open_ if None in (call.id, entry.call.id)]
        return next(iter([entry for entry in by_id if entry in by_args] or by_id or by_args or by_name), None)

    def _running(self, call: Call, span: Span, inside: list[str]) -> _Entry | None:
        """The same run as another instrumentor, or the other end of a connection, saw it."""
        for entry in reversed(self._by_name[call.name]):
            if entry.ran is None:
                continue
            known, both_ids = entry.call, bool(call.id and entry.call.id)
            same_args = known.args == call.args or not (known.args_observed and call.args_observed)
            if both_ids and known.id == call.id and same_args and (entry.ran.overlaps(span) or self._is_latest(known)):
                return entry
            if entry.ran.id in inside and same_args and self._is_latest(known):
                return entry
        return None

    def _is_output(self, call: Call) -> bool:
        return self._structured and call.name == _OUTPUT_TOOL

    def _is_latest(self, call: Call) -> bool:
        return call.step == len(self._starts)

    def _step_for(self, span: Span) -> int:
        """A call that no answer shows is in the batch of an unread turn, or of a call that it ran beside."""
        last = self._entries[-1] if self._entries else None
        beside = last and last.ran and self._is_latest(last.call) and last.ran.overlaps(span)
        if not self._starts or not (beside or self._unread[-1:] == [len(self._starts)]):
            self._starts.append(span.start)
        return len(self._starts)


def _is_same(known: Call, told: Call, ids_told: set[str | None]) -> bool:
    """A history may give its calls other ids than they had, such as those of the Responses API's items."""
    if known.id and told.id and known.id in ids_told:
        return known.id == told.id
    return known.args == told.args or not (known.args_observed and told.args_observed)


def _since_question(conversation: Conversation) -> tuple[list[Message], list[Call]]:
    """The model's turns after the user's last message, and their calls."""
    asked = max((index for index, said in enumerate(conversation.messages) if said.role == "user"), default=-1)
    spoken = [said for said in conversation.messages[asked + 1 :] if said.role == "assistant"]
    steps = {said.step for said in spoken}
    return spoken, [call for call in conversation.calls if call.step in steps]
