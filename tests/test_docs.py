"""The manual is true: its examples load, run or parse, its links lead somewhere, and it leaves no name out."""

import json
import re
import runpy
import shlex
import sqlite3
import tomllib
from contextlib import closing
from importlib import import_module

import click
import pytest
import yaml
from harness import BLOCK, SHIP, Project, python
from manual import BLOCKS, PAGES, ROOT, blocks

import seatrial
from seatrial.cli.commands import seatrial as root_command
from seatrial.results import Options
from seatrial.store.tables import MIGRATIONS
from seatrial.suite import spec
from seatrial.suite.loader import load

# What is done with a block of each language.
LANGUAGES = {
    "sh": "seatrial's command lines are parsed",
    "console": "run in the README's project, and the output compared",
    "diff": "applied to that project's agent",
    "yaml": "loaded as a suite, a part of one, or cases",
    "python": "run",
    "json": "held against a real report",
    "csv": "read as cases or as labels",
    "toml": "given to pytest",
    "sql": "run on a store",
}
# The files that examples name.
NAMED = {
    "evals/cases/more.yaml": "{id: from-yaml, input: Hi, expect: {contains: Hi}}",
    "evals/cases/more.csv": "id,input,expect.contains\nfrom-csv,Hi,Hi\n",
    "evals/regressions.jsonl": '{"id": "from-jsonl", "input": "Hi", "expect": {"contains": "Hi"}}',
    "prompts/support.md": "Be brief.",
}
# For a part of a suite that has no cases: one of each group that clauses name.
CASES = """
cases:
  - {id: one, input: Hi, tags: core, expect: {contains: Hi}}
  - {id: two, input: Hi, bucket: adversarial, expect: {contains: Hi}}
"""
FLAG = re.compile(r"--[a-z][a-z-]*")
VARIES = re.compile(r"\b[0-9a-f]{8}\b|<?[\d.]+ m?s\b")  # Runs' ids, and times.


def each(name, values):
    assert values
    return pytest.mark.parametrize(name, values, ids=str)


def test_every_block_is_of_a_known_language():
    assert [str(block) for block in BLOCKS if block.language not in LANGUAGES] == []
    assert [page.name for page in PAGES.values() if re.search("```|~~~", page.prose)] == []


def write_files(project, page):
    for block in PAGES[page].blocks:
        if block.file:
            project.write(block.file, block.text)


def replay(project, block):
    command, shown = block.text.split("\n", 1)
    result = project.seatrial(*shlex.split(command.removeprefix("$ seatrial ")))
    assert VARIES.sub("…", result.out) == VARIES.sub("…", shown), result.err
    return result


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    """The README's project, after one run."""
    project = Project(tmp_path_factory.mktemp("shipped"))
    write_files(project, "README.md")
    assert project.seatrial("run").code == SHIP
    return project


@pytest.fixture(scope="module")
def blocked(tmp_path_factory):
    """The same with the README's edit, after the run that it shows."""
    project = Project(tmp_path_factory.mktemp("blocked"))
    write_files(project, "README.md")
    [edit], [session] = blocks("diff"), blocks("console", "README.md")
    old, new = (line[1:] for line in edit.text.splitlines())
    project.write("agent.py", (project.root / "agent.py").read_text().replace(old, new))
    return project, replay(project, session)


def test_the_readme_s_suite_ships_and_after_its_edit_blocks_as_shown(shipped, blocked):
    assert blocked[1].code == BLOCK


@each("block", [block for block in blocks("console") if block.page != "README.md"])
def test_a_command_prints_what_is_shown(shipped, block):
    write_files(shipped, block.page)
    assert replay(shipped, block).code == 0


def as_suite(text):
    """The example as typed, with whatever else a suite needs."""
    value, indented = yaml.safe_load(text), re.sub("(?m)^", "    ", text)
    if isinstance(value, list):
        return f"agent: agent.py:run\njudge: openai:some-model\ncases:\n{indented}"
    if "expect" in value:
        return f"agent: agent.py:run\ncases:\n  - id: one\n    input: Hi\n{indented}"
    needed = {"agent": "agent: agent.py:run\n", "cases": CASES}
    if "judge_agreement" in text:
        needed |= {"judge": "judge: openai:some-model\n", "defaults": "defaults: {expect: {criteria: Is polite}}\n"}
    return text + "".join(lines for key, lines in needed.items() if key not in value)


