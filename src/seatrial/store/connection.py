"""What SQLite and PostgreSQL have in common: whole units of work, which outlast a restart of the database."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import peewee

from seatrial.errors import Refusal

Row = tuple[Any, ...]

PATIENCE = 60.0  # Seconds for which a database may be away.
PAUSE = 0.25


class StoreFailed(Refusal):
    """The database cannot do what it was asked. If it `may_return`, that is only for now."""

    def __init__(self, message: str, *, may_return: bool) -> None:
        super().__init__(message)
        self.may_return = may_return


class Connection(peewee.Database):
    """Threads may share one, and then take turns. `title` names the database in messages."""

    now: peewee.SQL  # Unix time by the database's clock, which all its clients share.
    driver_error: type[Exception]

    def __init__(self, address: str, title: str, **options: Any) -> None:
        super().__init__(address, thread_safe=False, **options)
        self.title = title
        self._turn = threading.RLock()
        self._away_since: float | None = None

    def has_table(self, name: str) -> bool:
        raise NotImplementedError

    def exclude_others(self) -> None:
        """Until the transaction ends, any other that calls this waits."""

    def tune(self) -> None:
        """Called once the store is known to be of a format that may be written to."""

    def recover(self, error: BaseException) -> bool:
        """Gets ready for another attempt, if one could succeed."""
        return False

    def explain(self, error: BaseException) -> str:
        return str(error)

    def rows(self, query: Any, params: Sequence[Any] = (), *, wait: bool = True) -> list[Row]:
        return self.attempt(lambda: list[Row](self.run(query, params).fetchall()), wait=wait)

    def write[T](self, work: Callable[[], T], *, wait: bool = True) -> T:
        """Does the work in one transaction. It must bear repeating, since a commit's answer may be lost."""
        return self.attempt(partial(self._atomically, work), wait=wait)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """One transaction, beside no other of its kind. It waits for the database, but is not tried again."""
        with self._turn:
            self.rows("SELECT 1")
            try:
                with self.atomic():
                    self.exclude_others()
                    yield
            except (peewee.PeeweeException, self.driver_error) as error:
                raise self._failure(error) from None

    def run(self, query: Any, params: Sequence[Any] = ()) -> Any:
        """Within `write`. `params` go with a query that is already SQL."""
        sql, params = (query, params) if isinstance(query, str) else self.get_sql_context().sql(query).query()
        return self.execute_sql(sql, params)  # type: ignore[no-untyped-call]

    def many(self, statement: Any, rows: Iterable[Sequence[Any]]) -> None:
        """Within `write`. The SQL is built once: building it for each row would take longer than the trials do."""
        self.cursor().executemany(self.sql_of(statement), rows)  # type: ignore[no-untyped-call]

    def sql_of(self, query: Any) -> str:
        sql: str = self.get_sql_context().sql(query).query()[0]
        return sql

    def attempt[T](self, work: Callable[[], T], *, wait: bool) -> T:
        with self._turn:
            while not self.in_transaction():
                try:
                    result = work()
                except (peewee.PeeweeException, self.driver_error) as error:
                    failure = self._failure(error)
                else:
                    self._away_since = None
                    return result
                if not (wait and failure.may_return):
                    raise failure
                time.sleep(PAUSE)
            return work()  # If it fails, the whole transaction is tried again.

    def _atomically[T](self, work: Callable[[], T]) -> T:
        with self.transaction():
            return work()

    def _failure(self, error: BaseException) -> StoreFailed:
        # A rollback that fails in its turn would hide the cause.
        while isinstance(error.__context__, (peewee.PeeweeException, self.driver_error)):
            error = error.__context__
        now, may_return, state = time.monotonic(), self.recover(error), "cannot be used"
        if may_return:
            self._away_since = self._away_since or now
            if now - self._away_since >= PATIENCE:
                may_return, state = False, f"has been away for {PATIENCE:g} s"
        return StoreFailed(f"the store {self.title} {state}: {self.explain(error)}", may_return=may_return)


def insert(table: peewee.Table, columns: str) -> peewee.Insert:
    """For `many`."""
    targets = [table.c[name] for name in columns.split()]
    return table.insert([[None] * len(targets)], columns=targets)
