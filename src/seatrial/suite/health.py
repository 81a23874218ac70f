"""What `doctor` found out about a suite."""

from typing import Literal

from msgspec import Struct

# The conventional buckets, and the share of a suite that each usually has.
USUAL_MIX = {"common": 0.6, "edge": 0.2, "adversarial": 0.15, "regression": 0.05}

Kind = Literal["idle", "missed_fault", "duplicate", "flipping", "tool", "tag", "buckets", "calibration"]


class Item(Struct, frozen=True):
    """A case, or the tool, tag, bucket or judge that a finding is about."""

    name: str
    detail: str


class Finding(Struct, frozen=True):
    kind: Kind
    message: str
    advice: str
    items: list[Item]


class Catch(Struct):
    """Faults of one kind. An `untested` one got past the checks that can run, but a judge or the like might tell."""

    caught: int = 0
    missed: int = 0
    untested: int = 0

    @property
    def planted(self) -> int:
        return self.caught + self.missed + self.untested


class Bucket(Struct, frozen=True):
    cases: int
    share: float
    usual: float | None


class Health(Struct, frozen=True, kw_only=True):
    """`cases` are those that are not skipped. `with_trials` of them had a stored trial to plant `faults` in."""

    suite: str
    cases: int
    with_trials: int
    faults: dict[str, Catch]
    buckets: dict[str, Bucket]
    findings: list[Finding]

    @property
    def share_caught(self) -> float | None:
        planted = sum(catch.planted for catch in self.faults.values())
        return sum(catch.caught for catch in self.faults.values()) / planted if planted else None
