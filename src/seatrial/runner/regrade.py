"""Grades a stored run's transcripts by today's suite, without calling the agent."""

import time
from collections.abc import Iterator
from contextlib import closing

from msgspec import Raw
from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.errors import Refusal
from seatrial.results import CheckResult, Options, Run, TrialResult
from seatrial.runner import baselines, runs
from seatrial.runner.contender import Contender
from seatrial.runner.experiment import Experiment
from seatrial.runner.lineup import fixed_baseline
from seatrial.runner.losses import ungraded
from seatrial.runner.protocol import Job
from seatrial.runner.recorder import redacted_case
from seatrial.runner.session import Session, Stopped
from seatrial.runner.sides import as_variant
from seatrial.store.runs import Store
from seatrial.suite import MAX_TRIALS
from seatrial.suite.loader import SuiteSource, load
from seatrial.suite.model import Case
from seatrial.suite.selection import select
from seatrial.values import encode

_UNGRADABLE = ("setup", "user", "agent")


def regrade(source: SuiteSource, name: str, asked: Options, stopped: Stopped) -> Run | None:
    store = Store(create=False)
    suite = load(source, Options(trials=MAX_TRIALS, threshold=asked.threshold))  # Enough for any `pass^K`.
    old = runs.find(store, name, suite.name, called_agent=True)
    if old.info.graded_from and not store.find(old.info.graded_from):
        raise Refusal(f"run {old.info.id} graded {old.info.graded_from}. Name the files to grade them again")
    threshold = asked.threshold or (None if suite.rule else old.info.options.threshold)
    options = replace(
        old.info.options, threshold=threshold, record=False, no_judge=asked.no_judge, judge_all=asked.judge_all
    )
    suite = load(source, options)
    if variant := next((variant for variant in suite.variants if variant.name == old.info.variant), None):
        suite = as_variant(suite, variant)
    beside = store.find(old.info.beside) if old.info.beside else None
    baseline = baselines.stored(store, beside.info, live=True) if beside else fixed_baseline(suite, options)
    stored = {case.id: (position, case) for position, case in enumerate(store.cases(old.info.id))}
    # A case keeps all its stored trials: dropping some could hide the one that failed.
    cases = [
        replace(case, trials=max(case.trials, stored[case.id][1].trials)) if case.id in stored else case
        for case in select(suite.cases, options)
    ]
    if options.stub:
        cases = [
            replace(case, skip=case.skip or stored[case.id][1].skip) if case.id in stored else case for case in cases
        ]
    if not any(case.id in stored for case in cases):
        raise Refusal(f"run {old.info.id} has none of the cases of {suite.name}. `seatrial runs` lists the runs")
    with closing(Session(suite, cases, options, calls_agent=False, is_baseline=old.info.is_baseline)) as session:
        cases = session.cases
        session.check(time.time(), stopped)
        unchanged = dict(session.secrets.hints(old.info.id).items() & old.info.secret_hints.items())
        new, was = session.info.hashes, old.info.hashes
        # The user's checks may have been edited since, which the cases' hash would not show.
        runs_code = any(case.runs_code for case in cases)
        session.info = replace(
            session.info,
            hashes=replace(new, agent=was.agent, settings=was.settings, bundle=was.bundle),
            beside=old.info.beside,
            bundle=old.info.bundle,
            commit=old.info.commit,
            mode=old.info.mode,
            files=old.info.files,
            agent_version=old.info.agent_version,
            secret_hints={name: hint for name, hint in session.info.secret_hints.items() if name in unchanged},
            graded_from=old.info.id,
            post_hoc=old.info.post_hoc or (new.rule, new.cases) != (was.rule, was.cases) or runs_code,
        )
        session.begin(store)
        marks = store.marks(old.info.id, len(stored))
        places = {
            position: stored[case.id][0]
            for position, case in enumerate(cases)
            if case.id in stored and case.skip is None
        }

        def jobs() -> Iterator[Job]:
            for position, old_position in places.items():
                case, was_asked = cases[position], stored[cases[position].id][1]
                same = _question(was_asked) in (_question(case), _question(redacted_case(case, session.secrets)))
                for trial in list(store.trials(old.info.id, old_position)):
                    if trial.index >= was_asked.trials != case.trials:
                        continue  # Confirmation trials were run because of failures, so they cannot be planned ones.
                    data = session.secrets.restore_json(encode(trial.transcript), unchanged)
                    if obstacle := _obstacle(trial, same and new.tools == was.tools, data):
                        session.keep([ungraded(position, trial.index, [obstacle], trial.transcript, trial.log)])
                    else:
                        kept = [check for check in trial.checks if check.check in ("tools", "tap", "teardown")]
                        yield Job(position, trial.index, Raw(session.bodies[position]), Raw(data), "grade", kept)

        session.pool.add(jobs(), sum(len(marks[old]) for old in places.values()))
        return conduct(session, baseline, stopped)


def conduct(session: Session, baseline: Baseline | None, stopped: Stopped) -> Run | None:
    graded = Experiment([Contender(session, baseline)]).conduct(stopped)
    return graded[0] if graded else None


def _question(case: Case) -> bytes:
    asked = case.input, [turn.input for turn in case.turns], case.user
    return encode([asked, case.given, case.tools, case.model_faults])


def _obstacle(trial: TrialResult, same_question: bool, data: bytes) -> CheckResult | None:
    if not same_question:
        return CheckResult("setup", "error", "its `input`, `given` or `tools` has changed since this trial. Run it")
    for check in trial.checks:
        if check.check in _UNGRADABLE:
            return check
    if trial.transcript.seconds is None:
        return CheckResult("checks", "error", "its transcript was lost when a check did not finish. Run it")
    if b"[redacted:" in data:
        return CheckResult(
            "checks", "error", "its transcript has a redacted value. Set that variable as it was to grade it"
        )
    return None
