"""A suite once it is read: defaults applied, files joined, every value in one form."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct, field


class Given(Struct, frozen=True, omit_defaults=True):
    state: Any = field(default_factory=dict)


class Case(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """`checks` pairs each key of `expect` with its value. A key is there twice if `defaults` has it too."""

    id: str
    input: Any
    checks: list[tuple[str, Any]]
    trials: int
    timeout: float
    given: Given = Given()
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

    def results_of(self, check: str) -> set[str]:
        """The names of the results that a check or worksheet row gives in this case."""
        rows = {row for key, value in self.checks if key == "python" for row, _ in value}
        return rows if check == "python" else {check} & (rows | {key for key, _ in self.checks})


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
    otherwise: Literal["block", "inconclusive"] = "block"

    def selects(self, case: Case) -> bool:
        return (
            (self.tag is None or self.tag in case.tags)
            and (self.bucket is None or self.bucket == case.bucket)
            and (self.check is None or bool(case.results_of(self.check)))
        )

    def met_by(self, value: Fraction | float) -> bool:
        """A float is a measured time, for which 0.1 is the float nearest to a tenth."""
        bound = float(self.bound) if isinstance(value, float) else Fraction(self.bound)
        return value >= bound if self.at_least else value <= bound


def is_share(metric: str) -> bool:
    return metric in ("cases_passed", "pass_rate") or metric.startswith("pass^")


class Source(Protocol):
    """A file that can tell on which line something stands."""

    def place(self, path: Sequence[str | int]) -> str: ...
    def place_of(self, typed: str) -> str: ...


class Mention(NamedTuple):
    source: Source
    typed: str


class Suite(Struct, frozen=True, kw_only=True):
    """`agent` and `env` still hold their `${NAME}`s. `pickles` has the functions of a suite built in Python."""

    name: str
    path: Path | None
    folder: Path
    source: Source
    agent: Any
    cases: list[Case]
    rule: list[Clause]
    concurrency: int
    timeout: float
    env: dict[str, str]
    sources: str | None
    references: dict[str, Mention]
    pickles: dict[str, bytes]
