"""A trace's spans as one transcript."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from seatrial.formats import messages
from seatrial.formats.conversation import UnknownShape
from seatrial.formats.sse import BrokenResponse
from seatrial.formats.traces import content, names
from seatrial.formats.traces.captured import Exchange, call_of, decoded, exchange_of
from seatrial.formats.traces.spans import Span, Tree
from seatrial.formats.traces.timeline import Timeline, question_of
from seatrial.formats.turns import understood
from seatrial.formats.usage import total_usage
from seatrial.transcript import Transcript, Usage
from seatrial.values import as_text, children, parsed

_QUESTIONS = ("input", "prompt", "question", "query", "inputs", "args", "kwargs")
_REPR = re.compile(r"""\[?(\{'|content=['"]|[A-Z]\w+\(\w+=|<[\w.]+ object|<(async_)?generator )""")
_ANSWERS = ("output", "outputs")


def transcript_of(spans: Iterable[Span]) -> Transcript:
    """The spans are those of one trace, in any order. Raises `UnknownShape` for content that is not understood."""
    return Trace(spans).transcript()


class Trace(Tree):
    def __init__(self, pieces: Iterable[Span]) -> None:
        super().__init__(pieces)
        self._kinds = {span.id: names.kind_of(span) for span in self.spans}

    @property
    def is_of_an_agent(self) -> bool:
        """A service also traces its health checks."""
        return any(self._kinds[span.id] != "other" or _has_content(span) for span in self.spans)

    @property
    def case_id(self) -> str | None:
        return next((named for span in self.spans if (named := names.case_of(span)) is not None), None)

    @property
    def error(self) -> str | None:
        """Why the trace as a whole failed. Langfuse's own root has no times and no status."""
        tops = (span for span in self.spans if span.error and not any(above.end for above in self.above(span)))
        return next((span.error for span in tops if self._kinds[span.id] != "tool"), None)

    @understood()
    def transcript(self) -> Transcript:
        exchanges = self._exchanges()
        tools = [span for span in self.spans if self._kinds[span.id] == "tool"]
        # A request that failed was no turn, and used no tokens.
        answered = {each.span.id: each for each in exchanges if each.said or not each.span.error}
        acting = [span for span in self.spans if span.id in answered or self._kinds[span.id] == "tool"]
        timeline = Timeline(structured=any("logfire.msg" in span.attributes for span in self.spans))
        main = self._agent(acting[0]) if acting else None
        for span in acting:
            agent = None if (name := self._agent(span)) == main else name
            if span.id in answered:
                timeline.turn(answered[span.id], agent, nested=self._in_tool(span))
            else:
                inside = [above.id for above in self.above(span)]
                timeline.run(span, call_of(span), agent, inside)
        own = [each for each in exchanges if not self._in_tool(each.span)]
        ends = [each.span for each in own] or tools or [span for span in self.spans if _has_content(span)][:1]
        output = timeline.answer if own and own[-1].span.id in answered else None
        if ends:
            output = self._output(ends[-1], output, itself=not (tools or exchanges))
        timed = [span for span in self.spans if span.start and span.end]
        return Transcript(
            input=self._input(ends[0], own, itself=not (tools or exchanges)) if ends else None,
            output=output,
            output_observed=output is not None,
            messages=tuple(timeline.messages),
            observed_calls=timeline.calls(),
            usage=self._usage(timeline.spent, acting),
            seconds=(max(span.end for span in timed) - timed[0].start) / 1e9 if timed else None,
        )

    def _exchanges(self) -> list[Exchange]:
        """One for each request. A framework and the client under it may each give the same request a span."""
        models = [span for span in self.spans if self._kinds[span.id] == "model"]
        wrappers = {outer.id for span in models for outer in self._wrappers(span)}
        innermost = [span for span in models if span.id not in wrappers]
        wrapped = Counter(outer.id for span in innermost for outer in self._wrappers(span))
        found: list[Exchange] = []
        for span in innermost:
            exchange = exchange_of(span)
            for outer in self._wrappers(span):
                if wrapped[outer.id] == 1 and not (exchange.whole and exchange.asked and exchange.usage.total_tokens):
                    exchange.fill_from(exchange_of(outer))
            if twin := next((other for other in found[-16:] if _is_same_request(other, exchange)), None):
                twin.fill_from(exchange)
            else:
                found.append(exchange)
        return found or list(self._summary())

    def _summary(self) -> Iterator[Exchange]:
        """With no span for a model, an agent's own span may still list its messages."""
        for span in self.spans:
            if self._kinds[span.id] != "tool" and any(map(content.messages_in, decoded(span, names.OUTPUT))):
                exchange = exchange_of(span)
                if exchange.said and exchange.said.calls:
                    yield exchange
                    return

    def _wrappers(self, span: Span) -> Iterator[Span]:
        for above in self.above(span):
            if self._kinds[above.id] in ("tool", "agent"):
                return
            if self._kinds[above.id] == "model":
                yield above

    def _in_tool(self, span: Span) -> bool:
        return any(self._kinds[above.id] == "tool" for above in self.above(span))

    def _agent(self, span: Span) -> str | None:
        """An agent with no name that runs inside a tool goes by the tool's."""
        if named := names.first(span, names.AGENT):
            return str(named)
        for above in self.above(span):
            if self._kinds[above.id] == "tool":
                return names.name_of(above, names.TOOL)
            if self._kinds[above.id] == "agent" or names.first(above, names.AGENT):
                return names.name_of(above, names.AGENT)
        return None

    def _around(self, span: Span, itself: bool) -> list[Span]:
        """From the outside in, since the outermost span is the nearest to what the user sent and got."""
        around = [*reversed(list(self.above(span))), *([span] if itself else [])]
        return [each for each in around if self._kinds[each.id] != "tool" and not self._in_tool(each)]

    def _input(self, span: Span, own: list[Exchange], itself: bool) -> Any:
        for outer in self._around(span, itself):
            for value in decoded(outer, names.INPUT):
                if (asked := _question(value)) not in (None, "", {}, []):
                    return asked
        return next((question_of(each.asked) for each in own if each.asked), None)

    def _output(self, span: Span, said: Any, itself: bool) -> Any:
        for outer in self._around(span, itself):
            for value in decoded(outer, names.OUTPUT):
                if (answer := _answer(value, said)) is not None:
                    return answer
        return said

    def _usage(self, spent: list[Usage], acting: list[Span]) -> Usage:
        """Spans above the model's repeat their usage, so one counts only where theirs is unknown."""
        usage = total_usage(spent)
        if usage.total_tokens is None:
            around = [{above.id for above in self.above(span)} for span in acting]
            for span in self.spans:
                is_total = self._kinds[span.id] == "agent" and all(span.id in ids for ids in around)
                if is_total and (total := names.usage_of(span)).total_tokens:
                    return total
        return usage


def _has_content(span: Span) -> bool:
    return names.first(span, names.INPUT + names.OUTPUT) is not None


def _is_same_request(a: Exchange, b: Exchange) -> bool:
    if not a.span.overlaps(b.span):
        return False
    ids = [names.first(each.span, names.RESPONSE_ID) for each in (a, b)]
    if all(ids):
        return bool(ids[0] == ids[1])
    if a.span.name == b.span.name or not (a.said and b.said):
        return False
    same_tokens = a.usage.total_tokens == b.usage.total_tokens
    return same_tokens and a.said.output == b.said.output and a.said.calls == b.said.calls


def _question(value: Any) -> Any:
    """What was asked, without the wrapping of a request or of a function's signature."""
    if items := content.messages_in(value):
        try:
            return question_of(content.read(items)[0])
        except UnknownShape, BrokenResponse:
            return None  # The model's own span may have it in a known form.
    if _is_state(value):
        return None
    if isinstance(value, dict):
        if value.keys() >= {"inputs", "tags", "kwargs"}:  # OpenLLMetry's record of a chain.
            return _question(value["inputs"])
        filled = {key: item for key, item in value.items() if item not in (None, [], {}) and key != "system"}
        if not filled:
            return None
        if len(filled) == 1 and (key := next(iter(filled))) in _QUESTIONS:
            lone = key == "args" and isinstance(filled[key], list) and len(filled[key]) == 1
            return _question(filled[key][0] if lone else filled[key])
    return value


def _answer(value: Any, said: Any) -> Any:
    """A chain's state also holds the question and what was retrieved, which must not count as its answer."""
    if isinstance(value, dict):
        if value.get("structured_response") is not None:
            return value["structured_response"]
        if said is not None and value == parsed(as_text(said), None):
            return value
        if value.keys() - {"kwargs"} in ({key} for key in _ANSWERS):
            return _answer(value.get("output", value.get("outputs")), said)
    if items := content.messages_in(value):
        try:
            last = content.read(items)[0]
        except UnknownShape, BrokenResponse:
            return None
        return said if any(call.step == last.step for call in last.calls) else last.output or said
    if said and isinstance(value, dict) and said in children(value):
        return said
    return None if value in ({}, "") or _is_state(value) or messages.holds_model_message(value) else value


def _is_state(value: Any) -> bool:
    """Messages or a result object, recorded as Python's `repr`."""
    return "messages" in value if isinstance(value, dict) else isinstance(value, str) and bool(_REPR.match(value))
