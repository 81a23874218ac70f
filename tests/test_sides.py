"""Two or more forms of an agent side by side: `variants`, `--against`, and the example experiment."""

import json
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, case, finish, git, lines_of, wait_for
from model_server import ModelServer, Turn

RULE = {"trials": 3, "ship_if": ["no_regression"], "concurrency": 1}
CASES = [case("a"), case("b")]
SIDED = """
    import os, time

    def run(input, trial):
        side = os.environ["SIDE"]
        with open(os.environ["CALLS"], "a+") as file:
            print(side, input, trial.index, file=file)
            file.seek(0)
            number = len(file.readlines())
        while number > 5 and os.path.exists("hold"):
            time.sleep(0.01)
        return "no" if (side, input) == ("bad", "a") else "ok"
"""


def variants(project, *names, **keys):
    sides = {name: {"env": {"SIDE": name}} for name in names}
    project.suite(CASES, SIDED, variants=sides, env={"CALLS": str(project.root / "calls")}, **RULE | keys)


def outputs(run):
    return {trial["output"] for one in run["cases"] for trial in one["trials"]}


def test_each_variant_is_held_against_the_first_and_they_take_turns(project):
    variants(project, "old", "bad", "good")
    result = project.run()
    assert result.code == BLOCK and result.err.splitlines()[-1].startswith("BLOCK")
    bad, good = result.report["runs"]
    assert [(run["variant"], run["verdict"]) for run in (bad, good)] == [("bad", "block"), ("good", "ship")]
    assert bad["baseline"]["id"] == good["baseline"]["id"] and bad["baseline"]["variant"] == "old"
    sides = [call.split()[0] for call in lines_of(project.root / "calls")]
    assert sides[:18] == ["old", "bad", "good"] * 6
    assert set(sides[18:]) == {"old", "bad"}
    assert "[old]   baseline" in project.seatrial("runs").out
    for command in (["baseline", "--from", "latest"], ["run", "--baseline", "latest"]):
        refused = project.seatrial(*command, "suite.json")
        assert refused.code == INVALID and "the first variant is this suite's baseline" in refused.err


def test_variants_differ_in_their_agent_or_files_and_in_nothing_else(project):
    code = (
        "import pathlib\ndef run(input):\n    return ' '.join(p.read_text() for p in sorted(pathlib.Path().iterdir()))"
    )
    project.write("other.py", "import sys\ndef run(input):\n    return f'ok {\"agent\" in sys.modules}'")
    sides = {"old": {}, "files": {"files": {"2": "laid", "3": "added"}}, "agent": "other.py:run"}
    project.suite([case("a", given={"files": {"1": "ok", "2": "given"}})], code, variants=sides, **RULE)
    files, agent = project.run().report["runs"]
    assert [outputs(run) for run in (files["baseline"], files, agent)] == [
        {"ok given"},
        {"ok laid added"},
        {"ok False"},
    ]
    assert files["comparison"]["edited"] == [] and len(files["comparison"]["same"]) == 1


def test_ctrl_c_keeps_both_sides_and_resume_finishes_both(project):
    variants(project, "old", "bad")
    hold = project.write("hold", "")
    process = project.start("run", "suite.json")
    try:
        wait_for(lambda: len(lines_of(project.root / "calls")) > 5)
    finally:
        process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    hold.unlink()
    variants(project, "bad", "old")
    assert project.run("--resume").code == INVALID
    variants(project, "old", "bad")
    result = project.run("--resume")
    assert result.code == BLOCK and result.run["baseline"]["counts"]["passed"] == 6
    assert [call for call, times in Counter(lines_of(project.root / "calls")).items() if times > 1] == ["bad a 1"]


def committed(project, files, agent, cases=CASES[:1], **keys):
    """Commits the files, in which `old` becomes `new` afterwards. The suite is in `evals/`."""
    project.write("evals/suite.json", {"agent": agent, "cases": cases, **RULE, "trials": 1, **keys})
    project.write(".gitignore", "node_modules/\n.env\n__pycache__/\nsite-packages/\nscratch/\n")
    for name, text in files.items():
        project.write(name, text)
    git(project.root, "init")
    git(project.root, "add", "--all")
    git(project.root, "commit", "-m", "Start")
    for name, text in files.items():
        project.write(name, text.replace("old", "new"))


