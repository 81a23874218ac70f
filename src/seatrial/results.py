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

NEW_BASELINE = "run `seatrial baseline`"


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
    rerun: bool = False  # A cluster's worker died with it, so its side effects may have happened twice.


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
    """One case of a run. Its `trials` are read from the store when they are asked for.

    `confirmations` are those beyond the plan, which served `no_regression` and are in no count or metric.
    """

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
    confirmation_marks: Sequence[Mark] = ()
    confirmations: Sequence[TrialResult] = ()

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


class CaseChange(Struct, frozen=True, gc=False):
    """One case's passes and graded trials, now and before. `parting` says where its failing trials go astray."""

    id: str
    passed: int
    trials: int
    passed_before: int
    trials_before: int
    parting: str | None = None


class Comparison(Struct, frozen=True, kw_only=True):
    """A run beside its `baseline`, on the cases that both have unchanged.

    `difference` and its 95% `interval` are of the pass rate. Each p is exact and one-sided, and each of
    `measures` is a metric before and now. `changed` names the files and whatever else differs.
    """

    baseline: str
    run: str | None
    worse: list[CaseChange]
    better: list[CaseChange]
    same: list[CaseChange]
    ungraded: list[str]
    unknown_trials: int
    new: list[str]
    edited: list[str]
    removed: list[str]
    difference: float | None
    interval: tuple[float, float] | None
    p_worse: float
    p_better: float
    measures: dict[str, tuple[float, float]]
    changed: list[str]
    rule_changed: bool

    @property
    def p(self) -> float:
        """In the direction in which the runs differ."""
        return self.p_better if (self.difference or 0) > 0 else self.p_worse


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
    comparison: Comparison | None = None


class Hashes(Struct, frozen=True):
    """What a run was decided to be, before its first trial. `agent` is its `settings` and the code that it imported."""

    rule: str
    cases: str
    agent: str
    settings: str
    tools: str
    bundle: str | None = None
    baseline: str | None = None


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
    baseline: str | None = None
    against: str | None = None
    for_baseline: bool = False
    shard: tuple[int, int] | None = None

    @property
    def own_cases(self) -> slice:
        """Every shard stores all the cases, and runs its own part of them."""
        return slice(self.shard[0] - 1, None, self.shard[1]) if self.shard else slice(None)


class RunInfo(Struct, frozen=True, kw_only=True):
    """What is known of a run before its first trial. `started` is a Unix time.

    One that `is_baseline` is only there to be compared with. `beside` is the id of such a run, if one ran with this.
    """

    id: str
    suite: str
    path: str | None
    mode: Literal["real", "stub"] = "real"
    started: float
    hashes: Hashes
    options: Options = Options()
    variant: str | None = None
    is_baseline: bool = False
    beside: str | None = None
    filtered: bool = False
    commit: str | None = None
    agent_version: str | None = None
    files: dict[str, str] = field(default_factory=dict)  # The hashes of the agent's, by their paths from the suite.
    bundle: dict[str, str] = field(default_factory=dict)  # Likewise.
    # Too little of each secret's hash to learn it by, but enough to notice that it has changed.
    secret_hints: dict[str, str] = field(default_factory=dict)
    graded_from: str | None = None
    merged_from: tuple[str, ...] = ()
    shards_started: float | None = None  # To merge old shards again is no new evidence.
    post_hoc: bool = False

    @property
    def title(self) -> str:
        return self.suite if self.variant is None else f"{self.suite} [{self.variant}]"


class Run(RunInfo, frozen=True, kw_only=True):
    """A run of one suite. `seconds` is None if it never finished.

    `skipped` says why the suite was not run this time, where an earlier run stands in for it.
    """

    seconds: float | None
    decision: Decision
    cases: list[CaseResult]
    skipped: str | None = None
    baseline: Run | None = None  # The one that ran beside it.

    @property
    def comparison(self) -> Comparison | None:
        return self.decision.comparison

    @property
    def all_marks(self) -> list[Mark]:
        """With those of the confirmation trials, which were paid for too."""
        return [mark for case in self.cases for marks in (case.marks, case.confirmation_marks) for mark in marks]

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
        known = [mark.cost for mark in self.all_marks if mark.cost is not None]
        return None if not known or self.mode == "stub" or self.graded_from else round(sum(known), 12)

    @property
    def judge_usage(self) -> Usage:
        return sum((mark.judge_usage for mark in self.all_marks), NO_USAGE)

    @property
    def user_usage(self) -> Usage:
        """What the simulated users took."""
        return sum((mark.user_usage for mark in self.all_marks), NO_USAGE)

    @property
    def tokens(self) -> int | None:
        known = [mark.tokens for mark in self.all_marks if mark.tokens is not None]
        return sum(known) if known else None

    @property
    def served(self) -> list[Served]:
        return list(dict.fromkeys(served for mark in self.all_marks for served in mark.served))

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.suite}: {self.verdict.upper()}, {self.reason}>"


EXIT_CODES: dict[Verdict, int] = {"ship": 0, "block": 1, "inconclusive": 3}
GRAVEST_FIRST: tuple[Verdict, ...] = ("block", "inconclusive", "ship")


def changed_files(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    found = set(verdicts)
    return "block" if "block" in found else "ship" if found == {"ship"} else "inconclusive"
