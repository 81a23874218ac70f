"""Joins the shards of a run, which may lie in other stores, into one whole run of this store."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import asdict, replace

from seatrial.decision.baseline import Baseline
from seatrial.decision.tally import count_up
from seatrial.errors import Refusal
from seatrial.results import Run, RunInfo
from seatrial.runner import baselines, identity, runs
from seatrial.runner.contender import Terms
from seatrial.runner.lineup import baseline_hash, fixed_baseline
from seatrial.store.runs import RunRecord, Store, TrialRecord
from seatrial.suite.loader import load
from seatrial.values import encode


class _Shard(NamedTuple):
    store: Store
    record: RunRecord

    @property
    def place(self) -> tuple[int, int]:
        assert self.record.info.options.shard
        return self.record.info.options.shard


def merge(sources: Sequence[str]) -> list[Run]:
    """Each source is a run's id, or a store's file or folder. With none, the shards in this store are taken."""
    store, started = Store(create=True), time.time()
    groups: dict[tuple[str, str | None], list[_Shard]] = defaultdict(list)
    for shard in _named(store, sources) if sources else _unmerged(store):
        groups[shard.record.info.suite, shard.record.info.variant].append(shard)
    if not groups:
        raise Refusal("there is no shard to merge. Name their runs, or the `.seatrial` folders that hold them")
    for shards in groups.values():
        _refuse_unlike(shards)
    controls: dict[str, Run] = {}
    merged = []
    for (suite, _), shards in groups.items():
        first = shards[0].record.info
        if first.beside and suite not in controls:
            beside = [_Shard(own, runs.find(own, record.info.beside or "")) for own, record in shards]
            _refuse_unlike(beside)
            controls[suite] = _joined(store, beside, started, None, None)
        control = controls.get(suite)
        baseline = baselines.stored(store, control, live=True) if control else _fixed(first)
        merged.append(replace(_joined(store, shards, started, baseline, control), baseline=control))
    return merged


def _named(store: Store, sources: Sequence[str]) -> Iterator[_Shard]:
    for source in sources:
        if (path := Path(source)).exists():
            file = next(filter(Path.is_file, [path, path / "store.db", path / ".seatrial" / "store.db"]), None)
            found = list(_unmerged(Store(create=False, url=f"sqlite:///{file}"))) if file else []
            if not found:
                raise Refusal(f"{source} holds no shard. Name the `.seatrial` folder of a run that had --shard")
            yield from found
        elif (record := runs.find(store, source)).info.options.shard and not record.info.is_baseline:
            yield _Shard(store, record)
        else:
            raise Refusal(f"run {record.info.id} is not a shard. `seatrial runs` says which are")


def _unmerged(store: Store) -> Iterator[_Shard]:
    """The latest of each. One from before the suite's last merge, or of another commit, is of another run."""
    seen: set[object] = set()
    commits: dict[str, str | None] = {}
    for record in store.history():
        info = record.info
        if info.merged_from:
            seen.add(info.suite)
        key = info.suite, info.variant, info.options.shard
        is_shard = info.options.shard and not (info.is_baseline or info.graded_from)
        if (
            is_shard
            and seen.isdisjoint([key, info.suite])
            and commits.setdefault(info.suite, info.commit) == info.commit
        ):
            seen.add(key)
            yield _Shard(store, record)


def _refuse_unlike(shards: list[_Shard]) -> None:
    def traits(shard: _Shard) -> dict[str, object]:
        info = shard.record.info
        options = {f"--{name}": value for name, value in asdict(replace(info.options, shard=None)).items()}
        hashes = {f"their {name}": value for name, value in asdict(info.hashes).items()}
        return {"the number of shards": shard.place[1], "their commit": info.commit} | options | hashes

    first, taken = shards[0], dict[tuple[int, int], str]()
    for shard in shards:
        ids = f"runs {first.record.info.id} and {shard.record.info.id}"
        if differing := [name for name, value in traits(shard).items() if traits(first)[name] != value]:
            raise Refusal(f"{ids} cannot be merged, since they differ in {differing[0]}. Run every shard alike")
        if shard.place in taken:
            ids = f"runs {taken[shard.place]} and {shard.record.info.id}"
            raise Refusal(f"{ids} are both shard {shard.place[0]}/{shard.place[1]}. Name one of them")
        taken[shard.place] = shard.record.info.id


def _fixed(info: RunInfo) -> Baseline | None:
    if info.hashes.baseline is None:
        return None
    baseline = fixed_baseline(load(info.path, info.options), info.options) if info.path else None
    if baseline is None or baseline_hash(baseline) != info.hashes.baseline:
        raise Refusal(f"the baseline here is not the one that run {info.id} had. Merge in a checkout of its commit")
    return baseline


def _joined(store: Store, shards: list[_Shard], started: float, baseline: Baseline | None, control: Run | None) -> Run:
    first = shards[0].record
    info = replace(
        first.info,
        id=os.urandom(4).hex(),
        started=started,
        options=replace(first.info.options, shard=None),
        beside=control.id if control else None,
        merged_from=tuple(shard.record.info.id for shard in shards),
        shards_started=min(shard.record.info.started for shard in shards),
        secret_hints={},
    )
    cases = shards[0].store.cases(first.info.id)
    bodies = [encode(case) for case in cases]
    store.begin(info, first.rule, list(zip(identity.of_bodies(bodies), bodies, strict=True)))
    for shard in shards:
        store.add(info.id, _trials(shard, len(cases)))
    marks = store.marks(info.id, len(cases))
    decisions = [shard.record.decision for shard in shards if shard.record.decision]
    standings = list(dict.fromkeys(standing for decision in decisions for standing in decision.judges))
    terms = Terms.of(info, first.rule, cases, baseline, standings)
    positions = {case.id: position for position, case in enumerate(cases)}
    decision = terms.decision(
        count_up(cases, marks, terms.baseline), lambda case: list(store.trials(info.id, positions[case]))
    )
    notes = dict.fromkeys([*decision.notes, *(note for earlier in decisions for note in earlier.notes)])
    decision = replace(decision, notes=tuple(notes), judges=tuple(standings))
    total = shards[0].place[1]
    missing = sorted(set(range(1, total + 1)) - {shard.place[0] for shard in shards})
    if missing and decision.verdict != "block":
        reason = f"shard {missing[0]}/{total} is missing" + f", and {len(missing) - 1} more" * (len(missing) > 1)
        reason += ". Name the shards' runs if an earlier merge has taken it"
        decision = replace(decision, verdict="inconclusive", reason=reason, case=None)
    seconds = max(shard.record.seconds or 0.0 for shard in shards)
    store.conclude(info.id, seconds, decision)
    return runs.assemble(store, info, seconds, decision, cases, marks)


def _trials(shard: _Shard, cases: int) -> Iterator[TrialRecord]:
    store, run = shard.store, shard.record.info.id
    for position, marks in enumerate(store.marks(run, cases)):
        for mark, trial in zip(marks, list(store.trials(run, position)) if marks else (), strict=True):
            yield TrialRecord(position, mark, trial.checks, encode(trial.transcript), trial.log)
