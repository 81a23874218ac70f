"""Deletes old runs, and the files that only they needed."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

from seatrial.results import RunInfo
from seatrial.store import history
from seatrial.store.connection import Connection
from seatrial.store.runs import RunRecord, Store
from seatrial.store.tables import RUN_CASES, RUNS, TRIALS

# Given the runs that stay anyway, the ids of the runs and the keys of the files that must stay.
Needs = Callable[[Store, Collection[str]], tuple[set[str], set[str]]]

_DAY = 86_400


class Pruning(NamedTuple):
    """`going` has the latest first. `spared` counts the runs that are old enough to go, but are needed."""

    going: list[RunRecord]
    spared: int


def plan(store: Store, needs: Needs, *, days: float | None, keep: int | None) -> Pruning:
    """A run goes if it is older than `days` and not among its suite's latest `keep`, as far as each is given."""
    records = list(store.history())
    infos = {record.info.id: record.info for record in records}
    wanted = _recent(infos.values(), days, keep) | {run.id for run in history.runs(store) if run.is_alive}
    ships = [record.info for record in records if _is_ship(record)]
    staying, more = set[str](), wanted | needs(store, wanted)[0]
    while more:
        staying |= more
        more = {other for run in more & infos.keys() for other in _referred_to(infos[run])}
        more = (more | needs(store, staying)[0] | _superseding_merges(ships, staying)) - staying
    return Pruning(
        [record for record in records if record.info.id not in staying], len(staying & infos.keys() - wanted)
    )


def carry_out(store: Store, needs: Needs, pruning: Pruning) -> None:
    """SHIPs go first, and the oldest first, so that to stop half-way leaves none without what overruled it."""
    for record in sorted(pruning.going, key=lambda run: (not _is_ship(run), run.info.started)):
        store.database.write(partial(delete_rows, store.database, record.info.id))
    with store.files.atomic():
        stored = store.files.stored()  # Before the runs are listed, so that a new run's notes are not taken for strays.
        for key in stored - needs(store, {run.id for run in history.runs(store)})[1]:
            store.files.remove(key)


def delete_rows(database: Connection, run: str) -> None:
    """Within a transaction."""
    for table, column in ((TRIALS, "run"), (RUN_CASES, "run"), (RUNS, "id")):
        database.run(table.delete().where(table.c[column] == run))


def _is_ship(record: RunRecord) -> bool:
    return record.decision is not None and record.decision.verdict == "ship"


def _recent(latest_first: Iterable[RunInfo], days: float | None, keep: int | None) -> set[str]:
    """The sides of one run start together, and count as one."""
    since, recent = None if days is None else time.time() - days * _DAY, set()
    starts: dict[str, set[float]] = defaultdict(set)
    for info in latest_first:
        starts[info.suite].add(info.started)
        if (since is not None and info.started >= since) or (keep is not None and len(starts[info.suite]) <= keep):
            recent.add(info.id)
    return recent


def _referred_to(info: RunInfo) -> Iterable[str]:
    return filter(None, (info.beside, info.graded_from, info.options.baseline, *info.merged_from))


def _superseding_merges(ships: list[RunInfo], staying: set[str]) -> set[str]:
    """A merged SHIP is only as new as its shards, so a BLOCK may overrule it and not the SHIP before it."""
    earliest = {(info.suite, info.hashes.bundle): info.started for info in ships if info.id in staying}
    merges = [info for info in ships if info.merged_from and info.hashes.bundle]
    return {info.id for info in merges if info.started > earliest.get((info.suite, info.hashes.bundle), info.started)}
