"""A store in one file."""

import sqlite3
import time
from pathlib import Path

import peewee

from seatrial.store.connection import Connection

_LOCK_SECONDS = 60


class Sqlite(Connection, peewee.SqliteDatabase):
    now = peewee.SQL("((julianday('now') - 2440587.5) * 86400)")
    driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        options = {"timeout": _LOCK_SECONDS, "lock_type": "IMMEDIATE", "check_same_thread": False}
        # Each checkpoint is a disk flush, for which the trials wait. This many pages are 40 MB.
        pragmas = {"synchronous": "NORMAL", "wal_autocheckpoint": 10_000}
        super().__init__(str(path), str(path), pragmas=pragmas, **options)

    def has_table(self, name: str) -> bool:
        return bool(self.table_exists(name))

    def tune(self) -> None:
        """With a write-ahead log a commit costs no disk flush, yet survives the death of the process."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self.connection().execute("PRAGMA journal_mode = WAL")  # type: ignore[no-untyped-call]
                return
            except sqlite3.OperationalError as error:
                # SQLite does not wait for the lock that this needs, so two first runs can collide.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
