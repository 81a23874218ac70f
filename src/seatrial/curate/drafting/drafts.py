"""Proposed cases. They wait in a file beside the suite, which no run reads, until a person accepts each."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from seatrial.curate.drafting.listing import Listing, rewrite
from seatrial.curate.drafting.personal import Replacement
from seatrial.curate.drafting.yaml_text import block
from seatrial.errors import Refusal, suggestion
from seatrial.host.locks import locked
from seatrial.host.secrets import Secrets
from seatrial.results import CheckResult, Options
from seatrial.runner.plan import Plan
from seatrial.runner.recorded import grade_one
from seatrial.suite.documents import Document, display
from seatrial.suite.loader import load
from seatrial.suite.model import Case, Suite
from seatrial.transcript import Transcript
from seatrial.values import as_text, decode, encode, valid_text

FORMAT = 1

_HEADER = f"# Proposed cases, which no run reads. Edit a `case` freely, then run `seatrial accept`.\nformat: {FORMAT}\n"


class Incident(Struct, frozen=True, omit_defaults=True):
    """The bad transcript, with the `failures` that are no check's, such as a crash."""

    transcript: Transcript
    failures: list[CheckResult] = []


class Draft(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """`case` is as it would be written in the suite. A promoted draft has the `incident` that it must catch."""

    case: dict[str, Any]
    source: str
    replaced: list[Replacement] = []
    incident: Incident | None = None

    @property
    def id(self) -> str:
        return as_text(self.case.get("id", ""))

    @property
    def yaml(self) -> str:
        return block(self.case)


class Finding(Struct, frozen=True):
    """`obstacle` is why a draft cannot be accepted, if it cannot. `results` are on its bad transcript."""

    obstacle: str | None = None
    results: list[CheckResult] = []


def path_of(suite: Suite) -> Path:
    return suite.beside("drafts.yaml")


def secrets_of(suite: Suite) -> Secrets:
    return Plan.of("", suite, suite.cases, Options(no_judge=True), None, calls_agent=False).secrets


def read(suite: Suite) -> list[Draft]:
    if not path_of(suite).exists():
        return []
    document = Document.open(path_of(suite))
    value = document.parse()
    if value is None:
        return []
    has_format = isinstance(value, dict) and type(value.get("format")) is int
    if not (has_format and isinstance(value.get("drafts", 0), list | None)):
        raise Refusal(f"{document.name} must have a `format` and a list of `drafts`. Mend it, or delete it")
    if value["format"] > FORMAT:
        raise Refusal(f"{document.name} has format {value['format']}, and this seatrial reads up to {FORMAT}. Upgrade")
    found: dict[str, Draft] = {}
    for index, item in enumerate(value["drafts"] or []):
        try:
            draft = replace(msgspec.json.decode(encode(item), type=Draft), case=item["case"])  # Its numbers as typed.
        except msgspec.ValidationError as error:
            raise Refusal(f"{document.place(['drafts', index])}: {error}. Mend that draft, or delete it") from None
        if found.setdefault(draft.id, draft) is not draft:
            raise Refusal(f"{document.place(['drafts', index])}: two drafts have the id `{draft.id}`. Rename one")
    return list(found.values())


def find(suite: Suite, name: str) -> Draft:
    by_id = {draft.id: draft for draft in read(suite)}
    if name not in by_id:
        raise Refusal(f"{suite.name} has no draft `{name}`. {suggestion(name, by_id)}")
    return by_id[name]


def add(suite: Suite, new: Iterable[Draft]) -> list[Draft]:
    """Saves them, each under an id that no case or draft has yet."""
    added, path = [], path_of(suite)
    with locked(suite.folder):
        waiting = read(suite)
        taken = {each.id for each in suite.cases} | {each.id for each in waiting}
        text = path.read_bytes().decode() if waiting else None
        for draft in new:
            names = (draft.id if number == 1 else f"{draft.id}-{number}" for number in range(1, len(taken) + 2))
            taken.add(name := next(name for name in names if name not in taken))
            added.append(draft := replace(draft, case=draft.case | {"id": name}))
            item = _written(draft)
            text = Listing(path, "drafts", text).with_added(item) if text else _HEADER + block({"drafts": [item]})
        if added and text:
            rewrite(path, text)
    return added


def parse_yaml(text: str, name: str) -> dict[str, Any]:
    value = Document(name, Path(), valid_text(text)).parse()
    if not isinstance(value, dict):
        raise Refusal(f"{name}: expected keys and values, such as `never_calls: [refund]`")
    return value


def edit(suite: Suite, name: str, text: str) -> Draft:
    """Replaces a draft's case by this YAML. It need not be a valid case yet."""
    case = secrets_of(suite).redact_data(parse_yaml(text, f"draft {name}"))
    with locked(suite.folder):
        draft = replace(find(suite, name), case={"id": name} | case)
        if draft.id != name and any(other.id == draft.id for other in read(suite)):
            raise Refusal(f"another draft has the id `{draft.id}`. Choose a new one")
        _put(suite, name, draft)
    return draft


def discard(suite: Suite, name: str) -> None:
    with locked(suite.folder):
        _put(suite, find(suite, name).id)


def check(suite: Suite, draft: Draft) -> Finding:
    """Whether the suite would load with this case, and whether the case catches its incident."""
    try:
        enlarged, case = with_case(suite, draft.case)
        if not draft.incident:
            return Finding()
        results = grade_one(enlarged, case, draft.incident.transcript, draft.incident.failures)
    except Refusal as refusal:
        return Finding(str(refusal))
    if any(result.outcome == "fail" for result in results):
        return Finding(None, results)
    errs = any(result.outcome == "error" for result in results)
    found = "no check fails on the bad transcript, and an error proves nothing" if errs else None
    return Finding(f"{found or 'its checks pass on the bad transcript'}. Add a check that fails on it", results)


def accept(suite: Suite, draft: Draft, finding: Finding | None = None) -> Finding:
    """Moves the draft, as it was shown, to the end of the suite's `cases`. `finding` is its `check`, if just made."""
    finding = finding or check(suite, draft)
    if finding.obstacle:
        raise Refusal(f"draft {draft.id} is not accepted: {finding.obstacle}. It is in {display(path_of(suite))}")
    with locked(suite.folder):
        if find(suite, draft.id) != draft:
            raise Refusal(f"draft {draft.id} has been edited since it was shown. Accept it again")
        text = Listing(_file_of(suite), "cases").with_added(draft.case)
        _loaded(suite, text)
        rewrite(_file_of(suite), text)
        _put(suite, draft.id)
    return finding


def with_case(suite: Suite, written: dict[str, Any]) -> tuple[Suite, Case]:
    """The suite as it would load with one more case, and that case."""
    enlarged = _loaded(suite, Listing(_file_of(suite), "cases").with_added(written))
    return enlarged, enlarged.cases[-1]


def _loaded(suite: Suite, text: str) -> Suite:
    """From a hidden file beside the suite, since its paths are relative to that. No run takes it for a suite."""
    path = _file_of(suite)
    suffix = ".json" if path.suffix.lower() == ".json" else ".drafts.yaml"
    try:
        with tempfile.NamedTemporaryFile(dir=suite.folder, prefix=".", suffix=suffix) as probe:
            probe.write(text.encode())
            probe.flush()
            return replace(load(probe.name, Options(trials=1000)), name=suite.name, path=path)
    except OSError as error:
        raise Refusal(f"cannot write in {display(suite.folder)}: {error.strerror}") from None
    except Refusal as refusal:
        shown = display(Path(probe.name))
        unplaced = re.sub(rf"^{re.escape(shown)}(:\d+)?: ", "", str(refusal))
        raise Refusal(unplaced.replace(shown, display(path))) from None


def _file_of(suite: Suite) -> Path:
    if suite.path is None:
        raise Refusal("drafts are for a suite in a file. Name one")
    return suite.path


def _put(suite: Suite, name: str, *new: Draft) -> None:
    path, ids = path_of(suite), [draft.id for draft in read(suite)]
    if ids == [name] and not new:
        path.unlink()
    else:
        rewrite(path, Listing(path, "drafts").with_replaced(ids.index(name), *map(_written, new)))


def _written(draft: Draft) -> dict[str, Any]:
    return dict(decode(encode(draft)), case=draft.case)
