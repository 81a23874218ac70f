"""Grades the transcripts in message logs and traces. They wait on disk, so a log may be of any length."""

import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

from msgspec import Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from seatrial.formats.traces.files import Recorded, read_files
from seatrial.results import JUDGED, CheckResult, Mark, Options, Run
from seatrial.runner.lineup import fixed_baseline
from seatrial.runner.losses import ungraded
from seatrial.runner.protocol import Job
from seatrial.runner.regrade import conduct
from seatrial.runner.session import Session, Stopped
from seatrial.store.runs import Store, TrialRecord
from seatrial.suite import MAX_TRIALS
from seatrial.suite.documents import Document
from seatrial.suite.loader import SuiteSource, load
from seatrial.suite.model import Case, Suite, trials_needed
from seatrial.transcript import Transcript
from seatrial.values import as_text, clip, count, digest, encode, parsed, valid_text

NO_CASE = "(no case)"

_MOST_CAUSES = 1000
_STRAY = CheckResult(
    "setup", "error", "no case has its id or its input. Add one, or put checks for any transcript under `defaults`"
)
_UNMET = CheckResult("setup", "error", "no transcript in the files has this case's id or input")
_UNJUDGEABLE = CheckResult("checks", "error", "the agent's output was not observed, so the judge was not asked")


class _Waiting(Struct, array_like=True):
    """`known` are the results that need no grading. Unless it `is_gradable`, they are all that it gets."""

    position: int
    index: int
    known: list[CheckResult]
    is_gradable: bool
    transcript: Raw


class _Placed(Struct):
    origin: str | None = None


_waiting, _placed, _transcript = Decoder(_Waiting).decode, Decoder(_Placed).decode, Decoder(Transcript).decode


def grade_files(source: SuiteSource, files: Sequence[str], asked: Options, stopped: Stopped) -> Run | None:
    """Each transcript is a trial of its case. None if it was stopped."""
    began = time.monotonic()
    suite = load(source, replace(asked, trials=MAX_TRIALS))  # Enough for any `pass^K`.
    cases = [*suite.cases, _for_strays(suite, source)]
    join, met, strays = _Join(suite.cases), Counter[int](), 0
    fallback = 0 if len(suite.cases) == 1 else len(suite.cases)
    with tempfile.TemporaryFile() as spool:
        for recorded in read_files(files):
            if stopped():
                return None
            transcript, own = placed(recorded), join.positions(recorded)
            strays += not own
            for position in own or [fallback]:
                waiting = _to_grade(position, met[position], cases[position], transcript, failure_of(recorded))
                spool.write(encode(waiting) + b"\n")
                met[position] += 1
        cases = cases if met[len(suite.cases)] else suite.cases
        for position, case in enumerate(cases):
            if not met[position]:
                unmet = _Waiting(position, 0, [_UNMET], False, Raw(encode(Transcript(input=case.input))))
                spool.write(encode(unmet) + b"\n")
        cases = [replace(case, trials=max(met[at], _fewest_trials(suite, case))) for at, case in enumerate(cases)]
        with closing(_Grading.of(suite, cases, asked, began)) as session:
            if strays:
                how = f"by the checks of {cases[fallback].id}" if fallback == 0 else "by `defaults` alone"
                fate = f"Graded {how}" if cases[fallback].all_checks else "Not graded"
                session.plan.notes.append(f"{fate}: {count(strays, 'transcript')} with no case's id or input.")
            session.check(time.time(), stopped)
            named = session.secrets.redact(clip(valid_text(", ".join(files)), 200))
            session.info = replace(session.info, graded_from=named, post_hoc=True)
            session.begin(Store(create=True))
            spool.seek(0)
            session.pool.add(session.jobs(map(_waiting, spool)), session.planned)
            return conduct(session, fixed_baseline(suite, asked), stopped)


def grade_one(suite: Suite, case: Case, transcript: Transcript, known: list[CheckResult]) -> list[CheckResult]:
    """What the case's checks, the judge's too, make of one transcript. No run is kept."""
    case = replace(case, trials=1, skip=None)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(_Grading.of(replace(suite, rule=[]), [case], Options(), time.monotonic())) as session,
    ):
        session.check(time.time(), lambda: False)
        session.begin(Store(create=True, url=f"sqlite:///{folder}/store.db"))
        session.pool.add(session.jobs([_to_grade(0, 0, case, transcript, known)]), 1)
        conduct(session, None, lambda: False)
        return list(session.trials(case.id)[0].checks)


def placed(recorded: Recorded) -> Transcript:
    transcript, origin = recorded.transcript, valid_text(recorded.origin)
    return replace(transcript, origin=origin, turns=tuple(replace(turn, origin=origin) for turn in transcript.turns))


def failure_of(recorded: Recorded) -> list[CheckResult]:
    return [] if recorded.error is None else [CheckResult("agent", "fail", clip(recorded.error, 1000))]


