"""Opens the store's database, and brings its format up to date."""

import os
import sqlite3
import time
from pathlib import Path

import peewee

from seatrial.errors import Refusal

FOLDER = ".seatrial"

# Format N is what the first N migrations leave. A released one is never edited: add the next instead.
# The SQL is common to SQLite and PostgreSQL. Users' text is stored only inside JSON, which escapes NUL.
MIGRATIONS: list[tuple[str, ...]] = [
    (
        """CREATE TABLE seatrial_runs (
            id TEXT PRIMARY KEY, suite TEXT NOT NULL, started DOUBLE PRECISION NOT NULL,
            info TEXT NOT NULL, rule TEXT NOT NULL,
            seconds DOUBLE PRECISION, verdict TEXT, decision TEXT)""",
        "CREATE INDEX seatrial_runs_by_suite ON seatrial_runs (suite, started)",
        "CREATE TABLE seatrial_cases (hash TEXT PRIMARY KEY, body TEXT NOT NULL)",
        """CREATE TABLE seatrial_run_cases (
            run TEXT NOT NULL, position INTEGER NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (run, position))""",
        """CREATE TABLE seatrial_trials (
            run TEXT NOT NULL, position INTEGER NOT NULL, trial INTEGER NOT NULL, outcome TEXT NOT NULL,
            mark TEXT NOT NULL, checks TEXT NOT NULL, log TEXT, transcript TEXT NOT NULL,
            PRIMARY KEY (run, position, trial))""",
        "CREATE TABLE seatrial_verdicts (hash TEXT PRIMARY KEY, verdicts TEXT NOT NULL)",
        "CREATE TABLE seatrial_files (hash TEXT PRIMARY KEY, content TEXT NOT NULL)",
    ),
]


def exists() -> bool:
    return _path().exists()


def connect(*, create: bool, url: str | None = None) -> peewee.Database:
    path = _path(url)
    if not path.exists() and not create:
        raise Refusal(f"no run is stored in {os.path.relpath(path)} yet. Start one with `seatrial run`")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.parent.name == FOLDER and not (ignore := path.parent / ".gitignore").exists():
            ignore.write_text("*\n")
        database = peewee.SqliteDatabase(
            str(path), timeout=60, lock_type="IMMEDIATE", thread_safe=False, check_same_thread=False
        )
        _migrate(database, path)
        _use_write_ahead_log(database)
    except (OSError, peewee.DatabaseError) as error:
        raise Refusal(f"the store {path} cannot be opened: {error}. Move it, or set SEATRIAL_STORE") from None
    return database


def _path(url: str | None = None) -> Path:
    url = url or os.environ.get("SEATRIAL_STORE")
    if not url:
        return Path(FOLDER, "store.db").absolute()
    if not url.startswith("sqlite:///"):
        raise Refusal("SEATRIAL_STORE must be a URL such as sqlite:///runs.db or sqlite:////var/lib/runs.db")
    return Path(url.removeprefix("sqlite:///")).absolute()


def _version(database: peewee.Database, path: Path) -> int:
    if not database.table_exists("seatrial_format"):
        return 0
    version: int = database.execute_sql("SELECT version FROM seatrial_format").fetchone()[0]
    if version > len(MIGRATIONS):
        database.close()
        raise Refusal(
            f"the store {path} has format {version}, and this seatrial reads up to {len(MIGRATIONS)}. Upgrade seatrial"
        )
    return version


def _migrate(database: peewee.Database, path: Path) -> None:
    if _version(database, path) == len(MIGRATIONS):
        return
    database.execute_sql("PRAGMA synchronous = NORMAL")
    with database.atomic():
        version = _version(database, path)  # Another run may have got here first.
        if not version:
            database.execute_sql("CREATE TABLE seatrial_format (version INTEGER NOT NULL)")
            database.execute_sql("INSERT INTO seatrial_format VALUES (0)")
        for migration in MIGRATIONS[version:]:
            for statement in migration:
                database.execute_sql(statement)
        database.execute_sql(f"UPDATE seatrial_format SET version = {len(MIGRATIONS)}")


def _use_write_ahead_log(database: peewee.Database) -> None:
    """A commit then costs no disk flush, yet survives the death of the process."""
    database.execute_sql("PRAGMA synchronous = NORMAL")
    deadline = time.monotonic() + 60
    while True:
        try:
            database.connection().execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # SQLite does not wait for the lock that this needs, so two first runs can collide.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise peewee.OperationalError(error) from None
            time.sleep(0.01)
