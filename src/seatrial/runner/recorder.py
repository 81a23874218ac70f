"""The one way by which trials reach the store: redacted, and soon after they end."""

import time
from operator import attrgetter

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.host.secrets import Secrets
from seatrial.store import unsaved
from seatrial.store.connection import PAUSE, StoreFailed
from seatrial.store.runs import Store, TrialRecord
from seatrial.suite.model import Case, Checks, Turn
from seatrial.transcript import Transcript
from seatrial.values import count, encode

# One commit for many trials is what makes saving cheap. These bound what a `kill -9` can cost, and the memory.
_MOST_SECONDS = 0.03
_MOST_BYTES = 4_000_000
_MOST_BYTES_WHILE_AWAY = 100_000_000

_REASON = attrgetter("reason")


class Recorder:
    """While the database is away the run goes on, and its trials wait here. If it stays away, they go to a file."""

    def __init__(self, store: Store, run: str, secrets: Secrets) -> None:
        self._store, self._run, self._secrets = store, run, secrets
        self._unsaved: list[TrialRecord] = []
        self._bytes = 0
        self._due = 0.0
        self._is_away = False
        unsaved.take_in(store, run)

    def add(self, trials: list[TrialRecord]) -> list[TrialRecord]:
        """Returns them redacted. Call it every tick, even with nothing, so that what waits is saved."""
        trials = [redacted(trial, self._secrets) for trial in trials]
        self._unsaved += trials
        self._bytes += sum(len(trial.transcript) for trial in trials)
        is_full = self._bytes > (_MOST_BYTES_WHILE_AWAY if self._is_away else _MOST_BYTES)
        if is_full or time.monotonic() > self._due:
            self.save(wait=is_full and self._is_away)
        self._store.pulse()
        return trials

    def save(self, *, wait: bool = True) -> None:
        if not self._unsaved:
            return
        self._due = time.monotonic() + _MOST_SECONDS
        try:
            self._store.add(self._run, self._unsaved, wait=wait)
        except StoreFailed as failure:
            if failure.may_return:
                self._is_away, self._due = True, time.monotonic() + PAUSE
                return
            raise Refusal(f"{failure}. {self._set_aside()}") from None
        except KeyboardInterrupt:
            self._set_aside()
            raise
        self._unsaved, self._bytes, self._is_away = [], 0, False

    def _set_aside(self) -> str:
        """Says what became of the trials that the store did not take."""
        trials, self._unsaved = self._unsaved, []
        amount = count(len(trials), "finished trial")
        try:
            fate = f"{amount} that it lacks went to {unsaved.put_aside(self._run, trials)}"
        except OSError, Refusal:
            fate = f"{amount} could not be kept"
        return f"There is no verdict, and {fate}. Once it is mended: seatrial run --resume {self._run}"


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
