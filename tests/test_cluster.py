"""`--cluster`, with a real scheduler and two worker processes."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from harness import BLOCK, INVALID, case, finish, is_alive, lines_of, wait_for
from judge_server import JudgeServer

AGENT = """
import os, pathlib, time
from helper import verdict

def run(input, trial):
    prompt = pathlib.Path("prompts/system.md").read_text()
    with open(os.environ["CALLS"], "a") as calls:
        print(trial.case_id, trial.index, os.getpid(), os.getppid(), __file__, file=calls)
    while input == "slow" and os.path.exists(os.environ["HOLD"]):
        time.sleep(0.01)
    if input == "crash":
        os._exit(3)
    return f"{verdict(input, trial.index)} {prompt} {os.environ.get('WORKERS_API_KEY')}"
"""


@pytest.fixture
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    file, quiet = folder / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    common = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    env = os.environ | {"WORKERS_API_KEY": "only-on-the-workers"}

    def start(*args):
        return subprocess.Popen([sys.executable, "-m", "dask", *args, *common], cwd=folder, env=env, **quiet)

    started = [start("scheduler", "--port", "0"), *(start("worker", "--nthreads", "2", "--no-nanny") for _ in range(2))]
    try:
        address = json.loads(wait_for(lambda: file.exists() and file.read_text()))["address"]
        from distributed import Client

        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
        yield address
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.fixture
def suite(project, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    project.write("prompts/system.md", "Be brief.")
    project.write("bot/agent.py", AGENT)
    project.write(
        "bot/helper.py", "def verdict(input, index):\n    return 'no' if (input, index) == ('c1', 1) else 'ok'"
    )
    cases = [*(case(f"c{number}") for number in range(8)), case("crash"), case("slow")]
    env = {"CALLS": str(outside / "calls"), "HOLD": str(outside / "hold")}
    written = {"agent": "../bot/agent.py:run", "bundle": ["../prompts"], "env": env, "trials": 2, "cases": cases}
    project.write("evals/suite.json", written)
    return outside / "calls", outside / "hold"


def essence(result):
    return result.code, result.run["reason"], result.run["counts"], result.outcomes(), result.run["hashes"]


def start_held(project, cluster, calls, hold):
    """The run, and the process ids of the agent and of Dask's worker for a trial that will not end by itself."""
    hold.touch()
    process = project.start("run", "evals/suite.json", "--cluster", cluster, "--json", "-")
    held = wait_for(lambda: [line.split() for line in lines_of(calls) if line.startswith("slow ")])
    return process, int(held[0][2]), int(held[0][3])


def test_the_verdict_and_counts_equal_a_local_runs(project, cluster, suite):
    remote = project.run("--cluster", cluster, suite="evals/suite.json")
    assert all("seatrial-cluster-" in line for line in lines_of(suite[0]))
    assert remote.trial("c0")["output"] == "ok Be brief. [redacted:WORKERS_API_KEY]"
    assert essence(remote) == essence(project.run(suite="evals/suite.json"))
    assert (remote.code, remote.run["counts"]["passed"]) == (BLOCK, 17)


def test_ctrl_c_ends_the_trials_on_the_workers(project, cluster, suite):
    process, agent, _ = start_held(project, cluster, *suite)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    wait_for(lambda: not is_alive(agent))


def test_a_trial_whose_worker_died_is_counted_once_and_marked(project, cluster, suite):
    process, agent, worker = start_held(project, cluster, *suite)
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: not is_alive(agent))
    suite[1].unlink()
    remote = finish(process)
    assert essence(remote) == essence(project.run(suite="evals/suite.json"))
    assert any(trial["rerun"] for trial in remote.cases["slow"]["trials"])
    assert not all(trial["rerun"] for own in remote.cases.values() for trial in own["trials"])
    assert "run again" in remote.err


def test_a_trial_that_was_run_again_stays_marked_once_it_is_judged(project, cluster, suite):
    written = json.loads((project.root / "evals/suite.json").read_text())
    project.write("evals/suite.json", written | {"judge": "openai:m", "defaults": {"expect": {"criteria": "Is kind"}}})
    with JudgeServer() as judge:
        project.env |= judge.env
        process, agent, worker = start_held(project, cluster, *suite)
        os.kill(worker, signal.SIGKILL)
        wait_for(lambda: not is_alive(agent))
        suite[1].unlink()
        remote = finish(process)
    assert judge.requests and any(trial["rerun"] for trial in remote.cases["slow"]["trials"])


def test_an_address_with_no_scheduler_is_refused(project, suite):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    result = project.run("--cluster", f"tcp://127.0.0.1:{port}", suite="evals/suite.json")
    assert (result.code, "no scheduler answers" in result.err, lines_of(suite[0])) == (INVALID, True, [])
