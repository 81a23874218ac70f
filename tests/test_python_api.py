"""seatrial as a library."""

import asyncio
import os
import signal
import threading

import pytest
from harness import case, is_alive, lines_of, python, wait_for

import seatrial
from seatrial import Case, Suite


def test_run_returns_the_run_as_typed_objects(here, capfd):
    here.suite([case("ok"), case("wrong")], trials=2)
    run = seatrial.run(here.root / "suite.json")
    assert isinstance(run, seatrial.Run)
    assert (run.verdict, run.exit_code, run.metrics["pass_rate"]) == ("block", 1, 0.5)
    assert [(found.id, found.passed, found.failed) for found in run.cases] == [("ok", 2, 0), ("wrong", 0, 2)]
    trial = run.cases[1].trials[-1]
    assert (trial.index, trial.outcome, trial.output, trial.checks[0].check) == (1, "fail", "wrong", "contains")
    assert capfd.readouterr() == ("", "")
    assert here.seatrial("show", "--json", "-").run["id"] == run.id


def test_options_are_those_of_the_command(here):
    here.suite([case("ok"), case("wrong")])
    assert seatrial.run("suite.json", threshold=0.5).verdict == "ship"
    [failed] = seatrial.run("suite.json", failed=True, trials=2).cases
    assert (failed.id, failed.failed) == ("wrong", 2)
    assert seatrial.run("suite.json", case="ok").filtered
    assert seatrial.grade("suite.json").graded_from
    with pytest.raises(TypeError, match="Did you mean `trials`"):
        seatrial.run("suite.json", trails=2)
    with pytest.raises(seatrial.Refusal, match="trials"):
        seatrial.run("suite.json", trials=0)


def test_a_suite_of_closures_and_lambdas(here):
    def greeter(greeting):
        async def agent(name, trial):
            return f"{greeting} {name} {trial.index}"

        return agent

    checks = [lambda transcript, name=name: name in transcript.output for name in ("Ada", "Bob")]
    cases = [Case(id=str(number), input="Ada", expect={"python": check}) for number, check in enumerate(checks)]
    run = seatrial.run(Suite(agent=greeter("Hello"), cases=cases, trials=2))
    assert [found.passed for found in run.cases] == [2, 0]
    assert run.cases[0].trials[1].output == "Hello Ada 1"


def test_a_suite_built_in_python_is_checked_like_a_file(here):
    lock = threading.Lock()
    with pytest.raises(seatrial.Refusal, match="Did you mean `contains`"):
        seatrial.run(Suite(agent=str, cases=[Case(id="a", input="a", expect={"contain": "a"})]))
    with pytest.raises(seatrial.Refusal, match="cannot be sent to a worker"):
        seatrial.run(Suite(agent=lambda input: lock.locked(), cases=[case("a")]))


SCRIPT = """
    import sys, threading
    import seatrial
    from helper import WORD

    LOCK = threading.Lock()

    def plain(input):
        print(input, file=open("calls", "a"))
        return WORD

    def locked(input):
        with LOCK:
            return WORD

    def main():
        suite = seatrial.Suite(
            agent=globals()[sys.argv[1]], trials=1, cases=[seatrial.Case(id="a", input="a", expect={"contains": "ok"})]
        )
        print(seatrial.run(suite, resume="resume" in sys.argv).verdict)
"""
GUARDED = SCRIPT + "\n    if __name__ == '__main__':\n        main()\n"


@pytest.mark.parametrize("function", ["plain", "locked"])
def test_a_script_may_test_its_own_functions(project, function):
    project.write("helper.py", "WORD = 'ok'")
    result = python(project, GUARDED, function)
    assert (result.out, result.err) == ("ship\n", "")


def test_a_script_resumes_its_run_unless_its_agent_changed(project):
    project.write("helper.py", "WORD = 'ok'")
    python(project, GUARDED, "plain")
    assert python(project, GUARDED, "plain", "resume").out == "ship\n"
    assert lines_of(project.root / "calls") == ["a"]
    assert "cannot be resumed" in python(project, GUARDED.replace("return WORD", "return 1"), "plain", "resume").err


def test_a_script_that_would_run_again_in_its_worker_is_told_the_mend(project):
    project.write("helper.py", "WORD = 'ok'")
    result = python(project, SCRIPT.replace("sys.argv[1]", "'locked'") + "\n    main()\n")
    assert result.code == 1 and 'if __name__ == "__main__"' in result.err


WAITING = """
    import os, time

    def run(input):
        if input == "slow":
            print(os.getpid(), file=open("waiting", "a"))
            while not os.path.exists("go"):
                time.sleep(0.01)
        return "ok"
"""


async def until_waiting(project):
    async with asyncio.timeout(60):
        while not (pids := lines_of(project.root / "waiting")):
            await asyncio.sleep(0.01)
    return pids[0]


def test_arun_leaves_the_loop_free(here):
    here.suite([case("slow")], WAITING)

    async def main():
        running = asyncio.gather(seatrial.arun("suite.json"), seatrial.arun("suite.json"))
        await until_waiting(here)
        here.write("go", "")
        return await running

    assert [run.verdict for run in asyncio.run(main())] == ["ship", "ship"]


def test_cancelling_arun_ends_its_workers_and_keeps_its_trials(here):
    here.suite([case("quick"), case("slow")], WAITING, concurrency=1)

    async def main():
        task = asyncio.create_task(seatrial.arun("suite.json"))
        pid = await until_waiting(here)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return pid

    assert not is_alive(asyncio.run(main()))
    assert here.seatrial("show", "--json", "-").outcomes() == {"quick": ["pass"], "slow": []}
    here.write("go", "")
    assert seatrial.run("suite.json", resume=True).verdict == "ship"


def test_run_works_inside_a_running_loop_and_in_a_thread(here):
    here.suite([case("ok")])

    async def main():
        return seatrial.run("suite.json"), await asyncio.to_thread(seatrial.run, "suite.json")

    assert [run.verdict for run in asyncio.run(main())] == ["ship", "ship"]


def test_a_run_leaves_the_host_as_it_was(here):
    def host():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, dict(os.environ), asyncio.Handle._run, threading.active_count()

    here.suite([case("ok")], "async def run(input):\n    return input", env={"ONLY_FOR_THE_AGENT": "1"})
    before, descriptors = host(), len(os.listdir("/dev/fd"))  # noqa: PTH208
    assert seatrial.run("suite.json").verdict == "ship"
    assert host() == before
    assert wait_for(lambda: len(os.listdir("/dev/fd")) <= descriptors, 5)  # noqa: PTH208


def test_importing_opens_no_socket_writes_no_file_and_starts_nothing(project):
    script = """
        import os, signal, sys, threading
        sys.dont_write_bytecode = True
        seen = []

        def audit(event, args):
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event.startswith(("socket.", "subprocess.", "sqlite3.", "os.mkdir", "os.putenv")):
                seen.append(event)

        def host():
            return sys.stdout, sys.excepthook, list(sys.path), signal.getsignal(2), threading.active_count()

        before = host()
        sys.addaudithook(audit)
        import seatrial
        print([name for name in sys.modules if name.startswith(("seatrial.", "msgspec"))])
        from seatrial import *
        print(seen, host() == before, callable(run))
    """
    assert python(project, script).text == "[]\n[] True True\n"
