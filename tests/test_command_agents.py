"""Agents that are programs."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from harness import BLOCK, INVALID, SHIP, case, git, is_alive, lines_of, python, wait_for

EXAMPLES = Path(__file__).parents[1] / "examples"
AWKWARD = 'Why does {{ name }} show? ${HOME} $input `id` "quoted"\n./second line, ü 🙂'


def script(project, text, cases, *args, **keys):
    project.write("agent.sh", text)
    project.suite(cases, agent={"command": ["sh", "./agent.sh", *args]}, **keys)


@pytest.mark.parametrize(("text", "args"), [("cat", []), ('printf %s "$1"; cat', ["$input"])], ids=["stdin", "argv"])
def test_input_arrives_as_typed(project, text, args):
    inputs = [AWKWARD, "00420", "./agent.sh", "$trial_id", "--help", {"a": [1, None, "ü"]}]
    script(project, text, [case(str(n), given, expect={"output": given}) for n, given in enumerate(inputs)], *args)
    result = project.run()
    assert [result.trial(name)["output"] for name in result.cases] == inputs
    assert result.code == SHIP


def test_large_input_whether_or_not_it_is_read(project):
    text = 'if [ "$SEATRIAL_CASE_ID" = read ]; then cat | wc -c | tr -d " "; else echo ok; fi'
    script(project, text, [case("read", "x" * 10**6, expect={"contains": "1000000"}), case("unread", "x" * 10**6)])
    assert project.run().outcomes() == {"read": ["pass"], "unread": ["pass"]}


def test_placeholders_paths_environment_and_version(project):
    project.write(
        "evals/agent.py",
        """
        import json, os, sys
        print(json.dumps({"argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ), "files": os.listdir()}))
        """,
    )
    prompt = project.write("prompt.txt", "Be kind")
    agent = {
        "command": [sys.executable, "./agent.py", "$trial_id", "$workdir", "$tools_url", "../prompt.txt", "plain.txt"],
        "version": ["sh", "-c", "echo tool 1.2; echo more"],
    }
    cases = [case("a", expect={"fields": "cwd"})]
    project.write("evals/s.json", {"agent": agent, "trials": 2, "env": {"CACHE": "$workdir/cache"}, "cases": cases})
    result = project.run(suite="evals/s.json")
    seen = [result.trial("a", index)["output"] for index in (0, 1)]
    for one in seen:
        env, (trial_id, workdir, tools_url, anchored, plain) = one["env"], one["argv"]
        assert (trial_id, tools_url) == (env["SEATRIAL_TRIAL_ID"], env["SEATRIAL_TOOLS_URL"])
        assert (Path(anchored), plain) == (prompt, "plain.txt")
        assert Path(workdir).resolve() == Path(one["cwd"])
        assert not Path(workdir).is_relative_to(project.root)
        assert (env["CACHE"], one["files"]) == (f"{workdir}/cache", [])
    assert seen[0]["cwd"] != seen[1]["cwd"]
    assert result.run["agent_version"] == "tool 1.2"


def test_replies_and_endings(project):
    reply = json.dumps({"output": "ok", "calls": [{"name": "pay", "args": {"n": 2}}]})
    harmless = {"never_contains": "secret"}
    rows = {
        "reply": (f"echo '{reply}'", {"output": "ok", "calls": [{"pay": {"n": 2}}]}, "pass", ""),
        "forbidden": (f"echo '{reply}'", {"never_calls": "pay"}, "fail", "pay"),
        "bare-text": ("echo ok", {"never_calls": "pay"}, "error", "observed"),
        "stderr": ("echo secret >&2; echo ok", harmless, "pass", ""),
        "not-unicode": (r"printf 'ok \377'", {"contains": "ok"}, "pass", ""),
        "exit-1": ("echo fine; echo no key >&2; exit 1", harmless, "fail", "exited with code 1: no key"),
        "signal": ("echo fine; kill -9 $$", harmless, "fail", "signal 9"),
        "silent": ("echo", harmless, "fail", "nothing on stdout"),
        "endless": ("yes", harmless, "error", "16 MB"),
    }
    script(project, 'eval "$(cat)"', [case(name, row[0], expect=row[1]) for name, row in rows.items()])
    result = project.run()
    assert result.outcomes() == {name: [row[2]] for name, row in rows.items()}
    for name, row in rows.items():
        assert row[3] in result.reasons(name)
    assert result.trial("stderr")["log"] == "secret\n"
    assert result.code == BLOCK


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
@pytest.mark.parametrize("concurrency", [1, 4])
def test_no_children_are_left(project, concurrency):
    text = """
        what=$(cat)
        if [ $what = watcher ]; then
            until [ "$(cat "$PIDS" | wc -l)" -eq 4 ]; do sleep 0.05; done
            for pid in $(cat "$PIDS"); do while ps -o stat= -p $pid | grep -qv Z; do sleep 0.05; done; done
            echo ok; exit
        fi
        sleep 600 & echo $! >> "$PIDS"
        setsid sh -c 'echo $$ >> "$PIDS"; touch detached; exec sleep 600' &
        until [ -e detached ]; do sleep 0.01; done
        echo ok
        [ $what = finishes ] || while :; do echo noise >&2; sleep 0.01; done
    """
    pids = project.write("pids", "")
    cases = [case("finishes"), case("hangs", timeout=2), case("watcher", timeout=30)]
    script(project, text, cases, env={"PIDS": str(pids)}, concurrency=concurrency)
    result = project.run()
    # The watcher passes only if they are gone while the run still goes on.
    assert result.outcomes() == {"finishes": ["pass"], "hangs": ["fail"], "watcher": ["pass"]}
    assert "noise" in result.trial("hangs")["log"]
    assert not any(map(is_alive, lines_of(pids)))


@pytest.mark.skipif(not shutil.which("setsid"), reason="needs setsid")
def test_a_child_that_is_in_the_middle_of_an_exec_is_killed_too(project):
    pids = project.root / "pids"
    code = """
        import os, subprocess, sys, time
        from seatrial.host import processes

        for number in range(100):
            line = "setsid env env env env env sleep 30 >/dev/null 2>&1 & echo $! >> pids; sleep 0.001"
            family = processes.Family(["sh", "-c", line], os.environ)
            family.process.wait()
            time.sleep(number % 8 / 4000)
            processes.kill(family)
    """
    assert python(project, code).code == 0 and len(lines_of(pids)) == 100
    wait_for(lambda: not any(map(is_alive, lines_of(pids))), seconds=10)


def test_children_die_with_a_killed_run(project):
    pids = project.root / "pids"
    script(project, 'sleep 600 & echo $! $$ > "$PIDS"; wait', [case("a")], env={"PIDS": str(pids)})
    with project.start("run", "suite.json", env={"TMPDIR": str(project.root)}) as process:
        try:
            [line] = wait_for(lambda: lines_of(pids))
        finally:
            process.kill()
    assert wait_for(lambda: not any(map(is_alive, line.split())))


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ({"command": ["no-such-program-here"]}, "no program"),
        ({"command": ["./agent.py"]}, "executable"),
        ({"command": ["sh", "./missing/agent.sh"]}, "relative to the suite"),
        ({"command": []}, "suite.json"),
        ({"command": ["echo", "--prompt=$input"]}, "whole value"),
        ({"command": ["cat"], "version": ["false"]}, "`version`"),
        ({"comand": ["cat"]}, "command"),
    ],
)
def test_refusals(project, agent, words):
    project.suite([case("a")], agent=agent)
    result = project.run()
    assert result.code == INVALID
    assert words in result.err


def test_a_script_may_have_its_own_input_variable(project):
    project.suite([case("ok")], agent={"command": ["sh", "-c", 'read input; echo "$input"']})
    assert project.run().code == SHIP


def test_the_coding_example(project):
    project.write("README", "Any project")
    git(project.root, "init")
    git(project.root, "add", "README")
    git(project.root, "commit", "-m", "Start")
    shutil.copytree(EXAMPLES / "coding", project.root / "coding")
    result = project.run("--trials", "1", suite="coding/suite.yaml")
    assert result.code == SHIP, result.err
    assert list(result.trial("adds-slugify")["changes"]) == ["slug_example.py"]
    assert git(project.root, "status", "--short") == "?? coding/"
