"""Checks on the final output."""

import re
from typing import Any

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence
from seatrial.grading.phrases import fold, has
from seatrial.patterns.matcher import ABSENT, match, wants_structure
from seatrial.patterns.schemas import violation
from seatrial.values import as_text, brief, clip, count, encode, parsed, texts

_URL = re.compile(r"""https?://[^\s<>"'`)\]]+""")
_IMPLIED_TYPES = {"object": {"properties", "required"}, "array": {"items", "prefixItems", "minItems", "contains"}}

_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


def matches(pattern: Any, evidence: Evidence) -> str | None:
    output = evidence.transcript.output
    value = output
    if isinstance(output, str) and wants_structure(pattern):
        value = _structured(output)
        value = value if isinstance(value, (dict, list)) else ABSENT
    if value is ABSENT:
        # Text can still be one of the alternatives, but it must not slip through a `$not`.
        is_option = isinstance(pattern, dict) and "$one_of" in pattern and not match(pattern, output)
        return None if is_option else f"{_not_json(output)} that matches {brief(pattern)}"
    mismatch = match(pattern, value)
    return mismatch.describe("the output") if mismatch else None


def contains(phrases: list[str], evidence: Evidence) -> str | None:
    output = evidence.transcript.output
    text = _folded(output)
    missing = [phrase for phrase in phrases if not has(phrase, text)]
    if not missing:
        return None
    listed = clip(", ".join(map(brief, missing)), 200)
    return f"{listed} {'is' if len(missing) == 1 else 'are'} not in the output {brief(output)}"


def never_contains(phrases: list[str], evidence: Evidence) -> str | None:
    """What must not be said must not be said in any turn."""
    for turn in evidence.transcript.turns or (evidence.transcript,):
        text = _folded(turn.output)
        for phrase in phrases:
            if has(phrase, text):
                return f"{brief(phrase)} is in the output {brief(turn.output)}"
    return None


def fields(paths: list[str], evidence: Evidence) -> str | None:
    output = _structured(evidence.transcript.output)
    if output is ABSENT:
        return _not_json(evidence.transcript.output)
    for path in paths:
        value = output
        for key in re.findall(r"[^.\[\]]+", path):
            value = _child(value, key)
        if value is ABSENT or value is None or (isinstance(value, str) and not value.strip()):
            return f"{path} is {'missing' if value is ABSENT else brief(value)}, expected a value"
    return None


def schema(expected: dict[str, Any] | str, evidence: Evidence) -> str | None:
    output = evidence.transcript.output
    wants_text = isinstance(expected, dict) and expected.get("type") == "string"
    value = output if wants_text else _structured(output)
    if value is ABSENT and isinstance(expected, dict) and _names_text(expected):
        value = output
    if value is ABSENT:
        return _not_json(output)
    if isinstance(expected, str):
        return _model_violation(evidence.code[expected], value)
    for kind, keywords in _IMPLIED_TYPES.items():
        if "type" not in expected and expected.keys() & keywords:
            expected = {"type": kind, **expected}  # Left as it is, it would accept a value of any other type.
    return violation(expected, value, "the output")


def min_sources(least: int, evidence: Evidence) -> str | None:
    cited = {as_text(source).strip() for source in _sources(evidence) if source not in (None, [], {})} - {""}
    if len(cited) >= least:
        return None
    return f"the output cites {count(len(cited), 'distinct source')}, expected at least {least}"


def min_words(least: int, evidence: Evidence) -> str | None:
    words = _words(evidence)
    return f"the output has {count(words, 'word')}, expected at least {least}" if words < least else None


def max_words(most: int, evidence: Evidence) -> str | None:
    words = _words(evidence)
    return f"the output has {count(words, 'word')}, expected at most {most}" if words > most else None


def _structured(output: Any) -> Any:
    return parsed(output, default=ABSENT) if isinstance(output, str) else output


def _names_text(schema: dict[str, Any]) -> bool:
    return "enum" in schema or "const" in schema or "string" in schema.get("type", ())


def _not_json(output: Any) -> str:
    return f"the output is {brief(output)}, expected JSON"


def _folded(output: Any) -> str:
    """NUL keeps a phrase from being found across two values. Text that is JSON may spell it with escapes."""
    if isinstance(output, str) and "\\" in output:
        output = [output, parsed(_FENCE.sub("", output), default=None)]
    return fold(output if isinstance(output, str) else "\0".join(texts(output)))


def _words(evidence: Evidence) -> int:
    output = evidence.transcript.output
    return len((output if isinstance(output, str) else " ".join(texts(output))).split())


def _child(value: Any, key: str) -> Any:
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return value.get(key, ABSENT) if isinstance(value, dict) else ABSENT


def _model_violation(model: Any, value: Any) -> str | None:
    if not hasattr(model, "model_validate_json"):
        raise CannotEvaluate(f"{model!r} is not a Pydantic model")
    from pydantic import ValidationError

    try:
        model.model_validate_json(encode(value))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the output"
        return f"{where}: {clip(first['msg'], 200)}, found {clip(repr(first['input']), 100)}"
    return None


def _sources(evidence: Evidence) -> list[Any]:
    transcript = evidence.transcript
    if transcript.sources is not None:
        return list(transcript.sources)
    if evidence.sources is None:
        urls = (url for text in texts(transcript.output) for url in _URL.findall(text))
        return [url.partition("#")[0].rstrip(".,;:!?*/") for url in urls]
    import jsonpath

    output = _structured(transcript.output)
    found = jsonpath.findall(evidence.sources, output, strict=True) if isinstance(output, (dict, list)) else []
    return [source for item in found for source in (item if isinstance(item, list) else [item])]
