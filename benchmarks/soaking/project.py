"""A user's project for one run of the soak, and each start of seatrial in it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from seatrial.errors import Refusal
from seatrial.results import TrialResult
from seatrial.store.runs import Store

AGENTS = ("sync", "async", "command")
FLAWS = ("wrong", "crash", "rude")  # Only the judge can tell that an agent is rude.
BASELINES = ("none", "none", "file", "commit")
CASES, TRIALS = ("a", "b", "c", "d"), 3
MARKER = "SOAK_MARKER"
SEATRIAL = [str(Path(sys.executable).with_name("seatrial"))]

# The outcome and the output of each (run, position, index).
Saved = dict[tuple[str, int, int], tuple[str, Any]]

_PYTHON = """\
import os, subprocess, time
{head} run(input, trial):
    if input == "d" and {flaw!r} == "crash":
        raise ValueError("crash")
    words = {words!r} if input == "d" else "ok good"
    reply = f"{{words}} {{os.urandom(8).hex()}}"
    with open({calls!r}, "a") as calls:
        print(reply, file=calls)
    (trial.workdir / "note").touch()
    {pause}(0.02)
    return reply

subprocess.Popen(["sleep", "600"], start_new_session=True)
"""
_SHELL = """\
input=$(cat); words="ok good"
if [ "$input" = d ]; then words="{words}"; [ {flaw} = crash ] && exit 1; fi
reply="$words $(cat /proc/sys/kernel/random/uuid)"
echo "$reply" >> '{calls}'
setsid sleep 600 > /dev/null 2>&1 &
sleep 0.02; printf %s "$reply"
"""


def wait_until(condition: Callable[[], object], seconds: float, pause: float = 0.005) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return bool(holds)


def _kept(trial: TrialResult) -> Any:
    """An error is done again, unless it has the agent's reply and lacks only the judge's verdict."""
    is_redone = trial.outcome == "error" and any(c.outcome == "error" and c.check != "criteria" for c in trial.checks)
    return None if is_redone else trial.output


class Project:
    """Its agent starts a daemon. Its store and temporary files are on the `disk`, if there is one."""

    def __init__(self, root: Path, disk: Path | None, agent: str, flaw: str | None, baseline: str, judge: Any) -> None:
        self.agent, self.flaw, self.baseline, self.judge, self.disk = agent, flaw, baseline, judge, disk
        self.planned = len(CASES) * TRIALS
        self.folder, self._data = root / "project", (disk or root) / "data"
        self.calls, self._temporary = root / "calls", self._data / "tmp"
        self._known = root / f"baseline-{bool(judge)}.json"
        self._store, self._marker = f"sqlite:///{self._data}/store.db", os.urandom(8).hex()
        self.env = os.environ | (judge.env if judge else {})
        self.env |= {MARKER: self._marker, "TMPDIR": str(self._temporary), "SEATRIAL_STORE": self._store}
        self.env["PYTHONDONTWRITEBYTECODE"] = "1"  # Python leaves a damaged cache if RLIMIT_FSIZE cuts one short.

    def __enter__(self) -> Project:
        self.folder.mkdir()
        self._temporary.mkdir(parents=True)
        self.calls.write_text("")
        expect = {"contains": "ok"} | ({"criteria": "Is polite"} if self.judge else {})
        suite = {
            "agent": {"command": ["sh", "./agent.sh"]} if self.agent == "command" else "agent.py:run",
            "cases": [{"id": name, "input": name, "expect": expect} for name in CASES],
            "trials": TRIALS,
            "concurrency": 2,
            **({"judge": "openai:gpt-4o-mini"} if self.judge else {}),
            **({} if self.baseline == "none" else {"ship_if": ["no_regression"]}),
        }
        (self.folder / "suite.json").write_text(json.dumps(suite))
        self._write_agent(None)
        if self.baseline == "file":
            self._write_baseline()
        elif self.baseline == "commit":
            git = ["git", "-c", "user.name=Soak", "-c", "user.email=soak@example.com", "-c", "commit.gpgsign=false"]
            for args in (["init"], ["add", "."], ["commit", "-m", "A good agent"]):
                subprocess.run([*git, *args], cwd=self.folder, check=True, capture_output=True)
        self._write_agent(self.flaw)
        return self

    def __exit__(self, *_: object) -> None:
        for pid in self.processes():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for folder in (self.folder, self._data):
            shutil.rmtree(folder, ignore_errors=True)

    def _write_agent(self, flaw: str | None) -> None:
        words = {"wrong": "no good", "rude": "ok you fool"}.get(flaw, "ok good")
        head, pause = ("def", "time.sleep")
        if self.agent == "async":
            head, pause = "import asyncio\nasync def", "await asyncio.sleep"
        name, code = ("agent.sh", _SHELL) if self.agent == "command" else ("agent.py", _PYTHON)
        filled = code.format(head=head, pause=pause, words=words, flaw=flaw, calls=str(self.calls))
        (self.folder / name).write_text(filled)

    def _write_baseline(self) -> None:
        path = self.folder / "suite.baseline.json"
        if not self._known.exists():
            env = self.env | {"SEATRIAL_STORE": ""}
            subprocess.run([*SEATRIAL, "baseline", "suite.json"], cwd=self.folder, env=env, capture_output=True)
            shutil.copy(path, self._known)
        shutil.copy(self._known, path)

    def start(self, *, anew: bool = False) -> Attempt:
        """Resumes the run, if one got as far as the store."""
        against = ["--against", "HEAD"] * (self.baseline == "commit")
        return Attempt(self, ["--resume"] if self.verdicts() and not anew else ["suite.json", *against])

    def _read(self, read: Callable[[Store], Any]) -> Any:
        try:
            store = Store(create=False, url=self._store)
        except Refusal:
            if (self._data / "store.db").exists():
                raise
            return ()
        return read(store)

    def verdicts(self) -> list[str | None]:
        def read(store: Store) -> list[str | None]:
            return [run.decision and run.decision.verdict for run in store.history() if not run.info.is_baseline]

        return list(self._read(read))

    def saved(self) -> Saved:
        def read(store: Store) -> list[Any]:
            places = [(run.info.id, position) for run in store.history() for position in range(len(CASES))]
            return [((*at, one.index), (one.outcome, _kept(one))) for at in places for one in store.trials(*at)]

        return dict(self._read(read))

    def processes(self) -> dict[int, str]:
        """The command line of each that has this project's marker in its environment."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"{MARKER}={self._marker}".encode() in (process / "environ").read_bytes():
                    found[int(process.name)] = (process / "cmdline").read_text().replace("\0", " ")
        return found

    def leftovers(self) -> list[str]:
        """After a `kill -9`, the tidying is done by other processes, which take a moment."""

        def left() -> list[str]:
            return [*self.processes().values(), *map(str, self._temporary.iterdir())]

        return [] if wait_until(lambda: not left(), 10, pause=0.05) else left()


