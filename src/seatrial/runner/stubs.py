"""A run's side of `--stub` and `--record`."""

from pathlib import Path

from msgspec.json import decode
from msgspec.structs import replace

from seatrial.host import versioned
from seatrial.host.secrets import Secrets
from seatrial.models import recordings
from seatrial.store.runs import TrialRecord
from seatrial.suite.documents import display
from seatrial.suite.model import Case
from seatrial.values import clip, count

_NO_ANSWERS = "it has no `stub`, and no recording from --record"
_NEEDS_MODEL = "its simulated user needs a live model"


def stubbed(cases: list[Case], folder: Path) -> list[Case]:
    """Skips the cases that nothing can answer, and refuses a recording that cannot be read."""

    def has_answers(case: Case) -> bool:
        path = recordings.path_of(folder, case.id)
        return not case.user and bool(case.stub or (path.exists() and recordings.read(path)))

    return [
        case if case.skip or has_answers(case) else replace(case, skip=_NEEDS_MODEL if case.user else _NO_ANSWERS)
        for case in cases
    ]


class RecordingKeeper:
    """Keeps one trial of each case: the first that passed, or else the first that failed."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self._folder, self._secrets = folder, secrets
        self._kept: dict[str, tuple[bool, int]] = {}

    def offer(self, case: Case, trial: TrialRecord) -> None:
        rank = (trial.mark.outcome != "pass", trial.mark.index)
        if not trial.recording or trial.mark.outcome == "error" or rank > self._kept.get(case.id, rank):
            return
        self._kept[case.id] = rank
        exchanges = [
            replace(self._secrets.redact_data(recordings.with_steady_ids(recorded, number)), request=recorded.request)
            for number, recorded in enumerate(decode(trial.recording, type=list[recordings.Recorded]), 1)
        ]
        recording = recordings.Recording(recordings.FORMAT, case.id, exchanges)
        versioned.write(recordings.path_of(self._folder, case.id), recording)

    def note(self, cases: list[Case]) -> str:
        missing = [case.id for case in cases if case.skip is None and case.id not in self._kept]
        lacking = f" Not recorded, for errors or no model call: {clip(', '.join(missing), 200)}." if missing else ""
        return f"Recorded {count(len(self._kept), 'case')} in {display(self._folder)}.{lacking}"
