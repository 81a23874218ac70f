"""What came of a check, a trial, a case and a run."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct, field

from seatrial.transcript import NO_USAGE, Call, Served, Transcript, Usage

Outcome = Literal["pass", "fail", "error"]
Verdict = Literal["ship", "block", "inconclusive"]

# A trial that ends in one of its stages has a result under that name, in place of its checks' results.
STAGES = ("setup", "user", "agent", "checks")
OUR_RESULTS = (*STAGES, "tools", "tap", "teardown")

# The checks that a judge grades, and their reason until it has.
JUDGED = ("criteria", "reference", "rubric")
NOT_JUDGED = "it has not been judged"


class Pass(Struct, frozen=True):
    """Returned by a `python` check that holds."""

    evidence: str = ""


class Fail(Struct, frozen=True):
    """Returned by a `python` check that does not hold."""

    evidence: str = ""


class NotEvaluated(Struct, frozen=True):
    """Returned by a `python` check that cannot tell. The trial is an error."""

    evidence: str = ""


class CheckResult(Struct, frozen=True, omit_defaults=True, gc=False):
    """`check` is a key of `expect`, a worksheet row, or the stage at which the trial ended."""

    check: str
    outcome: Outcome
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.check}: {self.reason}" if self.reason else self.check


def outcome_of(checks: Iterable[CheckResult]) -> Outcome:
    outcomes = {check.outcome for check in checks}
    return "fail" if "fail" in outcomes else "error" if "error" in outcomes else "pass"


class Mark(Struct, frozen=True, omit_defaults=True, gc=False):
    """The little of a trial that the verdict needs. Only this stays in memory during a run."""

    index: int
    outcome: Outcome
    faults: tuple[CheckResult, ...] = ()
    seconds: float | None = None
    stalled: float = 0.0
    tokens: int | None = None
    cost: float | None = None
    served: tuple[Served, ...] = ()
    user_usage: Usage = NO_USAGE
    judge_usage: Usage = NO_USAGE
    score: str | None = None  # A fraction as text, which keeps it exact.


def mark_of(index: int, checks: Sequence[CheckResult], transcript: Transcript) -> Mark:
    faults = tuple([check for check in checks if check.outcome != "pass"])
    outcome, usage = outcome_of(faults) if faults else "pass", transcript.usage
    calls = transcript.model_calls
    served = tuple(dict.fromkeys(call.served for call in calls if call.status == 200)) if calls else ()
    measures = transcript.seconds, transcript.stalled, usage.total_tokens, usage.cost
    return Mark(index, outcome, faults, *measures, served, transcript.user_usage)


def ran_past(timeout: float) -> str:
    return f"it ran past its timeout of {timeout:g} s"


class TrialResult(Struct, frozen=True):
    index: int
    outcome: Outcome
    checks: tuple[CheckResult, ...]
    transcript: Transcript
    log: str = ""

    @property
    def output(self) -> Any:
        return self.transcript.output

    @property
    def calls(self) -> list[Call]:
        """The calls that were observed, if any were."""
        return list(self.transcript.observed_calls or ())


class CaseResult(Struct, frozen=True):
    """One case of a run. Its `trials` are read from the store when they are asked for."""

    id: str
    bucket: str
    tags: tuple[str, ...]
    why: str | None
    skip: str | None
    known_failure: str | None
    skipped_checks: tuple[str, ...]
    planned: int
    marks: Sequence[Mark]
    trials: Sequence[TrialResult]

    @property
    def passed(self) -> int:
        return sum(mark.outcome == "pass" for mark in self.marks)

    @property
    def failed(self) -> int:
        return sum(mark.outcome == "fail" for mark in self.marks)

    @property
    def errors(self) -> int:
        return sum(mark.outcome == "error" for mark in self.marks)

    @property
    def unrun(self) -> int:
        return self.planned - len(self.marks)

    @property
    def flaky(self) -> bool:
        return self.passed > 0 and self.failed > 0


class ClauseResult(Struct, frozen=True):
    """`holds` is None when the clause is open, or when a filter left it no case (then not `applies`)."""

    text: str
    holds: bool | None
    value: float | None
    detail: str = ""
    applies: bool = True


class Counts(Struct, frozen=True):
    cases: int
    cases_passed: int
    trials: int
    passed: int
    failed: int
    errors: int
    unrun: int


class Figures(Struct, frozen=True):
    """The metrics of some cases, each with its 95% interval where there is one."""

    counts: Counts
    metrics: dict[str, float]
    intervals: dict[str, tuple[float, float]]


class Standing(Struct, frozen=True):
    """How far a judge is trusted. `agreement` is a fraction as text, where a calibration is in force."""

    judge: str
    status: Literal["uncalibrated", "calibrated", "lapsed", "short"]
    text: str
    agreement: str | None = None

    def __str__(self) -> str:
        return f"{self.judge} {self.text}"


class Decision(Struct, frozen=True):
    """`case` is the one to look at first. `notes` say what a reader should know of how the trials ran."""

    verdict: Verdict
    reason: str
    case: str | None
    clauses: list[ClauseResult]
    overall: Figures
    buckets: dict[str, Figures]
    tags: dict[str, Figures]
    notes: tuple[str, ...] = ()
    judges: tuple[Standing, ...] = ()


class Hashes(Struct, frozen=True):
    """What a run was decided to be, before its first trial."""

    rule: str
    cases: str
    agent: str


class Options(Struct, frozen=True, omit_defaults=True):
    """The choices that shape a run's cases and rule, which a resumed run keeps."""

    trials: int | None = None
    threshold: str | None = None
    cases: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    buckets: tuple[str, ...] = ()
    stub: bool = False
    record: bool = False
    no_judge: bool = False
    judge_all: bool = False


