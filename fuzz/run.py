"""Fuzzes seatrial's readers for a bounded time: `uv run --with atheris fuzz/run.py [TARGET...]`.

A reader may refuse an input. Any other exception, a hang or runaway memory is a find, and its input is saved.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["seatrial"]):
    from targets import TARGETS

from mutate import Mutator

HANG_SECONDS, MOST_MB = 20, 1024


def fuzz(name: str, seconds: int, finds: Path) -> None:
    """libFuzzer ends the process, so each target has its own."""
    read, seeds, package = TARGETS[name]
    Path("corpus").mkdir()
    for number, seed in enumerate(seeds):
        Path("corpus", str(number)).write_bytes(seed)
    os.environ.clear()  # So that no input can name a variable that holds a key or a database's address.

    def attempt(data: bytes) -> None:
        try:
            read(data)
        except Exception as error:
            # The search goes on past a find, and keeps the shortest input for each place in the code.
            place = [frame[:2] for frame in traceback.extract_tb(error.__traceback__)[-3:]]
            path = finds / f"{name}-{type(error).__name__}-{hashlib.sha256(repr(place).encode()).hexdigest()[:8]}"
            if not path.exists() or len(data) < path.stat().st_size:
                path.write_bytes(data)
                path.with_suffix(".txt").write_text(traceback.format_exc(-8), errors="backslashreplace")

    limits = [f"-max_total_time={seconds}", f"-timeout={HANG_SECONDS}", f"-rss_limit_mb={MOST_MB}", "-max_len=16384"]
    flags = [*limits, f"-artifact_prefix={finds}/{name}-", "-len_control=0", "-print_final_stats=1", "corpus"]
    atheris.Setup([sys.argv[0], *flags], attempt, custom_mutator=Mutator(package, seeds))
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)} (all)")
    parser.add_argument("--seconds", type=int, default=60, help="for each target (60)")
    parser.add_argument("--finds", type=Path, help="the folder for what is found (a new temporary one)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.targets) - TARGETS.keys():
        parser.error(f"there is no target {', '.join(unknown)}")
    if args.inside:
        fuzz(args.targets[0], args.seconds, args.finds)
    finds = (args.finds or Path(tempfile.mkdtemp(prefix="fuzz-finds-"))).resolve()
    finds.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in args.targets or TARGETS:
        command = [sys.executable, Path(__file__).resolve(), name, f"--seconds={args.seconds}", f"--finds={finds}"]
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run([*command, "--inside"], cwd=folder, stderr=subprocess.PIPE, errors="replace")
        found = sorted(path for path in finds.glob(f"{name}-*") if not path.suffix)
        tried = done.stderr.partition("stat::number_of_executed_units:")[2].split()[:1] or ["0"]
        print(f"{name}: {int(tried[0]):,} inputs, {len(found)} found", *found, sep="\n  ", flush=True)
        if done.returncode:
            print(done.stderr[-2000:])
        failed |= bool(found or done.returncode)
    return failed


if __name__ == "__main__":
    sys.exit(main())