def question(inputs: Iterable[Any]) -> str:
    """The same for a value and its JSON text, since a log may hold either."""
    texts = (as_text(each).strip() for each in inputs)
    return digest([parsed(text, text) if text.startswith(("{", "[")) else text for text in texts])


class _Join:
    def __init__(self, cases: list[Case]) -> None:
        self._by_id = {case.id: [position] for position, case in enumerate(cases)}
        self._by_input: dict[str, list[int]] = {}
        for position, case in enumerate(cases):
            if not case.user:
                asked = question([turn.input for turn in case.turns] or [case.input])
                self._by_input.setdefault(asked, []).append(position)

    def positions(self, recorded: Recorded) -> list[int]:
        """Of cases that share an input, it must satisfy each: nothing says which it was."""
        if recorded.case_id in self._by_id:
            return self._by_id[recorded.case_id]
        inputs = [each.input for each in recorded.transcript.turns or [recorded.transcript]]
        return [] if None in inputs else self._by_input.get(question(inputs), [])


def _for_strays(suite: Suite, source: SuiteSource) -> Case:
    """A case with just the checks under `defaults`, which in any case come before its own of the same key."""
    written: Any = (
        source if isinstance(source, Mapping) else isinstance(suite.source, Document) and suite.source.parse()
    )
    keys, model = written.get("defaults", {}).get("expect", {}), suite.cases[0]
    checks = [(key, next(v for k, v in model.checks if k == key)) for key in dict(model.checks) if key in keys]
    return Case(
        id=NO_CASE,
        checks=checks,
        judges=model.judges if any(key in JUDGED for key in keys) else [],
        judge_context=model.judge_context[: "judge_context" in keys],
        trials=1,
        timeout=suite.timeout,
    )


def _fewest_trials(suite: Suite, case: Case) -> int:
    """With fewer transcripts than a `pass^K` needs, the rest are unrun."""
    return max([1, *(trials_needed(clause.metric) for clause in suite.rule if clause.selects(case))])


def _to_grade(position: int, index: int, case: Case, transcript: Transcript, known: list[CheckResult]) -> _Waiting:
    if len(case.turns) == 1 and not transcript.turns:
        transcript = replace(transcript, turns=(transcript,))
    obstacles = [] if case.all_checks else [_STRAY]
    if case.turns and len(case.turns) != (had := len(transcript.turns) or 1):
        obstacles = [CheckResult("setup", "error", f"it has {count(had, 'turn')}, and the case {len(case.turns)}")]
    return _Waiting(position, index, known + obstacles, not obstacles, Raw(encode(transcript)))


class _Grading(Session):
    """A log may have a million trials, so only the first causes stay in memory. The store has them all."""

    _causes: dict[tuple[CheckResult, ...], tuple[CheckResult, ...]]

    @classmethod
    def of(cls, suite: Suite, cases: list[Case], options: Options, began: float) -> _Grading:
        # Built-in checks are quicker than reading is, so further workers would only take memory.
        concurrency = None if any(case.runs_code for case in cases) else 1
        session = cls(suite, cases, options, concurrency=concurrency, calls_agent=False)
        session._causes, session._began = {}, began
        return session

    def jobs(self, all_waiting: Iterable[_Waiting]) -> Iterator[Job]:
        for each in all_waiting:
            case, known = self.cases[each.position], each.known
            if case.skip is not None:
                continue
            if not each.is_gradable:
                self.keep([ungraded(each.position, each.index, known, _transcript(each.transcript))])
                continue
            if case.judges and not _transcript(each.transcript).output_observed:
                known = [*known, _UNJUDGEABLE]
            yield Job(each.position, each.index, Raw(self.bodies[each.position]), each.transcript, "grade", known)

    def keep(self, trials: list[TrialRecord]) -> list[Mark]:
        return super().keep([_with_origin(trial) if trial.mark.faults else trial for trial in trials])

    def _save(self, trials: list[TrialRecord]) -> list[Mark]:
        marks = super()._save(trials)
        for position, added in Counter(trial.position for trial in trials).items():
            self.marks[position][-added:] = map(self._lighter, self.marks[position][-added:])
        return marks

    def _lighter(self, mark: Mark) -> Mark:
        if not (faults := mark.faults):
            return mark
        if faults not in self._causes and len(self._causes) >= _MOST_CAUSES and mark.index >= _MOST_CAUSES:
            faults = tuple(replace(fault, reason="`seatrial show` has each trial's reason") for fault in faults)
        return replace(mark, faults=self._causes.setdefault(faults, faults))


def _with_origin(trial: TrialRecord) -> TrialRecord:
    origin = _placed(trial.transcript).origin
    return trial._replace(log=f"Read from {origin}\n{trial.log}") if origin else trial
