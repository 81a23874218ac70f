"""Has exactly this shipped? And which bundle did last?"""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.release.archive import Archive
from seatrial.results import EXIT_CODES, Options, RunInfo, Standing, Verdict, changed_files
from seatrial.runner import identity, lineup, model_access, runs
from seatrial.store import database
from seatrial.store.runs import RunRecord, Store
from seatrial.suite import variables
from seatrial.suite.model import Suite
from seatrial.suite.models import resolve
from seatrial.values import clip, digest, encode

_MOST_EARLIER = 5

# It is stored among the run's notes, and so passes from a shard to the merged run.
EDITED = "Its files were edited while it was under way, so this run does not satisfy `verify`."


class Verification(Struct, frozen=True):
    """`run` is the id of the one that decides, if any does. `earlier_blocks` are of the same bundle, before a SHIP."""

    suite: str
    verdict: Verdict
    reason: str
    run: str | None = None
    earlier_blocks: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    def __bool__(self) -> bool:
        return self.verdict == "ship"


def require_bundle(suite: Suite, command: str) -> None:
    if not suite.bundle:
        problem = f"{command} needs to know which files make the agent, and the suite has no `bundle`"
        raise Refusal(f"{suite.source.place(['agent'])}: {problem}. Add one, such as `bundle: [../app/, ../prompts/]`")


def verify(suite: Suite) -> Verification:
    """`suite` is as written, with no option applied."""
    require_bundle(suite, "`verify`")
    if not database.exists():
        identity.of_bundle(suite)
        return Verification(suite.name, "inconclusive", "no run is stored")
    return Ledger(suite, Store(create=False)).verify()


