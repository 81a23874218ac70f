"""Reads a suite and its files of cases, or refuses it with the file, the line and the mend."""

import os
from collections.abc import Iterable, Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any

from seatrial.errors import Invalid, Refusal
from seatrial.results import JUDGED, Options
from seatrial.suite import spec
from seatrial.suite.clauses import read_clause
from seatrial.suite.documents import Document
from seatrial.suite.entries import entries, is_own_file
from seatrial.suite.model import Case, Checks, Clause, Given, Suite, Traces, Turn, Variant
from seatrial.suite.objects import flatten
from seatrial.suite.rubrics import with_judges
from seatrial.suite.shapes import Context
from seatrial.suite.tools import refuse_undeclared
from seatrial.values import texts

SuiteSource = str | os.PathLike[str] | spec.Suite

_CHECK_ORDER = {key: order for order, key in enumerate(spec.Expect.__annotations__)}
_WAYS_TO_ASK = frozenset(["input", "turns", "user"])
_FOR_A_JUDGE = frozenset([*JUDGED, "judge_context"])
_BASELINE_TRIALS = 5
_KEY = itemgetter(0)
_NOT_OF_A_SUITE = ("id", "$schema", "type", "properties")


def default_suites() -> list[Path]:
    """The suites in `evals/`. A file of cases or a schema beside them is not one."""
    found = sorted(path for suffix in ("yaml", "yml") for path in Path("evals").glob(f"*.{suffix}"))
    found = [path for path in found if not is_own_file(path)]
    if len(found) > 1:
        found = [path for path in found if _may_be_suite(Document.open(path).parse())]
    if not found:
        raise Refusal("no suite was named, and evals/ has none. Name one, or start one with `seatrial init`")
    return found


def _may_be_suite(value: Any) -> bool:
    if isinstance(value, dict):
        return not value.keys().isdisjoint({"agent", "cases"}) or value.keys().isdisjoint(_NOT_OF_A_SUITE)
    return not isinstance(value, list)


def load(source: SuiteSource, options: Options) -> Suite:
    """The whole suite, with `options.trials` and `options.threshold` applied."""
    pickles: dict[str, bytes] = {}
    path = None if isinstance(source, Mapping) else Path(source)
    document = Document.open(path) if path else Document("Suite", Path.cwd())
    context = Context(document, document, {}, {})
    try:
        value = document.parse() if path else flatten(source, pickles)
        if isinstance(value, dict):
            value.pop("$schema", None)
        written = spec.SUITE.read(value, context)
        del value
        variants = _read_variants(written)
        agents = [variant.agent for variant in variants] or [written["agent"]]
        written["tap"] = written.get("tap", False) or any(map(_needs_tap, agents))
        timeout = written.get("timeout", 300.0)
        defaults = {"trials": written.get("trials", 3), "timeout": timeout, **written.get("defaults", {})}
        cases = _read_cases(written, defaults, options, context)
        rule = _read_rule(written.get("ship_if", []), cases, options)
    except Invalid as invalid:
        raise document.refusal(invalid) from None
    return Suite(
        name=written.get("name", path.stem if path else "suite"),
        path=path,
        folder=document.folder,
        source=document,
        agent=written.get("agent", agents[0]),
        cases=cases,
        rule=rule,
        tools=written.get("tools", {}),
        concurrency=written.get("concurrency"),
        timeout=timeout,
        env=written.get("env", {}),
        sources=written.get("sources"),
        references=context.references,
        pickles=pickles,
        tap=written["tap"],
        budget=written.get("budget"),
        prices=written.get("prices", {}),
        variants=variants,
        traces=None if written.get("traces") is None else Traces(**written["traces"]),
        bundle=written.get("bundle", []),
        notify=written.get("notify", {}).get("url"),
    )


def load_agent(path: Path) -> tuple[Any, dict[str, str]] | None:
    """Only the `agent` and `env` of a suite, whose other keys need not be valid."""
    document = Document.open(path)
    value, context = document.parse(), Context(document, document, {}, {})
    if not isinstance(value, dict) or "agent" not in value:
        return None
    written = spec.SUITE.read({"cases": None, **{key: value[key] for key in value.keys() & {"agent", "env"}}}, context)
    return written["agent"], written.get("env", {})


