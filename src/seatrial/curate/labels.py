"""People's verdicts on trials. They are kept with their transcripts in a file beside the suite, for git."""

import datetime
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from seatrial.errors import Refusal
from seatrial.host import versioned
from seatrial.host.secrets import Secrets
from seatrial.host.tables import read_text
from seatrial.judging.calibration import A_PERSON
from seatrial.judging.prompt import record_of
from seatrial.judging.questions import FALSE_TRUE, Question, questions_of
from seatrial.results import JUDGED, NOT_JUDGED, STAGES, CheckResult, Counts, Mark, Options, TrialResult
from seatrial.runner import runs
from seatrial.runner.plan import Plan
from seatrial.store import database
from seatrial.store.runs import Store
from seatrial.suite.loader import SuiteSource, default_suites, load
from seatrial.suite.model import Case, Suite
from seatrial.suite.selection import refuse_idle_filters, select
from seatrial.transcript import Transcript
from seatrial.values import digest, encode, valid_text

FORMAT = 1

# What is asked about a case that no judge checks.
_OVERALL = Question("", "overall", "The agent did well", FALSE_TRUE, [])
_MEND = "Mend that line, or delete it"


class Label(Struct, frozen=True, kw_only=True):
    """One line of the file. `answers` has a level for each question, by its `wording`."""

    case: str
    answers: dict[str, Annotated[int, Meta(ge=0)]]
    note: str = ""
    by: str
    date: datetime.date
    run: str
    trial: int
    format: int
    transcript: Transcript


class Offer(Struct, frozen=True):
    """A trial to label. `judged` is what the judge made of it, which must stay hidden until it is labelled.

    `questions` are those that `earlier`, its label from before the case was edited, does not answer.
    """

    case: Case
    run: str
    trial: int
    transcript: Transcript
    questions: list[Question]
    judged: Sequence[CheckResult] = ()
    earlier: Label | None = None


def open_suite(source: SuiteSource | None) -> Suite:
    """The named suite, or the only one in `evals/`."""
    found = [source] if source else default_suites()
    if len(found) > 1:
        raise Refusal(f"evals/ has {len(found)} suites. Name one, such as {found[0]}")
    return load(found[0], Options(trials=1000))  # Enough trials for any `pass^K`.


def path_of(suite: Suite) -> Path:
    return suite.beside("labels.jsonl")


def wording(question: Question) -> str:
    """A rubric's levels may be described anew, which is how a judge is tuned, and its labels still hold."""
    if question.rubric is None:
        return question.text
    return f"{question.name} (0-{len(question.levels) - 1})" + (f" in turn {question.turn}" if question.turn else "")


def identity(case: str, transcript: Transcript) -> str:
    """Trials that a judge could not tell apart are one label, however often they were run."""
    return digest([case, list(record_of(transcript))])


def read(suite: Suite) -> dict[str, Label]:
    """By `identity`. Of two labels on one trial, the later in the file counts."""
    path = path_of(suite)
    lines = enumerate(read_text(path).split("\n") if path.exists() else (), 1)
    labels = (versioned.parse(text, Label, FORMAT, f"{path}:{number}", _MEND) for number, text in lines if text.strip())
    return {identity(label.case, label.transcript): label for label in labels}


def label_of(suite: Suite, case: str, transcript: Transcript) -> Label | None:
    """The label on a stored trial, if it has one."""
    return read(suite).get(identity(case, transcript))


def levels_in(label: Label, questions: Sequence[Question], secrets: Secrets) -> list[int | None]:
    """The label's answer to each of today's questions, or None where it has none."""
    levels = [label.answers.get(secrets.redact(wording(question))) for question in questions]
    return [
        level if level is not None and level < len(question.levels) else None
        for question, level in zip(questions, levels, strict=True)
    ]


