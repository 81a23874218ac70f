"""`launch`, with each suite that has a `bundle` behind its gate."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from seatrial.errors import Refusal
from seatrial.results import Mark, Run, RunInfo
from seatrial.runner.experiment import Observer
from seatrial.runner.launch import Request, launch
from seatrial.runner.session import Stopped
from seatrial.suite.model import Suite

if TYPE_CHECKING:
    from seatrial.release.gate import Gate


def launch_gated(
    request: Request, stopped: Stopped, observer: Observer | None, *, changed: bool, rollback: bool
) -> Generator[tuple[Suite, Run]]:
    if changed and request.options.record:
        raise Refusal("--record needs a run, which --changed may skip. Give one of them")
    gates: dict[str, Gate] = {}

    def vet(suite: Suite) -> Run | None:
        if not (suite.bundle or changed or rollback):
            return None
        from seatrial.release.gate import Gate
        from seatrial.release.verification import require_bundle

        require_bundle(suite, "--changed" if changed else "--rollback")
        gate = gates[suite.name] = stack.enter_context(closing(Gate(suite, request)))
        return gate.stand_in(request.options) if changed and not request.resume else None

    def observe(info: RunInfo, planned: int, marks: Sequence[Mark]) -> None:
        if gate := gates.get(info.suite):
            gate.observe(info)
        if observer:
            observer(info, planned, marks)

    def concluded(suite: Suite, run: Run) -> tuple[Suite, Run]:
        gate = None if run.skipped else gates.get(suite.name)
        return suite, with_notes(run, *gate.conclude(run)) if gate else run

    with ExitStack() as stack:
        launched = stack.enter_context(closing(launch(replace(request, vet=vet), stopped, observe)))
        results = (concluded(*result) for result in launched)
        # Suites may share files, so none is rolled back while another is still to run.
        for suite, run in list(results) if rollback else results:
            rolls_back = rollback and run.verdict == "block"
            yield suite, with_notes(run, gates[suite.name].roll_back(run)) if rolls_back else run


def with_notes(run: Run, *notes: str) -> Run:
    return replace(run, decision=replace(run.decision, notes=(*run.decision.notes, *notes)))
