"""A baseline from a run, and the file in which one is kept beside its suite."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from seatrial.decision.baseline import Baseline, Fingerprint, Precedent, fingerprint
from seatrial.decision.comparison import passing_paths
from seatrial.decision.paths import Step
from seatrial.errors import Refusal
from seatrial.host import versioned
from seatrial.results import NEW_BASELINE, CheckResult, Hashes, Mark, Outcome, RunInfo
from seatrial.store.runs import Store, StoredTrials
from seatrial.suite import MAX_TRIALS
from seatrial.suite.model import Case
from seatrial.transcript import Served
from seatrial.values import count, encode

FORMAT = 1


def of_run(
    name: str,
    store: Store,
    info: RunInfo,
    cases: Sequence[Case],
    marks: Sequence[Sequence[Mark]],
    *,
    live: bool = False,
) -> Baseline:
    """That of a `live` run grows with its lists of marks. Any other leaves out the confirmation trials."""

    def precedent(position: int, case: Case) -> Precedent:
        own = marks[position] if live else [mark for mark in marks[position] if mark.index < case.trials]
        trials = StoredTrials(store, info.id, position, range(case.trials), case.trials)
        identity = fingerprint(case, info.hashes.tools)
        return Precedent(identity, case.trials, own, case.bucket, case.tags, partial(passing_paths, trials))

    return Baseline(
        name=name,
        cases={case.id: precedent(position, case) for position, case in enumerate(cases) if case.counts},
        run=info.id,
        live=live,
        from_checkout=info.is_baseline and info.options.against is not None,
        hashes=info.hashes,
        files=info.files | info.bundle,
    )


def stored(store: Store, info: RunInfo, *, live: bool = False) -> Baseline:
    cases = store.cases(info.id)
    return of_run(f"run {info.id}", store, info, cases, store.marks(info.id, len(cases)), live=live)


_Amounts = list[Annotated[float, Meta(ge=0)] | None]


class _Case(Struct, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    """Each of `failures` is what went wrong in one trial. The measures are of the passes, and then of those."""

    id: str
    trials: Annotated[int, Meta(ge=1, le=MAX_TRIALS)]
    passed: Annotated[int, Meta(ge=0)]
    failures: list[dict[str, Literal["fail", "error"]]] = field(default_factory=list)
    hash: str
    judged: str | None = None
    bucket: str = "common"
    tags: Sequence[str] = ()
    seconds: _Amounts = field(default_factory=list)
    tokens: list[Annotated[int, Meta(ge=0, le=2**62)] | None] = field(default_factory=list)
    cost: _Amounts = field(default_factory=list)
    score: list[Annotated[str, Meta(pattern=r"^\d{1,99}(/[1-9]\d{0,99})?$")] | None] = field(default_factory=list)
    paths: list[list[Step]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.passed + len(self.failures) != self.trials:
            raise ValueError(f"the passes and failures of `{self.id}` do not add up to its trials")


class _File(Struct, kw_only=True):
    format: int
    run: str
    commit: str | None
    hashes: Hashes
    files: dict[str, str]
    served: list[Served]
    cases: list[_Case]

    def __post_init__(self) -> None:
        for name, times in Counter(case.id for case in self.cases).most_common(1):
            if times > 1:
                raise ValueError(f"it has the case `{name}` twice, as a merge may leave it")


_MEASURES = ("seconds", "tokens", "cost", "score")


def read(path: Path) -> Baseline:
    file = versioned.read(path, _File, FORMAT, f"Restore it from git, or {NEW_BASELINE}")
    cases = {case.id: _precedent(case) for case in file.cases}
    return Baseline(name=path.name, cases=cases, run=file.run, hashes=file.hashes, files=file.files, served=file.served)


def write(path: Path, baseline: Baseline, info: RunInfo) -> None:
    """One line for each file and case, so that a diff shows which have changed."""
    precedents = baseline.cases.values()
    if unknown := sum(one.trials - sum(mark.outcome != "error" for mark in one.marks) for one in precedents):
        problem = f"{count(unknown, 'trial')} of run {info.id} errored or did not run, so no baseline was written"
        raise Refusal(f"{problem}. Mend the cause, run `seatrial run --resume {info.id}`, and write it with --from")
    cases = [_written(name, precedent) for name, precedent in baseline.cases.items()]
    served = sorted(baseline.all_served(), key=encode)
    head = {"format": FORMAT, "run": info.id, "commit": info.commit, "hashes": asdict(info.hashes), "served": served}
    parts = [
        *(b"%s: %s" % (encode(key), encode(value)) for key, value in head.items()),
        b'"files": {\n%s\n}' % b",\n".join(encode({name: digest})[1:-1] for name, digest in baseline.files.items()),
        b'"cases": [\n%s\n]' % b",\n".join(map(encode, cases)),
    ]
    versioned.replace(path, b"{\n%s\n}\n" % b",\n".join(parts))


def _written(name: str, precedent: Precedent) -> _Case:
    marks = sorted(precedent.marks, key=lambda mark: mark.outcome != "pass")
    failures = [{fault.check: fault.outcome for fault in sorted(m.faults, key=_fails)} for m in marks if m.faults]
    measures = {key: [getattr(mark, key) for mark in marks] for key in _MEASURES}
    measures["seconds"] = [seconds and float(f"{round(seconds, 4):.3g}") for seconds in measures["seconds"]]
    return _Case(
        id=name,
        trials=precedent.trials,
        passed=len(marks) - len(failures),
        failures=failures,  # type: ignore[arg-type]
        hash=precedent.fingerprint.asked,
        judged=precedent.fingerprint.judged,
        bucket=precedent.bucket,
        tags=tuple(precedent.tags),
        paths=precedent.paths(),
        **{key: values for key, values in measures.items() if any(value is not None for value in values)},
    )


def _fails(fault: CheckResult) -> bool:
    """Sorted last, so that where one check has several results, its failure is the one that is kept."""
    return fault.outcome == "fail"


def _precedent(case: _Case) -> Precedent:
    def mark(index: int) -> Mark:
        outcome: Outcome = "pass" if index < case.passed else "fail"
        failure = case.failures[index - case.passed] if outcome == "fail" else {}
        measures = {key: values[index] for key in _MEASURES if index < len(values := getattr(case, key))}
        return Mark(index, outcome, tuple(CheckResult(*fault) for fault in failure.items()), **measures)

    marks = [mark(index) for index in range(case.trials)]
    return Precedent(
        Fingerprint(case.hash, case.judged), case.trials, marks, case.bucket, case.tags, lambda: case.paths
    )
