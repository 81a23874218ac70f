"""The sessions of one suite, and the baseline that they are held against."""

from collections.abc import Sequence
from contextlib import ExitStack, closing

from msgspec.structs import replace

from seatrial.decision.baseline import Baseline
from seatrial.errors import Refusal
from seatrial.results import Options
from seatrial.runner import identity, runs
from seatrial.runner.contender import Contender
from seatrial.runner.experiment import Experiment
from seatrial.runner.session import Session, Stopped
from seatrial.runner.spawning import Spare
from seatrial.store.runs import RunRecord, Store
from seatrial.suite.model import Suite
from seatrial.suite.selection import select
from seatrial.values import digest


class Lineup:
    """Making one starts the first workers. Then come `check`, `begin` and `start`."""

    def __init__(
        self,
        suite: Suite,
        options: Options,
        resumed: Sequence[RunRecord],
        concurrency: int | None,
        spare: Spare,
        stack: ExitStack,
    ) -> None:
        self.suite, forms = suite, [suite]
        if suite.variants or options.against:
            from seatrial.runner.sides import sides

            forms = sides(suite, options, stack)
        earlier = {(old.info.variant, old.info.is_baseline): old for old in resumed}
        self._sessions: list[Session] = []
        for form in forms:
            is_baseline = options.for_baseline or (len(forms) > 1 and form is forms[0])
            old = earlier.get((form.variant.name if form.variant else None, is_baseline))
            if resumed and (not old or len(resumed) != len(forms)):
                raise Refusal(
                    f"run {resumed[0].info.id} cannot be resumed, since its variants have changed. Start anew"
                )
            cases = select(form.cases, options)
            session = Session(
                form, cases, options, concurrency=concurrency, resumed=old, spare=spare, is_baseline=is_baseline
            )
            self._sessions.append(stack.enter_context(closing(session)))
        self._control = self._sessions[0] if len(forms) > 1 else None
        self._candidates = [session for session in self._sessions if session is not self._control]
        self._baseline = None if self._control else fixed_baseline(suite, options)

    @property
    def id(self) -> str:
        """One is enough to resume them all."""
        return self._sessions[-1].id

    def check(self, started: float, stopped: Stopped, cluster: str | None) -> None:
        for session in self._sessions:
            session.check(started, stopped)
        if stopped():
            return
        for session in self._candidates:
            hashes = replace(session.info.hashes, baseline=baseline_hash(self._baseline) if self._baseline else None)
            session.info = replace(session.info, hashes=hashes, beside=self._control and self._control.id)
        for session in self._sessions:
            if session.resumed:
                identity.refuse_changes(session.resumed.info, session.info)
                session.info = session.resumed.info
            if cluster:
                session.move_to_cluster(cluster)

    def begin(self, store: Store) -> None:
        for session in self._sessions:
            session.begin(store)

    def start(self, *, stop_early: bool) -> Experiment:
        for session in self._sessions:
            session.start()
        baseline = _live(self._control) if self._control else self._baseline
        contenders = [Contender(session, baseline) for session in self._candidates]
        return Experiment(contenders, self._control, stop_early=stop_early)


def fixed_baseline(suite: Suite, options: Options) -> Baseline | None:
    """The stored run that was named, or else the suite's file. A stub run's passes say nothing of either's."""
    path = suite.beside("baseline.json")
    if options.stub or options.for_baseline or not (options.baseline or path.exists()):
        return None
    from seatrial.runner import baselines

    if not options.baseline:
        return baselines.read(path)
    store = Store(create=False)
    info = runs.find(store, options.baseline, suite.name).info
    if info.mode == "stub":
        raise Refusal(f"--baseline: run {info.id} was a stub run, which says nothing of the live model. Name another")
    return baselines.stored(store, info)


def baseline_hash(baseline: Baseline) -> str:
    return digest({name: (case.fingerprint, case.trials, case.marks) for name, case in baseline.cases.items()})


def _live(control: Session) -> Baseline:
    from seatrial.runner import baselines

    tree = control.suite.old_tree
    name = f"commit {tree.commit[:7]}" if tree else f"variant {control.info.variant}"
    return baselines.of_run(name, control.store, control.info, control.stored_cases, control.marks, live=True)
