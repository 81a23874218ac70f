"""One agent on one suite: checks that it can start, runs its trials, and saves each as it ends."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from itertools import count, islice
from typing import TYPE_CHECKING

from msgspec import Raw
from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.host import git
from seatrial.results import JUDGED, CheckResult, Decision, Hashes, Mark, Options, Run, RunInfo, Standing, TrialResult
from seatrial.runner import identity
from seatrial.runner.backlog import Backlog
from seatrial.runner.plan import Plan
from seatrial.runner.pool import CannotStart, Pool
from seatrial.runner.protocol import Job
from seatrial.runner.recorder import Recorder, redacted_case
from seatrial.runner.runs import assemble
from seatrial.runner.spawning import Spare
from seatrial.store.runs import RunRecord, Store, TrialRecord
from seatrial.suite import variables
from seatrial.suite.model import Case, Suite
from seatrial.values import digest, encode, valid_text

if TYPE_CHECKING:
    from seatrial.runner.desk import Desk
    from seatrial.runner.stubs import RecordingKeeper

Stopped = Callable[[], bool]


class Session:
    """Making one starts its first worker. Without `calls_agent`, it only grades stored transcripts.

    Then come `check`, `begin`, any number of `step`s, and `conclude`. `marks[i]` are those of `cases[i]`.
    """

    def __init__(
        self,
        suite: Suite,
        cases: list[Case],
        options: Options,
        *,
        concurrency: int | None = None,
        resumed: RunRecord | None = None,
        calls_agent: bool = True,
        spare: Spare | None = None,
        is_baseline: bool = False,
    ) -> None:
        self.id = resumed.info.id if resumed else os.urandom(4).hex()
        self._began = time.monotonic()
        self.plan = plan = Plan.of(self.id, suite, cases, options, concurrency, calls_agent)
        self.suite, self.cases, self.options, self.secrets = suite, plan.cases, options, plan.secrets
        self.secrets.add(variables.mentioned(suite.notify, os.environ))
        self.resumed, self.calls_agent, self._is_baseline = resumed, calls_agent, is_baseline
        self.spends = calls_agent and not options.stub
        self._startup_limit = max(60, suite.timeout)
        self._services, setup = ExitStack(), plan.setup
        if suite.traces and calls_agent:
            from seatrial.runner.receiver import receiving

            setup = replace(setup, receiving=self._services.enter_context(receiving(suite)))
        self._local = Pool(setup, plan.env, self.secrets, self._startup_limit, spare)
        self.pool: Backlog = self._local
        self.bodies = [encode(case) for case in self.cases]
        self.marks: list[list[Mark]] = [[] for _ in self.cases]
        self.earlier_marks: list[Mark] = []  # All that a resumed run had stored, its errors too.
        self.further = 0  # Confirmation trials that have been asked for.
        self._awaited: dict[int, int] = {}  # For each case's position, the marks it will have when those are done.
        self.standings: list[Standing] = []
        self._desk: Desk | None = None
        self._keeper: RecordingKeeper | None = None
        self._recorder: Recorder | None = None

    def close(self) -> None:
        try:
            self.save()
        finally:
            self.pool.close()
            self._services.close()
            if self._desk:
                self._desk.close()
                self._desk = None

    def check(self, started: float, stopped: Stopped) -> None:
        """Refuses a run whose code cannot be imported."""
        suite = self.suite
        commit, self._digests = git.commit(suite.folder), identity.of_bodies(self.bodies)
        bundle, bundle_hash = identity.of_bundle(suite) if self.calls_agent else ({}, None)
        if self.plan.judges:
            self._open_desk()
        try:
            ready = self._local.wait_until_ready(stopped)
        except CannotStart as failure:
            raise Refusal(self.secrets.redact(self._cannot_import(failure))) from None
        self._loaded = ready.files if ready else []
        files = identity.of_code(suite, self._loaded)
        version = ready.version if ready else None
        self.info = RunInfo(
            id=self.id,
            suite=suite.name,
            path=valid_text(os.path.relpath(suite.path)) if suite.path else None,
            mode="stub" if self.options.stub else "real",
            started=started,
            hashes=Hashes(
                rule=digest(suite.rule),
                cases=identity.of_cases(suite, self._digests),
                agent=digest([self.plan.identity, files, version]),
                settings=digest([self.plan.identity, version]),
                tools=digest(suite.tools),
                bundle=bundle_hash,
            ),
            options=self.options,
            filtered=len(self.cases) < len(suite.cases),
            variant=suite.variant.name if suite.variant else None,
            is_baseline=self._is_baseline,
            commit=suite.old_tree.commit if suite.old_tree else commit,
            agent_version=version and self.secrets.redact(version),
            files=files,
            bundle=bundle,
            secret_hints=self.secrets.hints(self.id),
        )

    def move_to_cluster(self, address: str) -> None:
        """The local worker has shown that the code can be loaded, and which files it takes."""
        from seatrial.runner.cluster import fleet, parcel

        self.pool = fleet.Fleet(address, parcel.pack(self.suite, self.plan, self._loaded, self._startup_limit))
        self._local.close()

    def begin(self, store: Store) -> None:
        """Stores what was decided, before any trial."""
        self.store, self._recorder = store, Recorder(store, self.id, self.secrets)
        self.stored_cases, bodies = list(self.cases), list(self.bodies)
        for position, body in enumerate(bodies):
            if self.secrets.may_be_in(body):
                self.stored_cases[position] = redacted_case(self.cases[position], self.secrets)
                bodies[position] = encode(self.stored_cases[position])
        if self.options.record:
            from seatrial.runner.stubs import RecordingKeeper

            self._keeper = RecordingKeeper(self.suite.beside("recordings"), self.secrets)
        if not self.resumed:
            store.begin(self.info, self.suite.rule, list(zip(self._digests, bodies, strict=True)))
            return
        store.conclude(self.id, None, None)
        self._stored = store.marks(self.id, len(self.cases))
        self.earlier_marks = [mark for marks in self._stored for mark in marks]
        self.marks = [[mark for mark in marks if mark.outcome != "error"] for marks in self._stored]
        self.further = sum(
            m.index >= case.trials for case, own in zip(self.cases, self.marks, strict=True) for m in own
        )

    def start(self) -> None:
        """Queues the planned trials that remain. Each case gets its first before any gets its second."""
        cases, own = self.cases, range(len(self.cases))[self.options.own_cases]
        done = {(position, mark.index) for position, marks in enumerate(self.marks) for mark in marks}
        if self.resumed and self._desk:
            done |= set(self._judge_again(self._desk))
        jobs = (
            self.job(position, index)
            for index in range(max(case.trials for case in cases))
            for position in own
            if index < cases[position].trials and cases[position].skip is None and (position, index) not in done
        )
        self.pool.add(jobs, self.planned - sum(index < cases[position].trials for position, index in done))

    def job(self, position: int, index: int) -> Job:
        return Job(position, index, Raw(self.bodies[position]))

    def confirm(self, case: str, trials: int) -> None:
        """Queues more trials of a case. Their indexes count on from the planned ones."""
        position = self._positions[case]
        taken = {mark.index for mark in self.marks[position]}
        free = (index for index in count(self.cases[position].trials) if index not in taken)
        self.pool.add([self.job(position, index) for index in islice(free, trials)], trials)
        self._awaited[position] = len(taken) + trials
        self.further += trials

    def is_confirming(self, case: str) -> bool:
        position = self._positions[case]
        return len(self.marks[position]) < self._awaited.get(position, 0)

    def trials(self, case: str) -> list[TrialResult]:
        return list(self.store.trials(self.id, self._positions[case]))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {case.id: position for position, case in enumerate(self.cases)}

    @cached_property
    def planned(self) -> int:
        return sum(case.trials for case in self.cases[self.options.own_cases] if case.skip is None)

    @property
    def busy(self) -> bool:
        return self.pool.busy or bool(self.unjudged)

    @property
    def unjudged(self) -> int:
        return self._desk.waiting if self._desk else 0

    @property
    def is_swamped(self) -> bool:
        return bool(self._desk and self._desk.is_swamped)

    def step(self, seconds: float) -> list[Mark]:
        """Waits up to this long for trials to end, and returns the marks of those that are now final."""
        if not self._desk:
            return self.keep(self.pool.step(seconds))
        finished = self.pool.step(seconds) if self.pool.busy else []
        return self.keep(finished) + self._save(self._desk.collect(0 if self.pool.busy or finished else seconds))

    def keep(self, trials: list[TrialRecord]) -> list[Mark]:
        """Saves graded trials, and passes on to the judge those that need it."""
        assert self._recorder
        if not self._desk:
            return self._save(trials)
        final = []
        for trial in trials:
            if self._desk.wants(self.cases[trial.position], trial.checks):
                # Stored first, as an error, so that a paid call is not lost while the judge is slow or down.
                self._desk.submit(self.cases[trial.position], self._recorder.add([trial])[0])
            else:
                final.append(trial)
        return self._save(final)

    def interrupt(self) -> None:
        assert self._recorder
        self._save(self._desk.collect() if self._desk else [])
        for late in self.pool.interrupt():
            self._recorder.add(late)
            self._recorder.save()

    def save(self) -> None:
        if self._recorder:
            self._recorder.save()

    def conclude(self, decision: Decision) -> Run:
        notes = [*self.plan.notes, *self.pool.notes, *([self._keeper.note(self.cases)] if self._keeper else [])]
        decision = replace(decision, notes=(*notes, *decision.notes), judges=tuple(self.standings))
        seconds = time.monotonic() - self._began + ((self.resumed and self.resumed.seconds) or 0)
        self.store.conclude(self.id, seconds, decision)
        return assemble(self.store, self.info, seconds, decision, self.stored_cases, self.marks)

    def _save(self, trials: list[TrialRecord]) -> list[Mark]:
        assert self._recorder
        trials = self._recorder.add(trials)
        for trial in trials:
            self.marks[trial.position].append(trial.mark)
            if self._keeper:
                self._keeper.offer(self.cases[trial.position], trial)
        return [trial.mark for trial in trials]

    def _open_desk(self) -> None:
        from seatrial.judging import calibration
        from seatrial.runner.desk import Desk

        known, plan = calibration.read(self.suite), self.plan
        # A filter must not make a calibration lapse, so the panels are those of the whole suite.
        used = calibration.panels(self.cases, plan.judges)
        panels = {key: panel for key, panel in calibration.panels(self.suite.cases, plan.judges).items() if key in used}
        standings = {key: calibration.standing(panel, known) for key, panel in panels.items()}
        self.standings = self.secrets.redact_data(list(standings.values()))
        distrusted = {key: f"the judge {found}" for key, found in standings.items() if found.status == "short"}
        if self.resumed and distrusted:  # Its stored passes would stand, though they are this judge's word.
            problem = self.secrets.redact(next(iter(distrusted.values())))
            raise Refusal(f"run {self.id} cannot be resumed: {problem}. Run `seatrial calibrate` again, or a new run")
        needs_all = any(clause.metric == "score" or clause.check in JUDGED for clause in self.suite.rule)
        judge_all = self.options.judge_all or needs_all
        self._desk = Desk(plan.judges, plan.env, self.suite.prices, self.secrets, distrusted, judge_all=judge_all)

    def _judge_again(self, desk: Desk) -> Iterator[tuple[int, int]]:
        """A trial that lacks only the judge's verdict does not need the agent again."""
        for position, marks in enumerate(self._stored):
            waiting = {m.index: m for m in marks if m.faults and all(_is_judge_error(fault) for fault in m.faults)}
            for trial in list(self.store.trials(self.id, position)) if waiting else ():
                if mark := waiting.get(trial.index):
                    record = TrialRecord(position, mark, trial.checks, encode(trial.transcript), trial.log)
                    desk.submit(self.cases[position], record)
                    yield position, trial.index

    def _cannot_import(self, failure: CannotStart) -> str:
        reference, problem = failure.refused.reference, failure.refused.problem
        if reference is None:
            suite = self.suite
            named = f"load the agent `{suite.agent}`" if isinstance(suite.agent, str) else "use the agent"
            named += f" as it was at {suite.old_tree.commit[:7]}" if suite.old_tree else ""
            place = suite.source.place(["variants", suite.variant.name] if suite.variant else ["agent"])
            return f"{place}: cannot {named}: {problem}"
        source, typed = self.suite.references[reference]
        return f"{source.place_of(typed)}: cannot load `{typed}`: {problem}"


def _is_judge_error(fault: CheckResult) -> bool:
    return fault.check in JUDGED and fault.outcome == "error"
