"""The table `former_owners`: transfers that were unfinished when an edit replaced their rule."""

from filemover.journal.database import Table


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

    def of(self, transfer: int) -> str | None:
        sql = "SELECT rule_name FROM former_owners WHERE transfer = ?"
        return next((name for (name,) in self._database.rows(sql, [transfer])), None)

    def release(self, transfer: int) -> None:
        self._database.execute("DELETE FROM former_owners WHERE transfer = ?", [transfer])
