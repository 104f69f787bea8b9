"""How far each rule's `expect` has been checked, and the deliveries that it counts."""

from filemover.core.transfer import Transfer
from filemover.journal.database import Table
from filemover.journal.transfers import Transfers

_DELIVERED = (
    "SELECT finished_at FROM transfers WHERE rule = ? AND finished_at > ? AND finished_at <= ?"
    " AND outcome = 'delivered' AND origin IN ('file', 'rescued')"
    " ORDER BY finished_at DESC LIMIT ?"
)


class Deadlines(Table):
    def register(self, rule: int, form: str, now: float) -> None:
        """Store the form of a rule's `expect`. A new or changed form is checked from `now` on."""
        self._database.execute(
            "INSERT INTO deadlines (rule, form, checked_until) VALUES (?, ?, ?) ON CONFLICT (rule)"
            " DO UPDATE SET form = excluded.form, checked_until = excluded.checked_until"
            " WHERE deadlines.form <> excluded.form",
            [rule, form, now],
        )

    def unregister(self, rule: int) -> None:
        self._database.execute("DELETE FROM deadlines WHERE rule = ?", [rule])

    def checked_until(self, rule: int) -> float | None:
        rows = self._database.rows("SELECT checked_until FROM deadlines WHERE rule = ?", [rule])
        return rows[0][0] if rows else None

    def advance(self, rule: int, old: float, new: float) -> bool:
        """Move `checked_until` from `old` to `new`. Return False if another process was first."""
        sql = "UPDATE deadlines SET checked_until = ? WHERE rule = ? AND checked_until = ?"
        return bool(self._database.execute(sql, [new, rule, old]))

    def delivered(self, rule: int, start: float, end: float, most: int) -> tuple[int, float]:
        """Count the last `most` files delivered in this window, and say when the first one was."""
        (row,) = self._database.rows(
            f"SELECT COUNT(*), MIN(finished_at) FROM ({_DELIVERED}) AS latest",
            [rule, start, end, most],
        )
        return row[0], row[1] or start

    def undelivered(self, rule: int, start: float, most: int) -> list[Transfer]:
        """Return files that have come but do not count: unfinished, or given up since `start`."""
        transfers, limit = Transfers(self._database), f"AND resend_of IS NULL LIMIT {most}"
        found = transfers.select(f"rule = ? AND state IN ('failed', 'in_doubt') {limit}", [rule])
        found += transfers.select(
            f"rule = ? AND state <> 'done' AND state = 'waiting' {limit}", [rule]
        )
        found += transfers.select(
            "rule = ? AND finished_at > ? AND state = 'done'"
            f" AND outcome IN ('left', 'quarantined', 'empty') {limit}",
            [rule, start],
        )
        return found[:most]
