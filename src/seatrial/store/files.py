"""The content of bundles by its hash, and the notes that say what it is kept for."""

from peewee import EXCLUDED

from seatrial.store.connection import Connection, insert
from seatrial.store.tables import FILES


class Files:
    """Each value is a JSON document. What it means is up to `release`. The key of a note on a run ends in `:RUN`."""

    def __init__(self, database: Connection) -> None:
        self._database = database
        self.atomic = database.alone

    def get(self, key: str) -> str | None:
        rows = self._database.rows(FILES.select(FILES.c.content).where(FILES.c.hash == key))
        return rows[0][0] if rows else None

    def put(self, key: str, document: str) -> None:
        upsert = insert(FILES, "hash content").on_conflict(
            conflict_target=[FILES.c.hash], update={FILES.c.content: EXCLUDED.content}
        )
        self._database.write(lambda: self._database.many(upsert, [(key, document)]))

    def remove(self, key: str) -> None:
        self._database.write(lambda: self._database.run(FILES.delete().where(FILES.c.hash == key)))

    def stored(self) -> set[str]:
        """Every key."""
        return {key for (key,) in self._database.rows(FILES.select(FILES.c.hash))}
