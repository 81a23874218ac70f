"""Python agents in their workers: how they are found, kept apart, timed out and killed."""

import os
import sys
import textwrap

import pytest
from harness import BLOCK, INCONCLUSIVE, INVALID, SEATRIAL, SHIP, case, finish, is_alive, lines_of, python, wait_for

both = pytest.mark.parametrize("kind", ["sync", "async"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux")

PRELUDE = """
import asyncio, ctypes, os, re, signal, subprocess, sys, time
from pathlib import Path

def note(name, text=""):
    with open(name, "a") as file:
        file.write(f"{text}\\n")
"""


def agent(kind, body):
    """An agent with this body, in which `PAUSE(seconds)` waits as its kind should."""
    head, pause = ("async def", "await asyncio.sleep") if kind == "async" else ("def", "time.sleep")
    body = textwrap.indent(textwrap.dedent(body), "    ").replace("PAUSE", pause)
    return f"{PRELUDE}\n{head} run(input, trial):\n{body}\n"


@both
def test_the_agent_is_given_its_input_and_its_trial(project, kind):
    body = "return dict(input=input, id=trial.id, case=trial.case_id, index=trial.index, state=trial.state)"
    cases = [case(name, {"n": [1, None]}, given={"state": {"of": name}}, expect={"fields": "id"}) for name in "ab"]
    project.suite(cases, agent(kind, body), trials=2)
    result = project.run()
    outputs = [result.trial(name, index)["output"] for name in "ab" for index in (0, 1)]
    assert len({output.pop("id") for output in outputs}) == 4
    assert outputs == [
        {"input": {"n": [1, None]}, "case": name, "index": index, "state": {"of": name}}
        for name in "ab"
        for index in (0, 1)
    ]


OK = "def run(input):\n    return 'ok'\n"
RELATIVE = "from .words import WORD\ndef run(input):\n    return WORD\n"
PACKAGE = {"pkg/__init__.py": "", "pkg/words.py": "WORD = 'ok'", "pkg/bot.py": RELATIVE}
WAYS = {
    "module in a package": ("pkg.bot:run", PACKAGE),
    "file in a package": ("../pkg/bot.py:run", PACKAGE),
    "file in a package with no __init__": (
        "../pkg/bot.py:run",
        {"pkg/words.py": "WORD = 'ok'", "pkg/bot.py": RELATIVE},
    ),
    "the package itself": ("../pkg/__init__.py:run", PACKAGE | {"pkg/__init__.py": RELATIVE}),
    "src layout": ("../src/pkg/bot.py:run", {f"src/{name}": text for name, text in PACKAGE.items()}),
    "sibling of the file": ("../app/bot.py:run", {"app/bot.py": "from mate import run", "app/mate.py": OK}),
    "beside the suite": ("bot:run", {"evals/bot.py": OK}),
    "named like a loaded module": ("json.py:run", {"evals/json.py": "import json\njson.dumps\n" + OK}),
    "named like a module that we load later": (
        "asyncio.py:run",
        {"evals/asyncio.py": "async def run(input):\n    return 'ok'\n"},
    ),
    "beside a file named like one": (
        "bot.py:run",
        {"evals/bot.py": "async def run(input):\n    return 'ok'\n", "queue.py": "raise SystemExit('not that one')"},
    ),
    "awkward file name": ("my bot-v1.2.py:run", {"evals/my bot-v1.2.py": OK}),
    "method": ("bot.py:bot.ask", {"evals/bot.py": "class Bot:\n  def ask(self, text): return 'ok'\nbot = Bot()"}),
    "async callable object": (
        "bot.py:bot",
        {"evals/bot.py": "class Bot:\n  async def __call__(self, text): return 'ok'\nbot = Bot()"},
    ),
    "returns an awaitable": ("bot.py:run", {"evals/bot.py": "import asyncio\nrun = lambda _: asyncio.sleep(0, 'ok')"}),
}


@pytest.mark.parametrize(("reference", "files"), WAYS.values(), ids=WAYS)
def test_ways_to_name_an_agent(project, reference, files):
    for name, text in files.items():
        project.write(name, text)
    project.write("evals/suite.json", {"agent": reference, "trials": 1, "cases": [case("a")]})
    result = project.run(suite="evals/suite.json")
    assert result.code == SHIP, result.text


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def runs(input): ...", "Did you mean `runs`?"),
        ("import no_such_module", "No module named 'no_such_module' (at agent.py:1)"),
        ("def run(:", "SyntaxError"),
        ("run = 3", "not a function"),
        ("def run(input, other): ...", "takes `(input)` or `(input, trial)`"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import os; print('bye'); os._exit(0)", "exited with code 0 while importing it: bye"),
    ],
)
def test_an_agent_that_cannot_be_loaded_is_refused(project, code, message):
    project.suite([case("a")], code)
    result = project.run()
    assert (result.code, result.out) == (INVALID, "")
    assert result.err.startswith("suite.json:2: ") and message in result.err


def test_an_edit_within_the_same_second_is_what_runs(project):
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    project.suite([case("a")], OK)
    path = project.root / "agent.py"
    before = path.stat()
    assert project.run().code == SHIP
    path.write_text(OK.replace("ok", "no"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.run().code == BLOCK


def test_an_agent_and_its_checks_share_one_module(project):
    code = "seen = []\ndef run(input):\n    seen.append(input)\n    return 'ok'\n"
    project.write("checks.py", "import agent\ndef saw(transcript):\n    return agent.seen == ['a']\n")
    project.suite([case("a", expect={"python": "checks.py:saw"})], code)
    assert project.run().code == SHIP


def test_a_sync_agent_may_run_its_own_loop(project):
    project.suite([case("a")], agent("sync", "return asyncio.run(asyncio.sleep(0, 'ok'))"), trials=3)
    assert project.run().outcomes() == {"a": ["pass"] * 3}


@both
def test_each_trial_is_a_real_call_and_a_mixed_case_is_flaky(project, kind):
    body = "note('calls', trial.index)\nreturn 'no' if trial.index % 2 else 'ok'"
    project.suite([case("a")], agent(kind, body), trials=4)
    result = project.run()
    assert sorted(lines_of(project.root / "calls")) == ["0", "1", "2", "3"]
    assert (result.code, result.cases["a"]["passed"], result.cases["a"]["flaky"]) == (BLOCK, 2, True)


@both
def test_no_trial_sees_what_another_changed(project, kind):
    body = """
        seen = repr([input, trial.state, trial.history])
        input["items"].append(1), trial.state["items"].append(1), trial.history.append({})
        return seen
    """
    cases = [case(name, {"items": []}, expect={"output": "[{'items': []}, {'items': []}, []]"}) for name in "ab"]
    project.suite(cases, agent(kind, body), trials=3, concurrency=2, defaults={"given": {"state": {"items": []}}})
    result = project.run()
    assert result.code == SHIP, result.text
    assert result.trial()["input"] == {"items": []}


@both
def test_what_a_trial_prints_is_its_own_log(project, kind):
    body = """
        if trial.index % 3:
            print("out", input, trial.index)
            PAUSE(0)
            print("err", input, trial.index, file=sys.stderr)
        return "ok"
    """
    project.suite([case("a"), case("b")], agent(kind, body) + "print('importing')", trials=300)
    result = project.run()
    assert result.code == SHIP and "importing" not in result.text
    for name in "ab":
        logs = [trial["log"] for trial in result.cases[name]["trials"]]
        assert logs == [f"out {name} {index}\nerr {name} {index}\n" if index % 3 else "" for index in range(300)]


@both
def test_output_below_python_is_kept_too(project, kind):
    body = "os.write(1, b'raw \\xff\\n')\nsubprocess.run(['echo', 'child', input])\nreturn sys.stdin.read() + 'ok'"
    project.suite([case("a"), case("b")], agent(kind, body), concurrency=1)
    result = project.run()
    assert [result.trial(name)["log"] for name in "ab"] == ["raw \\xff\nchild a\n", "raw \\xff\nchild b\n"]


@both
def test_endless_printing_is_capped(project, kind):
    project.suite([case("a", timeout=0.3)], agent(kind, "while True:\n    print('x' * 1000)"))
    result = project.run()
    assert "timeout" in result.reasons()
    assert 0 < len(result.trial()["log"]) < 100_000


MISHAPS = {
    "raise": ("raise ValueError('boom')", "it raised ValueError: boom"),
    "sys.exit": ("sys.exit(0)", "it raised SystemExit"),
    "cancelled": ("raise asyncio.CancelledError", "it raised CancelledError"),
    "interrupt": ("raise KeyboardInterrupt", "it raised KeyboardInterrupt"),
    "os._exit": ("os._exit(0)", "exited with code 0"),
    "segfault": ("os.kill(os.getpid(), signal.SIGSEGV)", "killed by signal 11"),
    "wait": ("PAUSE(1000)", "timeout of 0.3 s"),
    "block": ("time.sleep(1000)", "timeout of 0.3 s"),
    "hold the GIL": ("ctypes.PyDLL(None).sleep(1000)", "timeout of 0.3 s"),
}


@both
@pytest.mark.parametrize(("mishap", "reason"), MISHAPS.values(), ids=MISHAPS)
def test_a_mishap_costs_that_one_trial(project, kind, mishap, reason):
    body = f"note('calls', input)\nif input == 'bad':\n    {mishap}\nreturn 'ok'"
    cases = [case("a"), case("bad", timeout=0.3 if "timeout" in reason else 60), case("b"), case("c")]
    project.suite(cases, agent(kind, body), concurrency=2)
    result = project.run()
    assert result.outcomes() == {"a": ["pass"], "bad": ["fail"], "b": ["pass"], "c": ["pass"]}
    assert result.code == BLOCK and reason in result.reasons("bad")
    assert sorted(lines_of(project.root / "calls")) == ["a", "b", "bad", "c"]


@pytest.mark.parametrize("mishap", ["os._exit(0)", "time.sleep(1000)"])
def test_an_async_neighbour_lost_in_flight_is_an_error(project, mishap):
    body = f"""
        note("calls", input)
        if input == "neighbour":
            await asyncio.sleep(1000)
        if input == "bad":
            {mishap}
        return "ok"
    """
    project.suite([case("neighbour"), case("bad", timeout=0.3), case("later")], agent("async", body), concurrency=2)
    result = project.run()
    assert result.outcomes() == {"neighbour": ["error"], "bad": ["fail"], "later": ["pass"]}
    assert lines_of(project.root / "calls") == ["neighbour", "bad", "later"]


def test_an_async_agent_that_ignores_its_cancellation_still_fails(project):
    body = "try:\n    await asyncio.sleep(1000)\nexcept asyncio.CancelledError:\n    pass\nreturn 'ok'"
    project.suite([case("a", timeout=0.1)], agent("async", body))
    assert "timeout" in project.run().reasons()


def test_a_neighbour_that_blocks_the_loop_causes_no_false_timeout(project):
    body = """
        if input == "blocker":
            time.sleep(2)
        await asyncio.sleep(0.01)
        return "ok"
    """
    project.suite([case("quick", timeout=1), case("blocker")], agent("async", body))
    assert project.run().outcomes() == {"quick": ["pass"], "blocker": ["pass"]}


def test_an_async_agent_that_never_awaits_is_given_more_workers(project):
    body = "note('calls', trial.index)\ntime.sleep(0.15)\nreturn 'ok'"
    project.suite([case("a")], agent("async", body), trials=12, concurrency=3)
    result = project.run()
    assert result.code == SHIP and "had a worker each" in result.err
    assert sorted(map(int, lines_of(project.root / "calls"))) == list(range(12))


def test_start_up_is_no_part_of_the_timeout(project):
    project.suite([case("a")], "import time\ntime.sleep(1.2)\n" + OK, timeout=1)
    assert project.run().code == SHIP


@both
@pytest.mark.parametrize("mishap", ["time.sleep(1000)", "os._exit(0)", "sys.exit(0)"])
def test_a_check_that_hangs_or_exits_is_an_error_and_keeps_the_transcript(project, kind, mishap):
    code = agent(kind, "return 'paid for, ok'") + f"def check(transcript):\n    {mishap}\n"
    project.suite([case("a", expect={"contains": "ok", "python": "agent.py:check"}, timeout=0.7)], code)
    result = project.run()
    assert (result.code, result.trial()["outcome"]) == (INCONCLUSIVE, "error")
    assert result.trial()["output"] == "paid for, ok"
    assert result.trial()["checks"][0]["outcome"] == "pass"


@both
def test_concurrency_is_reached_and_never_exceeded(project, kind):
    body = """
        mine = Path("flying", trial.id)
        mine.touch()
        while not Path("full").exists():
            if len(os.listdir("flying")) >= 3:
                Path("full").touch()
            PAUSE(0.01)
        PAUSE(0.05)
        note("counts", len(os.listdir("flying")))
        mine.unlink()
        return "ok"
    """
    (project.root / "flying").mkdir()
    project.suite([case("a")], agent(kind, body), trials=15, concurrency=8, timeout=60)
    assert project.run("--concurrency", "3").code == SHIP
    assert max(map(int, lines_of(project.root / "counts"))) <= 3


@both
def test_a_trial_that_forks_answers_once(project, kind):
    body = "if child := os.fork():\n    os.waitpid(child, 0)\n    return 'ok'\nreturn 'the child'"
    project.suite([case("a")], agent(kind, body), trials=2)
    assert project.run().outcomes() == {"a": ["pass", "pass"]}


def test_a_reply_over_the_limit_is_an_error(project):
    project.suite([case("a")], agent("sync", "return 'ok' * 8_500_000"))
    result = project.run()
    assert result.code == INCONCLUSIVE and "the limit is 16 MB" in result.reasons()


def test_a_worker_that_cannot_be_replaced_leaves_errors(project):
    once = "if Path('started').exists():\n    raise OSError('port in use')\nnote('started')"
    project.suite([case("bad"), case("later")], agent("sync", "os._exit(1)") + once, concurrency=1)
    result = project.run()
    assert result.outcomes() == {"bad": ["fail"], "later": ["error"]}
    assert "port in use" in result.reasons("later")


def test_workers_that_die_before_any_trial_are_not_replaced_for_ever(project):
    code = "import asyncio, os\nasyncio.new_event_loop = lambda: os._exit(3)\nasync def run(input):\n    return 'ok'"
    project.suite([case("a")], code)
    result = project.run()
    assert result.code in (INVALID, INCONCLUSIVE) and "exited with code 3" in result.err


def test_exit_hooks_run_and_a_lingering_thread_does_not_hold_the_run(project):
    code = agent("sync", "return 'ok'") + "import atexit\natexit.register(note, 'flushed')"
    project.suite([case("a")], code)
    assert project.run().code == SHIP and (project.root / "flushed").exists()
    project.suite([case("a")], code + "\nimport threading\nthreading.Thread(target=time.sleep, args=[1000]).start()")
    assert project.run().code == SHIP


SPAWN = """
    children = [subprocess.Popen(["sleep", "300"], start_new_session=detach) for detach in (False, True)]
    note("pids", " ".join(str(pid) for pid in [os.getpid(), *(child.pid for child in children)]))
    {then}
"""


@on_linux
@both
@pytest.mark.parametrize("then", ["return 'ok'", "PAUSE(1000)"])
def test_workers_and_their_children_end_with_the_run(project, kind, then):
    project.suite([case("a", timeout=1)], agent(kind, SPAWN.format(then=then)))
    assert project.run().code in (SHIP, BLOCK)
    pids = (project.root / "pids").read_text().split()
    assert len(pids) == 3 and wait_for(lambda: not any(map(is_alive, pids)))


@on_linux
@both
def test_workers_and_their_children_die_when_the_run_is_killed(project, kind):
    project.suite([case("a")], agent(kind, SPAWN.format(then="ctypes.PyDLL(None).sleep(300)")))
    process = project.start("run", "suite.json")
    try:
        pids = wait_for(lambda: lines_of(project.root / "pids"))[0].split()
        assert all(map(is_alive, pids))
    finally:
        process.kill()
        finish(process)
    assert wait_for(lambda: not any(map(is_alive, pids)))


@on_linux
@both
def test_memory_does_not_grow_with_finished_trials(project, kind):
    measure = """
        import resource, subprocess, sys
        subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1000)
    """
    code = agent(kind, "return 'ok' + 'x' * 1_000_000")
    project.suite([case("a", expect={"max_seconds": 100})], code, trials=250, concurrency=2)
    result = python(project, measure, SEATRIAL, "run", "suite.json", "--json", "-")
    (project.root / ".seatrial" / "store.db").unlink()
    assert result.code == 0, result.text
    assert int(result.out) < 125, "the peak, in MB, for 250 MB of transcripts"
