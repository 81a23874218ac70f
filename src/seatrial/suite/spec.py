"""A suite as it is written, in a file or in Python. The loader and the JSON Schema both come from here."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, TypedDict, cast

from seatrial.errors import Invalid, Refusal
from seatrial.suite import MAX_CONCURRENCY, MAX_TRIALS, fixtures
from seatrial.suite import expectations as e
from seatrial.suite.agents import AGENT
from seatrial.suite.model import NO_REGRESSION
from seatrial.suite.models import DOLLARS, MODEL_FAULTS, PRICES, STUB, Price, StubReply
from seatrial.suite.rubrics import JUDGES, RUBRICS, USER, Rubric, User
from seatrial.suite.shapes import (
    ANYTHING,
    ENVIRONMENT,
    FLAG,
    JSONPATH,
    REASON,
    REFERENCE,
    SECONDS,
    TEXT,
    Context,
    Shape,
    choice,
    many,
    mapping,
    read_key,
    record,
    shape,
    whole,
)
from seatrial.suite.tools import TOOLS
from seatrial.suite.tools import Tool as ToolSpec

MAX_CASES = 100_000
TRIALS = whole(1, MAX_TRIALS)
CONCURRENCY = whole(1, MAX_CONCURRENCY)

Function = str | Callable[..., Any]
Texts = str | Sequence[str]
ListedCall = str | Mapping[str, Any]
Calls = ListedCall | Sequence[ListedCall]

_TEXTS = many(TEXT)
_CALLS = many(e.CALL)


class Sql(TypedDict, total=False):
    url_env: Annotated[str, TEXT, "The variable that holds a sqlite:/// or postgresql:// URL."]
    query: Annotated[str, TEXT, "A SELECT."]
    rows: Annotated[Any, e.PATTERN, "A pattern on the list of rows."]


class Expect(TypedDict, total=False):
    """The checks, in the order in which they are graded and reported."""

    state: Annotated[Any, e.PATTERN, "The trial's state matches this pattern at the end."]
    unchanged: Annotated[Literal[True] | Texts, e.UNCHANGED, "The state, or these keys, are as they started."]
    files: Annotated[Mapping[str, Any], e.FILES, "Each file in the working folder matches its pattern."]
    sql: Annotated[
        Sql | Sequence[Sql], many(record(Sql, "`sql`", required=("url_env", "query", "rows"))), "The rows match."
    ]
    command: Annotated[Sequence[str], e.ARGV, "This command exits 0 in the working folder."]
    calls: Annotated[Calls, _CALLS, "Each listed call pairs with its own actual call, in any order."]
    calls_in_order: Annotated[Calls, _CALLS, "Each listed call pairs with its own actual call, in this order."]
    only_calls: Annotated[Calls, many(e.CALL, may_be_empty=True), "Every actual call matches a listed one."]
    never_calls: Annotated[Calls, _CALLS, "No actual call matches a listed one."]
    before: Annotated[Sequence[Any], e.BEFORE, "[[a, b]]: every b has an earlier a that had returned."]
    every_call: Annotated[
        Mapping[str, Any],
        mapping(e.ARGUMENTS, "{refund: {amount: {$lte: 100}}}"),
        "The tool was called, and every call's arguments match.",
    ]
    call_counts: Annotated[
        Mapping[str, Any], mapping(e.COUNT, "{refund: 1}"), "The number of calls to each tool matches."
    ]
    max_calls: Annotated[int, whole(0), "At most this many tool calls."]
    max_steps: Annotated[int, whole(1), "At most this many model turns."]
    output: Annotated[Any, e.PATTERN, "The output matches this pattern."]
    contains: Annotated[Texts, _TEXTS, "Each phrase is in the output."]
    never_contains: Annotated[Texts, _TEXTS, "None of the phrases is in the output."]
    fields: Annotated[Texts, _TEXTS, "Each dotted path is in the output, and is not null or empty text."]
    schema: Annotated[Any, e.SCHEMA_OR_MODEL, "The output fits this JSON Schema, schema file or Pydantic model."]
    min_sources: Annotated[int, whole(1), "At least this many distinct sources are cited."]
    min_words: Annotated[int, whole(1), "The output has at least this many words."]
    max_words: Annotated[int, whole(0), "The output has at most this many words."]
    max_seconds: Annotated[float, SECONDS, "The agent took at most this long."]
    max_total_tokens: Annotated[int, whole(0), "The agent used at most this many tokens."]
    max_cost: Annotated[float, DOLLARS, "The trial cost at most this many US dollars."]
    python: Annotated[
        Function | Sequence[Function] | Mapping[str, Function],
        e.PYTHON,
        "file.py:function of the transcript, or a worksheet of them.",
    ]
    criteria: Annotated[Texts, _TEXTS, "Sentences that a judge must find true."]
    reference: Annotated[str, TEXT, "A gold answer that a judge must find the output to agree with."]
    rubric: Annotated[str, TEXT, "One of the suite's `rubrics`."]
    judge_context: Annotated[Any, ANYTHING, "Background for the judge, which the agent does not see."]


class Given(TypedDict, total=False):
    state: Annotated[Any, ANYTHING, "The JSON value that each trial gets a fresh copy of."]
    files: Annotated[Any, fixtures.FILES, "A folder, {path: text} or {git: REF}, copied to the working folder."]
    setup: Annotated[Function, REFERENCE, "A function of the trial that runs before the agent."]
    teardown: Annotated[Function, REFERENCE, "A function of the trial that runs last, whatever happened."]


_EXPECT = record(Expect, "`expect`")


class Turn(TypedDict, total=False):
    input: Annotated[Any, ANYTHING, "What the agent is given in this turn."]
    expect: Annotated[Expect, _EXPECT, "Checks on this turn alone."]


_TURN_KEYS = record(Turn, "a turn", required=("input",))
_TURN = Shape(
    lambda value, context: {"input": value} if isinstance(value, str) else _TURN_KEYS.read(value, context),
    {"anyOf": [_TURN_KEYS.schema, {"type": "string"}]},
)


class Defaults(TypedDict, total=False):
    input: Annotated[Any, ANYTHING, "What the agent is given, exactly as typed."]
    turns: Annotated[Sequence[Turn | str], many(_TURN), "A scripted conversation, in place of `input`."]
    user: Annotated[User, USER, "A simulated user, in place of `input`."]
    expect: Annotated[Expect, _EXPECT, "The checks."]
    judge: Annotated[Any, JUDGES, "This case's judge, or a list that votes."]
    tools: Annotated[Mapping[str, ToolSpec], TOOLS, "Tools that replace or add to the suite's."]
    given: Annotated[Given, record(Given, "`given`"), "What each trial starts from."]
    stub: Annotated[Sequence[StubReply], STUB, "What the model answers under --stub, in order."]
    model_faults: Annotated[Sequence[int], MODEL_FAULTS, "HTTP statuses with which the first model requests fail."]
    bucket: Annotated[str, TEXT, "The one group that the case is reported under (common)."]
    tags: Annotated[Texts, many(TEXT, may_be_empty=True), "Free labels, for filters and clauses."]
    why: Annotated[str, TEXT, "One sentence on why a failure matters."]
    meta: Annotated[Any, ANYTHING, "Any data of your own."]
    trials: Annotated[int, TRIALS, "Planned trials, in place of the suite's."]
    timeout: Annotated[float, SECONDS, "Seconds for the agent, in place of the suite's."]
    skip: Annotated[str, REASON, "Why the case is not run."]
    known_failure: Annotated[str, REASON, "Why the case is run but left out of the verdict."]


class Case(Defaults, total=False):
    """One case of a suite, with the keys of the file format: `Case(id="a", input="Hi", expect={...})`."""

    id: Annotated[str, TEXT, "A name that no other case has."]


class Clause(TypedDict, total=False):
    metric: Annotated[str, TEXT, "What is measured, such as pass_rate."]
    at_least: Annotated[float | str, TEXT, "The lowest value that holds: a number, or a share such as 90%."]
    at_most: Annotated[float | str, TEXT, "The highest value that holds."]
    tag: Annotated[str, TEXT, "Only the cases with this tag."]
    bucket: Annotated[str, TEXT, "Only the cases in this bucket."]
    check: Annotated[str, TEXT, "Only this check or worksheet row decides a trial."]
    each_case: Annotated[bool, FLAG, "It must hold for each case alone."]
    of: Annotated[
        Literal["candidate", "baseline", "change"],
        choice("candidate", "baseline", "change"),
        "Whose trials are measured (candidate). A change is the candidate's value minus the baseline's.",
    ]
    otherwise: Annotated[
        Literal["block", "inconclusive"], choice("block", "inconclusive"), "The verdict on a miss (block)."
    ]


_ON_METRIC = record(Clause, "a clause", required=("metric",))
_SCOPE = record(Clause, "`no_regression`")


@shape(
    anyOf=[
        _ON_METRIC.schema,
        {"const": NO_REGRESSION},
        {"type": "object", "properties": {NO_REGRESSION: _SCOPE.schema}, "required": [NO_REGRESSION]},
    ]
)
def _CLAUSE(value: Any, context: Context) -> Any:
    if isinstance(value, str):
        return {"metric": choice(NO_REGRESSION).read(value, context)}
    if isinstance(value, dict) and value.keys() == {NO_REGRESSION}:
        scope = {} if value[NO_REGRESSION] in (None, True) else value[NO_REGRESSION]
        return {**read_key(NO_REGRESSION, _SCOPE, scope, context), "metric": NO_REGRESSION}
    return _ON_METRIC.read(value, context)


class Variant(TypedDict, total=False):
    agent: Annotated[Any, AGENT, "Another agent, in place of the suite's."]
    env: Annotated[Mapping[str, str], ENVIRONMENT, "More environment."]
    files: Annotated[Any, fixtures.OVERLAY, "A folder or {path: text}, laid over each case's files."]


_VARIANT_KEYS = record(Variant, "a variant")


@shape(anyOf=[_VARIANT_KEYS.schema, {"type": ["string", "null"]}])
def _VARIANT(value: Any, context: Context) -> Any:
    return _VARIANT_KEYS.read({"agent": value} if isinstance(value, str) else {} if value is None else value, context)


class Traces(TypedDict, total=False):
    port: Annotated[int, whole(1, 65535), "Where OTLP over HTTP is received (4318 for an HTTP agent)."]
    wait: Annotated[float, SECONDS, "Seconds after a reply for which its spans are awaited (15)."]


_TRACES_KEYS = record(Traces, "`traces`")


@shape(anyOf=[FLAG.schema, _TRACES_KEYS.schema])
def _TRACES(value: Any, context: Context) -> Any:
    return None if value is False else _TRACES_KEYS.read({} if value is True else value, context)


class Notify(TypedDict, total=False):
    url: Annotated[str, TEXT, "A Slack-compatible webhook. Write it as ${NAME}, since it is a secret."]


CASE = record(Case, "a case", required=("id",))


class CaseQuery(TypedDict, total=False):
    url_env: Annotated[str, TEXT, "The variable that holds a sqlite:/// or postgresql:// URL."]
    query: Annotated[str, TEXT, "A SELECT whose columns are dotted keys of a case, such as expect.contains."]


class CasesFromSql(TypedDict, total=False):
    sql: Annotated[CaseQuery, record(CaseQuery, "`sql`", required=("url_env", "query")), "One case for each row."]


CASES_FROM_SQL = record(CasesFromSql, "a query for cases", required=("sql",))

# The loader reads each entry itself, because it may be a path or a query.
_ENTRY = Shape(ANYTHING.read, {"anyOf": [CASE.schema, {"type": "string"}, CASES_FROM_SQL.schema]})
_CASES = Shape(ANYTHING.read, many(_ENTRY).schema)


class Suite(TypedDict, total=False):
    """A suite built in Python, with the keys of the file format: `Suite(agent=my_agent, cases=[...])`.

    A function may stand wherever a file takes `file.py:function`. Paths are relative to the current folder.
    """

    agent: Annotated[
        Any, AGENT, "file.py:function, package.module:function, {command: [...]}, {http: {...}} or {model: ...}."
    ]
    cases: Annotated[
        Sequence[Case | CasesFromSql | str | PathLike[str]],
        _CASES,
        "Cases, paths or globs of files of them, or queries.",
    ]
    name: Annotated[str, TEXT, "The name that runs are stored under (the file's stem)."]
    tools: Annotated[Mapping[str, ToolSpec], TOOLS, "What each of the agent's tools does in a trial."]
    defaults: Annotated[Defaults, record(Defaults, "`defaults`"), "Keys for every case."]
    trials: Annotated[int, TRIALS, "Planned trials per case (3)."]
    concurrency: Annotated[int, CONCURRENCY, "Trials in flight (16, or 1 where trials may share outside state)."]
    timeout: Annotated[float, SECONDS, "Seconds for the agent in each trial (300)."]
    env: Annotated[Mapping[str, str], ENVIRONMENT, "Environment for the agent. ${NAME} is filled in."]
    judge: Annotated[Any, JUDGES, "The model that grades criteria, references and rubrics, or a list that votes."]
    rubrics: Annotated[Mapping[str, Rubric], RUBRICS, "Weighted rubrics, by name."]
    tap: Annotated[bool, FLAG, "Sees the agent's model calls through a loopback proxy."]
    traces: Annotated[bool | Traces, _TRACES, "Sees an HTTP or command agent's calls in its OpenTelemetry spans."]
    budget: Annotated[float, DOLLARS, "US dollars at which a run stops."]
    prices: Annotated[Mapping[str, Price], PRICES, "Prices of models, in place of the built-in table's."]
    sources: Annotated[str, JSONPATH, "A JSONPath to the cited sources in a structured output."]
    ship_if: Annotated[Sequence[Clause | str], many(_CLAUSE), "The rule. Without one, every case must pass."]
    variants: Annotated[
        Mapping[str, Variant | str | None],
        mapping(_VARIANT, "{old: {}, new: {env: {MODEL: large}}}"),
        "Forms of the agent that run side by side. The first is the baseline.",
    ]
    bundle: Annotated[Texts, _TEXTS, "The files, folders and globs that make the agent what it is."]
    notify: Annotated[Notify, record(Notify, "`notify`", required=("url",)), "Who is told of any verdict but SHIP."]


SUITE = record(Suite, "the suite", required=("cases",))


def check_option(name: str, value: Any, shape: Shape) -> None:
    """Holds an option to the same limits as the suite's key of that name."""
    try:
        if value is not None:
            shape.read(value, cast(Context, None))
    except Invalid as invalid:
        raise Refusal(f"--{name}: {invalid.message}") from None


def json_schema() -> dict[str, Any]:
    properties = {"$schema": {"type": "string"}, **SUITE.schema["properties"]}
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "seatrial suite"}
    return header | SUITE.schema | {"properties": properties}
