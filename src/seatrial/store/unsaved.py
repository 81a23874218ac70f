"""Finished trials that the store could not take. They wait in files until their run is resumed."""

from pathlib import Path

from msgspec import Struct

from seatrial.host import versioned
from seatrial.store.database import FOLDER, make_folder
from seatrial.store.runs import Store, TrialRecord
from seatrial.values import encode

_FORMAT = 1


class _Unsaved(Struct):
    format: int
    trials: list[TrialRecord]


def put_aside(run: str, trials: list[TrialRecord]) -> Path:
    path = _path(run)
    make_folder(path.parent)
    trials = [trial._replace(recording=b"") for trial in trials]  # It is not redacted, and the store does not keep it.
    versioned.replace(path, encode(_Unsaved(_FORMAT, _read(path) + trials)))
    return path


def take_in(store: Store, run: str) -> None:
    if trials := _read(path := _path(run)):
        store.add(run, trials)
        path.unlink(missing_ok=True)


def _path(run: str) -> Path:
    return Path(FOLDER, f"unsaved-{run}.json")


def _read(path: Path) -> list[TrialRecord]:
    return versioned.read(path, _Unsaved, _FORMAT, "Delete it").trials if path.exists() else []
