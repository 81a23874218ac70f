"""Checks on what a trial took."""

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence
from seatrial.transcript import Transcript


def max_seconds(limit: float, evidence: Evidence) -> str | None:
    seconds, stalled = evidence.transcript.seconds, evidence.transcript.stalled
    if seconds is None:
        raise CannotEvaluate("the time taken was not observed")
    if seconds <= limit:
        return None
    if seconds - stalled <= limit:
        raise CannotEvaluate(
            f"it took {seconds:.3g} s, but other trials blocked the event loop for {stalled:.3g} s of that. "
            "Make the agent a plain `def`, or await its slow calls"
        )
    return f"the agent took {seconds:.3g} s, expected at most {limit:g}"


def max_total_tokens(limit: int, evidence: Evidence) -> str | None:
    tokens = _known_tokens(evidence.transcript)
    return f"the agent used {tokens:,} tokens, expected at most {limit:,}" if tokens > limit else None


def max_cost(limit: float, evidence: Evidence) -> str | None:
    transcript = evidence.transcript
    if (cost := transcript.usage.cost) is None:
        _known_tokens(transcript)
        for call in transcript.model_calls:
            if call.usage.cost is None:
                model = call.served.model or call.requested
                raise CannotEvaluate(f"the price of {model} is unknown. Add it to `prices`")
        raise CannotEvaluate("the cost is unknown. Set `tap: true`, or put `cost` in the reply's `usage`")
    return f"the trial cost ${cost:.6g}, expected at most ${limit:g}" if cost > limit else None


def _known_tokens(transcript: Transcript) -> int:
    if transcript.usage.total_tokens is not None:
        return transcript.usage.total_tokens
    if not transcript.model_calls:
        raise CannotEvaluate("the agent's usage was not observed. Set `tap: true`, or return it in the reply")
    if any(call.served.model == "stub" for call in transcript.model_calls):
        raise CannotEvaluate("a `stub` script has no usage. A recording from --record has")
    raise CannotEvaluate("a model's answer came without its usage. A Chat stream needs `stream_options.include_usage`")
