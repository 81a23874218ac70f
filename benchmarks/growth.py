"""How time and memory grow from 10,000 trials to 100,000: `uv run python benchmarks/growth.py`."""

import os
import statistics
import sys
from pathlib import Path

from speed import Work, measure

SHAPES = [((10_000, 1), (10_000, 10)), ((1000, 10), (10_000, 10)), ((10_000, 1), (100_000, 1))]


def cost(cases: int, trials: int) -> tuple[float, float]:
    work, programs = Work("", cases, trials, "awaited"), Path(sys.executable).parent
    seconds = statistics.median(measure("seatrial", programs, work) for _ in range(3))
    return seconds, measure("seatrial", programs, work, memory=True)


def main() -> None:
    costs = {shape: cost(*shape) for shape in {shape for pair in SHAPES for shape in pair}}
    print(f"{os.cpu_count()} cores\n\n| Cases × trials | Time | Peak memory |\n|---|---|---|")
    for small, large in SHAPES:
        (time_before, memory_before), (time, memory) = costs[small], costs[large]
        name = " to ".join(f"{cases:,} × {trials}" for cases, trials in (small, large))
        times = f"{time_before:.2f} to {time:.2f} s ({time / time_before:.1f}×)"
        print(f"| {name} | {times} | {memory_before:.0f} to {memory:.0f} MB ({memory / memory_before:.1f}×) |")


if __name__ == "__main__":
    main()
