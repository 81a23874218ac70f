"""Grades a transcript. A check returns None if it holds, or else what was expected, what was found and where."""

from collections.abc import Awaitable, Callable
from typing import Any

from seatrial.errors import CannotEvaluate, describe
from seatrial.grading import actions, code, cost, files, output, sql, state
from seatrial.grading.evidence import Evidence
from seatrial.results import JUDGED, NOT_JUDGED, CheckResult
from seatrial.suite.model import Checks
from seatrial.values import valid_text

CHECKS: dict[str, Callable[[Any, Evidence], Awaitable[str | None] | str | None]] = {
    "state": state.matches,
    "unchanged": state.unchanged,
    "files": files.files,
    "sql": sql.rows,
    "command": files.command,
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
    "max_total_tokens": cost.max_total_tokens,
    "max_cost": cost.max_cost,
}

# Checks that look beyond the transcript: they must run while the world is as the agent left it, and may hang.
LOOKS_OUTSIDE = ("files", "sql", "command", "python")

# Checks that a trial can be seen to fail even if it never came to a reply.
FORBIDDING = ("only_calls", "never_calls", "before", "max_calls")

_ON_OUTPUT = {key for key, check in CHECKS.items() if check.__module__ == output.__name__}
_ON_WORLD = {key for key, check in CHECKS.items() if check.__module__ == state.__name__ or key in LOOKS_OUTSIDE}
_PASSED = {key: CheckResult(key, "pass") for key in CHECKS}


async def grade(
    checks: Checks, evidence: Evidence, before_risk: Callable[[list[CheckResult]], None]
) -> list[CheckResult]:
    """Ahead of each check that may never return, `before_risk` is given the results so far."""
    results: list[CheckResult] = []
    for key, expected in checks:
        if key == "python":
            for row, reference in expected:
                before_risk(results)
                results.append(await code.run(row, reference, evidence))
            continue
        if key in JUDGED:
            results.append(CheckResult(key, "error", NOT_JUDGED))  # The run replaces this once it has been.
            continue
        if key in LOOKS_OUTSIDE:
            before_risk(results)
        try:
            if key in _ON_OUTPUT:
                evidence.transcript.require_output()
            elif key in _ON_WORLD:
                evidence.transcript.require_world()
            found = CHECKS[key](expected, evidence)
            reason = found if found is None or isinstance(found, str) else await found
        except CannotEvaluate as error:
            results.append(CheckResult(key, "error", valid_text(str(error))))
        except Exception as error:
            results.append(CheckResult(key, "error", valid_text(f"the check broke: {describe(error)}")))
        else:
            results.append(_PASSED[key] if reason is None else CheckResult(key, "fail", valid_text(reason)))
    return results
