"""Checks on what a trial took."""

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence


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
