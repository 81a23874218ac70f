"""The questions that are asked of a store across runs, on both databases."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import case, finish, wait_for
from postgres import sql

from seatrial.store import history
from seatrial.store.runs import Store

FLAKY = "def run(input, trial):\n    return 'no' if input == 'flaky' and trial.index == 1 else 'ok'"


def test_trends_and_a_case_across_runs(project, store):
    odd = "a\0" + os.urandom(4000).hex()  # Too long for an entry of an index.
    project.suite([case(odd, "ok"), case("b", "flaky"), case("later", skip="later")], FLAKY, trials=25)
    first = project.run().run
    project.suite([case("b", "steady"), case(odd, "ok")], FLAKY, trials=25)
    second, third = project.run().run, project.run("--case", "b").run
    assert [trial["index"] for trial in first["cases"][1]["trials"]] == list(range(25))

    opened = Store(create=False, url=store)
    [suite] = history.suites(opened, latest=2)
    assert (suite.name, suite.runs, [run.id for run in suite.latest]) == ("suite", 3, [third["id"], second["id"]])
    assert [run.filtered for run in suite.latest] == [True, False]
    [run] = history.runs(opened, "suite", skip=2)
    assert (run.verdict, run.cases, run.cases_passed, run.trials, run.is_alive) == ("block", 2, 1, 50, False)
    assert (run.pass_rate, run.k, run.pass_k, run.latency_p90) == (0.98, 25, 0.5, first["metrics"]["latency_p90"])

    seen = history.appearances(opened, "suite", "b")
    assert [(each.position, *each.outcomes) for each in seen] == [(0, 25, 25, 0, 0)] * 2 + [(1, 25, 24, 1, 0)]
    new, old = history.versions(opened, "suite", "b")
    assert [each.hash for each in seen] == [new.hash, new.hash, old.hash]
    assert (new.case.input, new.first_seen, old.case.input) == ("steady", seen[1].run.started, "flaky")
    assert [version.case.id for version in history.versions(opened, "suite", odd)] == [odd]
    with ThreadPoolExecutor(8) as threads:
        assert all(
            found == seen for found in threads.map(lambda _: history.appearances(opened, "suite", "b"), range(40))
        )

    examples = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[1] / "docs/store.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        assert sql(store, example.replace("billing", "suite").replace("invoice-with-vat", "b"))


def test_a_live_run_shows_its_progress_until_it_is_no_longer_alive(project, store):
    code = "import time\ndef run(input):\n    time.sleep(1000 * (input == 'slow'))\n    return input"
    project.suite([case("ok"), case("wrong"), case("slow")], code)
    opened, process = Store(create=True, url=store), project.start("run", "suite.json")
    try:
        [run] = wait_for(lambda: history.runs(opened))
        wait_for(lambda: history.progress(opened, run.id).outcomes == (3, 1, 1, 0))
        sql(store, "UPDATE seatrial_runs SET alive_until = 0")
        wait_for(lambda: history.progress(opened, run.id).run.is_alive)  # Its next pulse.
    finally:
        process.kill()
        finish(process)
    sql(store, "UPDATE seatrial_runs SET alive_until = alive_until - 31")
    summary = history.progress(opened, run.id).run
    assert (run.is_alive, summary.is_alive, summary.verdict) == (True, False, None)
    assert history.progress(opened, "none") is None
