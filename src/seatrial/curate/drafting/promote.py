"""Turns a bad transcript, and the reason that it is bad, into a draft regression case."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from seatrial.curate import labels
from seatrial.curate.drafting import drafts
from seatrial.curate.drafting.drafts import Draft, Incident
from seatrial.curate.drafting.personal import scrubbed
from seatrial.curate.drafting.written import Written
from seatrial.errors import Refusal, suggestion
from seatrial.formats.traces.files import read_files
from seatrial.patterns.matcher import literal
from seatrial.results import CheckResult
from seatrial.runner import runs
from seatrial.runner.recorded import failure_of, placed
from seatrial.store.runs import Store
from seatrial.suite.model import Suite
from seatrial.transcript import Call, Transcript
from seatrial.values import as_text, decode, digest, encode, valid_text

# The keys of a stored trial's case that made the trial what it was.
_CIRCUMSTANCES = ("tags", "given", "tools", "model_faults", "judge", "timeout")
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|`([^`]+)`|(?<!\w)\'([^\']+)\'(?!\w)')
_WAS_WANTED = re.compile(r"(?:should|must)(?! not| never|n.t)|expected|instead of|did ?n.t|never|without|missing|omit")
_WAS_FORBIDDEN = re.compile(r"(?:should|must|may)(?: not| never|n.t)|without|not allowed|wrongly|instead of")
_WAS_REPEATED = re.compile(r"twice|again|double|duplicate|repeat|\btimes\b")


class Bad(Struct, frozen=True):
    """`case` is the one that it was a trial of, and `results` are what it got there."""

    transcript: Transcript
    origin: str
    case: str | None = None
    results: Sequence[CheckResult] = ()


def from_store(suite: Suite, run: str = runs.LATEST, case: str | None = None, trial: int | None = None) -> Bad:
    """Unless they are named: the only case that failed, and its first trial that did."""
    store = Store(create=False)
    result = runs.read(store, runs.find(store, run, suite.name))
    by_id = {each.id: each for each in result.cases}
    failed = [each.id for each in result.cases if each.failed] or list(by_id)
    if case is None and len(failed) > 1:
        raise Refusal(f"name the case of run {result.id} to promote. {suggestion('', failed)}")
    if (case := case or failed[0]) not in by_id:
        raise Refusal(f"run {result.id} has no case `{case}`. {suggestion(case, by_id)}")
    marks = sorted([*by_id[case].marks, *by_id[case].confirmation_marks], key=lambda mark: mark.outcome != "fail")
    index = marks[0].index if trial is None and marks else trial
    for stored in store.trials(result.id, [each.id for each in store.cases(result.id)].index(case)):
        if stored.index == index:
            origin = stored.transcript.origin or f"run {result.id}, case {case}, trial {index}"
            return Bad(stored.transcript, origin, case, stored.checks)
    raise Refusal(f"{case} has no trial {index or 0} in run {result.id}. `seatrial show` lists its trials")


def from_file(file: str, which: str | None = None, trial: int | None = None) -> Bad:
    """`which` is a case id, a line or a trace id. `trial` counts from 0 among the transcripts that it leaves."""
    place = re.compile(rf"(?:^|:| trace ){re.escape(which or '')}(?:$| trace )")
    fitting = (each for each in read_files([file]) if which in (None, each.case_id) or place.search(each.origin))
    found = list(islice(fitting, 2) if trial is None else islice(fitting, trial, trial + 1))
    if len(found) != 1:
        problem = "has several transcripts" if found else "has no such transcript"
        advice = "Name one's case id, line or trace id, as `seatrial show` gives it, or --trial"
        raise Refusal(f"{file} {problem}. {advice}")
    transcript = placed(found[0])
    return Bad(transcript, transcript.origin or file, found[0].case_id, failure_of(found[0]))


def promote(
    suite: Suite, bad: Bad, reason: str = "", *, id: str | None = None, expect: dict[str, Any] | None = None
) -> Draft:
    """Saves a draft. `expect` takes the place of the proposed checks, and a label's note may stand for `reason`."""
    label = labels.label_of(suite, bad.case, bad.transcript) if bad.case else None
    note = label.note if label else ""
    if not (reason := valid_text(reason.strip()) or note):
        raise Refusal('say what was wrong with it: --reason "..."')
    written, transcript = Written(suite), bad.transcript
    old = written.cases.get(bad.case or "", {}) if transcript.origin is None else {}
    case = {"id": id and valid_text(id), "bucket": "regression", "why": reason, **_asking(bad, old)}
    case |= {key: old[key] for key in _CIRCUMSTANCES if key in old}
    # A tool that acts on the state, or misbehaves on request, must go on doing so.
    kept = {name for name, tool in written.tools(old).items() if old and ("python" in tool or "replies" in tool)}
    calls = [call for call in transcript.observed_calls or () if call.name not in kept | old.get("tools", {}).keys()]
    names = dict.fromkeys(call.name for call in calls)
    case = written.with_tools(case, {name: _mock([call for call in calls if call.name == name]) for name in names})
    if expect := expect or _proposed(bad, reason, written, old):
        case["expect"] = expect
    if transcript.origin is None and not any(result.outcome == "fail" for result in bad.results) and "expect" in old:
        case["expect"] = old["expect"] | case.get("expect", {})
    case["meta"] = {"origin": bad.origin, **({"note": note} if note and note != reason else {})}
    failures = [result for result in bad.results if result.outcome == "fail" and result.check in ("agent", "tools")]
    secrets = drafts.secrets_of(suite)
    incident = decode(encode(secrets.redact_data(Incident(transcript, failures))))
    (case, incident), replaced = scrubbed([secrets.redact_data(case), incident])
    case["id"] = case["id"] or slug(case["why"]) or "regression"
    return drafts.add(suite, [Draft(case, "promoted", replaced, msgspec.convert(incident, Incident))])[0]


