"""One run of one suite: checks that it can start, runs its trials, and saves each as it ends."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from seatrial.decision.verdict import decide
from seatrial.errors import Refusal
from seatrial.host import git
from seatrial.results import Hashes, Mark, Options, Run, RunInfo
from seatrial.runner.budget import Budget
from seatrial.runner.plan import Plan
from seatrial.runner.pool import CannotStart, Pool, Spare
from seatrial.runner.protocol import Job
from seatrial.runner.recorder import Recorder, redacted_case
from seatrial.runner.runs import assemble
from seatrial.store.runs import RunRecord, Store, TrialRecord
from seatrial.suite.model import Case, Suite
from seatrial.values import encode, valid_text

Stopped = Callable[[], bool]

# Told the run, how many trials it plans, and the marks that are new since the last time.
Observer = Callable[[RunInfo, int, Sequence[Mark]], None]


class Session:
    """Making one starts its first worker. Without `calls_agent`, it only grades stored transcripts."""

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
    ) -> None:
        self._keeper = None
        if options.stub and calls_agent:
            from seatrial.runner.stubs import stubbed

            cases = stubbed(cases, suite.beside("recordings"))
        self.suite, self.cases, self._options, self._resumed = suite, cases, options, resumed
        self._budget = Budget(suite.budget) if suite.budget is not None and calls_agent and not options.stub else None
        self._ran_out = False
        self.id = resumed.info.id if resumed else os.urandom(4).hex()
        self._began = time.monotonic()
        self._plan = plan = Plan.of(self.id, suite, cases, options, concurrency, calls_agent)
        self.secrets = plan.secrets
        if options.record:
            from seatrial.runner.stubs import RecordingKeeper

            self._keeper = RecordingKeeper(suite.beside("recordings"), self.secrets)
        self._pool = Pool(plan.setup, plan.env, self.secrets, max(60, suite.timeout), spare or Spare(None))
        self.bodies = [encode(case) for case in cases]
        self.marks: list[list[Mark]] = [[] for _ in cases]

    def close(self) -> None:
        self._pool.close()

    def check(self, started: float, stopped: Stopped) -> None:
        """Refuses a run whose code cannot be imported, or a resumed one that is no longer the same."""
        commit, self._digests = git.commit(self.suite.folder), [_digest(body) for body in self.bodies]
        try:
            ready = self._pool.wait_until_ready(stopped)
        except CannotStart as failure:
            raise Refusal(self.secrets.redact(self._cannot_import(failure))) from None
        code = sorted(
            _digest(Path(file).read_bytes()) for file in (ready.files if ready else ()) if Path(file).is_file()
        )
        version = ready.version if ready else None
        self.info = RunInfo(
            id=self.id,
            suite=self.suite.name,
            path=valid_text(os.path.relpath(self.suite.path)) if self.suite.path else None,
            mode="stub" if self._options.stub else "real",
            started=started,
            hashes=Hashes(
                *(
                    _digest(encode(part))
                    for part in (
                        self.suite.rule,
                        [self._digests, self.suite.tools],
                        [self._plan.identity, code, version],
                    )
                )
            ),
            options=self._options,
            filtered=len(self.cases) < len(self.suite.cases),
            commit=commit,
            agent_version=version and self.secrets.redact(version),
            secret_hints=self.secrets.hints(self.id),
        )
        if self._resumed and ready:
            _refuse_changes(self._resumed.info, self.info.hashes)
            self.info = self._resumed.info

    def begin(self, store: Store) -> None:
        """Stores what was decided, before any trial."""
        self._store = store
        self._redacted, bodies = list(self.cases), list(self.bodies)
        for position, body in enumerate(bodies):
            if self.secrets.may_be_in(body):
                self._redacted[position] = redacted_case(self.cases[position], self.secrets)
                bodies[position] = encode(self._redacted[position])
        if not self._resumed:
            store.begin(self.info, self.suite.rule, list(zip(self._digests, bodies, strict=True)))
            return
        stored = store.marks(self.id, len(self.cases))
        if self._budget:
            self._budget.add(mark for marks in stored for mark in marks if mark.cost is not None)
        self.marks = [[mark for mark in marks if mark.outcome != "error"] for marks in stored]
        store.conclude(self.id, None, None)

    def pending(self) -> tuple[Iterator[Job], int]:
        """The jobs that remain, and their number. Each case gets its first trial before any gets its second."""
        done = {(position, mark.index) for position, marks in enumerate(self.marks) for mark in marks}
        jobs = (
            Job(position, index, Raw(self.bodies[position]))
            for index in range(max(case.trials for case in self.cases))
            for position, case in enumerate(self.cases)
            if index < case.trials and case.skip is None and (position, index) not in done
        )
        return jobs, self._planned() - len(done)

    def execute(
        self, jobs: Iterator[Job], count: int, stopped: Stopped, observer: Observer | None = None
    ) -> Run | None:
        """The finished run, or None if it was stopped."""
        planned = self._planned()
        if observer:
            observer(self.info, planned, [mark for marks in self.marks for mark in marks])
        with Recorder(self._store, self.id, self.secrets, self.marks) as recorder:
            self._pool.limit = self._budget.allowed_in_flight() if self._budget else None
            for finished in self._pool.run(jobs, count):
                marks = recorder.add(finished)
                if self._keeper:
                    for trial in finished:
                        self._keeper.offer(self.cases[trial.position], trial)
                if self._budget:
                    self._keep_to(self._budget, marks)
                if observer:
                    observer(self.info, planned, marks)
                if stopped():
                    for late in self._pool.interrupt():
                        recorder.add(late)
                        recorder.save()
                    return None
        self._pool.dismiss()
        return self._conclude()

    def keep(self, trials: list[TrialRecord]) -> None:
        """Saves trials that need no worker."""
        with Recorder(self._store, self.id, self.secrets, self.marks) as recorder:
            recorder.add(trials)

    def _keep_to(self, budget: Budget, marks: list[Mark]) -> None:
        budget.add(marks)
        self._pool.limit = budget.allowed_in_flight()
        if not self._pool.limit:
            self._ran_out |= self._pool.stop_starting()

    def _conclude(self) -> Run:
        notes = [*self._plan.notes, *self._pool.notes]
        notes += [self._budget.note()] if self._budget and self._ran_out else []
        notes += [self._keeper.note(self.cases)] if self._keeper else []
        for marks in self.marks:
            if len(marks) > 1:
                marks.sort(key=lambda mark: mark.index)
        decision = replace(decide(self.suite.rule, self.cases, self.marks), notes=tuple(notes))
        seconds = time.monotonic() - self._began + ((self._resumed and self._resumed.seconds) or 0)
        self._store.conclude(self.id, seconds, decision)
        return assemble(self._store, self.info, seconds, decision, self._redacted, self.marks)

    def _planned(self) -> int:
        return sum(case.trials for case in self.cases if case.skip is None)

    def _cannot_import(self, failure: CannotStart) -> str:
        reference, problem = failure.refused.reference, failure.refused.problem
        if reference is None:
            named = f"load the agent `{self.suite.agent}`" if isinstance(self.suite.agent, str) else "use the agent"
            return f"{self.suite.source.place(['agent'])}: cannot {named}: {problem}"
        source, typed = self.suite.references[reference]
        return f"{source.place_of(typed)}: cannot load `{typed}`: {problem}"


def _digest(data: Any) -> str:
    return sha256(data).hexdigest()[:32]


def _refuse_changes(stored: RunInfo, now: Hashes) -> None:
    parts = {
        "rule": "its rule",
        "cases": "its cases",
        "agent": "the agent, its checks' code or its environment",
    }
    if changed := [words for key, words in parts.items() if getattr(stored.hashes, key) != getattr(now, key)]:
        raise Refusal(
            f"run {stored.id} cannot be resumed, since there was a change to {' and '.join(changed)}. "
            "Start a new run, or undo the change"
        )
