"""What a suite's `bundle` adds to a run: the skip before it, and after it the keeping or the rollback."""

import os
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.release.archive import Archive
from seatrial.release.verification import EDITED, Ledger, verify
from seatrial.results import Options, Run, RunInfo
from seatrial.runner import identity, runs
from seatrial.runner.launch import Request
from seatrial.store.runs import Store
from seatrial.suite import bundles
from seatrial.suite.loader import load
from seatrial.suite.model import Suite
from seatrial.values import clip, digest


class Gate:
    """It is made before the suite's first worker starts, so that it sees any edit that a worker could."""

    def __init__(self, suite: Suite, request: Request) -> None:
        self._resumes = bool(request.resume)
        self._suite, self._bundle = suite, identity.stamps(bundles.files(suite))
        self._source = suite.path or next(source for source in request.sources if isinstance(source, Mapping))
        self._under_way: RunInfo | None = None

    def stand_in(self, options: Options) -> Run | None:
        """The run that has shipped exactly this, if one has."""
        if not (verified := verify(self._as_written(options))):
            return None
        assert verified.run
        store = Store(create=False)
        run = runs.read(store, runs.find(store, verified.run))
        if any(case.skip is None and case.planned < (options.trials or 0) for case in run.cases):
            return None
        return replace(run, skipped="nothing has changed since it shipped")

    def observe(self, info: RunInfo) -> None:
        if not self._under_way:
            self._under_way, self._archive = info, Archive(Store(create=False))
            self._archive.begin_run(info.id, self._stamp(info, self._bundle))

    def close(self) -> None:
        """The run has ended, or was stopped."""
        if info := self._under_way:
            self._under_way, now = None, identity.stamps(bundles.files(self._suite, may_be_missing=True))
            self._archive.end_run(info.id, self._stamp(info, now))
            if self._resumes:
                self._archive.note_resumed(info.id)

    def conclude(self, run: Run) -> list[str]:
        """Keeps the bundle of a full run that shipped. Returns notes for its reports."""
        self.close()
        if not self._archive.is_steady(run.id):
            decision = replace(run.decision, notes=(*run.decision.notes, EDITED))
            self._archive.store.conclude(run.id, run.seconds, decision)
            return [EDITED]
        if run.verdict != "ship" or self._weakness(run):
            return []
        return [f"For `rollback`, {problem}." for problem in self._archive.keep_shipped(self._suite, run)[:3]]

    def roll_back(self, run: Run) -> str:
        """Says what it did. Whatever that is, the verdict stands."""
        from seatrial.release.rollback import roll_back

        if weakness := self._weakness(run):
            return f"Not rolled back: only a full run does that, and this one {weakness}."
        try:
            done = roll_back(self._as_written(run.options))
        except Refusal as refusal:
            return f"Not rolled back: {refusal}."
        if not (files := clip(", ".join([*done.restored, *done.removed]), 300)):
            return f"Nothing to roll back: the bundle's files are as they were in run {done.run}."
        undo = shlex.join(["seatrial", "rollback", "--undo", *filter(None, [run.path])])
        return f"Rolled back to run {done.run}: {files}. `{undo}` brings the change back."

    def _weakness(self, run: Run) -> str | None:
        store = self._archive.store
        try:
            return Ledger(self._as_written(run.options), store).weakness(runs.find(store, run.id))
        except Refusal:  # As when only --trials gives a `pass^K` enough.
            return "is of a suite that cannot run as it is written"

    def _as_written(self, options: Options) -> Suite:
        return self._suite if options.trials is None and options.threshold is None else load(self._source, Options())

    def _stamp(self, info: RunInfo, bundle: Mapping[str, object]) -> str:
        code = identity.stamps(os.path.realpath(self._suite.folder / name) for name in info.files)
        return digest([bundle, code])
