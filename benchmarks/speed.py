# /// script
# requires-python = ">=3.14"
# dependencies = ["psutil"]
# ///
"""Times seatrial beside pydantic-evals and Inspect on the same work, in turn: `uv run benchmarks/speed.py`.

Each tool is installed into an environment of its own, and each time is that of a whole process in a new folder.
"""

import argparse
import contextlib
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import measured
from peers.agent import question

HERE = Path(__file__).resolve().parent
PACKAGES = {"seatrial": str(HERE.parent), "pydantic-evals": "pydantic-evals", "inspect-ai": "inspect-ai"}
SCRIPTS = {"pydantic-evals": "with_pydantic_evals.py", "inspect-ai": "with_inspect.py"}

# Inspect takes a minute over a large workload, so it runs just once there.
LARGE = 1000


class Work(NamedTuple):
    name: str
    cases: int
    trials: int
    agent: str
    concurrency: int = 16
    with_inspect: bool = True


WORKLOADS = [
    Work("20 cases, async agent", 20, 1, "awaited"),
    Work("20 cases, sync agent", 20, 1, "plain"),
    Work("10,000 cases, async agent", 10_000, 1, "awaited"),
    Work("10,000 cases, sync agent", 10_000, 1, "plain", with_inspect=False),
    Work("2,000 cases × 5 trials, async agent", 2000, 5, "awaited", with_inspect=False),
    Work("2,000 cases, HTTP agent of 200 ms, 200 at once (ideal 2.00 s)", 2000, 1, "http", concurrency=200),
]


def install(tool: str, root: Path) -> Path:
    """Returns the environment's `bin`, with bytecode compiled as pip would."""
    python = root / tool / "bin" / "python"
    subprocess.run(["uv", "venv", "--quiet", "--python", sys.executable, root / tool], check=True)
    fresh = ["--reinstall-package", "seatrial"]
    subprocess.run(
        ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *fresh, PACKAGES[tool], "aiohttp"],
        check=True,
    )
    return python.parent


def version(tool: str, programs: Path) -> str:
    code = f"from importlib.metadata import version; print(version({tool!r}))"
    return subprocess.check_output([programs / "python", "-c", code], text=True).strip()


def suite(work: Work) -> str:
    cases = (
        f"  - id: case-{i}\n    input: {question(i)}\n    expect:\n"
        f"      contains: [order {i}]\n      never_contains: [sorry]\n      max_words: 50\n"
        for i in range(work.cases)
    )
    agent = '{http: {url: "${AGENT_URL}"}}' if work.agent == "http" else f"agent.py:{work.agent}"
    return f"agent: {agent}\ntrials: {work.trials}\nconcurrency: {work.concurrency}\ncases:\n{''.join(cases)}"


@contextlib.contextmanager
def http_agent() -> Iterator[None]:
    with subprocess.Popen([sys.executable, HERE / "slow_server.py"], stdout=subprocess.PIPE, text=True) as server:
        os.environ["AGENT_URL"] = f"http://127.0.0.1:{server.stdout.readline().strip()}/"
        try:
            yield
        finally:
            server.kill()


def measure(tool: str, programs: Path, work: Work, *, memory: bool = False) -> float:
    """Seconds, or else peak megabytes over all its processes."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(HERE / "peers", folder, dirs_exist_ok=True)
        if tool == "seatrial":
            Path(folder, "suite.yaml").write_text(suite(work))
            command = [programs / "seatrial", "run", "suite.yaml"]
        else:
            command = [programs / "python", SCRIPTS[tool], work.cases, work.trials, work.agent, work.concurrency]
        env = os.environ | {"PYDANTIC_AI_NO_VERSION_CHECK": "1", "SEATRIAL_STORE": ""}
        result, total = measured(command, folder, env, memory=memory), work.cases * work.trials
        if result.code or f"({total}/{total})" not in result.printed:
            sys.exit(f"{tool} did not pass all {total} trials:\n{result.printed}")
        return result.megabytes if memory else result.seconds


def compare(work: Work, programs: dict[str, Path], rounds: int) -> str:
    tools = [tool for tool in programs if tool != "inspect-ai" or work.with_inspect]
    times: dict[str, list[float]] = {tool: [] for tool in tools}
    for number in range(rounds):
        for tool in tools:
            if not (number and tool == "inspect-ai" and work.cases > LARGE):
                times[tool].append(measure(tool, programs[tool], work))
    medians = {tool: statistics.median(seconds) for tool, seconds in times.items()}
    ours = medians.pop("seatrial")
    peers = [f"{medians[tool]:.2f} s ({medians[tool] / ours:.1f}×)" if tool in medians else "" for tool in SCRIPTS]
    peaks = (f"{measure(tool, programs[tool], work, memory=True):.0f}" for tool in ("seatrial", "pydantic-evals"))
    return f"| {work.name} | {ours:.2f} s | {' | '.join(peers)} | {' and '.join(peaks)} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each tool takes; the median counts")
    parser.add_argument("--only", default="", help="only the workloads with this in their name")
    parser.add_argument("--no-inspect", action="store_true", help="leave out Inspect, which takes minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root, http_agent():
        tools = [tool for tool in PACKAGES if not (options.no_inspect and tool == "inspect-ai")]
        programs = {tool: install(tool, Path(root)) for tool in tools}
        versions = ", ".join(f"{tool} {version(tool, programs[tool])}" for tool in tools)
        print(f"{versions}; Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n")
        print("| Work | seatrial | pydantic-evals | Inspect | Peak memory, seatrial and pydantic-evals |")
        print("|---|---|---|---|---|")
        for work in WORKLOADS:
            if options.only in work.name:
                print(compare(work, programs, options.rounds), flush=True)


if __name__ == "__main__":
    main()