class Ledger:
    """A suite's stored runs, held against the suite as it is written now."""

    def __init__(self, suite: Suite, store: Store) -> None:
        self._suite, self._store, self.archive = suite, store, Archive(store)
        self._case_hashes: dict[int | None, str] = {}

    def verify(self) -> Verification:
        name, same = self._suite.name, [r for r in self._history if r.info.hashes.bundle == self._bundle[1]]
        full = next((record for record in same if not (self.differences(record.info) or self.weakness(record))), None)
        blocks = {record.info.id: (record, reason) for record in same if (reason := self._block(record))}
        for run, (record, reason) in blocks.items():
            if not full or record is full or self._ended_after(record, full.info):
                return Verification(name, "block", f"run {run} of this bundle was BLOCK: {reason}", run)
        if not full or not full.decision:
            return Verification(name, "inconclusive", self._why_none(same))
        run = full.info.id
        if full.decision.verdict != "ship":
            reason = f"its latest full run, {run}, was {full.decision.verdict.upper()}: {full.decision.reason}"
            return Verification(name, full.decision.verdict, reason, run)
        if doubt := self._doubt_of_judges(full.decision.judges):
            return Verification(name, "inconclusive", f"run {run} shipped, but the judge {doubt}", run)
        self.archive.keep_shipped(self._suite, full.info)  # A merged run was never here with its files.
        earlier = tuple(f"run {run}: {reason}" for run, (_, reason) in list(blocks.items())[:_MOST_EARLIER])
        return Verification(name, "ship", f"this bundle, these cases and this rule shipped in run {run}", run, earlier)

    def weakness(self, record: RunRecord) -> str | None:
        """Why a run is not full, if it is not."""
        info, options = record.info, record.info.options
        asked = max((case.trials for case in self._suite.cases if case.skip is None), default=0)
        other_baseline = bool(options.baseline or options.against) and any(c.needs_baseline for c in record.rule)
        flaws = {
            "was only a baseline": info.is_baseline,
            "was of a variant": info.variant is not None,
            "was a stub run": info.mode == "stub",
            "was graded after the fact": info.post_hoc or info.graded_from is not None,
            "was one shard": options.shard is not None,
            "was filtered": info.filtered,
            "took its rule from --threshold, and not from `ship_if`": options.threshold is not None,
            "had fewer trials than the suite asks for": options.trials is not None and options.trials < asked,
            "was held against another baseline than the suite's own": other_baseline,
            "has not finished": record.decision is None,
        }
        if flaw := next(filter(flaws.get, flaws), None):
            return flaw
        if not self._is_steady(record):
            return "had its files edited while it was under way"
        cases = runs.read(self._store, record).cases
        if any(case.skipped_checks for case in cases):
            return "skipped the judge"
        return "was short of trials" if any(case.unrun for case in cases) else None

    def differences(self, info: RunInfo) -> list[str]:
        """All that has changed since a run. Its checks' code counts, in or out of the bundle."""
        suite, (files, bundle) = self._suite, self._bundle
        in_bundle = changed_files(info.bundle, files)
        code = changed_files(info.files, identity.rehashed(suite, info.files))
        parts = {
            "`agent`, `env` or the value of a variable": info.hashes.bundle != bundle and not in_bundle,
            "the agent's `version`": bool(info.agent_version) and self._version not in (None, info.agent_version),
            "the cases": info.hashes.cases != self._cases_hash(info.options.trials),
            "the rule": info.hashes.rule != digest(suite.rule),
            "the baseline": any(c.needs_baseline for c in suite.rule) and info.hashes.baseline != self._baseline,
        }
        return [*dict.fromkeys([*in_bundle, *code]), *filter(parts.get, parts)]

    def last_shipped(self) -> tuple[RunInfo, list[str]]:
        """The run, and what `bundle` then listed. A SHIP that the very same test has since blocked is passed over."""
        blocked = set()
        for record in self._history:
            info, verdict = record.info, record.decision and record.decision.verdict
            test = replace(info.hashes, baseline=None)
            if verdict == "block" and self._block(record) and self._is_steady(record):
                blocked.add(test)
            elif verdict == "ship" and test not in blocked:
                if (entries := self.archive.entries_of(info.id)) is not None:
                    return info, entries
                if not self.weakness(record):
                    problem = f"run {info.id} shipped last, but no `verify` has seen its files since, to keep them"
                    raise Refusal(f"{problem}. Restore them from git{f' at {info.commit[:7]}' if info.commit else ''}")
        problem = f"no bundle of {self._suite.name} has shipped in a full run without being blocked since"
        raise Refusal(f"{problem}, so there is none to go back to. `seatrial runs` lists the runs")

    def _block(self, record: RunRecord) -> str | None:
        """The reason, if the run is evidence against its bundle. It need not be full, nor even finished, for that."""
        info = record.info
        if info.mode == "stub" or info.is_baseline or info.variant is not None:
            return None
        if info.graded_from and self.differences(info):
            return None
        decision = record.decision or runs.read(self._store, record).decision
        return decision.reason if decision.verdict == "block" else None

    def _ended_after(self, record: RunRecord, other: RunInfo) -> bool:
        """After the other's first trial, which for a merged run was in a shard."""
        return self.archive.ended(record) > (other.shards_started or other.started)

    def _is_steady(self, record: RunRecord) -> bool:
        notes = record.decision.notes if record.decision else ()
        return EDITED not in notes and all(map(self.archive.is_steady, (record.info.id, *record.info.merged_from)))

    def _doubt_of_judges(self, then: Sequence[Standing]) -> Standing | None:
        """One that has fallen short since, or has lost the calibration that the rule asks for."""
        if not then:
            return None
        from seatrial.judging import calibration

        suite, written = self._suite, model_access.judges_of(self._suite.cases)
        models = {
            digest(one): resolve(variables.fill(one, suite.source, os.environ, required=False)) for one in written
        }
        agreed = {old.judge: old.agreement for old in then}
        is_asked = any(clause.metric == "judge_agreement" for clause in suite.rule)
        now = calibration.standings(suite, models)
        return next((n for n in now if n.status == "short" or (is_asked and n.agreement != agreed.get(n.judge))), None)

    def _is_namesakes(self, info: RunInfo) -> bool:
        """Two folders may each have a suite of one name, and neither may be given the other's files."""
        ours, theirs = self._suite.path, info.path and Path(info.path)
        return bool(ours and theirs and theirs.is_file() and theirs.resolve().parent != ours.resolve().parent)

    def _why_none(self, same: list[RunRecord]) -> str:
        if not self._history:
            return "no run of it with a `bundle` is stored"
        record = (same or self._history)[0]
        if same and (weakness := self.weakness(record)):
            return f"no full run of this is stored. Run {record.info.id} {weakness}"
        changed = clip(", ".join(self.differences(record.info)), 300)
        return f"no full run of this is stored. Changed since run {record.info.id}: {changed}"

    def _cases_hash(self, trials: int | None) -> str:
        if trials not in self._case_hashes:
            cases = self._suite.cases if trials is None else [replace(c, trials=trials) for c in self._suite.cases]
            self._case_hashes[trials] = identity.of_cases(self._suite, identity.of_bodies(map(encode, cases)))
        return self._case_hashes[trials]

    @cached_property
    def _history(self) -> list[RunRecord]:
        records = self._store.history(self._suite.name)
        return [record for record in records if record.info.hashes.bundle and not self._is_namesakes(record.info)]

    @cached_property
    def _version(self) -> str | None:
        """Unknown on a machine that only deploys, and lacks the program."""
        from seatrial.agents.command import version_of

        agent = variables.fill(self._suite.agent, self._suite.source, os.environ, required=False)
        try:
            return version_of(agent, self._suite.folder) if isinstance(agent, dict) else None
        except Refusal:
            return None

    @cached_property
    def _bundle(self) -> tuple[dict[str, str], str | None]:
        return identity.of_bundle(self._suite)

    @cached_property
    def _baseline(self) -> str | None:
        baseline = lineup.fixed_baseline(self._suite, Options())
        return lineup.baseline_hash(baseline) if baseline else None
