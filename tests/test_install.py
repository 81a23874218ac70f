"""The package as users get it, installed outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
UNREACHABLE = re.compile(
    "Failed to (fetch|download)|error sending request|network (connectivity )?(is|was) disabled", re.I
)


def uv(*args):
    if not shutil.which("uv"):
        pytest.skip("uv is not installed")
    done = subprocess.run(["uv", *args], cwd=ROOT, capture_output=True, text=True, timeout=600)
    if done.returncode and UNREACHABLE.search(done.stderr) and "Git operation failed" not in done.stderr:
        pytest.skip(f"packages cannot be fetched: {done.stderr.strip().splitlines()[-1]}")
    assert done.returncode == 0, done.stderr


def wheel(folder):
    uv("build", "--python", sys.executable, "--out-dir", folder / "dist")
    [built] = (folder / "dist").glob("*.whl")
    return built


def git_url(folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this needs git, and a clone of the repository")
    return f"seatrial @ git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_demo_init_run_and_the_pytest_plugin_work_when_installed(tmp_path, source):
    requirement, venv, work = source(tmp_path), tmp_path / "venv", tmp_path / "work"
    uv("venv", "--no-project", "--python", sys.executable, venv)
    uv("pip", "install", "--no-compile-bytecode", "--python", venv, requirement, "pytest")
    assert list(venv.glob("lib/*/site-packages/seatrial/py.typed"))
    work.mkdir()
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "SEATRIAL_STORE")}

    def output(program, *args):
        done = subprocess.run(
            [venv / "bin" / program, *args], cwd=work, env=env, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "BLOCK" in output("seatrial", "demo")
    assert "Next: seatrial run" in output("seatrial", "init")
    assert '<span class="word">SHIP</span>' in output("seatrial", "run", "--html", "-")
    assert "SHIP: " in output("pytest", "-W", "error::pytest.PytestWarning", *work.glob("evals/*.yaml"))


def test_the_lock_file_names_only_public_hosts():
    hosts = set(re.findall(r"\w+://([^/\"]*)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}
