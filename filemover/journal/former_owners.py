"""The table `former_owners`: transfers that were unfinished when an edit replaced their rule."""

from filemover.journal.database import Table

_WITH_MEMBERS = "transfer IN (SELECT transfer FROM members WHERE parent = ?) OR transfer = ?"


class FormerOwners(Table):
    def note(self, rule: int, old_name: str) -> None:
        """Mark the rule's undelivered files. One that has a mark keeps it, for an undo."""
        self._database.execute(
            "INSERT INTO former_owners (transfer, rule_name) SELECT id, ? FROM transfers"
            " WHERE rule = ? AND state <> 'done' AND outcome IS NULL"
            " AND origin IN ('file', 'rescued') ON CONFLICT DO NOTHING",
            [old_name, rule],
        )

    def any(self) -> bool:
        return self._any("former_owners", [])

    def of(self, transfer: int) -> set[str]:
        """Return the former owners of a transfer's file, and of those of its members."""
        sql = f"SELECT DISTINCT rule_name FROM former_owners WHERE {_WITH_MEMBERS}"
        return {name for (name,) in self._database.rows(sql, [transfer] * 2)}

    def release(self, transfer: int) -> None:
        self._database.execute(f"DELETE FROM former_owners WHERE {_WITH_MEMBERS}", [transfer] * 2)
