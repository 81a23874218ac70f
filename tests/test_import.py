"""`seatrial import`: what it writes loads, grades as the original did, and is skipped where it would not."""

import json
from pathlib import Path

import pytest
from harness import INVALID

from seatrial.curate.importers import convert, saving
from seatrial.errors import Refusal
from seatrial.results import Options
from seatrial.suite.loader import load


def loaded(here, *files):
    imported = convert([Path(file) for file in files])
    saving.save(imported, Path("out.yaml"), [], replace=True)
    here.suite(["out.yaml"], judge="openai:any")
    return {case.id: case for case in load("suite.json", Options()).cases}, imported


# Each assertion, with an output that promptfoo passes and one that it fails.
ASSERTIONS = [
    ([("contains", "Paris")], "in Paris", "in paris"),
    ([("icontains", "Paris")], "in paris", "Rome"),
    ([("not-contains", "Error")], "no error", "an Error"),
    ([("not-icontains", "8")], "total 47", "total 48"),
    ([("not-icontains", "sorry")], "fine", "SORRY"),
    ([("equals", 1.5)], "1.5", "1.5\n"),
    ([("equals", "1e3")], "1e3", "1000"),
    ([("equals", {"$a": 1})], '{"$a": 1}', '{"$a": 1, "b": 2}'),
    ([("not-equals", "no")], "no!", "no"),
    ([("starts-with", "A.")], "A. b", "b A."),
    ([("regex", r"^\d+$")], "12", "12\n"),
    ([("regex", r"^(?<n>\d)[$]")], "1$", "\u0661$"),
    ([("contains-any", ["a.", "b"])], "b", "aB"),
    ([("icontains-any", "x, y")], "Y", "z"),
    ([("contains-all", ["a", "b"])], "b\na", "a B"),
    ([("not-contains-all", ["a", "b"])], "a", "b a"),
    ([("not-contains-any", ["a", "b"])], "c", "b"),
    ([("contains", "a"), ("regex", "b|c"), ("not-regex", "^d"), ("starts-with", "c")], "cda", "ba"),
    ([("is-json", None)], "[1]", "plain words"),
    ([("is-json", {"required": ["a"]})], '{"a": 1}', "{}"),
    ([("word-count", {"min": 2, "max": 3})], "a b", "a"),
    ([("not-icontains", "{{ said }}!")], "b", None),
]


def test_promptfoo_assertions_grade_as_they_did(project):
    tests = [
        {
            "description": f"{outcome}-{number}",
            "vars": {"said": output},
            "assert": [{"type": kind, "value": value} for kind, value in assertions],
        }
        for number, (assertions, *outputs) in enumerate(ASSERTIONS)
        for outcome, output in zip(("pass", "fail"), outputs, strict=True)
        if output
    ]
    project.write("promptfooconfig.json", {"prompts": ["{{said}}"], "tests": tests})
    assert "0 skipped" in project.seatrial("import", "promptfooconfig.json").out
    project.suite(["evals/cases/promptfooconfig.yaml"])
    assert project.run().outcomes() == {test["description"]: [test["description"][:4]] for test in tests}


@pytest.mark.parametrize(
    ("test", "told"),
    [
        ("assert: [{type: python, value: 'file://boom.py'}]", "`python`"),
        ("assert: [{type: similar, value: x}]", '`similar` "x": no check does the same'),
        ("assert: [{type: contains, value: 'file://boom.py'}]", "code is not run"),
        ("assert: [{type: not-contains, value: '{{ q | upper }}'}]", "only a plain"),
        ("assert: [{type: not-contains, value: '{{ other }}'}]", "names no text"),
        ("assert: [{type: contains, value: x, transform: output.trim()}]", "`transform`"),
        ("assert: [{type: regex, value: '('}]", "invalid regex"),
        ("assert: [{type: contains}]", "not a phrase"),
        ("assert: [{$ref: '#/nothing'}]", "names nothing"),
        ("assert: [{type: assert-set, threshold: 0.5, assert: []}]", "`threshold`"),
        ("options: {transform: x}", "`options.transform`"),
        ("asserts: []", "`asserts`"),
    ],
)
def test_a_case_that_loses_anything_is_skipped(here, test, told):
    here.write("boom.py", "open('ran', 'w')")
    here.write(
        "p.yaml", f"defaultTest: {{assert: [{{type: icontains, value: a}}]}}\ntests:\n- vars: {{q: hi}}\n  {test}"
    )
    cases, _ = loaded(here, "p.yaml")
    assert told in cases["hi"].skip
    assert not Path("ran").exists()


