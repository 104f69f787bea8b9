"""The `progress` table: how far the workers on all hosts have come with large files."""

from typing import NamedTuple

from filemover.journal.database import Table, placeholders

_IS_LIVE = "claim IN (SELECT token FROM claims)"


class ProgressRecord(NamedTuple):
    transfer: int
    activity: str
    claim: str
    """A row counts only while this claim lasts, so no worker needs to remove its own."""
    host: str
    done: int
    size: int | None
    rate: int
    """Bytes per second, since the previous note."""
    noted_at: float


_COLUMNS = ", ".join(ProgressRecord._fields)


class ProgressTable(Table):
    def note(self, record: ProgressRecord) -> None:
        self._database.execute(
            f"DELETE FROM progress WHERE NOT {_IS_LIVE} OR (transfer = ? AND activity = ?)",
            record[:2],
        )
        sql = f"INSERT INTO progress ({_COLUMNS}) VALUES ({placeholders(record)})"
        self._database.execute(sql, record)

    def live(self) -> list[ProgressRecord]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM progress WHERE {_IS_LIVE}")
        return list(map(ProgressRecord._make, rows))
