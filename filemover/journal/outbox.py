"""The messages that are still to be sent."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.journal.database import Database

NOBODY = 0
_MOST_TAKEN = 200


class Letter(NamedTuple):
    recipient: str
    """Its key: an address may be a secret."""
    rule_name: str
    is_alarm: bool
    subject: str
    body: str
    created_at: float
    attempts: int = 0
    id: int = 0


class Pile(NamedTuple):
    """All the letters for one recipient."""

    recipient: str
    due: float
    owner: int
    """The process that is sending some of them, or `NOBODY`."""


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, letters: Sequence[Letter]) -> None:
        self._database.execute_many(
            "INSERT INTO outbox (recipient, rule_name, is_alarm, subject, body, created_at, due)"
            " VALUES (?, ?, ?, ?, ?, ?, 0)",
            [
                (to, rule, int(is_alarm), subject, body, created_at)
                for to, rule, is_alarm, subject, body, created_at, _, _ in letters
            ],
        )

    def piles(self) -> list[Pile]:
        sql = "SELECT recipient, MIN(due), MAX(owner) FROM outbox GROUP BY recipient"
        return list(map(Pile._make, self._database.rows(sql)))

    def take(self, pile: Pile, owner: int) -> list[Letter]:
        """The oldest letters, or none if another process has taken some since `pile` was read."""
        rows = self._database.rows(
            "UPDATE outbox SET owner = ?, attempts = attempts + 1 WHERE owner IN (?, ?) AND id IN"
            f" (SELECT id FROM outbox WHERE recipient = ? ORDER BY id LIMIT {_MOST_TAKEN})"
            " AND NOT EXISTS (SELECT 1 FROM outbox WHERE recipient = ? AND owner NOT IN (?, ?))"
            f" RETURNING {', '.join(Letter._fields)}",
            [owner, NOBODY, pile.owner, pile.recipient, pile.recipient, NOBODY, pile.owner],
        )
        return sorted(map(Letter._make, rows), key=lambda letter: letter.id)

    def remove(self, letters: Sequence[Letter]) -> None:
        rows = [(letter.id,) for letter in letters]
        self._database.execute_many("DELETE FROM outbox WHERE id = ?", rows)

    def postpone(self, recipient: str, owner: int, due: float) -> None:
        self._database.execute(
            "UPDATE outbox SET owner = ?, due = ? WHERE recipient = ? AND owner IN (?, ?)",
            [NOBODY, due, recipient, NOBODY, owner],
        )

    def expire(self, before: float) -> int:
        return self._database.execute("DELETE FROM outbox WHERE created_at < ?", [before])