def against(project, *args, env=None):
    scratch = project.root.with_name(f"{project.root.name}-scratch")
    scratch.mkdir(exist_ok=True)
    before = git(project.root, "status", "--short")
    result = project.run(
        "--against", "HEAD", *args, suite="evals/suite.json", env={"TMPDIR": str(scratch), **(env or {})}
    )
    assert not list(scratch.iterdir()) and git(project.root, "status", "--short") == before
    assert len(git(project.root, "worktree", "list").splitlines()) == 1
    return result


def both_sides(result):
    return outputs(result.run["baseline"]), outputs(result.run)


APART = {"ok old"}, {"ok new"}
LAZY = "def run(input):\n    from shop.words import WORD\n    return WORD\n"
PROGRAM = "from shop.words import WORD\nprint(WORD)\n"
COMMAND = {"command": [sys.executable, "./main.py"]}


def package(folder):
    return {f"{folder}/shop/__init__.py": "", f"{folder}/shop/words.py": "WORD = 'ok old'"}


def with_path(project, *folders):
    return {"PYTHONPATH": ":".join([*map(str, folders), project.env.get("PYTHONPATH", "")]).rstrip(":")}


def test_an_uncommitted_regression_is_blocked_by_a_suite_that_the_commit_lacks(project):
    files = {
        "shop/__init__.py": "",
        "shop/early.py": "EARLY = 'old'",
        "shop/late.py": "LATE = 'old'",
        "prompt.txt": "old",
        "shop/agent.py": """
            from pathlib import Path
            from .early import EARLY

            def run(input):
                from .late import LATE
                return " ".join([EARLY, LATE, Path("prompt.txt").read_text(), Path(".env").read_text()])
        """,
    }
    committed(project, files, "../shop/agent.py:run", [case("a", expect={"contains": "old"})])
    git(project.root, "rm", "--cached", "evals/suite.json")
    git(project.root, "commit", "-m", "Have no suite")
    project.write(".env", "lent")
    result = against(project)
    assert result.code == BLOCK and both_sides(result) == ({"old old old lent"}, {"new new new lent"})
    assert result.run["comparison"]["changed"] == ["../shop/early.py"]
    assert result.run["baseline"]["cases"][0]["confirmations"]


@pytest.mark.parametrize(
    ("way", "agent"), [("PYTHONPATH", "main.py:run"), ("pth", COMMAND), ("finder", COMMAND), ("copy", "main.py:run")]
)
def test_a_package_is_the_old_one_however_it_was_installed(project, way, agent):
    committed(project, package("src") | {"evals/main.py": PROGRAM if agent is COMMAND else LAZY}, agent)
    site, source = project.root / "site-packages", project.root / "src"
    project.write("site-packages/sitecustomize.py", f"import site\nsite.addsitedir({str(site)!r})")
    if way == "pth":
        project.write("site-packages/shop.pth", str(source))
    elif way == "finder":
        project.write("site-packages/shop.pth", "import shop_finder")
        finder = f"""
            import sys
            from importlib.machinery import PathFinder

            class Finder:
                def find_spec(name, path, target=None):
                    return PathFinder.find_spec(name, [{str(source)!r}]) if name == "shop" else None

            sys.meta_path.append(Finder)
        """
        project.write("site-packages/shop_finder.py", finder)
    elif way == "copy":
        shutil.copytree(source, site, dirs_exist_ok=True)
    if way in ("finder", "copy"):
        installed(project, editable=way == "finder")
    result = against(project, env=with_path(project, source if way == "PYTHONPATH" else site))
    assert result.code == SHIP and both_sides(result) == APART


def installed(project, editable):
    """What pip records of `pip install .`, with or without `-e`."""
    record = {"url": project.root.as_uri(), "dir_info": {"editable": editable}}
    project.write("site-packages/shop-1.dist-info/direct_url.json", record)
    project.write("site-packages/shop-1.dist-info/RECORD", "" if editable else "shop/__init__.py,,\nshop/words.py,,\n")


def test_an_installed_copy_whose_source_is_not_found_is_refused(project):
    committed(project, package("lib") | {"evals/main.py": f"import shop\n{LAZY}"}, "main.py:run")
    shutil.copytree(project.root / "lib", project.root / "site-packages")
    installed(project, editable=False)
    result = against(project, env=with_path(project, project.root / "site-packages"))
    assert result.code == INVALID and "`shop` is an installed copy of today's code" in result.err


