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
def test_demo_init_and_run_work_when_installed(tmp_path, source):
    requirement, venv, work = source(tmp_path), tmp_path / "venv", tmp_path / "work"
    uv("venv", "--no-project", "--python", sys.executable, venv)
    uv("pip", "install", "--no-compile-bytecode", "--python", venv, requirement)
    assert list(venv.glob("lib/*/site-packages/seatrial/py.typed"))
    work.mkdir()
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "SEATRIAL_STORE")}
    for command, expected in (("demo", "BLOCK"), ("init", "Next: seatrial run"), ("run", "SHIP")):
        done = subprocess.run(
            [venv / "bin" / "seatrial", command], cwd=work, env=env, capture_output=True, encoding="utf-8", timeout=120
        )
        assert done.returncode == 0 and expected in done.stdout, done.stdout + done.stderr


def test_the_lock_file_names_only_public_hosts():
    hosts = set(re.findall(r"\w+://([^/\"]*)", (ROOT / "uv.lock").read_text()))
    assert hosts == {"pypi.org", "files.pythonhosted.org"}
