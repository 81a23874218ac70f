"""A store on a PostgreSQL server. Importing this needs the `postgres` extra."""

from contextlib import suppress

import peewee
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from seatrial.errors import Refusal
from seatrial.host.secrets import Secrets, url_passwords
from seatrial.store import VARIABLE
from seatrial.store.connection import Connection

# A server that has vanished without a word is noticed in half a minute, and not after the system's two hours.
_DEFAULTS: dict[str, str | int | None] = {
    "application_name": "seatrial",
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}
_LOCK = int.from_bytes(b"seatrial")


class Postgres(Connection, peewee.PostgresqlDatabase):
    now = peewee.SQL("date_part('epoch', clock_timestamp())")
    driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error, UnicodeError:
            given = None
        host, port, name = (str((given or {}).get(key, "")) for key in ("host", "port", "dbname"))
        # Nothing of such a URL is quoted: any part of it may be a piece of the password.
        if given is None or "@" in host + port + name:
            raise Refusal(
                "the store's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with %40 for any @ in the password, %2F for / and %25 for %"
            )
        self._secrets = Secrets()
        self._secrets.add(url_passwords({VARIABLE: url}))
        conninfo = make_conninfo("", **(_DEFAULTS | given | {"client_encoding": "UTF8"}))
        title = f"postgresql://{host}{port and ':'}{port}/{name}"
        super().__init__(name or "postgres", title, prefer_psycopg3=True)
        self._conninfo = conninfo

    def _connect(self) -> psycopg.Connection:
        connection = psycopg.connect(self._conninfo, autocommit=True)
        if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise psycopg.DataError(f"its encoding, {encoding}, cannot hold all text. Create it with ENCODING 'UTF8'")
        return connection

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE tablename = %s AND schemaname = current_schema()"
        return bool(self.run(query, [name]).fetchall())

    def exclude_others(self) -> None:
        self.run("SELECT pg_advisory_xact_lock(%s)", [_LOCK])

    def recover(self, error: BaseException) -> bool:
        with suppress(peewee.PeeweeException):
            self.close()
        return isinstance(error, psycopg.OperationalError)

    def explain(self, error: BaseException) -> str:
        return self._secrets.redact(str(error)).partition("\n")[0].rstrip(".")
