"""The suite: how it is written (`spec`), how it is read (`loader`) and what it becomes (`model`)."""

MAX_CONCURRENCY = 10_000
MAX_TRIALS = 1000
