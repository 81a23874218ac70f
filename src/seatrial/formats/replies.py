"""Whatever an agent returned, as a transcript."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import asdict, replace

from seatrial.errors import AgentFailed, CannotEvaluate, describe
from seatrial.formats import anthropic, chat, frameworks, gemini, messages, responses, sse
from seatrial.formats.conversation import UnknownShape, split_thinking
from seatrial.formats.listed import read_calls, require_listed
from seatrial.formats.turns import MALFORMED
from seatrial.formats.usage import read_usage
from seatrial.transcript import Message, Reply, Transcript
from seatrial.values import brief, parsed, plain, valid_text


def read_reply(reply: Any, given: Any = None) -> Transcript:
    """`given` is the agent's input: messages that the reply only repeats from it are not the agent's doing."""
    if isinstance(reply, str):
        return _read_text(plain(reply))
    if reply is None:
        raise AgentFailed("it gave no reply. Return its answer, even where only the state is checked")
    try:
        return _read(reply, given)
    except (UnknownShape, *MALFORMED) as error:
        problem = str(error) if isinstance(error, (UnknownShape, TypeError)) else describe(error)
        advice = "Return text, a JSON value, chat messages or `seatrial.Reply(output, calls=[...])`"
        raise CannotEvaluate(valid_text(f"its reply is not understood: {problem}. {advice}")) from None


def from_text(text: str, *, quoted: bool = False) -> Any:
    """What a command printed or a server sent: a JSON object or list (or string, if `quoted`), or else the text."""
    value = parsed(text.removeprefix("\ufeff"), default=None)
    return value if isinstance(value, (dict, list)) or (quoted and isinstance(value, str)) else text


def from_event_stream(data: bytes) -> Any:
    """Server-sent events as the plain response that they spell."""
    try:
        events = sse.events(data)
        if any(map(chat.is_event, events)):
            return chat.assemble(events, done=sse.is_done(data))
        for provider in (anthropic, responses, gemini):
            if any(map(provider.is_event, events)):
                return provider.assemble(events)
        for event in events:
            sse.require_no_error(event)
        if not events:
            raise AgentFailed("it gave no reply: its event stream ended before the first event")
        raise UnknownShape(f"it starts with {brief(events[0], 60)}")
    except UnknownShape as error:
        advice = "Stream in the format of OpenAI's chat completions, or answer with text or JSON"
        raise CannotEvaluate(f"its event stream is not understood: {error}. {advice}") from None


def _read(reply: Any, given: Any, named_output: bool = False) -> Transcript:
    if isinstance(reply, Reply):
        return _read_explicit(asdict(reply), given)
    if isinstance(reply, Mapping) and "output" in reply and isinstance(reply.get("calls"), (list, tuple)):
        return _read_explicit(reply, given)
    if isinstance(reply, bytes):
        return _read_text(reply.decode(errors="backslashreplace"))
    if (transcript := frameworks.read_result(reply, given)) is not None:
        return transcript
    value = plain(reply)
    if isinstance(value, str):
        return _read_text(value)
    if (transcript := messages.read(value, given)) is not None:
        return transcript
    if not named_output and messages.holds_model_message(value):
        # As structured output, the question, the thinking and the tools' results would all count as the answer.
        raise UnknownShape("it holds a model's messages in a form that is not known")
    return Transcript(output=value)


def _read_text(text: str) -> Transcript:
    thinking, answer = split_thinking(text)
    return Transcript(output=answer, messages=(Message("assistant", answer, thinking),) if thinking else ())


def _read_explicit(reply: Mapping[str, Any], given: Any) -> Transcript:
    output, calls, sources = reply["output"], reply.get("calls"), reply.get("sources")
    inner = Transcript() if output is None else _read(output, given, named_output=True)
    if isinstance(calls, (Mapping, str)):
        raise UnknownShape("`calls` is not a list")
    listed = None if calls is None else read_calls(list(calls))
    if listed:
        require_listed(inner.observed_calls or (), listed)
    cited = None if sources is None else plain([sources] if isinstance(sources, str) else list(sources))
    return replace(
        inner,
        observed_calls=listed or inner.observed_calls or (listed if calls is not None else inner.observed_calls),
        sources=None if cited is None else tuple(cited),
        usage=inner.usage if reply.get("usage") is None else read_usage(plain(reply["usage"])),
    )
