"""Drives seatrial as a user does: files in a folder, and the installed command."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

SEATRIAL = str(Path(sys.executable).with_name("seatrial"))
SHIP, BLOCK, INVALID, INCONCLUSIVE = 0, 1, 2, 3
ECHO = "def run(input):\n    return input\n"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @cached_property
    def report(self):
        assert self.out.startswith("{"), self.text
        return json.loads(self.out)

    @property
    def run(self):
        [run] = self.report["runs"]
        return run

    @cached_property
    def cases(self):
        return {case["id"]: case for case in self.run["cases"]}

    def trial(self, case=None, index=0):
        return (self.run["cases"][0] if case is None else self.cases[case])["trials"][index]

    def outcomes(self):
        """Each case's outcomes, in the order of its trials."""
        return {name: [trial["outcome"] for trial in case["trials"]] for name, case in self.cases.items()}

    def reasons(self, case=None, index=0):
        """What went wrong in one trial, as `check: reason` lines."""
        checks = self.trial(case, index)["checks"]
        return "\n".join(f"{check['check']}: {check['reason']}" for check in checks if check["outcome"] != "pass")


class Project:
    def __init__(self, root):
        self.root = root
        outside = ("SEATRIAL_STORE", "GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "CI", "NO_COLOR")
        self.env = {name: value for name, value in os.environ.items() if name not in outside}

    def write(self, name, content):
        """Text is dedented, bytes are written as they are, and anything else becomes JSON."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=1).encode())
        return path

    def suite(self, cases, code=ECHO, **keys):
        """Writes `agent.py`, and `suite.json` with one trial a case unless `keys` say otherwise."""
        self.write("agent.py", code)
        self.write("suite.json", {"agent": "agent.py:run", "trials": 1, "cases": cases, **keys})

    def start(self, *args, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL, **options}
        return subprocess.Popen(
            [SEATRIAL, *args], cwd=self.root, env=self.env | (env or {}), encoding="utf-8", **options
        )

    def seatrial(self, *args, env=None):
        with self.start(*args, env=env) as process:
            try:
                out, err = process.communicate(timeout=120)
            finally:
                process.kill()
        assert process.returncode != 4, err
        return Result(process.returncode, out, err)

    def run(self, *args, suite="suite.json", env=None):
        """`seatrial run`, with the JSON report on stdout and the summary on stderr."""
        return self.seatrial("run", suite, "--json", "-", *args, env=env)

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in (self.root / ".seatrial").rglob("*") if path.is_file())


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def case(id, input=None, **keys):
    """A case that passes if the output has `ok`, unless `keys` say otherwise. Its input is its id by default."""
    return {"id": id, "input": id if input is None else input, "expect": {"contains": "ok"}, **keys}


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def finish(process):
    """The result of a process from `Project.start`."""
    with process:
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    return Result(process.returncode, out, err)


def python(project, script, *args, env=None):
    """Runs a script of the user's in the project."""
    project.write("script.py", script)
    command = [sys.executable, "script.py", *args]
    done = subprocess.run(
        command, cwd=project.root, env=project.env | (env or {}), capture_output=True, encoding="utf-8", timeout=120
    )
    return Result(done.returncode, done.stdout, done.stderr)


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", *identity, *args], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()
