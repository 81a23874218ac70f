"""A run held against a baseline file or a stored run, and `compare`."""

import json
import shutil
import signal

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SHIP, Project, case, finish, lines_of, wait_for
from judge_server import JUDGE, JudgeServer, judged
from model_server import ModelServer, Turn

# PLAN gives a case's trials by index, and its last letter repeats: pass, fail, error (see `gradable`), or hold.
AGENT = """
    import json, os, time
    import seatrial

    async def run(input, trial):
        plan = json.loads(os.environ.get("PLAN", "{}")).get(trial.case_id, "p")
        step = plan[min(trial.index, len(plan) - 1)]
        with open("calls", "a") as file:
            print(trial.case_id, trial.index, file=file)
        while step == "h":
            time.sleep(0.01)
        calls = [{"name": "search", "args": {"key": os.environ.get("TOKEN")}}, {"name": "bill", "args": {}}]
        return seatrial.Reply({"p": "ok", "f": "no", "e": "ok?"}[step], calls=calls[::-1] if step == "f" else calls)

    def gradable(transcript):
        return seatrial.NotEvaluated("unclear") if "?" in transcript.output else True
"""
CASES = [case("a", tags=["core"]), case("b", bucket="edge"), case("c"), case("flaky"), case("broken")]
USUAL = {"flaky": "pfpfp", "broken": "f"}
FILE = "suite.baseline.json"
SECRET = "hunter2-of-the-billing-api"


def suite(project, cases=CASES, **keys):
    defaults = {"expect": {"python": "agent.py:gradable"}}
    usual = {"trials": 3, "ship_if": ["no_regression"], "defaults": defaults, "env": {"TOKEN": "${BILLING}"}}
    project.env["BILLING"] = SECRET
    project.suite(cases, AGENT, **usual | keys)


def plan(**steps):
    return {"PLAN": json.dumps(USUAL | steps)}


def calls(project):
    """Those since the last time."""
    made = lines_of(project.root / "calls")
    project.write("calls", "")
    return made


def confirmed(result):
    found = {name: [trial["index"] for trial in one["confirmations"]] for name, one in result.cases.items()}
    return {name: indexes for name, indexes in found.items() if indexes}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("baseline"))
    suite(project)
    result = project.seatrial("baseline", "suite.json", env=plan())
    assert result.code == SHIP and f"Wrote {FILE}" in result.out
    assert len(calls(project)) == 25
    return project


@pytest.fixture
def based(project, original):
    """A project with a baseline, and the run that made it."""
    shutil.copytree(original.root, project.root, dirs_exist_ok=True)
    project.env = dict(original.env)
    return project


def test_the_file_has_a_short_line_for_each_case_with_its_failures_and_no_secret(original):
    text = (original.root / FILE).read_text()
    written = [json.loads(line.rstrip(",")) for line in text.splitlines() if line.startswith('{"id"')]
    assert written == json.loads(text)["cases"]
    assert {one["id"]: one["passed"] for one in written} == {"a": 5, "b": 5, "c": 5, "flaky": 3, "broken": 0}
    assert written[3]["failures"] == [{"contains": "fail"}] * 2
    assert max(map(len, text.splitlines())) < 400
    assert SECRET not in text and "redacted" in text and str(original.root) not in text