def slug(text: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", re.sub("['\u2019]", "", text.lower()))[:6])[:60]


def _asking(bad: Bad, old: dict[str, Any]) -> dict[str, Any]:
    turns = bad.transcript.turns
    if any(turn.input is None for turn in turns or [bad.transcript]):
        raise Refusal(f"{bad.origin}: the input was not captured, so it cannot be asked again. Capture message content")
    if "turns" in old and len(old["turns"]) >= len(turns):
        return {"turns": old["turns"][: len(turns) or 1]}  # With their checks, as far as it got.
    return {"turns": [{"input": turn.input} for turn in turns]} if turns else {"input": bad.transcript.input}


def _mock(calls: list[Call]) -> dict[str, Any]:
    """Answers as the tool did. A mended agent may call it otherwise, or not at all, so no error is a planned one
    unless the tool gave another answer to the same arguments.
    """
    answers = [{"returns": call.result} if call.error is None else {"raises": call.error or "failed"} for call in calls]
    usual = next((answer for answer in reversed(answers) if "returns" in answer), {"when": {}, **answers[-1]})
    whens: list[Any] = [literal(call.args)["$exact"] if isinstance(call.args, dict) else {} for call in calls]
    replies = []
    for at, (when, answer) in enumerate(zip(whens, answers, strict=True)):
        later = [answers[n] for n in range(at + 1, len(calls)) if whens[n] == when]
        if any(other != answer for other in later):
            replies.append({"when": when, "times": 1, **answer})
        elif not later and not answer.items() <= usual.items():
            replies.append({"when": when, **answer})
    return {"replies": [*replies, usual]} if replies or "when" in usual else usual


def _proposed(bad: Bad, reason: str, written: Written, old: dict[str, Any]) -> dict[str, Any]:
    """Each says that something must go otherwise than it did, so none can hold the bad output up as right."""
    transcript, said = bad.transcript, reason.lower()
    calls = transcript.observed_calls or ()
    made = Counter(call.name for call in calls)
    tools = dict.fromkeys([*made, *written.tools(old)] if transcript.observed_calls is not None else [])
    named = [name for name in tools if re.search(rf"(?<!\w){re.escape(name.lower())}(?:e?d|s|ing)?(?!\w)", said)]
    named.sort(key=lambda name: said.index(name.lower()))
    twins = Counter((call.name, digest(call.args)) for call in calls)
    repeated = [name for name in named if made[name] > 1] or [name for (name, _), n in twins.items() if n > 1]
    checks: dict[str, Any] = {}
    if repeated and _WAS_REPEATED.search(said):
        checks["call_counts"] = {name: {"$lte": 1} for name in repeated}
    elif len(named) == 2 and made[named[0]] and not made[named[1]] and "without" in said:
        checks["before"] = [[named[1], named[0]]]
    else:
        checks["never_calls"] = [name for name in named[:1] if made[name] and _WAS_FORBIDDEN.search(said)]
        checks["calls"] = [name for name in named if not made[name] and _WAS_WANTED.search(said)]
    start = 0
    for quoted in _QUOTED.finditer(reason) if transcript.output_observed else ():
        phrase, lead = quoted[quoted.lastindex or 0], reason[start : quoted.start()].lower()
        is_said, start = phrase.casefold() in as_text(transcript.output).casefold(), quoted.end()
        if phrase not in tools and (is_said or _WAS_WANTED.search(lead)):
            checks.setdefault("never_contains" if is_said else "contains", []).append(phrase)
    if written.has_judge and transcript.output_observed:
        checks["criteria"] = [f"The agent does not make this mistake: {reason}"]
    own = old.get("expect", {}) if any(result.outcome == "fail" for result in bad.results) else {}
    checks = {key: value for key, value in checks.items() if value} | own
    crashed = any(result.check == "agent" and result.outcome == "fail" for result in bad.results)
    return checks or ({"min_words": 1} if crashed or transcript.output == "" else {})
