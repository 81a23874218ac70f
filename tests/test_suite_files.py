"""Suites as people write them: both formats, other files, defaults, aliases, and data exactly as typed."""

import json

import jsonschema_rs
import pytest
from harness import BLOCK, ECHO, SHIP, Project

HEAD = "agent: agent.py:run\ntrials: 1\n"
ANY_REPLY = "defaults: {expect: {max_words: 1000}}\n"
SHOW = "def run(input):\n    return repr(input)\n"


def run_yaml(project, text, code=ECHO):
    project.write("agent.py", code)
    project.write("suite.yaml", text.encode())
    return project.run(suite="suite.yaml")


def outputs(result):
    return {name: result.trial(name)["output"] for name in result.cases}


AS_TYPED = {
    **{text: text for text in ["2027-03-09", "NO", "yes", "off", "0123", "00420", "12:30", "NA", "~", "1_000"]},
    **{text: text for text in ["0x1F", "0o7", "+1", ".5", "1.", ".inf", ".nan", "NaN", "1e999", "1,5", "1.2.3"]},
    **{text: text for text in ["Why does {{ name }} show?", "${HOME}", "$HOME", "C#", "Ærø 😀", "D:\\new", "٤٢"]},
    '"line\\nand \\"quote\\""': 'line\nand "quote"',
    "|\n      order #1\n      two": "order #1\ntwo\n",
    "'order #12345'": "order #12345",
    "order # a comment": "order",
    '"12"': "12",
    "!!str 12": "12",
    "'true'": "true",
    "-12": -12,
    "1.50": 1.5,
    "1e3": 1000.0,
    "123456789012345678901234567890": 123456789012345678901234567890,
    "TRUE": True,
    "False": False,
    "Null": None,
    "": None,
    "{no: 1, 2: [a, 007], null: x}": {"no": 1, "2": ["a", "007"], "null": "x"},
}


def test_yaml_data_reaches_the_agent_as_typed(project):
    cases = "".join(f"  - id: {number}\n    input: {typed}\n" for number, typed in enumerate(AS_TYPED))
    result = run_yaml(project, f"{HEAD}{ANY_REPLY}cases:\n{cases}", SHOW)
    assert list(outputs(result).values()) == [repr(value) for value in AS_TYPED.values()]


def test_json_data_reaches_the_agent_as_typed(project):
    values = [*AS_TYPED.values(), "nul \0 and \u2028"]
    cases = [{"id": number, "input": value} for number, value in enumerate(values)]
    project.suite(cases, SHOW, defaults={"expect": {"max_words": 1000}})
    assert list(outputs(project.run()).values()) == [repr(value) for value in values]


def test_half_a_surrogate_pair_is_kept_escaped(project):
    project.suite([{"id": "a", "input": "cut \ud83d", "expect": {"contains": "cut"}}])
    assert project.run().trial()["output"] == "cut \\ud83d"


@pytest.mark.parametrize("name", ["suite.yaml", "suite.json"])
def test_a_number_where_text_is_wanted_is_its_text_as_typed(project, name):
    project.write("agent.py", ECHO)
    project.write(
        name,
        """
        {"agent": "agent.py:run", "trials": 1, "defaults": {"tags": 2.0, "expect": {"contains": 1.50}}, "cases": [
          {"id": 1.10, "input": "it costs 1.50"},
          {"id": 1.1, "input": "it costs 1.5"}]}
        """,
    )
    result = project.run(suite=name)
    assert result.outcomes() == {"1.10": ["pass"], "1.1": ["fail"]}
    assert list(result.run["tags"]) == ["2.0"]


