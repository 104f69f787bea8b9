"""The table `folder_pairs`: whether two accounts on one server have seen the same source files."""

from filemover.journal.database import Table


class FolderPairs(Table):
    def is_shared(self, ours: str, theirs: str) -> bool | None:
        """Return None if the other account has never answered."""
        sql = "SELECT is_shared FROM folder_pairs WHERE ours = ? AND theirs = ?"
        return next((bool(row[0]) for row in self._database.rows(sql, [ours, theirs])), None)

    def note(self, ours: str, theirs: str, *, is_shared: bool) -> None:
        """Record an answer. A yes outweighs any no, as only a subfolder may be shared."""
        self._database.execute(
            "INSERT INTO folder_pairs (ours, theirs, is_shared) VALUES (?, ?, ?)"
            " ON CONFLICT (ours, theirs) DO UPDATE SET is_shared = 1 WHERE excluded.is_shared = 1",
            [ours, theirs, int(is_shared)],
        )
