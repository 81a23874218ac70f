"""Joins what the agent said it did with what its tools saw, and says how far calls count as observed."""

from collections.abc import Sequence

from msgspec.structs import replace

from seatrial.results import CheckResult
from seatrial.suite.model import Behaviour, Case, tools_named
from seatrial.transcript import Call, Transcript
from seatrial.world.decorator import DECORATED
from seatrial.world.scene import Scene


def with_what_was_seen(transcript: Transcript, scene: Scene, earlier_calls: int, takes_trial: bool) -> Transcript:
    # A framework knows the order and the sub-agents, and the tools know best what happened, so they come last.
    if told := transcript.observed_calls is not None:
        transcript = merged(transcript, scene.nested_calls) if scene.nested_calls else transcript
    if scene.has("toolbox"):
        recorded = [call.moved(-earlier_calls) for call in scene.toolbox.calls[earlier_calls:]]
        transcript = _with_recorded(transcript, recorded, scene, takes_trial)
    if scene.nested_calls and not told and transcript.observed_calls is not None:
        transcript = merged(transcript, scene.nested_calls)
    return replace(transcript, usage=sum(scene.nested_usage, transcript.usage)) if scene.nested_usage else transcript


def in_hindsight(turn: Transcript, scene: Scene) -> Transcript:
    """An earlier turn with no call, once a later one has shown that its calls would have been seen."""
    return _with_recorded(turn, [], scene, False) if turn.observed_calls is None and scene.has("toolbox") else turn


def _with_recorded(transcript: Transcript, recorded: list[Call], scene: Scene, takes_trial: bool) -> Transcript:
    toolbox = scene.toolbox
    if transcript.observed_calls is not None or toolbox.reached or (takes_trial and toolbox.tools):
        return merged(transcript, recorded)
    # A tool in another process shows that it is decorated only by being called.
    if watched := DECORATED.keys() | {call.name for call in toolbox.calls}:
        unwatched = tuple(sorted(toolbox.tools.keys() - watched))
        return merged(replace(transcript, watched=tuple(sorted(watched)), unwatched=unwatched), recorded)
    return transcript


def merged(transcript: Transcript, recorded: Sequence[Call]) -> Transcript:
    """Each call counts once. The messages know the batches, and the tools know what really happened."""
    told = list(transcript.observed_calls or ())
    twins = _twins(told, recorded)
    has_batches = len({call.step for call in told}) < len(told)
    if not transcript.messages and not has_batches and len(twins) == len(told):
        named = (
            replace(call, agent=call.agent or told[twins[i]].agent) if i in twins else call
            for i, call in enumerate(recorded)
        )
        return replace(transcript, observed_calls=tuple(named))
    untold: list[tuple[int, Call]] = []
    after = 0
    for number, call in enumerate(recorded):
        if number not in twins:
            untold.append((after, call))
            continue
        twin = told[twins[number]]
        returned_at = None if call.returned_at is None else twin.returned_at or twin.step
        told[twins[number]] = replace(
            call, step=twin.step, returned_at=returned_at, id=twin.id, agent=twin.agent or call.agent,
            error=call.error or twin.error,
        )  # fmt: skip
        after = max(after, twin.step)

    def moved(step: int) -> int:
        return step + sum(place < step for place, _ in untold)

    calls = [replace(c, step=moved(c.step), returned_at=c.returned_at and moved(c.returned_at)) for c in told]
    for number, (place, call) in enumerate(untold, 1):
        overlap = None if call.returned_at is None else place + number + call.returned_at - call.step
        calls.append(replace(call, step=place + number, returned_at=overlap))
    messages = (replace(message, step=message.step and moved(message.step)) for message in transcript.messages)
    return replace(
        transcript, observed_calls=tuple(sorted(calls, key=lambda call: call.step)), messages=tuple(messages)
    )


def _twins(told: Sequence[Call], recorded: Sequence[Call]) -> dict[int, int]:
    """For each recorded call, the told one that it is. A framework may have filled in defaults on the way."""
    twins: dict[int, int] = {}
    free = dict(enumerate(told))
    for alike in (lambda said, seen: said == seen, _same_but_for_defaults):
        for number, call in enumerate(recorded):
            fitting = (i for i, twin in free.items() if twin.name == call.name and alike(twin.args, call.args))
            if number not in twins and (found := next(fitting, None)) is not None:
                twins[number] = found
                del free[found]
    return twins


def _same_but_for_defaults(said: object, seen: object) -> bool:
    if isinstance(said, dict) and isinstance(seen, dict):
        return all(_same_but_for_defaults(said[key], seen[key]) for key in said.keys() & seen.keys())
    if isinstance(said, list) and isinstance(seen, list):
        return len(said) == len(seen) and all(map(_same_but_for_defaults, said, seen, strict=True))
    return said == seen or str(said) == str(seen)


def unfired_faults(scene: Scene) -> list[CheckResult]:
    """A planned error that never came means that the case did not test what it was written to test."""
    case = scene.case
    return [
        CheckResult("tools", "error", f"the planned error of {name} never fired, so the case tested nothing of it")
        for name in scene.toolbox.tools
        if any(_is_planned(reply, name in case.tools) for reply in scene.toolbox.unused(name))
        and not _forbids(case, name)
    ]


def unreached_mocks(transcript: Transcript, scene: Scene) -> list[CheckResult]:
    """A call that came back with an answer of its own ran the real tool, so the case was not the one written."""
    toolbox = scene.toolbox
    if toolbox.reached:
        return []
    connected = DECORATED.keys() | {call.name for call in toolbox.calls}
    passed_by = dict.fromkeys(
        call.name
        for call in transcript.observed_calls or ()
        if call.result is not None and call.name in toolbox.tools and call.name not in connected
        if not any(reply.live or reply.returns == call.result for reply in toolbox.tools[call.name].replies)
    )
    mend = "Put `@seatrial.tool` on it, or list it with `live: true`"
    return [
        CheckResult("tools", "error", f"the agent ran its own {name}, and never reached the suite's. {mend}")
        for name in passed_by
    ]


def misspelt_tools(case: Case, offered: set[str]) -> list[CheckResult]:
    """With no `tools` declared, those that the model was offered are what shows that a name is a slip."""
    from difflib import get_close_matches

    named = {name for key, value in case.all_checks for name in tools_named(key, value)}
    found = []
    for name in sorted(named - offered):
        others = sorted(offered - named)
        within = [other for other in others if name.startswith(f"{other}_") or other.endswith(f"_{name}")]
        for other in (within or get_close_matches(name, others, cutoff=0.85))[:1]:
            problem = f"a check names `{name}`, and the model has no such tool. Did you mean `{other}`?"
            found.append(CheckResult("tools", "error", f"{problem} If not, declare the suite's `tools`"))
    return found


def _is_planned(reply: Behaviour, for_this_case: bool) -> bool:
    """Otherwise the error is only how the tool treats a bad call, which a good agent never makes."""
    return reply.raises is not None and (reply.times is not None or (for_this_case and reply.when is None))


def _forbids(case: Case, name: str) -> bool:
    return any(
        [name, None] in value if key == "never_calls" else all(name != listed for listed, _ in value)
        for key, value in case.checks
        if key in ("never_calls", "only_calls")
    )