def test_promptfoo_files_scenarios_and_lists_of_values(here):
    here.write("t.csv", "\ufeffOur tests;;\nq;__Expected;__expected2\n00420;icontains: a;latency(1500)\n;;\n".encode())
    here.write("long.txt", "from a file\n")
    here.write(
        "p.yaml",
        """
        tests: [file://t.csv, file://gone.yaml, https://example.com/t.csv, file://make.py:tests]
        scenarios:
        - config: [{vars: {q: [one, file://long.txt]}}]
          tests: [{assert: [{type: llm-rubric, value: "Answers {{q}}"}]}]
        """,
    )
    cases, imported = loaded(here, "p.yaml")
    assert [(case.input, case.checks, case.skip) for case in cases.values()] == [
        ("00420", [("contains", ["a"]), ("max_seconds", 1.5)], None),
        ("one", [("criteria", ["Answers one"])], None),
        ("from a file", [("criteria", ["Answers from a file"])], None),
    ]
    assert [left.split(": ")[1][:12] for left in imported.left] == ["there is no ", "nothing is f", "code is not "]


def test_adk_trajectories_stay_exact(project):
    call = {"name": "roll", "args": {"maxSides": 6}}
    made = {"same": [call], "extra": [call, call], "wider": [{"name": "roll", "args": {"maxSides": 6, "n": 1}}]}
    events = {"invocationEvents": [{"content": {"parts": [{"functionCall": call}]}}]}
    cases = [
        {
            "evalId": name,
            "conversation": [{"userContent": {"parts": [{"text": json.dumps(calls)}]}, "intermediateData": events}],
        }
        for name, calls in made.items()
    ]
    project.write("a.evalset.json", {"evalCases": cases})
    project.seatrial("import", "a.evalset.json", "--to", "a.yaml")
    project.suite(["a.yaml"], "import json, seatrial\ndef run(x):\n    return seatrial.Reply('', calls=json.loads(x))")
    assert project.run().outcomes() == {"same": ["pass"], "extra": ["fail"], "wider": ["fail"]}


def test_an_adk_metric_with_no_equal_skips_its_cases(here):
    here.write("a.test.json", [{"query": "hi", "expected_tool_use": [], "reference": "hello"}])
    here.write("test_config.json", {"criteria": {"response_match_score": 0.5, "safety_v1": 0.8}})
    case = loaded(here, "a.test.json")[0]["a"]
    assert (case.checks, "`safety_v1`" in case.skip) == ([("reference", "hello")], True)


def test_common_fields(here):
    schema = {"type": "object", "required": ["a"]}
    written = [
        {"id": 1, "input": "a", "category": "edge", "expected": {"must_contain_phrases": ["x"], "kb_citations_min": 2}},
        {"id": 1, "input": "a", "criteria": {"must_include": "x", "must_not_contain": ["y"], "min_sources": 0}},
        {"id": "c", "input": "a", "expected": {"toolsCalled": ["t"], "mustNotCall": ["u"], "fieldsExtracted": ["f"]}},
        {
            "id": "d",
            "user_input": "a",
            "expected_tool_call": {"name": "t", "arguments": {"n": 1}},
            "expected_json_schema": schema,
            "expected_output_characteristics": ["Is polite"],
        },
        {"id": "e", "input": "a", "expected": {"must_include": ["x"], "tone": "warm"}},
        {"id": "f", "input": "a", "expected_json_schema": {"amount": "number"}},
        {"id": "g", "input": "a"},
    ]
    here.write("c.json", {"test_cases": written})
    cases, _ = loaded(here, "c.json")
    assert {name: dict(case.checks) for name, case in cases.items() if not case.skip} == {
        "1": {"contains": ["x"], "min_sources": 2},
        "1-2": {"contains": ["x"], "never_contains": ["y"]},
        "c": {"calls": [("t", None)], "never_calls": [("u", None)], "fields": ["f"]},
        "d": {"calls": [("t", {"n": 1})], "schema": schema, "criteria": ["Is polite"]},
    }
    assert cases["1"].bucket == "edge"
    assert ("`tone`" in cases["e"].skip, "demands nothing" in cases["f"].skip, "no check" in cases["g"].skip) == (
        True,
    ) * 3


