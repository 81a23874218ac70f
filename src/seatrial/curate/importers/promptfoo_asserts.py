"""promptfoo's assertions as checks. Its `contains` minds letter case, and ours does not."""

import re
from typing import Any

from seatrial.curate.importers.conversion import Checks, Conversion, Unconvertible, listed, mapping, text_of
from seatrial.patterns.matcher import literal
from seatrial.values import is_number, parsed

CODE = ("javascript", "python", "ruby", "webhook")

_JUDGED = ("llm-rubric", "g-eval", "model-graded-closedqa")
_SUBSTRINGS = re.compile(r"(i?)contains(-any|-all)?")
_JSON_TYPES = ["object", "array", "number", "boolean", "null"]  # With "string", any text at all would fit.

# What a cell of `__expected` may start with. Any other cell is the exact output.
_SHORTHAND = re.compile(
    r"""(?P<type>(?:not-)?(?:
        equals|regex|starts-with|i?contains(?:-[a-z]+)?|is-(?:json|xml|sql|html|refusal|valid-[a-z-]+)|word-count
        |javascript|python|ruby|webhook|fn|eval|grade|llm-rubric|g-eval|model-graded-[a-z]+|factuality|similar
        |answer-relevance|context-[a-z]+|conversation-relevance|classifier|moderation|guardrails|select-best|max-score
        |cost|latency|levenshtein|perplexity(?:-score)?|rouge-[nls]|bleu|gleu|meteor|pi|finish-reason
        |tool-call-f1|search-rubric|skill-used|trace-[a-z-]+|trajectory:[a-z-]+
    ))(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?""",
    re.VERBOSE | re.DOTALL,
)
_OLD_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}


def from_cell(cell: str) -> dict[str, Any]:
    if not (found := _SHORTHAND.fullmatch(cell.strip())):
        return {"type": "equals", "value": cell}
    kind, value = _OLD_NAMES.get(found["type"], found["type"]), found["value"] and found["value"].strip()
    return {"type": kind, "value": value, "threshold": found["threshold"] and float(found["threshold"])}


def add(kind: str, value: Any, threshold: Any, checks: Checks, conversion: Conversion) -> None:
    base, negated = kind.removeprefix("not-"), kind.startswith("not-")
    if found := _SUBSTRINGS.fullmatch(base):
        values = [part.strip() for part in value.split(",")] if found[2] and isinstance(value, str) else value
        phrases = list(map(text_of, listed(values) if found[2] and values else [values]))
        _substrings(phrases, checks, any_case=bool(found[1]), any_one=found[2] == "-any", negated=negated)
    elif base == "equals" and not isinstance(value, (dict, list)):
        text = "" if value == "" else text_of(value)
        checks.text(rf"\A{re.escape(text)}\Z", negated=negated, plainly={"$exact": text})
    elif base == "starts-with":
        checks.text(rf"\A{re.escape(text_of(value))}", negated=negated)
    elif base == "regex":
        checks.text(_from_javascript(text_of(value)), negated=negated)
    elif kind == "equals":
        checks.add("output", literal(value))
    elif kind == "is-json":
        checks.add("schema", _schema(value))
    elif kind in ("latency", "cost"):
        if not is_number(threshold):
            raise Unconvertible("it has no threshold")
        checks.add(*(("max_cost", threshold) if kind == "cost" else ("max_seconds", threshold / 1000)))
    elif kind == "word-count":
        bounds = value if isinstance(value, dict) else dict.fromkeys(("min", "max"), parsed(text_of(value), value))
        for side, bound in bounds.items():
            if (side, bound) != ("min", 0):
                checks.add(f"{side}_words", bound)
    elif kind in _JUDGED:
        checks.add("criteria", list(map(text_of, listed(value))))
        if threshold is not None:
            conversion.note(f"`{kind}` is now judged true or false, so its score's `threshold` is gone")
    elif kind in ("factuality", "model-graded-factuality"):
        checks.add("reference", text_of(value))
    else:
        raise Unconvertible("no check does the same")


def _substrings(phrases: list[str], checks: Checks, *, any_case: bool, any_one: bool, negated: bool) -> None:
    regexes = [f"(?i:{re.escape(phrase)})" if any_case else re.escape(phrase) for phrase in phrases]
    if len(phrases) > 1 and any_one and not negated:
        checks.text("|".join(regexes))
    elif len(phrases) > 1 and negated and not any_one:
        checks.text(r"\A" + "".join(rf"(?=[\s\S]*?{regex})" for regex in regexes), negated=True)
    else:
        for phrase, regex in zip(phrases, regexes, strict=True):
            if not any_case:
                checks.text(regex, negated=negated, plainly={"$contains": phrase})
            elif negated:
                checks.forbid(phrase)
            else:
                checks.add("contains", [phrase])


def _schema(value: Any) -> dict[str, Any]:
    schema = mapping(parsed(value, value) if isinstance(value, str) and value else value or None)
    if "string" in listed(schema.get("type")) or schema.keys() & {"enum", "const"}:
        raise Unconvertible("`schema` would accept text that is not JSON")
    return schema or {"type": _JSON_TYPES}


def _from_javascript(regex: str) -> str:
    """There, `$` is the very end, and `\\w`, `\\d` and `\\b` know only ASCII."""

    def same(found: re.Match[str]) -> str:
        token = found[0]
        if re.fullmatch(r"\\[1-9kAZ]|\[\^?\]", token):
            raise Unconvertible(f"`{token}` does not carry over from JavaScript")
        if token.startswith("(?<"):
            return "(?:"
        return r"\Z" if token == "$" else f"(?a:{token})" if re.search(r"\\[wWdDbB]", token) else token

    return re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]|\(\?<\w+>|\$", same, regex)
