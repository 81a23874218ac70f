"""What pruning must leave in the store, for `verify` and `rollback` to give no other answer."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from seatrial.release.archive import Archive
from seatrial.results import RunInfo
from seatrial.store.runs import RunRecord, Store

_SHIPPED_BUNDLES = 2  # The one before the last is what a rollback goes to, should the last be revoked.


class Needed(NamedTuple):
    """Ids of runs, and keys of `Store.files`."""

    runs: set[str]
    files: set[str]


def still_needed(store: Store, staying: Collection[str] = ()) -> Needed:
    """`staying` are the ids of the runs that pruning keeps anyway, which need their notes and revocations too."""
    archive, by_suite = Archive(store), dict[str, list[RunRecord]]()
    for record in store.history():
        if record.info.hashes.bundle:
            by_suite.setdefault(record.info.suite, []).append(record)
    needed = [info for history in by_suite.values() for info in _needed_of(history, archive, staying)]
    return Needed({info.id for info in needed}, archive.keys_for(needed))


def _needed_of(history: list[RunRecord], archive: Archive, staying: Collection[str]) -> Iterator[RunInfo]:
    """To drop a BLOCK while a SHIP of the same bundle stays could lift a revocation."""
    ships = [record.info for record in history if record.decision and record.decision.verdict == "ship"]
    kept: dict[str | None, str] = {}
    for info in ships:
        if len(kept) < _SHIPPED_BUNDLES and archive.entries_of(info.id) is not None:
            kept.setdefault(info.hashes.bundle, info.id)
    anchors, shipped = {*(info.id for info in ships[:1]), *kept.values(), *staying}, {info.id for info in ships}
    bundles = {info.hashes.bundle for info in ships if info.id in anchors}
    for info in (record.info for record in history):
        if info.id in anchors or (info.hashes.bundle in bundles and info.id not in shipped):
            yield info
