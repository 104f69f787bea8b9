"""The `connections` table: how each host's service has fared with each connection."""

from typing import NamedTuple

from filemover.journal.database import Table, placeholders


class ConnectionRecord(NamedTuple):
    name: str
    host: str
    sessions: int = 0
    succeeded_at: float | None = None
    failed_at: float | None = None
    """When the connection last could not be reached, or refused the login."""
    cause: str = ""
    remedy: str = ""

    @property
    def is_failing(self) -> bool:
        return (self.failed_at or 0) > (self.succeeded_at or 0)

    @property
    def used_at(self) -> float:
        return max(self.failed_at or 0, self.succeeded_at or 0)


_COLUMNS = ", ".join(ConnectionRecord._fields)


class Connections(Table):
    def all(self) -> list[ConnectionRecord]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM connections")
        return list(map(ConnectionRecord._make, rows))

    def save(self, record: ConnectionRecord) -> None:
        self._database.execute("DELETE FROM connections WHERE name = ? AND host = ?", record[:2])
        sql = f"INSERT INTO connections ({_COLUMNS}) VALUES ({placeholders(record)})"
        self._database.execute(sql, record)
