"""The check on a database."""

from functools import partial
from pathlib import Path
from typing import Any

from seatrial.errors import CannotEvaluate
from seatrial.grading.evidence import Evidence
from seatrial.patterns.matcher import match


async def rows(checks: list[dict[str, Any]], evidence: Evidence) -> str | None:
    for check in checks:
        what = f"result of {check['query']} at {check['url_env']}"
        columns, found = await evidence.observe(what, partial(_query, check, evidence))
        pattern = check["rows"]
        value = found if _by_position(pattern) else [dict(zip(columns, row, strict=True)) for row in found]
        if mismatch := match(pattern, value):
            return mismatch.describe("rows")
    return None


def _by_position(pattern: Any) -> bool:
    """Whether the pattern writes a row as a list, rather than by its columns' names."""
    if isinstance(pattern, list):
        return any(isinstance(row, list) for row in pattern)
    return isinstance(pattern, dict) and any(
        isinstance(operand, list) if key == "$every" else _by_position(operand) for key, operand in pattern.items()
    )


def _query(check: dict[str, Any], evidence: Evidence) -> Any:
    from seatrial.host.databases import query

    scene = evidence.scene
    url = scene.environment().get(check["url_env"])
    if not url:
        raise CannotEvaluate(f"the variable {check['url_env']} is not set")
    folders = [scene.workdir.path] if scene.has("workdir") else []
    # With `given.files`, the project's own file must not stand in for a copy that the agent deleted.
    return query(url, check["query"], folders if scene.case.given.files else [*folders, Path()])