class Attempt:
    def __init__(self, project: Project, args: list[str]) -> None:
        self._calls, self.said, self._report = project.calls, "", ""
        self._calls.write_text("")
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*SEATRIAL, "run", *args, "--json", "-"]
        self.process = subprocess.Popen(
            command, cwd=project.folder, env=project.env, process_group=0, text=True, **pipes
        )
        self._is_over = False

    def replies(self) -> list[str]:
        return self._calls.read_text().splitlines()

    def reach(self, calls: int, then: float) -> None:
        """With no calls to wait for, the moment falls in the start-up, which takes longer than a trial."""
        wait_until(lambda: len(self.replies()) >= calls or self.process.poll() is not None, 60)
        time.sleep(then if calls else then * 5)

    def finish(self) -> int:
        if not self._is_over:
            try:
                self._report, self.said = self.process.communicate(timeout=120)
            except subprocess.TimeoutExpired:
                raise TimeoutError("it hangs") from None
            self._is_over = True
        return self.process.returncode

    @property
    def never_began(self) -> bool:
        """Ctrl-C came while Python itself was starting."""
        return "Fatal Python error: init_" in self.said

    def cases(self) -> list[dict[str, Any]]:
        return json.loads(self._report)["runs"][0]["cases"]

    def trials(self) -> list[dict[str, Any]]:
        return [trial for case in self.cases() for trial in case["trials"]]