def test_nothing_is_replaced_unasked_and_no_secret_is_written(project):
    key = "sk-live-4f9a8b7c6d5e"
    project.write("c.json", [{"input": f"use {key}", "must_include": "x"}])
    mine = project.write("evals/cases/c.yaml", "mine")
    refused = project.seatrial("import", "c.json")
    assert (refused.code, "--force" in refused.err, mine.read_text()) == (INVALID, True, "mine")
    project.seatrial("import", "c.json", "--force", env={"OPENAI_API_KEY": key})
    assert key not in mine.read_text()
    assert "held a secret" in mine.read_text()


def test_public_files_convert_or_say_what_they_left(here, data):
    counts = {}
    for folder, pattern in (("promptfoo", "*.yaml"), ("promptfoo", "*.csv"), ("adk-evalsets", "*.test.json")):
        for file in (data / folder).rglob(pattern):
            if "docextract" in str(file):
                assert 'promptfoo_tests.jsonl": there is no such file' in convert([file]).left[1]
                continue
            cases = loaded(here, file)[0].values()
            counts["/".join(file.parts[-2:])] = len(cases), sum(case.skip is not None for case in cases)
            assert folder == "promptfoo" or counts["/".join(file.parts[-2:])] == (1, 0)
    assert counts["simple-test/promptfooconfig.yaml"] == (5, 1)
    assert counts["simple-test/tests.csv"] == (3, 2)
    assert counts["self-grading/tests.csv"] == (10, 0)
    assert counts["prompt_evaluation/promptfooconfig.yaml"] == (2, 2)
    assert counts["evals/promptfoo-routing.yaml"] == (6, 0)
    assert counts["evals/promptfooconfig.yaml"] == (4, 2)


def test_a_file_of_any_shape_is_refused_or_loads(here):
    turn = {"user_content": {"parts": [{"text": "a"}]}, "intermediate_data": {"tool_uses": [{"name": "t", "args": {}}]}}
    assertions = [{"type": kind, "value": value} for checks, *_ in ASSERTIONS[::4] for kind, value in checks]
    samples = [
        {"defaultTest": {"options": {}}, "tests": [{"description": "d", "vars": {"q": ["a"]}, "assert": assertions}]},
        {"eval_cases": [{"eval_id": "a", "conversation": [turn, turn], "session_input": {"state": {"a": 1}}}]},
        [{"id": "a", "input": "a", "tags": ["t"], "type": "edge", "expected": {"toolsCalled": [{"name": "t"}]}}],
    ]

    def altered(value):
        yield from (None, "", " ", 1.5, True, [], {"a": [None]})
        for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
            for new in altered(value[key]):
                yield {**value, key: new} if isinstance(value, dict) else [*value[:key], new, *value[key + 1 :]]

    here.suite(["out.yaml"], judge="openai:any")
    loads = 0
    for sample in (each for whole in samples for each in altered(whole)):
        here.write("in.json", json.dumps(sample))
        try:
            imported = convert([Path("in.json")])
        except Refusal:
            continue
        if imported.cases:
            saving.save(imported, Path("out.yaml"), [], replace=True)
            loads += bool(load("suite.json", Options()).cases)
    assert loads > 300