def test_absolute_paths_into_the_working_tree_lead_to_the_old_files(project):
    code = f"""
        import os, sys
        sys.path.insert(0, {str(project.root / "lib")!r})

        def run(input):
            from shop.words import WORD
            return WORD + " " + open(os.environ["PROMPT"]).read()
    """
    files = package("lib") | {"evals/main.py": code, "prompt.txt": "old"}
    committed(project, files, "main.py:run")
    result = against(project, env={"PROMPT": str(project.root / "prompt.txt")})
    assert both_sides(result) == ({"ok old old"}, {"ok new new"})


def test_a_package_of_a_node_workspace_is_the_old_one(project):
    files = {
        "packages/core/word": "ok old",
        "evals/main.sh": 'cd "${0%/*}/../node_modules"; cat @shop/core/word left/pad',
    }
    committed(project, files, {"command": ["sh", "./main.sh"]})
    project.write("node_modules/left/pad", "!")
    (project.root / "node_modules/@shop").mkdir()
    (project.root / "node_modules/@shop/core").symlink_to("../../packages/core")
    assert both_sides(against(project)) == ({"ok old!"}, {"ok new!"})
    assert (project.root / "node_modules/left/pad").exists()


def test_the_old_agent_and_env_are_those_that_the_old_suite_named(project):
    code = "import os\ndef run(input):\n    return 'ok ' + os.environ['MODEL']\n"
    committed(project, {"evals/first.py": code}, "first.py:run", env={"MODEL": "old"})
    git(project.root, "mv", "evals/first.py", "evals/second.py")
    project.write("evals/suite.json", {"agent": "second.py:run", "env": {"MODEL": "new"}, "cases": CASES})
    assert both_sides(against(project)) == APART


def test_a_model_agent_gets_the_old_prompt(project):
    committed(project, {"evals/prompt.md": "ok old"}, {"model": "openai:m", "system": "prompt.md"})
    with ModelServer(lambda request: Turn(request.said[0][1])) as server:
        result = against(project, env=server.env)
    assert both_sides(result) == APART
    assert [change.partition(" (")[0] for change in result.run["comparison"]["changed"]] == [
        "prompt.md",
        "the system prompt",
    ]


def test_todays_checks_grade_both_sides_wherever_they_are(project):
    check = "\nfrom .fresh import STAMP\ndef check(transcript):\n    return __import__('seatrial').Pass('new')\n"
    stale = "\ndef check(transcript):\n    return False\n"
    agent = "def run(input):\n    return 'ok old'\n"
    rows = {"own": "../shop/agent.py:check", "module": "shop.checks:check", "added": "shop.added:check"}
    files = {"shop/__init__.py": "", "shop/agent.py": agent + stale, "shop/checks.py": stale}
    committed(project, files, "shop.agent:run", [case("a", expect={"python": rows})])
    project.write("shop/fresh.py", "STAMP = 1")
    for name, text in {"agent": agent.replace("old", "new") + check, "checks": check, "added": check}.items():
        project.write(f"shop/{name}.py", text)
    result = against(project)
    assert result.code == SHIP and both_sides(result) == APART
    assert [row["reason"] for row in result.run["baseline"]["cases"][0]["trials"][0]["checks"]] == ["new"] * 3


def test_a_check_that_shares_a_variable_with_the_agent_sees_the_old_agents_or_is_refused(project):
    code = """
        SENT = []

        def run(input):
            SENT.append(input)
            return "ok"

        def check(transcript):
            return any(sent() for _ in "x")

        def sent():
            return bool(SENT)
    """
    committed(project, {"evals/main.py": code}, "main.py:run", [case("a", expect={"python": "main.py:check"})])
    assert against(project).run["baseline"]["counts"]["passed"] == 1
    project.write("evals/main.py", code.replace("SENT.append(input)", "pass"))
    result = against(project)
    assert result.code == INVALID and "Move `check` to a file of its own" in result.err


def test_code_that_the_commit_lacks_never_stands_in_for_the_old(project):
    committed(project, {"evals/main.py": LAZY}, "main.py:run", CASES)
    project.write("shop/words.py", "WORD = 'a'")
    project.write("evals/main.py", LAZY.replace("return WORD", "return 'no' if input == WORD else 'ok'"))
    result = against(project)
    assert result.code == INCONCLUSIVE and "shop/words.py is in the working tree, and not in that commit" in result.err