def test_an_unchanged_agent_ships_with_its_old_failures_and_no_further_call(based):
    saved = (based.root / FILE).read_bytes()
    based.write(FILE, b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
    result = based.run(env=plan())
    assert result.code == SHIP and len(calls(based)) == 15
    assert "no change was seen in the agent" in result.err


def test_a_damaged_or_newer_file_is_refused_before_any_call(based):
    text = (based.root / FILE).read_text()
    first = next(line for line in text.splitlines(keepends=True) if line.startswith('{"id"'))
    for damaged, words in [
        (text.replace(first, f"<<<<<<< HEAD\n{first}"), "Restore it from git"),
        (text.replace(first, first * 2), "`a` twice"),
        (text.replace('"passed":5', '"passed":4'), "do not add up"),
        (text.replace('"format": 1', '"format": 2'), "Upgrade seatrial"),
    ]:
        based.write(FILE, damaged)
        result = based.run()
        assert result.code == INVALID and FILE in result.err and words in result.err
    assert not calls(based)


def test_without_a_baseline_the_run_is_inconclusive_and_can_become_one(project):
    suite(project)
    first = project.run(env=plan())
    assert first.code == INCONCLUSIVE and "Next: seatrial baseline suite.json" in first.err
    assert project.seatrial("baseline", "suite.json", "--from", first.run["id"]).code == SHIP
    assert len(calls(project)) == 15
    assert {one["trials"] for one in json.loads((project.root / FILE).read_text())["cases"]} == {3}


def test_a_run_with_errors_or_only_some_cases_replaces_no_baseline(based):
    saved = (based.root / FILE).read_bytes()
    based.run("--case", "a")
    partial = based.seatrial("baseline", "suite.json", "--from", "latest")
    assert partial.code == INVALID and "only some of the cases" in partial.err
    errored = based.seatrial("baseline", "suite.json", env=plan(b="ppep"))
    assert errored.code == INVALID and "1 trial of run" in errored.err
    assert (based.root / FILE).read_bytes() == saved
    calls(based)
    based.seatrial("run", "--resume", env=plan())
    assert based.seatrial("baseline", "suite.json", "--from", "latest").code == SHIP
    assert calls(based) == ["b 2"] and (based.root / FILE).read_bytes() != saved


def test_a_broken_case_is_confirmed_apart_from_the_metrics_and_explained(based):
    based.write("agent.py", AGENT + "    # edited\n")
    result = based.run(env=plan(a="f"))
    assert result.code == BLOCK
    [(name, indexes)] = confirmed(result).items()
    assert name == "a" and indexes == list(range(3, 3 + len(indexes)))
    assert len(calls(based)) == 15 + len(indexes)
    assert result.run["counts"]["trials"] == 15 and result.run["metrics"]["pass_rate"] == pytest.approx(8 / 15)
    assert f"a regressed: 5/5 in the baseline, 0/{3 + len(indexes)} now. Changed since: agent.py" in result.err
    assert "now calls `bill` before `search`" in result.err
    assert based.seatrial("show").out.splitlines()[-2:] == result.err.splitlines()[-2:]


def test_one_unlucky_trial_is_cleared_and_stays_in_the_metrics(based):
    result = based.run(env=plan(a="pfp"))
    assert result.code == SHIP and result.cases["a"]["passed"] == 2
    assert confirmed(result).keys() == {"a"} and len(calls(based)) < 25


def test_a_collapse_that_a_thin_baseline_cannot_prove_is_inconclusive(based):
    based.seatrial("baseline", "suite.json", "--trials", "1", env=plan())
    result = based.run(env=plan(a="f"))
    assert result.code == INCONCLUSIVE and "too thin to prove it" in result.run["reason"]


def test_a_case_that_mostly_passed_and_now_never_does_cannot_ship(based):
    result = based.run(env=plan(flaky="f"))
    assert result.code == BLOCK and result.run["reason"].startswith("flaky regressed: 3/5 in the baseline")


def test_what_counts_as_an_edit_and_that_an_edited_or_new_case_must_pass(project):
    edits = {
        "input": {"input": "other"},
        "state": {"given": {"state": {"n": 1}}},
        "tools": {"tools": {"search": {"returns": 1}, "bill": {"returns": 1}}},
        "check": {"expect": {"contains": "OK"}},
    }
    labels = {"why": {"why": "So."}, "tags": {"tags": ["x"]}, "meta": {"meta": 1}, "bucket": {"bucket": "edge"}}
    labels["trials"] = {"trials": 2}
    suite(project, [case(name) for name in (*edits, *labels)])
    project.seatrial("baseline", "suite.json", env=plan(input="f"))
    suite(project, [*(case(name) | keys for name, keys in (edits | labels).items()), case("added")])
    result = project.run(env=plan(input="f"))
    assert result.code == BLOCK and "input was edited, so it must pass" in result.run["reason"]
    assert result.run["comparison"]["edited"] == list(edits) and result.run["comparison"]["new"] == ["added"]
    result = project.run(env=plan(added="ppf"))
    assert result.code == BLOCK and "added is new, so it must pass" in result.run["reason"]


def test_a_regression_cannot_be_hidden_by_setting_its_case_aside(based):
    suite(based, [CASES[1] | {"skip": "later"}, CASES[2] | {"known_failure": "later"}, *CASES[3:]])
    result = based.run(env=plan(c="f"))
    assert result.run["comparison"]["removed"] == ["a", "b", "c"]
    assert result.code == INCONCLUSIVE and result.run["reason"].startswith("a is in the baseline")


def test_a_filter_is_no_deletion_and_hides_no_regression_in_what_it_selects(based):
    result = based.run("--tag", "core", env=plan(b="f"))
    assert result.code == SHIP and "filtered" in result.err.splitlines()[-1]
    assert based.run("--bucket", "edge", env=plan(b="f")).code == BLOCK


def test_a_tag_or_bucket_limits_the_test_and_waives_no_other_case(based):
    suite(based, ship_if=[{"no_regression": {"tag": "core"}}, {"no_regression": {"bucket": "edge"}}])
    result = based.run(env=plan(a="pfp"))
    assert result.code == BLOCK and result.run["reason"].startswith("broken failed")
    result = based.run(env=plan(b="f", flaky="p", broken="p"))
    assert result.code == BLOCK and [clause["holds"] for clause in result.run["clauses"]] == [True, False, True]


def test_errors_while_confirming_are_inconclusive_and_are_redone_on_resume(based):
    result = based.run(env=plan(a="pffe"))
    assert result.code == INCONCLUSIVE and "a may have regressed" in result.run["reason"]
    calls(based)
    result = based.run("--resume", env=plan(a="pff"))
    assert result.code == BLOCK and {call.split()[0] for call in calls(based)} == {"a"}
    assert {trial["outcome"] for trial in result.cases["a"]["confirmations"]} == {"fail"}


def test_a_run_stopped_while_confirming_has_no_verdict_and_resumes_against_the_same_baseline(based):
    process = based.start("run", "suite.json", "--concurrency", "1", env=plan(a="pfffh"))
    try:
        wait_for(lambda: "a 4" in lines_of(based.root / "calls"))
    finally:
        process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert based.seatrial("show", "--json", "-").run["verdict"] == "inconclusive"
    saved = (based.root / FILE).read_text()
    based.write(FILE, saved.replace('"trials":5,"passed":5', '"trials":1,"passed":1'))
    assert "a change to its baseline" in based.run("--resume").err
    based.write(FILE, saved)
    calls(based)
    result = based.run("--resume", env=plan(a="f"))
    assert result.code == BLOCK and min(int(call.split()[1]) for call in calls(based)) == 4
    assert confirmed(result)["a"] == list(range(3, 3 + len(confirmed(result)["a"])))


def test_a_stored_run_stands_in_for_the_file(based):
    better = based.run(env=plan(broken="p")).run["id"]
    result = based.run("--baseline", better, env=plan())
    assert result.code == BLOCK and "broken regressed: 3/3 in the baseline" in result.run["reason"]
    assert result.run["comparison"]["run"] == better


def test_clauses_on_the_baseline_and_on_the_change(based):
    rule = [
        {"metric": "pass_rate", "of": "baseline", "at_least": "72%"},
        {"metric": "pass_rate", "of": "change", "at_least": "28%"},
        {"metric": "pass^3", "of": "change", "each_case": True, "at_least": 0},
    ]
    suite(based, ship_if=rule)
    result = based.run(env={"PLAN": "{}"})
    assert result.code == SHIP and [clause["value"] for clause in result.run["clauses"]] == [0.72, 0.28, 0]
    result = based.run(env={"PLAN": '{"c": "ppf"}'})
    assert result.code == BLOCK and [clause["holds"] for clause in result.run["clauses"]] == [True, False, False]
    assert based.run(env={"PLAN": '{"c": "ppe"}'}).code == INCONCLUSIVE


def test_stop_early_saves_calls_once_the_verdict_is_fixed(project):
    suite(project, [case(f"c{number}") for number in range(12)], ship_if=["no_regression"], concurrency=1)
    project.seatrial("baseline", "suite.json")
    calls(project)
    result = project.run("--stop-early", env=plan(**{f"c{number}": "f" for number in range(12)}))
    assert result.code == BLOCK and "stopped early" in result.err
    assert result.run["counts"]["unrun"] == 36 - len(calls(project)) > 0


def test_no_judge_compares_the_other_checks_and_another_judge_is_an_edit(project):
    cases = [judged("a", "bad", contains="ok"), judged("b", "good", contains="ok"), judged("only", "good")]
    code = "import os\ndef run(input):\n    return input + os.environ.get('END', ' ok')\n"
    keys = {"trials": 3, "ship_if": ["no_regression"], "concurrency": 1}
    project.suite(cases, code, judge=JUDGE, **keys)
    with JudgeServer() as judge:
        project.seatrial("baseline", "suite.json", env=judge.env)
        assert project.run("--no-judge").code == SHIP
        assert "skipped the judge" in project.seatrial("baseline", "suite.json", "--from", "latest").err
        result = project.run("--no-judge", "--case", "a", env={"END": ""})
        assert result.code == BLOCK and "a regressed: 5/5 in the baseline" in result.run["reason"]
        project.suite(cases, code, judge="openai:gpt-4o", **keys)
        assert "a was edited, so it must pass" in project.run(env=judge.env).run["reason"]


def model_suite(project, prompt="Be brief.", tool="Finds.", **keys):
    project.write("prompt.md", prompt)
    cases = [case("a", stub=[{"say": "no"}]), case("b", stub=[{"say": "ok"}])]
    usual = {"ship_if": ["no_regression"], "prices": {"m": {"input": 100_000, "output": 0}}, "concurrency": 1}
    agent = {"model": "openai:m", "system": "prompt.md"}
    project.suite(cases, agent=agent, tools={"find": {"returns": 1, "description": tool}}, **usual | keys)


def test_a_stub_run_borrows_no_failure_and_a_spent_budget_clears_no_case(project):
    failing = {"a"}
    with ModelServer(lambda request: Turn("no" if request.question in failing else "ok")) as server:
        model_suite(project)
        project.seatrial("baseline", "suite.json", env=server.env)
        result = project.run("--stub")
        assert result.code == BLOCK and result.run["comparison"] is None
        assert "stub run" in project.seatrial("baseline", "suite.json", "--from", "latest").err
        failing = {"b"}
        model_suite(project, budget=3)  # Each trial costs a dollar.
        result = project.run(env=server.env)
        assert result.code == INCONCLUSIVE and "b may have regressed" in result.run["reason"]
        assert result.run["cost"] == 3


def test_compare_names_the_prompt_the_tools_and_the_model_that_answered(project):
    with ModelServer(lambda _: Turn("ok")) as server:
        model_suite(project)
        before = project.run(env=server.env).run["id"]
        model_suite(project, "Be kind.", "Looks up.")
        project.write("suite.json", (project.root / "suite.json").read_text().replace("openai:m", "openai:n"))
        project.run(env=server.env)
    found = project.seatrial("compare", before, "--json", "-").report
    kinds = ["prompt.md", "the agent's settings", "the system prompt", "the tool schemas", "the model"]
    assert [change.partition(" (")[0] for change in found["changed"]] == kinds
    assert found["edited"] == ["a", "b"] and found["difference"] is None


def test_compare_shows_all_three_groups_and_what_changed(project):
    project.write("knowledge/fees.md", "5")
    suite(project, bundle="knowledge")
    before = project.run(env=plan()).run["id"]
    project.write("knowledge/fees.md", "6")
    rule = [{"metric": "pass_rate", "at_least": "50%"}]
    suite(project, [*CASES[:2], *CASES[3:], case("d")], bundle="knowledge", ship_if=rule)
    after = project.run(env=plan(a="f", broken="pf")).run["id"]
    result = project.seatrial("compare", before, after, "--json", "-")
    found = result.report
    groups = [[one["id"] for one in found[group]] for group in ("worse", "better", "same")]
    assert groups == [["a"], ["broken"], ["b", "flaky"]]
    assert (found["new"], found["removed"], found["changed"]) == (["d"], ["c"], ["knowledge/fees.md"])
    assert found["difference"] == pytest.approx(-1 / 6) and found["interval"][0] < -1 / 6 < found["interval"][1]
    # By chance a, broken and flaky would pass (1, 9, 9, 1)/20, (1, 1)/2 and (0, 1, 3, 1)/5 times. P(sum ≤ 3):
    assert found["p"] == pytest.approx(63 / 200)
    for words in ("1 worse · 1 better · 2 the same", "The rule has changed", "now calls `bill` before `search`"):
        assert words in result.err
    assert "0 worse · 0 better · 5 the same" in project.seatrial("compare", after, after).out


def test_compare_takes_a_baseline_file_and_leaves_errors_out(based):
    based.run(env=plan(a="e", b="pep"))
    found = based.seatrial("compare", FILE, "--json", "-").report
    assert (found["worse"], found["ungraded"], found["unknown_trials"]) == ([], ["a"], 4)


def test_where_failing_trials_part_from_passing_ones(project):
    now = {
        "find:1": "now stops without calling `bill`",
        "bill:1": "now calls `bill` without calling `find` first",
        "find:1 mail:1": "now calls `mail` instead of `bill`",
        "find:1 bill:1 bill:1": "now calls `bill` again",
        "find:1 bill:2": "now calls `bill` with n=2, which was 1",
        "find:1 bill:1": "makes the same calls as when it passed",
    }
    code = """
        import os, seatrial

        async def run(input):
            output, steps = ("no", input.split()) if "BROKEN" in os.environ else ("ok", ["find:1", "bill:1"])
            calls = [{"name": step[:4], "args": {"n": int(step[5]), "id": os.urandom(4).hex()}} for step in steps]
            return seatrial.Reply(output, calls=calls)
    """
    project.suite([case(steps) for steps in now], code)
    project.seatrial("baseline", "suite.json")
    worse = project.run(env={"BROKEN": "1"}).run["comparison"]["worse"]
    assert {one["id"]: one["parting"] for one in worse} == now
