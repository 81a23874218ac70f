"""Finds the store's database, opens it, and brings its format up to date."""

import os
from contextlib import ExitStack
from pathlib import Path

from seatrial.errors import Refusal
from seatrial.store import VARIABLE
from seatrial.store.connection import Connection, StoreFailed
from seatrial.store.sqlite import Sqlite
from seatrial.store.tables import MIGRATIONS

FOLDER = ".seatrial"


def exists() -> bool:
    place = _place(None)
    return isinstance(place, str) or place.exists()


def connect(*, create: bool, url: str | None = None) -> Connection:
    """`create` is about a file. A server's database must be there, and gets its tables on first use."""
    place = _place(url)
    database = _server(place) if isinstance(place, str) else _file(place, create)
    try:
        with ExitStack() as on_failure:
            on_failure.callback(database.close)
            database.attempt(lambda: _migrate(database), wait=False)
            on_failure.pop_all()
    except StoreFailed as failure:
        advice = "Check the server and the URL" if isinstance(place, str) else f"Move it, or set {VARIABLE}"
        raise Refusal(f"{failure}. {advice}") from None
    return database


def make_folder(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if folder.name == FOLDER and not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


def _place(url: str | None) -> Path | str:
    """A file, or a server's URL."""
    named = VARIABLE if url is None else "a store"
    url = (os.environ.get(VARIABLE, "") if url is None else url).strip()
    if not url and named == VARIABLE:
        return Path(FOLDER, "store.db").absolute()
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.startswith("/"):
        return Path(rest[1:]).absolute()
    if rest and scheme.partition("+")[0] in ("postgres", "postgresql"):
        return f"postgresql://{rest}"
    raise Refusal(
        f"{named} must be a URL such as sqlite:///runs.db, sqlite:////var/lib/runs.db or postgresql://USER@HOST/DATABASE"
    )


def _file(path: Path, create: bool) -> Connection:
    try:
        if not create and not path.exists():
            raise Refusal(f"no run is stored in {os.path.relpath(path)} yet. Start one with `seatrial run`")
        make_folder(path.parent)
    except OSError as error:
        raise Refusal(f"the store {path} cannot be used: {error}. Move it, or set {VARIABLE}") from None
    return Sqlite(path)


def _server(url: str) -> Connection:
    try:
        from seatrial.store.postgres import Postgres
    except ImportError:
        raise Refusal("a store on PostgreSQL needs psycopg. Install seatrial with its `postgres` extra") from None
    return Postgres(url)


def _version(database: Connection) -> int:
    if not database.has_table("seatrial_format"):
        return 0
    version: int = database.run("SELECT version FROM seatrial_format").fetchone()[0]
    if version > len(MIGRATIONS):
        problem = f"has format {version}, and this seatrial reads up to {len(MIGRATIONS)}"
        raise Refusal(f"the store {database.title} {problem}. Upgrade seatrial")
    return version


def _migrate(database: Connection) -> None:
    if _version(database) < len(MIGRATIONS):
        with database.atomic():
            database.exclude_others()
            version = _version(database)  # Another run may have got here first.
            if not version:
                database.run("CREATE TABLE seatrial_format (version INTEGER NOT NULL)")
                database.run("INSERT INTO seatrial_format VALUES (0)")
            for migration in MIGRATIONS[version:]:
                for statement in migration:
                    database.run(statement)
            database.run(f"UPDATE seatrial_format SET version = {len(MIGRATIONS)}")
    database.tune()
