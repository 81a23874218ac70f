"""Cases from CSV, JSONL and SQL."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import BLOCK, ECHO, INVALID, SHIP
from postgres import PASSWORD, postgres  # noqa: F401

from seatrial.errors import Refusal
from seatrial.results import Options
from seatrial.suite.loader import default_suites, load
from seatrial.suite.places import places_of

CLEAN = 'id,input,expect.contains,expect.max_seconds\n007,00420,420,1.5\nb,NA,"a, b",\n'


def read(here, name, content):
    here.write(name, content.encode())
    here.suite([name])
    return load("suite.json", Options()).cases


def test_a_sheet_runs_with_its_cells_as_typed(project):
    project.write(
        "cases.csv",
        """
        id,input,expect.output,expect.never_contains
        zip,00420,00420,
        na,NA,NA,
        number,42,42,
        json,"{""a"": 1}",{a: {$gt: 0}},
        wrong,42,43,
        listed,a secret,,"[""password"", ""secret""]"
        """,
    )
    project.suite(["cases.csv"])
    result = project.run()
    assert result.code == BLOCK
    assert [name for name, outcomes in result.outcomes().items() if outcomes != ["pass"]] == ["wrong", "listed"]
    assert [result.trial(name)["output"] for name in ("zip", "na", "number", "json")] == [
        "00420",
        "NA",
        "42",
        '{"a": 1}',
    ]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Our cases,,,\n\n" + CLEAN + ",,,\n",
        "sep=;\nID;Input;Expect.Contains;Expect.Max Seconds;\n007;00420;420;1,5;\n;;;;\nb;NA;a, b;;\n",
        'id, input, expect.contains, expect.max_seconds\n007, 00420, 420, 1.5\nb, NA, "a, b"\n',
        ',id,input,expect.contains,expect.max_seconds\n0,007,00420,420,1.5\n1,b,NA,"a, b",\n',
    ],
)
def test_a_sheet_as_people_save_it_is_the_clean_one(here, saved):
    assert read(here, "saved.csv", saved) == read(here, "clean.csv", CLEAN)


@pytest.mark.parametrize(
    ("title", "cell", "same_as"),
    [
        ("tags", "core; 2027", "tags: [core, 2027]"),
        ("bucket", "Edge ", "bucket: edge"),
        ("skip", "FALSE", ""),
        ("known_failure", "No model yet", "known_failure: No model yet"),
        ("Notes", "ask Kim", "meta: {notes: ask Kim}"),
        ("expect.never_contains", "a, b\nc", "expect: {never_contains: ['a, b', c]}"),
        ("trials", "5", "trials: 5"),
        ("meta.Owner", "12", "meta: {Owner: '12'}"),
        ("given.state", "{n: 1}", "given: {state: {n: 1}}"),
        ("given.files.a.txt", "12", "given: {files: {a.txt: '12'}}"),
        ("tools.look.returns", "00420", "tools: {look: {returns: '00420'}}"),
        ("expect.never_calls", "a, b", "expect: {never_calls: [a, b]}"),
        ("expect.only_calls", "[]", "expect: {only_calls: []}"),
        ("expect.calls", "{refund: {amount: 5}}", "expect: {calls: {refund: {amount: 5}}}"),
        ("expect.call_counts.refund", "1", "expect: {call_counts: {refund: 1}}"),
        ("expect.contains.2", "1.50", "expect: {contains: '1.50'}"),
        ("expect.contains", "[Draft] one", "expect: {contains: '[Draft] one'}"),
        ("expect.output.total", "1.50", "expect: {output: {total: 1.5}}"),
        ("expect.output.$regex", "[0-9]", "expect: {output: {$regex: '[0-9]'}}"),
        ("expect.unchanged", "TRUE", "expect: {unchanged: true}"),
        ("expect.max_cost", "0,05", "expect: {max_cost: 0.05}"),
    ],
)
def test_a_cell_is_read_as_its_key_wants(here, title, cell, same_as):
    here.write("suite.yaml", "agent: a.py:run\ndefaults: {input: hi, expect: {min_words: 1}}\ncases: [a.csv, b.yaml]")
    here.write("a.csv", f'id,{title}\na,"{cell}"\n')
    here.write("b.yaml", f"id: b\n{same_as}")
    sheet, typed = load("suite.yaml", Options()).cases
    assert repr(sheet).replace("id='a'", "id='b'") == repr(typed)


def test_numbered_columns_make_turns(here):
    [case] = read(here, "a.csv", "id,turns.2.input,turns.1.input,turns.2.expect.contains\na,2,1,ok\n")
    assert [(turn.input, turn.checks) for turn in case.turns] == [("1", []), ("2", [("contains", ["ok"])])]


@pytest.mark.parametrize(
    ("name", "content", "told"),
    [
        ("a.csv", "Title\nid,input,expcet.contains\na,b,\n", "a.csv:2: unknown column `expcet.contains`. Did you mean"),
        ("a.csv", "id,input,contains\na,b,c\n", "Did you mean `expect.contains`?"),
        ("a.csv", "id,input,Input\na,b,c\n", "a.csv:1: two columns are named"),
        ("a.csv", 'id,input,expect.max_words\na,"b\nc",1\nd,e,"1,000"\n', "a.csv:4: in `max_words`: found"),
        ("a.csv", "id,input,expect.contains\na,b,\n", "a.csv:2: case `a` has no check"),
        ("a.csv", "id,input,expect.contains\na,b,c\n\na,b,c\n", "a.csv:4: the id `a` is already used at a.csv:2"),
        ("a.csv", "id,input,expect.contains\na,b,[1]\n", "a.csv:2: in `expect.contains`: [1] may be a list or text"),
        ("a.csv", 'id,input,expect.contains\na,b,"[""c"", "\n', "cannot be read"),
        ("a.csv", "id,input,input.x\na,b,c\n", "a.csv:2: `input.x` and another column"),
        ("a.csv", "id,input,\na,b,c\n", "a.csv:2: column 3 has a value and no title"),
        ("a.csv", "id,input\n", "a.csv: found [], expected a case"),
        ("a.jsonl", '{"id": "a"}\n\n{"id": \n', "a.jsonl:3: invalid JSON"),
        ("a.jsonl", '\n{"id": "a", "id": "b"}\n', "a.jsonl:2: the key `id` is repeated"),
        ("a.jsonl", '\n\n{"id": "a", "inptu": 1}\n', "a.jsonl:3: unknown key `inptu`"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(here, name, content, told):
    with pytest.raises(Refusal) as refusal:
        read(here, name, content)
    assert told in str(refusal.value)


def test_rows_are_found_again_by_their_lines(here):
    here.write("a.csv", CLEAN)
    here.write("b.jsonl", '\ufeff\r\n{"id": "c", "input": "x\u2028y", "expect": {"contains": 1.50}}\r\n'.encode())
    here.suite(["a.csv", "b.jsonl"])
    last = load("suite.json", Options()).cases[-1]
    assert (last.input, last.checks) == ("x\u2028y", [("contains", ["1.50"])])
    assert places_of(Path("suite.json"), {"b", "c"}) == {"b": (Path("a.csv"), 3), "c": (Path("b.jsonl"), 2)}


def test_our_own_files_are_never_cases_or_suites(here):
    case = "{id: %s, input: x, expect: {contains: x}}"
    here.write("evals/s.yaml", "agent: a.py:run\ncases: ['**/*.json*', 'c*.yaml']")
    here.write("evals/cases.yaml", case % "real")
    here.write("evals/more.jsonl", '{"id": "more", "input": "x", "expect": {"contains": "x"}}')
    here.write("evals/c.drafts.yaml", f"cases: [{case % 'draft'}]")
    for name in ("s.baseline.json", "s.labels.jsonl", "s.calibration.json", "s.recordings/a.json"):
        here.write(f"evals/{name}", {"format": 1})
    assert default_suites() == [Path("evals/s.yaml")]
    assert [case.id for case in load("evals/s.yaml", Options()).cases] == ["more", "real"]
    here.suite(["evals/c.drafts.yaml"])
    with pytest.raises(Refusal, match="seatrial accept"):
        load("suite.json", Options())


def query(project, sql, url):
    project.write("agent.py", ECHO)
    project.write("s.yaml", f"agent: agent.py:run\ntrials: 1\ncases:\n- sql:\n    url_env: CASES\n    query: {sql}")
    return project.run(suite="s.yaml", env={"CASES": url})


def test_cases_from_sqlite(project):
    with closing(sqlite3.connect(project.root / "cases.db")) as database:
        database.executescript(
            """CREATE TABLE t (id, input, "expect.contains", "expect.max_words");
            INSERT INTO t VALUES (1, '00420', '00420', NULL), (2, 'NA', NULL, 1), (3, 'x', '', NULL)"""
        )
    url = "sqlite:///cases.db"
    assert query(project, "SELECT * FROM t WHERE id < 3", url).outcomes() == {"1": ["pass"], "2": ["pass"]}
    for sql, address, told in [
        ("SELECT * FROM t", url, "s.yaml:4: row 3 of the query: case `3` has no check"),
        ("SELECT * FROM t WHERE 0", url, "s.yaml:4: the query gives no rows"),
        ("DELETE FROM t RETURNING *", url, "readonly"),
        ("SELECT 1", "", "s.yaml:4: the variable CASES is not set"),
    ]:
        result = query(project, sql, address)
        assert (result.code, told in result.err) == (INVALID, True), result.err


def test_cases_from_postgresql(project, postgres):  # noqa: F811
    sql = """SELECT 'a' AS id, '{"n":2}'::jsonb AS input, 2.0 AS "expect.output.n", ARRAY['x'] AS tags"""
    result = query(project, sql, postgres)
    assert (result.code, result.trial()["output"]) == (SHIP, {"n": 2})
    assert PASSWORD.encode() not in project.stored_bytes()