def test_cases_come_from_files_and_globs_in_order(project):
    project.write("evals/agent.py", ECHO)
    project.write("evals/cases/b.yaml", "id: alone\n")
    project.write("evals/cases/a.yaml", "- id: first\n- id: second\n")
    project.write("evals/more/deep/c.json", {"cases": [{"id": "wrapped"}]})
    project.write("evals/odd [1].YML", "id: odd\n")
    project.write(
        "evals/billing.yaml",
        """
        agent: agent.py:run
        defaults: {input: hi, expect: {contains: hi}}
        cases:
          - cases/*.yaml
          - id: inline
          - more/**/*.json
          - odd [1].YML
        """,
    )
    result = project.run(suite="evals/billing.yaml")
    assert result.outcomes() == {
        name: ["pass"] * 3 for name in ("first", "second", "alone", "inline", "wrapped", "odd")
    }
    assert list(result.cases) == ["first", "second", "alone", "inline", "wrapped", "odd"]
    assert result.run["suite"] == "billing"


def test_a_file_of_cases_may_name_paths_from_the_suite_or_beside_itself(project):
    project.write("checks.py", "def ok(transcript):\n    return True\n")
    project.write("cases/shape.json", {"type": "object"})
    project.write("cases/a.yaml", "{id: a, input: {}, expect: {python: checks.py:ok, schema: shape.json}}")
    result = run_yaml(project, f"{HEAD}cases: cases/a.yaml")
    assert [(check["check"], check["outcome"]) for check in result.trial()["checks"]] == [
        ("schema", "pass"),
        ("python", "pass"),
    ]


@pytest.mark.parametrize("neighbour", ["- {id: a, input: hi}", "id: a\ninput: hi"])
def test_a_file_of_cases_beside_the_suite_is_not_taken_for_one(project, neighbour):
    project.write("evals/agent.py", ECHO)
    project.write("evals/cases.yaml", neighbour)
    project.write("evals/suite.yaml", f"{HEAD}{ANY_REPLY}cases: cases.yaml")
    assert project.seatrial("run", "--json", "-").outcomes() == {"a": ["pass"]}


def test_a_case_adds_checks_to_the_defaults_and_replaces_their_other_keys(project):
    defaults = {"input": "hi there", "tags": "all", "trials": 2, "expect": {"contains": "hi"}}
    cases = [
        {"id": "plain"},
        {"id": "own", "tags": ["own"], "trials": 1, "expect": {"contains": "there"}},
        {"id": "misses-default", "input": "there", "tags": [], "expect": {"contains": "there"}},
        {"id": "misses-own", "input": "hi", "expect": {"contains": "there"}},
    ]
    project.suite(cases, defaults=defaults, name="named")
    result = project.run()
    assert list(result.outcomes().values()) == [["pass"] * 2, ["pass"], ["fail"] * 2, ["fail"] * 2]
    assert [case["tags"] for case in result.cases.values()] == [["all"], ["own"], [], ["all"]]
    assert result.run["suite"] == "named"
    assert [case["planned"] for case in project.run("--trials", "3").cases.values()] == [3] * 4


def test_anchors_and_merges(project):
    text = """\
cases:
  - &base {id: base, input: &list [a, b], bucket: edge, expect: {contains: a}}
  - &other {id: other, input: z, tags: t, expect: {contains: z}}
  - {id: own-keys-win, <<: *base, input: [*list, c]}
  - {<<: [*other, *base], id: first-source-wins}
  - {<<: *base, id: redefined, meta: &list {"<<": a}, input: *list}
"""
    result = run_yaml(project, HEAD + text)
    assert result.code == SHIP
    assert list(outputs(result).values()) == [["a", "b"], "z", [["a", "b"], "c"], "z", {"<<": "a"}]
    assert result.cases["first-source-wins"]["bucket"] == "edge"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["bom", "crlf"],
)
def test_files_saved_on_windows_read_like_clean_ones(project, save):
    project.write("agent.py", ECHO)
    project.write("suite.yaml", save(f"{HEAD}cases:\n  - a.yaml\n  - b.json\n"))
    project.write("a.yaml", save("id: a\ninput: |\n  Ærø\n  two\nexpect:\n  schema: shape.json\n  contains: Ærø\n"))
    project.write("b.json", save(json.dumps({"id": "b", "input": "x", "expect": {"contains": "y"}}, indent="\t")))
    project.write("shape.json", save('{\n"type": "string"\n}'))
    result = project.run(suite="suite.yaml")
    assert (result.code, result.outcomes()) == (BLOCK, {"a": ["pass"], "b": ["fail"]})
    assert outputs(result) == {"a": "Ærø\ntwo\n", "b": "x"}


