"""The ways in which seatrial stops short."""

from collections.abc import Iterable


class Refusal(Exception):
    """Invalid use or an invalid suite. The message names the cause and the mend."""


class Invalid(Exception):
    """A bad value inside a document. Whoever knows the file turns it into a `Refusal` with a line."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.message = message
        self.path = path

    def under(self, *path: str | int) -> Invalid:
        self.path = (*path, *self.path)
        return self


class AgentFailed(Exception):
    """The agent itself went wrong, so its trial fails."""


class CannotEvaluate(Exception):
    """Something was not observed or not understood, so the outcome is an error and never a pass."""


class ToolError(Exception):
    """What the agent gets from a tool that `raises` without a type, or that could not answer."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped. Its finished trials are saved, and `run_ids` can be resumed."""

    def __init__(self, run_ids: list[str]) -> None:
        super().__init__(*run_ids)
        self.run_ids = run_ids


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else some of them."""
    from difflib import get_close_matches

    words = list(dict.fromkeys(known))
    if nearest := get_close_matches(word.lower(), words, n=1, cutoff=0.7):
        return f"Did you mean `{nearest[0]}`?"
    if not words:
        return "There are none."
    return f"Choose from: {', '.join(words[:30])}{', …' if len(words) > 30 else ''}."


def describe(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be printed)"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
