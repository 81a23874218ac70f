"""The first runs of `benchmarks/soak.py`, which meet each of its faults."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="it finds processes through /proc")
def test_no_fault_loses_a_trial_or_leaves_anything_behind(project):
    command = [sys.executable, Path(__file__).parents[1] / "benchmarks" / "soak.py", "--runs", "5"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0 and "5 runs" in done.stdout, done.stdout + done.stderr
