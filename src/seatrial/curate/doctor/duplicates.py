"""Cases that ask much the same in the same situation."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

from seatrial.grading.phrases import fold
from seatrial.suite.health import Finding, Item
from seatrial.suite.model import Case
from seatrial.values import count, encode, texts

# Of the words that either of two inputs has, the share that both have.
_ALIKE = 0.75

# Cases made from a template share their rarest words too, so only the latest with each are compared.
_MOST_COMPARED = 8


def near_duplicates(cases: list[Case]) -> Iterator[Finding]:
    advice = "Merge them, or change one so that it tests something else. To run a case more often, raise `trials`"
    items = list(_repeats(cases))
    yield Finding("duplicate", f"Near-duplicates: {count(len(items), 'case')}", advice, items)


def _repeats(cases: list[Case]) -> Iterator[Item]:
    """Inputs that differ a little and are checked differently are a contrast, and no repeat."""
    asked = list(map(_words, cases))
    frequency = Counter(word for words in asked for word in set(words))
    same: dict[tuple[bytes, tuple[str, ...]], str] = {}
    earlier: dict[tuple[bytes, str], list[tuple[str, set[str]]]] = {}
    for case, words in zip(cases, asked, strict=True):
        situation = encode([case.given, case.tools, case.model_faults, case.stub])
        if (first := same.setdefault((situation, words), case.id)) != case.id:
            yield Item(case.id, f"it asks the same as {first}")
            continue
        own, context = set(words), situation + encode(case.all_checks)
        # Two sets that are alike must have one of their rarest words in common.
        rarest = sorted(own, key=lambda word: (frequency[word], word))[: len(own) - ceil(_ALIKE * len(own)) + 1]
        groups = [earlier.setdefault((context, word), []) for word in rarest if frequency[word] > 1]
        others = (other for group in groups for other in group[-_MOST_COMPARED:])
        if like := next((name for name, its in others if len(own & its) >= _ALIKE * len(own | its)), None):
            yield Item(case.id, f"it asks nearly the same as {like}, with the same checks")
        else:
            for group in groups:
                group.append((case.id, own))


def _words(case: Case) -> tuple[str, ...]:
    text = fold(" ".join(texts([case.input, [turn.input for turn in case.turns], case.user])))
    return tuple(word.strip(".,;:!?\"'") or word for word in text.split())
