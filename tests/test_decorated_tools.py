"""`@seatrial.tool`: a real body runs only outside a trial, or where the suite marks it `live`."""

import sys

import pytest
from harness import SHIP, case, lines_of, python

MAIL = """
    import pathlib, seatrial

    def note(to):
        with pathlib.Path(__file__).with_name("sent").open("a") as sent:
            print(to, file=sent)
        if to == "nobody":
            raise ValueError("no such address")
        return "really sent"

    @seatrial.tool
    def send(to):
        "Sends an email."
        return note(to)

    @seatrial.tool(name="send")
    async def asend(to):
        return note(to)

    if __name__ == "__main__":
        import sys
        try:
            print(send(sys.argv[1]))
        except ValueError as error:
            print("caught", error)
"""
AGENT = """
    import asyncio, multiprocessing, subprocess, sys, threading, time
    from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
    import mail

    POOL = ThreadPoolExecutor(1)

    def later(to, seconds=0.02):
        time.sleep(seconds)
        mail.send(to)

    def call_async(to):
        asyncio.run(mail.asend(to))

    def joined(runner):
        runner.start(), runner.join()

    def run(way):
        if way == "direct":
            mail.send(to=way)
        elif way == "thread":
            joined(threading.Thread(target=mail.send, args=[way]))
        elif way == "thread-pool":
            POOL.submit(mail.send, way).result()
        elif way == "task":
            async def main():
                await asyncio.create_task(mail.asend(way))
            asyncio.run(main())
        elif way in ("fork", "spawn"):
            joined(multiprocessing.get_context(way).Process(target=mail.send, args=[way]))
        elif way == "async-in-child":
            joined(multiprocessing.get_context("fork").Process(target=call_async, args=[way]))
        elif way == "process-pool":
            with ProcessPoolExecutor(1) as pool:
                pool.submit(mail.send, way).result()
        elif way == "emptied-environment":
            subprocess.run([sys.executable, mail.__file__, way], env={}, check=True)
        elif way == "unjoined-thread":
            threading.Thread(target=mail.send, args=[way]).start()
        elif way == "unawaited-pool":
            POOL.submit(mail.send, way)
        elif way == "late-thread":
            threading.Thread(target=later, args=[way]).start()
        return "ok"
"""
WAYS = ["direct", "thread", "thread-pool", "task", "fork", "spawn", "async-in-child", "process-pool"]
WAYS += ["emptied-environment"] * (sys.platform == "linux") + ["unjoined-thread", "unawaited-pool", "late-thread"]
STAND_IN, LIVE = {"send": {"returns": "pretended"}}, {"send": {"live": True}}


def made(trial):
    return [(call["args"]["to"], call["result"]) for call in trial["calls"]]


def test_outside_a_trial_it_changes_nothing(project):
    project.write("mail.py", MAIL)
    script = """
        import asyncio, inspect, sys, mail
        print(mail.send("a"), asyncio.run(mail.asend("b")), mail.send.__doc__, inspect.signature(mail.send), sep="|")
        print({"aiohttp", "seatrial.runner"} & set(sys.modules))
    """
    assert python(project, script).out == "really sent|really sent|Sends an email.|(to)\nset()\n"
    assert lines_of(project.root / "sent") == ["a", "b"]


@pytest.mark.parametrize(("tools", "answer"), [(STAND_IN, "pretended"), (LIVE, "really sent")])
def test_the_real_body_runs_only_if_live_wherever_it_is_called_from(project, tools, answer):
    project.write("mail.py", MAIL)
    project.suite([case(way) for way in WAYS], AGENT, tools=tools, concurrency=1)
    result = project.run()
    assert result.code == SHIP, result.err
    assert {way: made(result.trial(way)) for way in WAYS} == {way: [(way, answer)] for way in WAYS}
    assert lines_of(project.root / "sent") == (WAYS if tools is LIVE else [])


