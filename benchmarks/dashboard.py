"""Times every page of the dashboard on a store of 1,000 runs and 1,000,000 trials, and on runs of 10,000 cases.

    uv run python benchmarks/dashboard.py [URL...]

With no URL it fills an SQLite file and a throw-away PostgreSQL server. A store that has runs is not filled again.
It exits 1 if a page's median time is over the target. CPU time is that of the dashboard's process.
"""

import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))

import fill_store
import postgres
from harness import Project
from viewing import viewing

from seatrial.store import history
from seatrial.store.runs import Store

TARGET_MS = 300
REPEATS = 5
LARGE = 10_000
AGENT = """
async def run(input, trial):
    number = int(input.split()[-1])
    return "It was lost." if (number + trial.index) %% 50 == %d else "It was sent."
"""


def write_suites(project):
    cases = [{"id": case.id, "input": case.input, "expect": {"contains": "sent"}} for case in fill_store.cases_at(0)]
    project.write("billing.json", {"agent": "agent.py:run", "cases": cases})
    cases = [
        {"id": f"parcel-{n}", "input": f"Send parcel {n}", "tags": [f"team-{n % 4}"], "expect": {"contains": "sent"}}
        for n in range(LARGE)
    ]
    project.write("large.json", {"agent": "agent.py:run", "trials": 3, "cases": cases})


def fill(project, store, url):
    fill_store.fill(store, 1000)
    for edition in range(3):
        project.write("agent.py", AGENT % edition)
        project.seatrial("run", "large.json")
    store.conclude(history.runs(store, "large", 1)[0].id, None, None)  # As if it were still under way.
    if not url.startswith("sqlite"):  # What the server would otherwise do in the middle of the timings.
        postgres.sql(url, "VACUUM ANALYZE")
        postgres.sql(url, "CHECKPOINT")


def pages(store, view):
    new, old = (run.id for run in history.runs(store, "billing", 2))
    live, large, earlier = (run.id for run in history.runs(store, "large", 3))
    began = time.perf_counter()
    sitting = view.ask("/label", {"suite": "billing"}).headers["Location"]
    timed(view, sitting)
    print(f"{'(drawing 20 trials to label)':34}{(time.perf_counter() - began) * 1000:8.0f}")
    draft = view.ask(f"/runs/{new}/20/0/promote", {"why": "It was not sent"}).headers["Location"]
    return {
        "suites": "/",
        "a suite of 600 runs": "/suite?suite=billing",
        "a run of 1,000 trials": f"/runs/{new}",
        "a trial": f"/runs/{new}/20/0",
        "a case": "/case?suite=billing&case=invoice-20",
        "two runs": f"/compare?a={old}&b={new}",
        "two transcripts": f"/compare/case?a={old}&b={new}&case=invoice-20",
        "labels": "/label?suite=billing",
        "a trial to label": sitting,
        "drafts": "/drafts?suite=billing",
        "a draft": draft,
        "the judge": "/judge?suite=billing",
        "doctor": "/doctor?suite=billing",
        "10,000 cases × 3: a run": f"/runs/{large}",
        "10,000 cases × 3: its last page": f"/runs/{large}?page=100",
        "10,000 cases × 3: a search": f"/runs/{earlier}?text=parcel+lacks&tag=team-1",
        "10,000 cases × 3: live": f"/runs/{live}",
        "10,000 cases × 3: a trial": f"/runs/{large}/9950",
        "10,000 cases × 3: two runs": f"/compare?a={earlier}&b={large}",
        "10,000 cases × 3: labels": "/label?suite=large",
    }


def cpu_ms(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) * 1000 / os.sysconf("SC_CLK_TCK")


def timed(view, path):
    """A page that says that it is working has not answered yet."""
    began, used = time.perf_counter(), cpu_ms(view.process.pid)
    while 'id="working"' in (answer := view.ask(path)).text:
        time.sleep(0.02)
    assert answer.status == 200, f"{path}: {answer.text}"
    return (time.perf_counter() - began) * 1000, cpu_ms(view.process.pid) - used


def measure(url, folder):
    project, store = Project(folder), Store(create=True, url=url)
    project.env["SEATRIAL_STORE"] = url
    write_suites(project)
    if not history.runs(store, limit=1):
        fill(project, store, url)
    print(f"\n{re.match('[a-z]+', url)[0]:34}{'first':>8}{'median':>8}{'CPU, first':>12}{'CPU, mean':>11}  (ms)")
    firsts, medians = [], []
    with viewing(project, "billing.json") as view:
        for name, path in pages(store, view).items():
            walls, cpus = zip(*(timed(view, path) for _ in range(REPEATS)), strict=True)
            print(f"{name:34}{walls[0]:8.0f}{median(walls):8.0f}{cpus[0]:12.0f}{sum(cpus) / REPEATS:11.0f}", flush=True)
            firsts += [name] * (walls[0] > TARGET_MS)
            medians += [name] * (median(walls) > TARGET_MS)
    for which, slow in (("the first time", firsts), ("in the median", medians)):
        print(f"Over {TARGET_MS} ms {which}: {'; '.join(slow) or 'none'}")
    return not medians


if __name__ == "__main__":
    with ExitStack() as stack:

        def folder():
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        urls = sys.argv[1:]
        if not urls:
            server = stack.enter_context(contextmanager(postgres.postgres_server.__wrapped__)())
            urls = [f"sqlite:///{folder()}/store.db", server.url]
        results = [measure(url, folder()) for url in urls]
    sys.exit(not all(results))
