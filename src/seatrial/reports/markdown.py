"""A Markdown report for a job summary or a pull request, which keeps within a given size."""

from collections.abc import Callable, Iterator, Sequence

from seatrial.reports import digest
from seatrial.reports.escapes import in_markdown, in_markup
from seatrial.reports.lines import Line, printable, unstyled
from seatrial.reports.summary import against_baseline
from seatrial.results import CaseResult, ClauseResult, Figures, Run, worst
from seatrial.values import clip, count, percent

_ROOM = 500_000
_LISTS = 8  # More than one run has, so that each list can take an equal share of the room.
_MOST_ROWS = 100
_SIGNS = {"ship": "✅", "block": "❌", "inconclusive": "⚠️"}
_HOLDS = {True: "✅ holds", False: "❌ missed", None: "⚠️ open"}


def report(runs: Sequence[Run], room: int = _ROOM) -> Iterator[bytes]:
    """Lists are cut short to fit `room` bytes. Verdicts never are."""
    yield b"<!-- seatrial -->\n"
    if len(runs) > 1:
        verdict = worst(run.verdict for run in runs)
        yield f"# {_SIGNS[verdict]} {verdict.upper()} over {len(runs)} suites\n\n".encode()
    for run in digest.worst_first(runs):
        blocks = _blocks(run, min(room, _ROOM) // len(runs) // _LISTS)
        yield from (f"{block}\n\n".encode() for block in blocks if block)


def _blocks(run: Run, room: int) -> Iterator[str]:
    def listed[T](head: str, items: Sequence[T], row: Callable[[T], str], noun: str) -> str:
        rows: list[str] = []
        left = room
        for text in map(row, items):
            left -= len(text.encode()) + 1
            if left < 0 or (noun == "case" and len(rows) == _MOST_ROWS):
                break
            rows.append(text)
        rest = [f"\n… and {count(len(items) - len(rows), f'more {noun}')}. `--json` has them all."]
        return "\n".join([head, *rows, *rest * (len(rows) < len(items))]).strip() if items else ""

    yield f"## {_SIGNS[run.verdict]} {run.verdict.upper()} · {_text(run.title)}"
    yield _text(digest.reason(run) + digest.caveats(run), 1000)
    yield listed("", list(digest.notices(run)), lambda notice: f"> - {_text(notice, 1000)}", "notice")
    yield _text(" · ".join(digest.rates(run)))
    title = "Failures that the rule tolerates" if run.verdict == "ship" else "Cases that did not pass"
    yield listed(_table(title, "Case", "Passed", "Cause"), digest.troubled(run), _troubled, "case")
    if compared := listed("", against_baseline(run), _preformatted, "line"):
        yield f"### Comparison\n\n<pre>\n{compared}\n</pre>"
    yield listed(_table("The rule", "Clause", "Result", "Detail"), run.clauses, _clause, "clause")
    aside: dict[str, list[str]] = {}
    for case in run.cases:
        for why in (digest.ruling(run, case).text if digest.is_set_aside(case) else "", digest.ungraded(case)):
            if why:
                aside.setdefault(why, []).append(case.id)
    yield listed(_table("Set aside", "Cases", "Reason"), list(aside.items()), _set_aside, "reason")
    yield listed(_table("Groups", "Group", "Cases passed", "Pass rate"), digest.weakest_groups(run), _group, "group")
    if step := digest.next_step(run):
        yield f"Next: {_code(step)}"
    yield f"<sub>{_text(' · '.join(digest.facts(run)))}</sub>"


def _troubled(case: CaseResult) -> str:
    why = [f"Why it matters: {_text(case.why)}"] if case.why else []
    return _row(
        _code(case.id),
        f"{case.passed}/{case.planned}{' flaky' * case.flaky}",
        "<br>".join([*map(_code, digest.causes(case)), *why]),
    )


def _preformatted(spans: Line) -> str:
    return in_markup(printable(clip(unstyled(spans), 1000)))


def _clause(clause: ClauseResult) -> str:
    return _row(_text(clause.text), _HOLDS[clause.holds] if clause.applies else "does not apply", _text(clause.detail))


def _set_aside(entry: tuple[str, list[str]]) -> str:
    why, ids = entry
    rest = f" and {len(ids) - _MOST_ROWS:,} more" * (len(ids) > _MOST_ROWS)
    return _row(", ".join(_code(clip(name, 80)) for name in ids[:_MOST_ROWS]) + rest, _text(why))


def _group(entry: tuple[str, Figures]) -> str:
    name, group = entry
    return _row(_text(name), f"{group.counts.cases_passed}/{group.counts.cases}", percent(group.metrics["pass_rate"]))


def _table(title: str, *columns: str) -> str:
    return f"### {title}\n\n{_row(*columns)}\n{_row(*['---'] * len(columns))}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _text(text: str, limit: int = 400) -> str:
    return in_markdown(clip(text, limit))


def _code(text: str) -> str:
    """GitHub makes no mention of an `@name` in code. Unlike backticks, the tag lets escapes work."""
    return f"<code>{_text(text)}</code>"
