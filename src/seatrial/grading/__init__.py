"""Grades a transcript. A check returns None if it holds, or else what was expected, what was found and where."""

from collections.abc import Callable
from typing import Any

from seatrial.errors import CannotEvaluate, describe
from seatrial.grading import actions, code, cost, output, state
from seatrial.grading.evidence import Evidence
from seatrial.results import CheckResult
from seatrial.values import valid_text

CHECKS: dict[str, Callable[[Any, Evidence], str | None]] = {
    "state": state.matches,
    "unchanged": state.unchanged,
    "calls": actions.calls,
    "calls_in_order": actions.calls_in_order,
    "only_calls": actions.only_calls,
    "never_calls": actions.never_calls,
    "before": actions.before,
    "every_call": actions.every_call,
    "call_counts": actions.call_counts,
    "max_calls": actions.max_calls,
    "max_steps": actions.max_steps,
    "output": output.matches,
    "contains": output.contains,
    "never_contains": output.never_contains,
    "fields": output.fields,
    "schema": output.schema,
    "min_sources": output.min_sources,
    "min_words": output.min_words,
    "max_words": output.max_words,
    "max_seconds": cost.max_seconds,
}

_PASSED = {key: CheckResult(key, "pass") for key in CHECKS}


async def grade(
    checks: list[tuple[str, Any]], evidence: Evidence, before_user_code: Callable[[list[CheckResult]], None]
) -> list[CheckResult]:
    """The user's code may never return, so `before_user_code` is given the results so far."""
    results: list[CheckResult] = []
    for key, expected in checks:
        if key != "python":
            results.append(_result(key, expected, evidence))
            continue
        for row, reference in expected:
            before_user_code(results)
            results.append(await code.run(row, reference, evidence))
    return results


def _result(key: str, expected: Any, evidence: Evidence) -> CheckResult:
    try:
        reason = CHECKS[key](expected, evidence)
    except CannotEvaluate as error:
        return CheckResult(key, "error", str(error))
    except Exception as error:
        return CheckResult(key, "error", valid_text(f"the check broke: {describe(error)}"))
    return _PASSED[key] if reason is None else CheckResult(key, "fail", valid_text(reason))
