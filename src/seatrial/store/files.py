"""The content of bundles by its hash, and the notes that say what it is kept for."""

from peewee import EXCLUDED, Database, Table


class Files:
    """Each value is a JSON document. What it means is up to `release`."""

    def __init__(self, database: Database) -> None:
        self._database, self._table = database, Table("seatrial_files").bind(database)
        self.atomic = database.atomic
        column = self._table.c
        insert = self._table.insert([[None, None]], columns=[column.hash, column.content])
        self._put = insert.on_conflict(conflict_target=[column.hash], update={column.content: EXCLUDED.content}).sql()[
            0
        ]
        self._get = self._table.select(column.content).where(column.hash == "").sql()[0]

    def get(self, key: str) -> str | None:
        rows = self._database.execute_sql(self._get, (key,)).fetchall()
        return rows[0][0] if rows else None

    def put(self, key: str, document: str) -> None:
        self._database.execute_sql(self._put, (key, document))

    def remove(self, key: str) -> None:
        self._table.delete().where(self._table.c.hash == key).execute()

    def stored(self) -> set[str]:
        """Every key."""
        return {key for (key,) in self._database.execute(self._table.select(self._table.c.hash)).fetchall()}
