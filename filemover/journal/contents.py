"""The table `contents`: what each rule with `duplicates` has delivered, or is about to.

`keep_history` leaves these rows, since a payment that comes again after a year is still the same.
"""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.core.transfer import Transfer
from filemover.journal.database import Table
from filemover.text.names import from_bytes, to_bytes


class Sender(NamedTuple):
    """A transfer that has been allowed to deliver some content."""

    transfer: int
    path: str
    delivered_at: float | None


class Contents(Table):
    def senders(self, rule: int, md5: str) -> list[Sender]:
        sql = "SELECT transfer, path, delivered_at FROM contents WHERE rule = ? AND md5 = ?"
        rows = self._database.rows(f"{sql} ORDER BY transfer", [rule, md5])
        return [Sender(transfer, from_bytes(path), at) for transfer, path, at in rows]

    def release(self, transfer: Transfer) -> None:
        """Let a held transfer deliver whatever content it has."""
        self.allow(transfer, "")

    def allow(self, transfer: Transfer, md5: str) -> None:
        self._database.execute(
            "INSERT INTO contents (rule, transfer, md5, path) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (rule, transfer) DO UPDATE SET md5 = excluded.md5",
            [transfer.rule, transfer.id, md5, to_bytes(transfer.path)],
        )

    def withdraw(self, transfer: Transfer) -> None:
        sql = "DELETE FROM contents WHERE rule = ? AND transfer = ?"
        self._database.execute(sql, [transfer.rule, transfer.id])

    def is_allowed(self, transfer: Transfer, md5: str) -> bool:
        condition = "rule = ? AND transfer = ? AND md5 IN ('', ?)"
        return self._any(f"contents WHERE {condition}", [transfer.rule, transfer.id, md5])

    def note_delivered(self, transfers: Sequence[Transfer]) -> None:
        self._database.execute_many(
            "UPDATE contents SET delivered_at = ? WHERE rule = ? AND transfer = ?",
            [(each.finished_at, each.rule, each.id) for each in transfers],
        )

    def last_time(self, rule: int) -> float:
        """Return when the last delivery was that this table knows of, or else 0."""
        sql = "SELECT COALESCE(MAX(delivered_at), 0) FROM contents WHERE rule = ?"
        return float(self._database.rows(sql, [rule])[0][0])
