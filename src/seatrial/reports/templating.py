"""The Jinja environment of every page, and what its macros need to know of runs and trials."""

import json
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from seatrial.reports import digest, lines, trials
from seatrial.reports.escapes import in_markup
from seatrial.reports.summary import against_baseline
from seatrial.results import JUDGED, CaseResult, TrialResult
from seatrial.transcript import Call
from seatrial.values import clip, count, encode, percent

_MOST_TRIALS = 10
_ONE_LINE = 100
_MOST_INDENTED = 1000


class Alike(NamedTuple):
    """Trials that did the same and were graded the same."""

    trial: TrialResult
    indexes: list[int]


@cache
def environment(*packages: str, most_characters: int = 4000, most_steps: int = 100) -> Environment:
    """With the templates of these packages too. Longer values and transcripts lose their middles, and say so."""
    made = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in ("seatrial.reports", *packages)]),
        auto_reload=False,
        autoescape=True,
        finalize=_literal,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters.update(
        clip=clip,
        counted=count,
        percent=percent,
        duration=lines.duration,
        dollars=lines.dollars,
        shown=partial(_shown, most=most_characters),
        when=_when,
        grouped="{:,}".format,
    )
    made.tests["call"] = lambda event: isinstance(event, Call)
    made.tests["pass_power"] = lambda metric: metric.startswith("pass^")
    made.tests["set_aside"] = digest.is_set_aside
    made.globals.update(
        digest=digest,
        trials=trials,
        distinct_trials=_distinct,
        against_baseline=against_baseline,
        JUDGED=JUDGED,
        SIGNS=lines.SIGNS,
        MOST_STEPS=most_steps,
    )
    return made


def stylesheet() -> str:
    loader = environment().loader
    assert loader
    return loader.get_source(environment(), "style.css")[0]


def _literal(value: Any) -> Any:
    """Autoescape alone lets control characters and a CI runner's commands through."""
    return Markup(in_markup(value)) if type(value) is str else value


def _distinct(case: CaseResult) -> list[Alike]:
    """Failures first, then errors, and at most a few of each."""
    found: dict[str, dict[int, Alike]] = {"fail": {}, "error": {}, "pass": {}}
    for trial in case.trials:
        transcript, own = trial.transcript, found[trial.outcome]
        events = [
            replace(event, id=None) if isinstance(event, Call) else event for event in trials.timeline(transcript)
        ]
        key = hash(encode([events, trial.checks, transcript.state, transcript.changes, transcript.ended, trial.log]))
        if key in own or len(own) < _MOST_TRIALS:
            own.setdefault(key, Alike(trial, [])).indexes.append(trial.index)
    return [alike for own in found.values() for alike in own.values()][:_MOST_TRIALS]


def _shown(value: Any, most: int) -> str:
    text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
    if not isinstance(value, str) and _ONE_LINE < len(text) <= _MOST_INDENTED:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n… {len(text) - 2 * half:,} characters left out …\n{text[-half:]}"


def _when(started: float) -> str:
    return datetime.fromtimestamp(started, UTC).strftime("%Y-%m-%d %H:%M UTC")
