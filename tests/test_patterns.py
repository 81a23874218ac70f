"""The pattern language and the pairing of calls."""

from itertools import pairwise, permutations

import pytest
from harness import INVALID, Project
from hypothesis import given
from hypothesis import strategies as st

from seatrial.patterns.matcher import literal, match
from seatrial.patterns.pairing import first_out_of_order, unpaired
from seatrial.patterns.syntax import read_pattern

MISSING = object()

# A pattern, the value of `v` in the output, and the reason for the mismatch if there is one.
ROWS = [
    ({"a": 1}, {"a": 1, "b": 2}, None),
    ({"a": {"b": [1, 2]}}, {"a": {"b": [1, 3]}}, "v.a.b[1] is 3, expected 2"),
    ({"a": 1}, {}, "v.a is missing, expected 1"),
    ({"a": 1}, [1], 'v is [1], expected an object: {"a": 1}'),
    ([1, 2], [2, 1], "v[0] is 2, expected 1"),
    ([1], [1, 1], "v is [1, 1], expected a list of 1 item"),
    ([], [], None),
    (2, 2.0, None),
    (True, 1, "v is 1, expected true"),
    (0, False, "v is false, expected 0"),
    (2, "2", 'v is "2", expected 2'),
    (2**53, 2**53 + 1, f"expected {2**53}"),
    (None, None, None),
    (None, MISSING, "v is missing, expected null"),
    ({"$$ref": 1}, {"$ref": 1}, None),
    ({"$exact": {"a": [{"b": 1}]}}, {"a": [{"b": 1.0}]}, None),
    ({"$exact": {"a": [{"b": 1}]}}, {"a": [{"b": 1, "c": 2}]}, "v.a[0].c is 2, expected no such key"),
    ({"$exact": {"$unordered": [{"b": 1}]}}, [{"b": 1, "c": 2}], "expected an item that matches"),
    ({"$one_of": ["a", {"$gt": 1}]}, "a", None),
    ({"$one_of": [1, 2]}, 3, "v is 3, expected one of [1, 2]"),
    ({"$not": 1}, 2, None),
    ({"$not": 1}, 1, "v is 1, expected anything but 1"),
    ({"$not": 1}, MISSING, "v is missing"),
    ({"$regex": r"c-\d+"}, "id c-17", None),
    ({"$regex": "^c"}, "id c-17", 'v is "id c-17", expected a match for the regex "^c"'),
    ({"$contains": "VAT"}, "19% VAT", None),
    ({"$contains": "VAT"}, "net", 'v is "net", expected text that contains "VAT"'),
    ({"$contains": "a"}, ["a"], "expected text for $contains"),
    ({"$gt": 1, "$lt": 3}, 2, None),
    ({"$gte": 2, "$lte": 2}, 2.0, None),
    ({"$gt": 2}, 2, "v is 2, expected more than 2"),
    ({"$gte": 2}, 1.9, "v is 1.9, expected at least 2"),
    ({"$gt": 1, "$lt": 2}, 2, "v is 2, expected less than 2"),
    ({"$lte": 2}, 2.1, "v is 2.1, expected at most 2"),
    ({"$near": [1, 0.1]}, 1.1, None),
    ({"$near": [1, 0.1]}, 0.89, "v is 0.89, expected within 0.1 of 1"),
    ({"$len": 2}, "ab", None),
    ({"$len": {"$gte": 1}}, [], "v is [], expected a length of at least 1, not 0"),
    ({"$unordered": [{"$gt": 0}, 1]}, [1, 2], None),
    ({"$unordered": [1, 1]}, [1, 2], "expected another item that matches 1"),
    ({"$unordered": [1]}, [1, 2], "expected 1 item, in any order"),
    ({"$includes": [3, 1]}, [1, 2, 3], None),
    ({"$includes": 4}, [1], "v is [1], expected an item that matches 4"),
    ({"$every": {"$gt": 0}}, [1, 2], None),
    ({"$every": {"$gt": 0}}, [1, 0], "v[1] is 0, expected more than 0"),
    ({"$every": 1}, [], "v is [], expected at least one item"),
    ({"$absent": True}, MISSING, None),
    ({"$absent": True}, None, "v is null, expected no such key"),
    ({"$not": {"$absent": True}}, None, None),
    ({"$gt": 100}, "500", 'v is "500", expected a number for $gt 100'),
    ({"$gt": 0}, True, "expected a number"),
    ({"$lt": 1}, float("nan"), "expected a number"),
    ({"$not": {"$gt": 100}}, "500", "expected a number"),
    ({"$not": {"$not": {"$gt": 100}}}, "500", "expected a number"),
    ({"$not": {"a": 1, "b": {"$gt": 100}}}, {"a": 2, "b": "500"}, 'v.b is "500"'),
    ({"$not": {"$one_of": [1, {"$gt": 100}]}}, "500", "expected a number"),
    ({"$not": {"$includes": {"$gt": 100}}}, [1, "500"], 'v[1] is "500"'),
    ({"$not": {"a": {"$gt": 100}}}, '{"a": 500}', "expected an object"),
    ({"$not": [{"$contains": "evil"}]}, "evil", "expected a list"),
    ({"$not": {"a": {"$gt": 100}}}, None, None),
    ({"$not": {"$len": 1}}, 7, "expected text, a list or an object"),
]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("patterns"))
    inputs = ["{}" if value is MISSING else repr({"v": value}) for _, value, _ in ROWS]
    cases = [{"id": i, "input": inputs[i], "expect": {"output": {"v": row[0]}}} for i, row in enumerate(ROWS)]
    project.suite(cases, "async def run(input):\n    return eval(input, {'nan': float('nan')})\n")
    return project.run()


