"""`$input` and its kind. A value that is exactly one of them is replaced as data, never spliced into text."""

from collections.abc import Callable
from typing import Any

from seatrial.values import as_text
from seatrial.world.trial import Trial

_PLACEHOLDERS: dict[str, Callable[[Any, Trial], Any]] = {
    "$input": lambda given, _: given,
    "$messages": lambda given, trial: _messages(given, trial),
    "$trial_id": lambda _, trial: trial.id,
    "$tools_url": lambda _, trial: trial.tools_url,
    "$tap_url": lambda _, trial: trial.tap_url,
    "$workdir": lambda _, trial: str(trial.workdir),
}


def filled(template: Any, given: Any, trial: Trial) -> Any:
    if isinstance(template, dict):
        return {key: filled(item, given, trial) for key, item in template.items()}
    if isinstance(template, list):
        return [filled(item, given, trial) for item in template]
    if isinstance(template, str) and template in _PLACEHOLDERS:
        return _PLACEHOLDERS[template](given, trial)
    return template


def _messages(given: Any, trial: Trial) -> list[dict[str, Any]]:
    """The conversation so far as chat messages. An input that is already a list of them is taken as it is."""
    said = given if is_chat(given) else [{"role": "user", "content": as_text(given)}]
    return [*({**message, "content": as_text(message["content"])} for message in trial.history), *said]


def is_chat(given: Any) -> bool:
    return isinstance(given, list) and bool(given) and all(isinstance(item, dict) and "role" in item for item in given)
