"""`grade` on a log of 500 MB, and `doctor` on 10,000 cases: `uv run python benchmarks/large_inputs.py`."""

import json
import os
import sys
import tempfile
from pathlib import Path

from interfaces import PROGRAMS, write_project
from measuring import Measured, measured

CASES, LOG_BYTES = 10_000, 500_000_000


def write_log(path: Path) -> None:
    """Conversations of 5 kB, over the first 100 cases."""
    with path.open("w") as log:
        number = 0
        while log.tell() < LOG_BYTES:
            seats, number = number % 100, number + 1
            reply = json.dumps({"note": f"Zoë Müller-{seats}", "seats": seats, "terms": f"clause {number} " * 380})
            messages = [{"role": "user", "content": f"Book {seats}"}, {"role": "assistant", "content": reply}]
            print(json.dumps({"case_id": f"booking-{seats}", "messages": messages}), file=log)


def seatrial(folder: str, *words: str, memory: bool = False) -> Measured:
    result = measured([PROGRAMS / "seatrial", *words], folder, os.environ | {"SEATRIAL_STORE": ""}, memory=memory)
    if result.code:
        sys.exit(result.printed[-2000:])
    return result


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), CASES, "")
        seatrial(folder, "run", "plain.json", "--trials", "1")
        print(f"doctor, {CASES:,} cases with a stored run: {seatrial(folder, 'doctor', 'plain.json').seconds:.1f} s")
        write_project(Path(folder), 100, "")
        write_log(Path(folder, "log.jsonl"))
        graded = seatrial(folder, "grade", "logged.json", "log.jsonl", memory=True)
        print(f"grade, {LOG_BYTES // 10**6} MB of JSONL: {graded.megabytes:.0f} MB at the peak, {graded.seconds:.0f} s")


if __name__ == "__main__":
    main()
