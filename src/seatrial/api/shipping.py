"""What has shipped, and going back to it."""

from seatrial.release import verification
from seatrial.release.rollback import Restoration, roll_back
from seatrial.release.rollback import undo as undo_rollback
from seatrial.release.verification import Verification
from seatrial.results import Options
from seatrial.suite.loader import SuiteSource, load


def verify(suite: SuiteSource) -> Verification:
    """Whether exactly this bundle, these cases and this rule have shipped in a full run. The result is true if so."""
    return verification.verify(load(suite, Options()))


def rollback(suite: SuiteSource, *, undo: bool = False) -> Restoration:
    """Restores the bundle that last shipped, or with `undo` what the last rollback replaced."""
    return (undo_rollback if undo else roll_back)(load(suite, Options()))
