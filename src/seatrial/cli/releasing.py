"""What `verify`, `rollback` and `run --watch` print."""

import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

from seatrial.cli import console
from seatrial.errors import Refusal
from seatrial.reports.lines import VERDICT_TONES, Span, line
from seatrial.results import Options, Run

if TYPE_CHECKING:
    from seatrial.release.rollback import Restoration
    from seatrial.release.verification import Verification


def show_verification(result: Verification, path: str) -> None:
    word = Span("VERIFIED" if result else "NOT VERIFIED", VERDICT_TONES[result.verdict])
    step = ["show", result.run] if result.run else ["run", path]
    console.show(
        [
            line(word, f"  {result.suite}: {result.reason}"),
            *(line("  ", Span("earlier BLOCK", "unsure"), f" in {block}") for block in result.earlier_blocks),
            *[line(f"Next: {shlex.join(['seatrial', *step])}")] * (not result),
        ]
    )


def show_restoration(done: Restoration, path: str) -> None:
    kinds = {"restored": done.restored, "removed": done.removed, "left alone, as `bundle` has changed:": done.left}
    if done.run is None:
        last = f"Undid the last rollback of {done.suite}."
    elif done.restored or done.removed:
        last = f"Rolled back to run {done.run}. To undo that: {shlex.join(['seatrial', 'rollback', '--undo', path])}"
    else:
        last = f"Nothing to roll back: the bundle's files are as they were in run {done.run}."
    console.show([*(line(f"  {kind} {name}") for kind, names in kinds.items() for name in names), line(last)])


def keep_running(
    suites: Sequence[str], options: Options, reports: Iterable[str], run: Callable[[Sequence[str]], list[Run]]
) -> NoReturn:
    """Runs the suites, and then each again when it changes, until Ctrl-C."""
    from seatrial.release.watch import Watch

    watch = Watch(suites, options, reports)
    while True:
        try:
            for result in run(suites):
                watch.saw(result)
        except Refusal as refusal:
            console.tell(str(refusal))
        for name in watch.echo():
            console.tell(f"{name} changes during every run, so that starts no other. Leave it out of `bundle`.")
        console.tell("Watching for changes. Ctrl-C stops.")
        suites = watch.wait()