def test_the_last_colon_parts_a_path_from_its_function(project):
    project.suite([{"id": "a", "input": "hi", "expect": {"contains": "hi"}}], agent="D:/bots/a.py:run")
    project.write("D:/bots/a.py", ECHO)
    assert project.run().code == SHIP


def test_variables_are_filled_in_env_and_not_in_cases(project):
    code = """
        from os import environ

        def run(input):
            return [input, environ["A"] == "x-filled", environ["B"], environ["C"]]
    """
    case = {"id": "a", "input": "${WORD}", "expect": {"contains": "${WORD}"}}
    project.suite([case], code, env={"A": "x-${WORD}", "B": "$${WORD}", "C": 8})
    assert project.run(env={"WORD": "filled"}).trial()["output"] == ["${WORD}", True, "${WORD}", "8"]


@pytest.fixture(scope="module")
def schema(tmp_path_factory):
    result = Project(tmp_path_factory.mktemp("schema")).seatrial("schema")
    assert result.code == SHIP
    return result.report


CASE = {"id": "a", "input": "hi", "expect": {"contains": "hi"}}
EVERY_CHECK = {
    "state": {"n": {"$gt": 1}},
    "unchanged": True,
    "calls": ["a", {"b": {"x": 1}}],
    "calls_in_order": "a",
    "only_calls": [],
    "never_calls": {"b": None},
    "before": [["a", "b"]],
    "every_call": {"a": {"x": 1}},
    "call_counts": {"a": 1, "b": {"$lte": 2}},
    "max_calls": 0,
    "max_steps": 3,
    "output": "hi",
    "contains": [952, "x"],
    "never_contains": "x",
    "fields": "a.b",
    "schema": {"type": "object"},
    "min_sources": 1,
    "min_words": 1,
    "max_words": 9,
    "max_seconds": 0.5,
    "python": {"row": "agent.py:run"},
}


def test_the_schema_accepts_what_the_loader_does(project, schema):
    jsonschema_rs.meta.validate(schema)
    project.write("more.json", [CASE])
    cases = ["more.json", {"id": 7, "input": None, "tags": "t", "given": {"state": []}, "expect": EVERY_CHECK}]
    rule = [{"metric": "pass_rate", "at_least": "90%", "tag": "t"}, {"metric": "cost", "at_most": 0.5}]
    project.suite(cases, ship_if=rule, env={"A": 1}, sources="$.refs[*]", **{"$schema": "suite.schema.json"})
    jsonschema_rs.validate(schema, json.loads((project.root / "suite.json").read_text()))
    assert list(project.run().cases) == ["a", "7"]


@pytest.mark.parametrize(
    "keys",
    [
        {"agent": "agent.py"},
        {"trails": 3},
        {"trials": 0},
        {"cases": []},
        {"cases": [{"input": "no id"}]},
        {"cases": [CASE | {"expcet": {}}]},
        {"cases": [CASE | {"expect": {"contains": []}}]},
        {"cases": [CASE | {"expect": {"never_call": "a"}}]},
        {"ship_if": [{"at_least": 1}]},
        {"ship_if": [{"metric": "pass_rate", "at_least": 1, "otherwise": "ship"}]},
    ],
)
def test_the_schema_rejects_bad_suites(schema, keys):
    good = {"agent": "agent.py:run", "cases": [CASE]}
    assert jsonschema_rs.is_valid(schema, good)
    assert not jsonschema_rs.is_valid(schema, good | keys)