def test_a_command_agent_in_python_is_covered_too(project):
    project.write("mail.py", MAIL)
    cases = [
        case("stand-in", tools=STAND_IN, expect={"calls": "send", "contains": "pretended"}),
        case("live", tools=LIVE, expect={"calls": "send", "contains": "really sent"}),
        case("nobody", tools=LIVE, expect={"contains": "caught no such address"}),
        case("typed", tools={"send": {"raises": {"type": "ValueError", "message": "ok"}}}),
        case("undeclared"),
    ]
    project.suite(cases, agent={"command": [sys.executable, "./mail.py", "$input"]})
    result = project.run()
    assert list(result.outcomes().values()) == [["pass"]] * 4 + [["error"]], result.err
    assert result.trial("nobody")["calls"][0]["error"] == "ValueError: no such address"
    assert lines_of(project.root / "sent") == ["live", "nobody"]


def test_what_outlives_its_trial_reaches_neither_the_real_body_nor_the_next_trial(project):
    project.write("mail.py", MAIL)
    code = """
        import multiprocessing, pathlib, threading, time, mail

        def straggle(way):
            while not pathlib.Path(f"after-{way}").exists():
                time.sleep(0.01)
            mail.send(way)

        def run(way):
            if way.startswith("after"):
                pathlib.Path(way).touch()
                time.sleep(0.3)
            else:
                start = threading.Thread if way == "thread" else multiprocessing.get_context("fork").Process
                start(target=straggle, args=[way]).start()
            return "ok"
    """
    names = ["thread", "after-thread", "child", "after-child"]
    project.suite([case(name, expect={"never_calls": "send"}) for name in names], code, tools=STAND_IN, concurrency=1)
    assert project.run().outcomes() == {name: ["pass"] for name in names}
    assert lines_of(project.root / "sent") == []


def test_a_task_that_the_agent_left_behind_still_counts(project):
    project.write("mail.py", MAIL)
    code = """
        import asyncio, mail

        async def later():
            await asyncio.sleep(0.01)
            await mail.asend("a")

        async def run(input):
            run.task = asyncio.create_task(later())
            return "ok"
    """
    project.suite([case("a", expect={"never_calls": "send"})], code, tools=STAND_IN)
    assert project.run().outcomes() == {"a": ["fail"]}
    assert lines_of(project.root / "sent") == []


def test_the_trial_can_be_called_from_a_forked_child(project):
    code = """
        import asyncio, multiprocessing

        def run(input, trial):
            calls = lambda: (trial.call("send", to="a"), asyncio.run(trial.acall("send", to="b")))
            child = multiprocessing.get_context("fork").Process(target=calls)
            child.start(), child.join()
            return "ok"
    """
    project.suite([case("a")], code, tools=STAND_IN)
    assert made(project.run().trial()) == [("a", "pretended"), ("b", "pretended")]


# No trial makes its second call until all sixteen have made their first.
CROWD = """
    import asyncio, os, pathlib, time, seatrial

    def keep(state, who):
        state.append(who)
        pathlib.Path("arrived", who).touch()

    def waiting():
        return len(os.listdir("arrived")) < 16
"""
CROWDS = {
    "sync": """
    @seatrial.tool
    def mark(who): ...

    def run(who):
        mark(who)
        while waiting():
            time.sleep(0.05)
        mark(who)
        return "ok"
    """,
    "acall": """
    async def run(who, trial):
        await trial.acall("mark", who=who)
        while waiting():
            await asyncio.sleep(0.05)
        await trial.acall("mark", who=who)
        return "ok"
    """,
    "async-decorated": """
    @seatrial.tool
    def mark(who): ...

    async def run(who):
        mark(who)
        while waiting():
            await asyncio.sleep(0.05)
        await asyncio.get_running_loop().run_in_executor(None, mark, who)
        return "ok"
    """,
}


@pytest.mark.parametrize("kind", CROWDS)
def test_sixteen_trials_in_flight_keep_their_calls_and_state_apart(project, kind):
    (project.root / "arrived").mkdir()
    names = [f"n{number}" for number in range(16)]
    cases = [case(name, given={"state": []}) for name in names]
    project.suite(cases, CROWD + CROWDS[kind], tools={"mark": {"python": "agent.py:keep"}}, timeout=90)
    result = project.run()
    assert result.code == SHIP, result.err
    for name in names:
        trial = result.trial(name)
        assert [call["args"]["who"] for call in trial["calls"]] == trial["state"] == [name, name]
