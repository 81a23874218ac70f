"""What a run is compared with, and which of its cases can be."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from seatrial.decision.paths import Path
from seatrial.results import JUDGED, Hashes, Mark, outcome_of
from seatrial.suite.model import Case
from seatrial.transcript import Served
from seatrial.values import digest


class Fingerprint(NamedTuple):
    """What makes a case the same case. The judge's part stands apart, since a run may skip it."""

    asked: str
    judged: str | None


def fingerprint(case: Case, tools: str) -> Fingerprint:
    """`tools` is the hash of the suite's."""
    parts = [case.checks, *(turn.checks for turn in case.turns)]
    in_code = [[check for check in checks if check[0] not in JUDGED] for checks in parts]
    inputs = case.input, [turn.input for turn in case.turns], case.user
    given = replace(case.given, files=replace(case.given.files, overlay=None)) if case.given.files else case.given
    asked = digest([inputs, given, tools, case.tools, case.model_faults, in_code], 16)
    return Fingerprint(asked, digest([parts, case.judges, case.judge_context], 16) if case.judges else None)


class Precedent(Struct, frozen=True):
    """One case in the baseline. `paths` gives those of its passing trials."""

    fingerprint: Fingerprint
    trials: int
    marks: Sequence[Mark]
    bucket: str = "common"
    tags: Sequence[str] = ()
    paths: Callable[[], list[Path]] = list


class Baseline(Struct, frozen=True, kw_only=True):
    """One that is `live` runs beside the candidate, and takes confirmation trials too."""

    name: str
    cases: dict[str, Precedent]
    run: str | None = None
    live: bool = False
    from_checkout: bool = False
    hashes: Hashes | None = None
    files: dict[str, str] = field(default_factory=dict)
    served: Sequence[Served] = ()
    edited: frozenset[str] = frozenset()
    removed: dict[str, Precedent] = field(default_factory=dict)

    def marks(self, case: str) -> Sequence[Mark]:
        """Old code that only ever crashes may just lack a file that git does not keep, so that proves nothing."""
        marks = self.cases[case].marks
        if self.from_checkout and all(any(fault.check == "agent" for fault in mark.faults) for mark in marks):
            return [replace(mark, outcome="error") for mark in marks]
        return marks

    def all_served(self) -> set[Served]:
        return {*self.served, *(one for case in self.cases.values() for mark in case.marks for one in mark.served)}

    def matched(self, cases: Sequence[Case], tools: str, *, filtered: bool = False) -> Baseline:
        """Keeps in `cases` those that are unchanged. The rest are `edited`, or `removed` if they no longer count."""
        same, edited = {}, set()
        for case in cases:
            if case.counts and (precedent := self.cases.get(case.id)):
                now, was = fingerprint(case, tools), precedent.fingerprint
                if now == was:
                    same[case.id] = precedent
                elif case.skipped_checks and now.asked == was.asked:
                    same[case.id] = replace(precedent, marks=[_unjudged(mark) for mark in precedent.marks])
                else:
                    edited.add(case.id)
        # A case that only the judge checks is skipped with the judge, and the report says so.
        kept = {case.id: case.counts or (case.skipped_checks and not case.all_checks) for case in cases}
        removed = {name: precedent for name, precedent in self.cases.items() if not kept.get(name, filtered)}
        return replace(self, cases=same, edited=frozenset(edited), removed=removed, served=list(self.all_served()))


def _unjudged(mark: Mark) -> Mark:
    faults = tuple(fault for fault in mark.faults if fault.check not in JUDGED)
    return replace(mark, outcome=outcome_of(faults), faults=faults)
