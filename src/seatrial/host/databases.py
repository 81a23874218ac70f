"""Reads from the user's own database, and cannot write to it."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from seatrial.errors import CannotEvaluate, describe
from seatrial.host.secrets import Secrets, url_passwords
from seatrial.values import clip, plain

_MOST_ROWS = 100_000


def query(url: str, sql: str, folders: Sequence[Path] = (Path(),)) -> tuple[list[str], list[list[Any]]]:
    """The names of the columns, and the rows. A relative SQLite file is looked for in each of `folders`."""
    try:
        with closing(_connect(url, folders)) as connection:
            cursor = connection.execute(sql)
            if cursor.description is None:
                raise CannotEvaluate("the query gives no columns. It must be a SELECT")
            columns, rows = [column[0] for column in cursor.description], list(islice(cursor, _MOST_ROWS + 1))
    except CannotEvaluate:
        raise
    except Exception as error:
        secrets = Secrets(url_passwords({"DATABASE": url}))  # The run does not know a URL that `setup` has set.
        problem = " ".join(secrets.redact(describe(error)).split())
        raise CannotEvaluate(f"the query failed: {clip(problem, 300)}") from None
    if len(rows) > _MOST_ROWS:
        raise CannotEvaluate(f"the query gives more than {_MOST_ROWS:,} rows. Narrow it")
    if len(set(columns)) < len(columns):
        raise CannotEvaluate(f"the query's columns repeat a name: {', '.join(columns)}. Tell them apart with AS")
    return columns, plain(rows, lenient=True)


def _connect(url: str, folders: Sequence[Path]) -> Any:
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/"):
        paths = [folder / rest[1:] for folder in folders]
        path = next(filter(Path.exists, paths), paths[0])
        return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=30)
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise CannotEvaluate("the database's URL must start with sqlite:/// or postgresql://")
    try:
        import psycopg
    except ModuleNotFoundError:
        raise CannotEvaluate("PostgreSQL needs the `postgres` extra. Install `/path/to/seatrial[postgres]`") from None
    connection = psycopg.connect(f"postgresql://{rest}", connect_timeout=30)
    connection.read_only = True
    return connection