@pytest.mark.parametrize("row", range(len(ROWS)), ids=[str(row[0]) for row in ROWS])
def test_pattern(result, row):
    reason = ROWS[row][2]
    assert result.trial(str(row))["outcome"] == ("fail" if reason else "pass"), result.reasons(str(row))
    assert (reason or "") in result.reasons(str(row))


@pytest.mark.parametrize(
    ("pattern", "advice"),
    [
        ({"$regx": "a"}, "Did you mean `$regex`?"),
        ({"$regex": "("}, "invalid regex"),
        ({"$gt": "5"}, "expected a number"),
        ({"$gt": 1, "id": 2}, "stands beside an operator"),
        ({"$near": [1, -1]}, "tolerance"),
        ({"$includes": []}, "checks nothing"),
        ({"$contains": ""}, "expected some text"),
        ({"$absent": False}, "takes only `true`"),
        ({"$len": "2"}, "expected a number"),
    ],
)
def test_a_malformed_pattern_is_refused(project, pattern, advice):
    project.suite([{"id": "a", "input": "x", "expect": {"output": {"v": [pattern]}}}])
    result = project.run()
    assert result.code == INVALID
    assert advice in " ".join(result.err.split())


def nested(leaves, keys, *more):
    def grow(inner):
        containers = st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=2)
        return st.one_of(containers, *(make(inner) for make in more))

    return st.recursive(leaves, grow, max_leaves=5)


def operator(name, operands):
    return operands.map(lambda operand: {name: operand})


SCALARS = st.sampled_from([0, 1, 1.0, 2, True, False, None, "1", "a"])
VALUES = nested(SCALARS, ["a", "b", "$gt", "$$x"])
PATTERNS = nested(
    SCALARS | st.sampled_from([{"$gt": 0}, {"$contains": "a"}, {"$len": 1}, {"$absent": True}]),
    ["a", "b"],
    lambda inner: st.one_of(operator(name, inner) for name in ("$not", "$exact", "$every")),
    lambda inner: st.one_of(
        operator(name, st.lists(inner, min_size=1, max_size=3)) for name in ("$one_of", "$includes", "$unordered")
    ),
)


def same(a, b):
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b, strict=True))
    return a == b and (type(a) is bool) == (type(b) is bool)


@given(VALUES, VALUES)
def test_a_literal_matches_just_its_own_value(a, b):
    assert match(read_pattern(literal(a)), a) is None
    assert (match(literal(a), b) is None) == same(a, b)


@given(PATTERNS, VALUES)
def test_laws_of_one_pattern(pattern, value):
    mismatch = match(read_pattern(pattern), value)
    wrong_type = bool(mismatch and mismatch.wrong_type)
    assert (match({"$not": pattern}, value) is None) == (bool(mismatch) and not wrong_type)
    for wrapped, holder in [
        ({"$not": {"$not": pattern}}, value),
        ({"$one_of": [pattern]}, value),
        ({"k": pattern}, {"k": value, "other": 1}),
        ([pattern], [value]),
        ({"$every": pattern}, [value, value]),
        ({"$unordered": [pattern]}, [value]),
    ]:
        found = match(wrapped, holder)
        assert (bool(found), bool(found and found.wrong_type)) == (bool(mismatch), wrong_type)
    assert not mismatch or ", expected " in mismatch.describe("it")


@given(PATTERNS, PATTERNS, VALUES, VALUES)
def test_the_order_of_keys_changes_nothing(p, q, a, b):
    value = {"a": a, "b": b}
    assert bool(match({"a": p, "b": q}, value)) == bool(match(p, a) or match(q, b))
    assert bool(match({"$not": {"a": p, "b": q}}, value)) == bool(match({"$not": {"b": q, "a": p}}, value))


@given(st.lists(st.sampled_from([1, 2, {"$gt": 0}, {"$lt": 2}]), max_size=4), st.lists(st.integers(0, 2), max_size=4))
def test_includes_and_unordered_agree_with_trying_every_order(patterns, items):
    fits = any(not any(map(match, patterns, order, strict=True)) for order in permutations(items, len(patterns)))
    assert (match({"$includes": patterns}, items) is None) == fits
    assert (match({"$unordered": patterns}, items) is None) == (fits and len(items) == len(patterns))


OPTIONS = st.lists(st.lists(st.integers(0, 5), unique=True, max_size=5), max_size=5)


def pairings(options):
    for chosen in permutations(range(6), len(options)):
        if all(candidate in fitting for candidate, fitting in zip(chosen, options, strict=True)):
            yield chosen


@given(OPTIONS)
def test_pairing_is_a_maximum_matching(options):
    most = max(
        sum(candidate in fitting for candidate, fitting in zip(chosen, options, strict=True))
        for chosen in permutations(range(6), len(options))
    )
    left = unpaired(options)
    assert len(left) == len(options) - most
    assert list(pairings([fitting for i, fitting in enumerate(options) if i not in left]))


@given(OPTIONS, st.lists(st.integers(1, 4), min_size=6, max_size=6))
def test_pairing_in_order_agrees_with_brute_force(options, steps):
    def in_order(wanted):
        return any(all(steps[a] <= steps[b] for a, b in pairwise(chosen)) for chosen in pairings(wanted))

    expected = next((i for i in range(len(options)) if not in_order(options[: i + 1])), None)
    assert first_out_of_order(options, steps) == expected
