"""The `folders` table: where each rule has ever taken files from, or put them."""

from typing import Literal, NamedTuple

from filemover.core.delivery import Role
from filemover.journal.database import Table, placeholders


class FolderRecord(NamedTuple):
    rule: int
    role: Role | Literal["source"]
    connection: str
    path: str
    address: str
    """The folder's server. Here and in `real_path`, names are resolved as they then were."""
    real_path: str
    selector: str = ""
    """For a source, the keys that chose the rule's files at its last scan."""
    commands: str = ""
    """For a source, the hashes of `before` and `after`."""


_COLUMNS = ", ".join(FolderRecord._fields)


class Folders(Table):
    def all(self) -> list[FolderRecord]:
        sql = f"SELECT {_COLUMNS} FROM folders ORDER BY rule, role, connection, path"
        return list(map(FolderRecord._make, self._database.rows(sql)))

    def count(self) -> int:
        """Return the number of rows, which only grows, and so shows when there are new ones."""
        return int(self._database.rows("SELECT COUNT(*) FROM folders")[0][0])

    def note(self, record: FolderRecord) -> None:
        updates = ", ".join(f"{name} = excluded.{name}" for name in FolderRecord._fields[4:])
        self._database.execute(
            f"INSERT INTO folders ({_COLUMNS}) VALUES ({placeholders(record)})"
            f" ON CONFLICT (rule, role, connection, path) DO UPDATE SET {updates}",
            record,
        )
