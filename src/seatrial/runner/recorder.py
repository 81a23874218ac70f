"""The one way by which trials reach the store: redacted, and soon after they end."""

import time
from operator import attrgetter

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.host.secrets import Secrets
from seatrial.store.runs import Store, TrialRecord
from seatrial.suite.model import Case, Checks, Turn
from seatrial.transcript import Transcript
from seatrial.values import encode

# One commit for many trials is what makes saving cheap. These bound what a `kill -9` can cost, and the memory.
_MOST_SECONDS = 0.03
_MOST_BYTES = 4_000_000

_REASON = attrgetter("reason")


class Recorder:
    def __init__(self, store: Store, run: str, secrets: Secrets) -> None:
        self._store, self._run, self._secrets = store, run, secrets
        self._unsaved: list[TrialRecord] = []
        self._bytes = 0
        self._saved_at = 0.0

    def add(self, trials: list[TrialRecord]) -> list[TrialRecord]:
        """Returns them redacted. Call it every tick, even with nothing, so that what waits is saved."""
        trials = [redacted(trial, self._secrets) for trial in trials]
        self._unsaved += trials
        self._bytes += sum(len(trial.transcript) for trial in trials)
        if self._bytes > _MOST_BYTES or time.monotonic() - self._saved_at > _MOST_SECONDS:
            self.save()
        return trials

    def save(self) -> None:
        if self._unsaved:
            self._saved_at = time.monotonic()
            self._store.add(self._run, self._unsaved)
            self._unsaved, self._bytes = [], 0


def redacted(trial: TrialRecord, secrets: Secrets) -> TrialRecord:
    if secrets.may_be_in(trial.transcript):
        trial = trial._replace(transcript=encode(secrets.redact_data(decode(trial.transcript, type=Transcript))))
    if trial.log or any(map(_REASON, trial.checks)):
        mark, checks, log = secrets.redact_data((trial.mark, trial.checks, trial.log))
        trial = trial._replace(mark=mark, checks=checks, log=log)
    return trial


def redacted_case(case: Case, secrets: Secrets) -> Case:
    """The names by which the rule and the reports find a case stay as they are."""

    def checks(of: Case | Turn) -> Checks:
        return [(key, value if key == "python" else secrets.redact_data(value)) for key, value in of.checks]

    redacted: Case = secrets.redact_data(case)
    turns = [replace(new, checks=checks(old)) for new, old in zip(redacted.turns, case.turns, strict=True)]
    return replace(redacted, id=case.id, bucket=case.bucket, tags=case.tags, checks=checks(case), turns=turns)