@each("block", blocks("yaml"))
def test_yaml_loads(here, monkeypatch, block):
    if block.file and not block.file.startswith("evals/"):  # Another tool's file, which a session must read.
        assert any(block.file in session.text for session in blocks("console", block.page))
        return
    for name, text in NAMED.items():
        here.write(name, text)
    with closing(sqlite3.connect(here.root / "gold.db")) as database:
        database.execute("CREATE TABLE gold AS SELECT 'from-sql' AS id, 'Hi' AS question, 'Hi' AS answer")
    monkeypatch.setenv("CASES_DB", "sqlite:///gold.db")
    assert load(here.write("evals/suite.yaml", as_suite(block.text)), Options()).cases


# A suite that passes only if the function in the page's example works.
USES = {
    "agents.md": {
        "agent": "agent.py:run",
        "cases": [
            {"id": "a", "input": "", "given": {"state": {"invoices": []}}, "expect": {"state": {"invoices": [{}]}}}
        ],
    },
    "checks.md": {
        "agent": "echo.py:run",
        "cases": [
            {
                "id": "a",
                "input": {"output": "See P-1", "calls": [{"name": "read_policy", "args": {"id": "P-1"}}]},
                "expect": {"python": "checks.py:cites_policy"},
            }
        ],
    },
}


@each("block", [block for block in blocks("python") if (block.page, block.file) != ("README.md", "agent.py")])
def test_python_runs(project, block):
    if block.file:
        project.write(block.file, block.text)
        project.write("echo.py", "def run(input):\n    return input\n")
        project.write("suite.json", USES[block.page])
        result = project.run()
    else:
        result = python(project, block.text)
    assert result.code == 0, result.text


def keys(value):
    """Every path of keys in a JSON value."""
    if isinstance(value, list):
        return set().union(*map(keys, value))
    if isinstance(value, dict):
        return {(key, *rest) for key, inner in value.items() for rest in {(), *keys(inner)}}
    return set()


@each("block", blocks("json"))
def test_json_has_the_shape_of_a_real_report(blocked, block):
    command = {"reports.md": "show", "doctor.md": "doctor"}[block.page]
    real = keys(blocked[0].seatrial(command, "--json", "-").report)
    assert keys(json.loads(block.text)) - real == set()


def test_every_field_of_the_json_report_is_documented(blocked):
    [run] = blocked[0].seatrial("show", "--json", "-").report["runs"]
    [trial, *_], [example] = run["cases"][0]["trials"], blocks("json", "reports.md")
    documented = PAGES["reports.md"].words | {path[-1] for path in keys(json.loads(example.text))}
    assert {*run, *run["clauses"][0], *run["cases"][0], *trial, *trial["calls"][0]} - documented == set()


@each("block", blocks("csv"))
def test_csv_is_read(here, block):
    path, rows = here.write("rows.csv", block.text), block.text.count("\n") - 1
    if block.page == "calibration.md":
        assert here.seatrial("calibrate", "--labels", path.name, "--json", "-").report["labels"] == rows
    else:
        assert len(load({"agent": "agent.py:run", "cases": [path.name]}, Options()).cases) == rows


def run_pytest(project, *args):
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "seatrial.pytest_plugin"}
    result = python(project, "import pytest\nraise SystemExit(pytest.main())", *args, env=env)
    assert result.code == 0, result.text
    return result.out


@each("block", blocks("toml"))
def test_pytest_collects_suites_by_the_settings(project, block):
    write_files(project, "README.md")
    project.write("pyproject.toml", block.text)
    assert "::lost-parcel" in run_pytest(project, "--collect-only", "-q")


@each("block", blocks("sql"))
def test_a_query_finds_rows(blocked, block):
    query = block.text.replace("billing", "refunds").replace("invoice-with-vat", "lost-parcel")
    with closing(sqlite3.connect(blocked[0].root / ".seatrial/store.db")) as database:
        assert database.execute(query).fetchall()


