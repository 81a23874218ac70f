"""A suite once it is read: defaults applied, files joined, every value in one form."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, field

from seatrial.results import JUDGED

NO_REGRESSION = "no_regression"

# Each key of `expect` with its value. A key is there twice if `defaults` has it too.
Checks = list[tuple[str, Any]]


class Raises(Struct, frozen=True, omit_defaults=True):
    type: str = "ToolError"
    message: str = "the tool failed"


class Behaviour(Struct, frozen=True, omit_defaults=True):
    returns: Any = None
    raises: Raises | None = None
    python: str | None = None
    live: bool = False
    delay: float = 0.0
    when: Any = None
    times: int | None = None


class Tool(Struct, frozen=True, omit_defaults=True):
    replies: list[Behaviour]
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Files(Struct, frozen=True, omit_defaults=True):
    """`inline` text, a `folder` with the `digest` of its content, or a `commit` of the repository at `folder`.

    The `overlay` is a variant's.
    """

    inline: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    digest: str | None = None
    commit: str | None = None
    overlay: Files | None = None


class Given(Struct, frozen=True, omit_defaults=True):
    state: Any = field(default_factory=dict)
    files: Files | None = None
    setup: str | None = None
    teardown: str | None = None


class Model(Struct, frozen=True, omit_defaults=True):
    """Without a `provider`, it is a server at `base_url` that speaks Chat Completions."""

    name: str
    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    params: dict[str, Any] = field(default_factory=dict)

    @property
    def route(self) -> str:
        """Its name among the tap's upstreams."""
        return f"own-{self.provider or 'server'}"

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.provider else self.name


class Scripted(Struct, frozen=True, omit_defaults=True):
    """One line of a `stub`: what the model says, and the calls that it makes."""

    say: str = ""
    calls: list[tuple[str, Any]] = field(default_factory=list)


class Turn(Struct, frozen=True, omit_defaults=True):
    input: Any
    checks: Checks = field(default_factory=list)