def test_a_resumed_run_takes_the_same_commit_and_redoes_only_its_errors(project):
    check = "import os\ndef check(transcript):\n    return True if 'MENDED' in os.environ else None\n"
    files = {"evals/main.py": "def run(input):\n    return 'ok old'", "evals/checks.py": check}
    committed(project, files, "main.py:run", [case("a"), case("b", expect={"python": "checks.py:check"})])
    first = against(project)
    assert first.code == INCONCLUSIVE
    git(project.root, "commit", "--all", "-m", "Move on")
    result = project.seatrial("run", "--resume", "--json", "-", env={"MENDED": "1"})
    assert result.code == SHIP and both_sides(result) == APART and result.trial("a") == first.trial("a")
    assert "--record keeps one answer" in against(project, "--record").err


def test_what_cannot_be_shown_to_be_old_is_refused(project):
    committed(project, {"main.py": "def run(input):\n    return 'ok old'"}, "../main.py:run")
    git(project.root, "rm", "--cached", "evals/suite.json")
    git(project.root, "commit", "-m", "Have no suite")
    for agent, words in [
        (f"{project.root}/main.py:run", "it took main.py from the working tree"),
        ({"command": ["cat"]}, "none of its files came from that commit"),
        ({"http": {"url": "http://127.0.0.1:9/"}}, "name their URLs as `variants`"),
    ]:
        project.write("evals/suite.json", {"agent": agent, "cases": CASES})
        result = against(project)
        assert result.code == INVALID and words in result.err
    assert "`nowhere` is no commit" in project.run("--against", "nowhere", suite="evals/suite.json").err


@pytest.fixture
def experiment(project):
    shutil.copytree(Path(__file__).parents[1] / "examples/instructions", project.root, dirs_exist_ok=True)
    return project


def test_the_example_shows_each_rows_evidence_for_both_sides_and_its_own_limits(experiment):
    result = experiment.run("--markdown", "report.md", "--html", "report.html", suite="suite.yaml")
    assert result.code == SHIP and result.run["agent_version"] == "scripted stand-in, no model"
    for run, outcome in ((result.run["baseline"], "fail"), (result.run, "pass")):
        rows = [row for trial in run["cases"][0]["trials"] for row in trial["checks"]]
        assert [row["outcome"] for row in rows] == [outcome] * 9
        assert all(f"3/3 {outcome}  {row['reason']}" in result.err for row in rows)
    for report in (result.err, *(path.read_text() for path in experiment.root.glob("report.*"))):
        assert "6 runs of 1 prompt cannot show how often this happens" in report
        assert "line 6: no docstring" in report and "line 9: raise ValueError" in report


# Each run takes the next letter of its side: write as instructed, write plainly, crash, or write nothing.
ACTOR = """
import json, os, subprocess
assert not subprocess.check_output(["git", "status", "--short"])
acts = json.loads(os.environ["ACTS"])[Path("AGENTS.md").exists()]
turns = Path(__file__).with_name(f"turns-{Path('AGENTS.md').exists()}")
with turns.open("a") as file:
    act = acts[file.tell()]
    file.write(".")
assert act != "c"
with open("durations.py", "a") as module:
    module.write({"i": AS_INSTRUCTED, "p": PLAIN, "n": ""}[act])
print("Done.")
"""


@pytest.mark.parametrize(
    ("without", "with_file", "verdict"),
    [
        ("ppc", "iii", SHIP),
        ("pcn", "iii", INCONCLUSIVE),
        ("ppp", "iip", INCONCLUSIVE),
        ("ppp", "iic", INCONCLUSIVE),
    ],
)
def test_the_examples_rule_says_that_the_file_helps_or_nothing(experiment, without, with_file, verdict):
    agent = experiment.root / "scripted_agent.py"
    head = agent.read_text().partition('if "--version"')[0]
    agent.write_text(f'{head}\nif "--version" in sys.argv:\n    sys.exit(0)\n{ACTOR}')
    result = experiment.run("--concurrency", "1", suite="suite.yaml", env={"ACTS": json.dumps([without, with_file])})
    assert result.code == verdict
    assert result.run["clauses"][1]["value"] == without.count("p")
    assert ("not evaluated" in result.err) == ("c" in without + with_file)