def _read_variants(suite: dict[str, Any]) -> list[Variant]:
    written = suite.get("variants", {})
    if "agent" not in suite and not (written and all("agent" in variant for variant in written.values())):
        raise Invalid(
            "the suite has no `agent`. Add it: file.py:function, {command: [...]}, {http: {...}} or {model: ...}"
        )
    if len(written) == 1:
        raise Invalid("the first variant is the baseline, so there must be a second. Add one", "variants")
    return [
        Variant(name, own.get("agent", suite.get("agent")), suite.get("env", {}) | own.get("env", {}), own.get("files"))
        for name, own in written.items()
    ]


def _needs_tap(agent: Any) -> bool:
    return isinstance(agent, dict) and ("model" in agent or "$tap_url" in texts(agent))


def _read_cases(suite: dict[str, Any], defaults: dict[str, Any], options: Options, context: Context) -> list[Case]:
    cases: list[Case] = []
    seen: dict[str, tuple[Document, tuple[str | int, ...]]] = {}
    default_judges = defaults.pop("judge", suite.get("judge", []))
    shared_checks = list(defaults.pop("expect", {}).items())
    unread = entries(suite.pop("cases"), context)[::-1]
    while unread:
        value, within, path = unread.pop()  # A large suite is not held both as written and as read.
        try:
            written = spec.CASE.read(value, within)
            judges = written.pop("judge", default_judges)
            if options.trials is not None:
                written["trials"] = options.trials
            elif options.for_baseline:
                written["trials"] = max(written.get("trials", defaults["trials"]), _BASELINE_TRIALS)
            case = _resolve(defaults, written, shared_checks)
            if (case.user and case.all_checks) or not _FOR_A_JUDGE.isdisjoint(map(_KEY, case.all_checks)):
                case = with_judges(case, judges, suite.get("rubrics", {}))
            if "tools" in suite or case.tools:
                refuse_undeclared(case.all_checks, {**suite.get("tools", {}), **case.tools})
            if case.id in seen:
                document, first = seen[case.id]
                raise Invalid(f"the id `{case.id}` is already used at {document.place(first)}. Rename one", "id")
            if case.model_faults and not (suite["tap"] or options.stub):
                raise Invalid("`model_faults` are answered by the tap. Set `tap: true` in the suite", "model_faults")
        except Invalid as invalid:
            raise within.document.refusal(invalid.under(*path)) from None
        seen[case.id] = within.document, path
        cases.append(case)
    return cases


def _resolve(defaults: dict[str, Any], written: dict[str, Any], shared_checks: Checks) -> Case:
    keys = defaults | written
    asking = written.keys() & _WAYS_TO_ASK or defaults.keys() & _WAYS_TO_ASK
    if not asking:
        raise Invalid(f"case `{keys['id']}` has no `input`. Add what the agent is given")
    if len(asking) > 1:
        first, second, *_ = sorted(asking)
        raise Invalid(f"case `{keys['id']}` has both `{first}` and `{second}`. Keep one", second)
    for key in _WAYS_TO_ASK - asking:
        keys.pop(key, None)
    if "turns" in keys:
        keys["turns"] = [Turn(turn["input"], _in_order(turn.get("expect", {}).items())) for turn in keys["turns"]]
    if "given" in keys:
        keys["given"] = Given(**keys["given"])
    checks = _in_order([*shared_checks, *keys.pop("expect", {}).items()])
    case = Case(checks=checks, **keys)
    if not checks and not case.all_checks and case.skip is None:
        raise Invalid(f"case `{case.id}` has no check, so it could never fail. Add one under `expect`")
    return case


def _in_order(checks: Iterable[tuple[str, Any]]) -> Checks:
    return sorted(checks, key=lambda check: _CHECK_ORDER[check[0]])


def _read_rule(written: list[dict[str, Any]], cases: list[Case], options: Options) -> list[Clause]:
    if options.threshold is not None:
        if written:
            raise Invalid("--threshold is for a suite with no rule. Drop it, or edit `ship_if`", "ship_if")
        try:
            return [read_clause({"metric": "cases_passed", "at_least": options.threshold}, cases)]
        except Invalid as invalid:
            raise Refusal(f"--threshold: {invalid.message}") from None
    rule: list[Clause] = []
    try:
        for clause in written:
            rule.append(read_clause(clause, cases))
    except Invalid as invalid:
        raise invalid.under("ship_if", len(rule)) from None
    return rule