class Review:
    """One sitting at a suite's labels. It needs no judge, and no key."""

    def __init__(self, suite: Suite, by: str = A_PERSON) -> None:
        if not by.strip():
            raise Refusal("--by is empty. Name who gives these labels")
        self._suite, self._by = suite, valid_text(by.strip())
        self._secrets = Plan.of("", suite, suite.cases, Options(no_judge=True), None, calls_agent=False).secrets
        self.labels = read(suite)

    def offers(
        self, limit: int, *, run: str | None = None, cases: Sequence[str] = (), again: bool = False
    ) -> list[Offer]:
        """Up to `limit` trials, from `run` or else the latest runs first. With `again`, those that have a label.

        Passes and failures are taken in equal numbers, and shuffled so that their order gives nothing away.
        """
        refuse_idle_filters([self._suite], filters := Options(cases=tuple(cases)))
        chosen = select(self._suite.cases, filters)
        chosen = chosen if cases else [case for case in chosen if case.judges] or chosen
        by_id, seen = {case.id: case for case in chosen}, set(self.labels)
        offers = self._labelled(by_id, run, again)
        if not again and (database.exists() or not self.labels):
            kinds = [self._stored(by_id, run, kind, seen) for kind in ("pass", "fail", "error")]
            offers = chain(offers, filter(None, chain.from_iterable(zip_longest(*kinds))))
        found = list(islice(offers, limit))
        random.shuffle(found)
        return found

    def add(self, offer: Offer, levels: Sequence[int], note: str = "") -> Label:
        """Saves a label at once. `levels` answer `offer.questions`."""
        earlier = offer.earlier
        answers, by = dict(earlier.answers) if earlier else {}, [self._secrets.redact(self._by)]
        asked = {wording(question) for question in offer.questions}
        standing = {self._secrets.redact(wording(q)) for q in questions_of(offer.case) if wording(q) not in asked}
        if earlier and not standing.isdisjoint(answers):  # Some of its answers still count.
            by = [*earlier.by.split(", "), *by]
        for question, level in zip(offer.questions, levels, strict=True):
            if level not in range(len(question.levels)):
                raise Refusal(f"{question.name} has the levels 0 to {len(question.levels) - 1}, and not {level}")
            answers[self._secrets.redact(wording(question))] = level
        label = Label(
            case=offer.case.id,
            answers=answers,
            note=self._secrets.redact(valid_text(note.strip())) or (earlier.note if earlier else ""),
            by=", ".join(dict.fromkeys(by)),
            date=datetime.date.today(),
            run=offer.run,
            trial=offer.trial,
            format=FORMAT,
            transcript=self._secrets.redact_data(offer.transcript),
        )
        _append(path_of(self._suite), encode(label))
        self.labels[identity(label.case, label.transcript)] = label
        return label

    def feedback(self, case: Case, run: str, trial: TrialResult, *, did_well: bool, note: str) -> Label:
        """From someone who has seen how the trial was graded, so it answers none of the judge's questions."""
        transcript = self._secrets.redact_data(trial.transcript)
        earlier = self.labels.get(identity(case.id, transcript))
        return self.add(Offer(case, run, trial.index, transcript, [_OVERALL], earlier=earlier), [int(did_well)], note)

    def _labelled(self, cases: Mapping[str, Case], run: str | None, again: bool) -> Iterator[Offer]:
        """The latest first, since a slip is soonest noticed."""
        for label in reversed(self.labels.values()):
            if (case := cases.get(label.case)) and label.run.startswith(run or ""):
                questions = questions_of(case) or [_OVERALL]
                levels = levels_in(label, questions, self._secrets)
                if asked := [question for question, n in zip(questions, levels, strict=True) if again or n is None]:
                    yield Offer(case, label.run, label.trial, label.transcript, asked, earlier=label)

    def _stored(self, cases: Mapping[str, Case], name: str | None, kind: str, seen: set[str]) -> Iterator[Offer]:
        store, suite = Store(create=False), self._suite.name
        named = runs.find(store, name or runs.LATEST, suite)
        if named.info.suite != suite:
            raise Refusal(f"run {named.info.id} is of {named.info.suite}, not {suite}. `seatrial runs` lists the runs")
        is_counted = all(case.counts or case.skip for case in cases.values())
        for record in [named] if name else (old for old in store.history(suite) if old.info.mode == "real"):
            if is_counted and record.decision and not _has(record.decision.overall.counts, kind):
                continue  # Or a suite that never errs would have every run read, in search of an error.
            run, ids = record.info.id, [case.id for case in store.cases(record.info.id)]
            wanted = [
                (position, cases[ids[position]], indexes)
                for position, marks in enumerate(store.marks(run, len(ids)))
                if ids[position] in cases and (indexes := {mark.index for mark in marks if _kind(mark) == kind})
            ]
            random.shuffle(wanted)
            for most in (1, None):  # Each case gives one trial before any gives a second.
                for position, case, indexes in wanted:
                    yield from islice(self._unseen(store, run, position, case, indexes, seen), most)

    def _unseen(
        self, store: Store, run: str, position: int, case: Case, indexes: set[int], seen: set[str]
    ) -> Iterator[Offer]:
        for trial in [trial for trial in store.trials(run, position) if trial.index in indexes]:
            transcript = self._secrets.redact_data(trial.transcript)
            if (key := identity(case.id, transcript)) not in seen:
                seen.add(key)
                judged = [check for check in trial.checks if _is_verdict(check)]
                yield Offer(case, run, trial.index, transcript, questions_of(case) or [_OVERALL], judged)


def _is_verdict(check: CheckResult) -> bool:
    return check.check in JUDGED and not check.reason.endswith(NOT_JUDGED)


def _has(counts: Counts, kind: str) -> bool:
    return {"pass": counts.passed, "fail": counts.failed, "error": counts.errors}[kind] > 0


def _kind(mark: Mark) -> str | None:
    """None for a trial that never came to a reply, which no judge is shown."""
    return None if any(fault.check in STAGES for fault in mark.faults) else mark.outcome


def _append(path: Path, line: bytes) -> None:
    try:
        with path.open("ab+") as file:
            file.seek(max(file.tell() - 1, 0))
            is_open_ended = file.read(1) not in (b"", b"\n")  # As an editor may leave it.
            file.write(b"\n" * is_open_ended + line + b"\n")
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