class Case(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """`tools` are the case's own, which lie over the suite's. With `turns`, `checks` are on the whole.

    `judges` are as written, and there are some exactly if a check needs one.
    """

    id: str
    input: Any = None
    turns: list[Turn] = field(default_factory=list)
    user: dict[str, Any] | None = None
    checks: Checks
    judges: list[dict[str, Any]] = field(default_factory=list)
    judge_context: list[str] = field(default_factory=list)
    skipped_checks: list[str] = field(default_factory=list)
    trials: int
    timeout: float
    given: Given = Given()
    tools: dict[str, Tool] = field(default_factory=dict)
    stub: list[Scripted] = field(default_factory=list)
    model_faults: list[int] = field(default_factory=list)
    bucket: str = "common"
    tags: list[str] = field(default_factory=list)
    why: str | None = None
    meta: Any = None
    skip: str | None = None
    known_failure: str | None = None

    @property
    def counts(self) -> bool:
        """Whether the case enters the metrics and the verdict."""
        return self.skip is None and self.known_failure is None

    @property
    def all_checks(self) -> Checks:
        return [*(check for turn in self.turns for check in turn.checks), *self.checks] if self.turns else self.checks

    @property
    def needs_folder(self) -> bool:
        return self.given.files is not None or any(key in ("files", "command") for key, _ in self.all_checks)

    @property
    def needs_preparing(self) -> bool:
        return self.given.files is not None or self.given.setup is not None

    @property
    def runs_code(self) -> bool:
        """Whether grading it runs the user's code."""
        return any(is_users_code(*check) for check in self.all_checks)

    def results_of(self, check: str) -> set[str]:
        """The names of the results that a check or worksheet row gives in this case."""
        checks = self.all_checks
        rows = {row for key, value in checks if key == "python" for row, _ in value}
        return rows if check == "python" else {check} & (rows | {key for key, _ in checks})


def is_users_code(check: str, value: Any) -> bool:
    """A `schema` that is still text names a Pydantic model."""
    return check == "python" or (check == "schema" and isinstance(value, str))


def tools_named(check: str, value: Any) -> list[str]:
    if check in ("calls", "calls_in_order", "only_calls", "never_calls"):
        return [name for name, _ in value]
    if check == "before":
        return [name for pair in value for name, _ in pair]
    return list(value) if check in ("every_call", "call_counts") else []


_OF_JUDGES = {"score": ("rubric",), "judge_agreement": JUDGED}


class Clause(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """`bound` is a decimal as text, which keeps it exact. A share is between 0 and 1."""

    text: str
    metric: str
    bound: str
    at_least: bool
    tag: str | None = None
    bucket: str | None = None
    check: str | None = None
    each_case: bool = False
    of: Literal["candidate", "baseline", "change"] = "candidate"
    otherwise: Literal["block", "inconclusive"] = "block"

    @property
    def needs_baseline(self) -> bool:
        return self.of != "candidate" or self.metric == NO_REGRESSION

    def has_labels(self, bucket: str, tags: Sequence[str]) -> bool:
        return (self.tag is None or self.tag in tags) and (self.bucket is None or self.bucket == bucket)

    def selects(self, case: Case) -> bool:
        return (
            self.has_labels(case.bucket, case.tags)
            and (self.metric not in _OF_JUDGES or any(key in _OF_JUDGES[self.metric] for key, _ in case.all_checks))
            and (self.check is None or bool(case.results_of(self.check)))
        )

    def met_by(self, value: Fraction | float) -> bool:
        """A float is a measured time, for which 0.1 is the float nearest to a tenth."""
        bound = float(self.bound) if isinstance(value, float) else Fraction(self.bound)
        return value >= bound if self.at_least else value <= bound


def is_share(metric: str) -> bool:
    """Whether it is a share of passes."""
    return metric in ("cases_passed", "pass_rate") or metric.startswith("pass^")


def trials_needed(metric: str) -> int:
    return int(metric.removeprefix("pass^")) if metric.startswith("pass^") else 1


def is_percentage(metric: str) -> bool:
    return is_share(metric) or metric in _OF_JUDGES


class Source(Protocol):
    """A file that can tell on which line something stands."""

    def place(self, path: Sequence[str | int]) -> str: ...
    def place_of(self, typed: str) -> str: ...


class Mention(NamedTuple):
    source: Source
    typed: str


class Variant(Struct, frozen=True):
    """`files` lie over each case's."""

    name: str
    agent: Any
    env: dict[str, str]
    files: Files | None


class Traces(Struct, frozen=True):
    """Where OTLP is received, and for how many seconds after a reply."""

    port: int | None = None
    wait: float = 15.0


class OldTree(Struct, frozen=True):
    """A checkout of `commit` of the repository, from which the agent is taken."""

    commit: str
    repository: str
    checkout: str

    def moved(self, path: Path) -> Path:
        """The same place in the checkout. What is outside the repository stays where it is."""
        path = path.resolve()
        return self.checkout / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path


class Suite(Struct, frozen=True, kw_only=True):
    """`agent` and `env` still hold their `${NAME}`s. `pickles` has the functions of a suite built in Python.

    One side of an experiment is the suite with that side's `variant` or `old_tree`, and its agent and environment.
    """

    name: str
    path: Path | None
    folder: Path
    source: Source
    agent: Any
    cases: list[Case]
    rule: list[Clause]
    tools: dict[str, Tool]
    concurrency: int | None
    timeout: float
    env: dict[str, str]
    sources: str | None
    references: dict[str, Mention]
    pickles: dict[str, bytes]
    tap: bool
    budget: float | None
    prices: dict[str, dict[str, float]]
    variants: list[Variant]
    bundle: list[str]
    notify: str | None
    traces: Traces | None = None
    variant: Variant | None = None
    old_tree: OldTree | None = None

    def beside(self, suffix: str) -> Path:
        """One of the suite's own files, such as `billing.baseline.json`."""
        return self.folder / ".".join([self.name.replace("/", "-").replace("\0", "-"), suffix])
