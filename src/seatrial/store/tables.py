"""The store's tables, and the migrations that make them."""

from peewee import Table

from seatrial.values import digest, valid_text

# Format N is what the first N migrations leave. A released one is never edited: add the next instead.
# The SQL is common to SQLite and PostgreSQL. Users' text is stored inside JSON, which escapes NUL, or as a `label`.
# Long columns come last, where SQLite need not read them to reach the others.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE seatrial_runs (
            id TEXT PRIMARY KEY, suite TEXT NOT NULL, variant TEXT, started DOUBLE PRECISION NOT NULL,
            is_baseline INTEGER NOT NULL, filtered INTEGER NOT NULL, stub INTEGER NOT NULL, post_hoc INTEGER NOT NULL,
            shard TEXT, graded_from TEXT, git_commit TEXT, bundle TEXT, cases INTEGER NOT NULL, trials INTEGER NOT NULL,
            alive_until DOUBLE PRECISION, seconds DOUBLE PRECISION, verdict TEXT, reason TEXT, cases_passed INTEGER,
            pass_rate DOUBLE PRECISION, k INTEGER, pass_k DOUBLE PRECISION,
            latency_p50 DOUBLE PRECISION, latency_p90 DOUBLE PRECISION, cost DOUBLE PRECISION, models TEXT,
            info TEXT NOT NULL, rule TEXT NOT NULL, decision TEXT)""",
        "CREATE INDEX seatrial_runs_by_suite ON seatrial_runs (suite, started)",
        "CREATE INDEX seatrial_runs_by_time ON seatrial_runs (started)",
        """CREATE TABLE seatrial_cases (
            suite TEXT NOT NULL, case_id TEXT NOT NULL, hash TEXT NOT NULL, first_seen DOUBLE PRECISION NOT NULL,
            body TEXT NOT NULL, PRIMARY KEY (suite, case_id, hash))""",
        """CREATE TABLE seatrial_run_cases (
            run TEXT NOT NULL, position INTEGER NOT NULL, case_id TEXT NOT NULL, hash TEXT NOT NULL,
            planned INTEGER NOT NULL, PRIMARY KEY (run, position))""",
        "CREATE INDEX seatrial_run_cases_by_id ON seatrial_run_cases (run, case_id)",
        """CREATE TABLE seatrial_trials (
            run TEXT NOT NULL, position INTEGER NOT NULL, trial INTEGER NOT NULL, outcome TEXT NOT NULL, models TEXT,
            mark TEXT NOT NULL, checks TEXT NOT NULL, log TEXT, transcript TEXT NOT NULL,
            PRIMARY KEY (run, position, trial))""",
        "CREATE TABLE seatrial_verdicts (hash TEXT PRIMARY KEY, verdicts TEXT NOT NULL)",
        "CREATE TABLE seatrial_files (hash TEXT PRIMARY KEY, content TEXT NOT NULL)",
    ),
]

RUNS, CASES, RUN_CASES, TRIALS, VERDICTS, FILES = (
    Table(f"seatrial_{name}") for name in ("runs", "cases", "run_cases", "trials", "verdicts", "files")
)

_LONGEST_LABEL = 300  # Two of them must fit in an entry of a PostgreSQL index.


def label(name: str) -> str:
    """A name as a plain column can hold it. The label of a label is the same."""
    text = valid_text(name).replace("\0", "\\0")
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 17]}…{digest(text, 16)}"