def named_command(words):
    """The command that the first words name, and the other words."""
    command = root_command
    while isinstance(command, click.Group) and words and words[0].islower():
        command, words = command.get_command(None, words[0]), words[1:]
        assert command, "there is no such command"
    return command, words


def flags_of(command):
    own = {flag for param in command.params for flag in param.opts} | {"--help"}
    names = command.list_commands(None) if isinstance(command, click.Group) else []
    return own.union(*(flags_of(command.get_command(None, name)) for name in names))


@each("block", blocks("sh"))
def test_command_lines_parse(block):
    for line in re.split(r"\n|&&", block.text):
        words = shlex.split(line, comments=True)
        if "seatrial" in words:
            command, rest = named_command(words[words.index("seatrial") + 1 :])
            command.make_context(command.name, rest)
        for path in filter(re.compile("(benchmarks|examples|fuzz|scripts|tests)/").match, words):
            assert (ROOT / path).exists()
        assert not re.search(r"pip install \"?seatrial(\[.*\])?\"?( +#|$)", line), "it is not on PyPI"


@each("page", list(PAGES.values()))
def test_commands_and_flags_in_prose_exist(project, page):
    """These may leave arguments out, or give their names in capitals."""
    known = flags_of(root_command)
    if page.name == "pytest.md":
        known |= set(FLAG.findall(run_pytest(project, "--help")))
    elif page.name == "speed.md":
        known |= {flag for script in ROOT.glob("benchmarks/*.py") for flag in FLAG.findall(script.read_text())}
    for code in page.code:
        if found := re.search(r"(?:^| )seatrial (.+)", code):
            command, _ = named_command(found[1].split())
            assert set(FLAG.findall(found[1])) <= flags_of(command), code
        elif flag := FLAG.match(code):
            assert flag[0] in known


@each("target", sorted({str(file.relative_to(ROOT)) for page in PAGES.values() for file, _ in page.links}))
def test_links_resolve(target):
    path = ROOT / target
    assert path.exists()
    for page in PAGES.values():
        for anchor in [anchor for file, anchor in page.links if file == path and anchor]:
            assert anchor in PAGES[path.name].anchors, page.name


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in PAGES["README.md"].links}


def test_the_command_reference_is_current():
    written = runpy.run_path(str(ROOT / "scripts/command_reference.py"))["reference"]()
    assert PAGES["commands.md"].text == written, "run: uv run python scripts/command_reference.py"


def schema_keys(schema):
    return {path[-1] for path in keys(schema) if path[-2:-1] == ("properties",)} - {"$schema"}


def test_every_key_check_and_python_name_is_documented():
    def missing(names, *pages):
        return set(names).difference(*(PAGES[page].words for page in pages))

    assert missing([*spec.Suite.__annotations__, *spec.Case.__annotations__], "suites.md") == set()
    assert missing(spec.Expect.__annotations__, "checks.md", "judge.md") == set()
    assert missing(spec.Clause.__annotations__, "rule.md") == set()
    assert missing(seatrial.__all__, "python.md") == set()
    in_examples = {path[-1] for block in blocks("yaml") for path in keys(yaml.safe_load(block.text))}
    assert missing(schema_keys(spec.json_schema()) - in_examples, *PAGES) == set()


def test_the_architecture_is_that_of_the_code():
    page, package = PAGES["architecture.md"], ROOT / "src/seatrial"
    [contract] = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    rows = re.findall(r"^\| (`.*?`) \|", page.prose.partition("## Layers")[2].partition("\n## ")[0], re.MULTILINE)
    assert [row.replace("`", "").replace(",", " |") for row in rows] == contract["layers"]
    assert [code for code in page.code if re.fullmatch(r"[\w/]+(\.py|/)", code) and not (package / code).exists()] == []
    versions = re.findall(r"\| (\d+) \| `(.*)\.py` \|", page.prose)
    assert versions
    for version, path in versions:
        names = vars(import_module("seatrial." + path.replace("/", ".")))
        assert int(version) == (len(MIGRATIONS) if "MIGRATIONS" in names else names.get("FORMAT") or names["_FORMAT"])