class RunInfo(Struct, frozen=True, kw_only=True):
    """What is known of a run before its first trial. `started` is a Unix time."""

    id: str
    suite: str
    path: str | None
    mode: Literal["real", "stub"] = "real"
    started: float
    hashes: Hashes
    options: Options = Options()
    filtered: bool = False
    commit: str | None = None
    agent_version: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # The hashes of the agent's, by their paths from the suite.
    # Too little of each secret's hash to learn it by, but enough to notice that it has changed.
    secret_hints: dict[str, str] = field(default_factory=dict)
    graded_from: str | None = None
    post_hoc: bool = False


class Run(RunInfo, frozen=True, kw_only=True):
    """A run of one suite. `seconds` is None if it never finished.

    `skipped` says why the suite was not run this time, where an earlier run stands in for it.
    """

    seconds: float | None
    decision: Decision
    cases: list[CaseResult]
    skipped: str | None = None

    @property
    def verdict(self) -> Verdict:
        return self.decision.verdict

    @property
    def reason(self) -> str:
        return self.decision.reason

    @property
    def clauses(self) -> list[ClauseResult]:
        return self.decision.clauses

    @property
    def metrics(self) -> dict[str, float]:
        return self.decision.overall.metrics

    @property
    def cost(self) -> float | None:
        """US dollars that the agent is known to have spent. A stub run and `grade` spend none."""
        known = [mark.cost for case in self.cases for mark in case.marks if mark.cost is not None]
        return None if not known or self.mode == "stub" or self.graded_from else round(sum(known), 12)

    @property
    def judge_usage(self) -> Usage:
        return sum((mark.judge_usage for case in self.cases for mark in case.marks), NO_USAGE)

    @property
    def user_usage(self) -> Usage:
        """What the simulated users took."""
        return sum((mark.user_usage for case in self.cases for mark in case.marks), NO_USAGE)

    @property
    def tokens(self) -> int | None:
        known = [mark.tokens for case in self.cases for mark in case.marks if mark.tokens is not None]
        return sum(known) if known else None

    @property
    def served(self) -> list[Served]:
        return list(dict.fromkeys(served for case in self.cases for mark in case.marks for served in mark.served))

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.suite}: {self.verdict.upper()}, {self.reason}>"


EXIT_CODES: dict[Verdict, int] = {"ship": 0, "block": 1, "inconclusive": 3}


def changed_files(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "block" if "block" in found else "ship" if found == {"ship"} else "inconclusive"
