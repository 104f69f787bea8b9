"""The messages that are still to be sent."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.journal.database import Table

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
    lists: str = ""
    """Those of the rule's lists that it is for, `success` or `failure`, with spaces between."""
    addressees: str = ""
    """The keys of all who get this news, with spaces between."""
    is_refused: bool = False
    """The other side will not take this letter, so it waits by itself."""
    attempts: int = 0
    id: int = 0


class Pile(NamedTuple):
    """All the letters for one recipient."""

    recipient: str
    due: float
    owner: int
    """The process that is sending some of them, or `NOBODY`."""


class Outbox(Table):
    def add(self, letters: Sequence[Letter]) -> None:
        self._database.execute_many(
            "INSERT INTO outbox (recipient, rule_name, is_alarm, subject, body, created_at, lists,"
            " addressees, due) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
            [
                (to, rule, int(is_alarm), subject, body, created_at, lists, addressees)
                for to, rule, is_alarm, subject, body, created_at, lists, addressees, *_ in letters
            ],
        )

    def of_rule(self, name: str) -> list[Letter]:
        sql = f"SELECT {', '.join(Letter._fields)} FROM outbox WHERE rule_name = ? ORDER BY id"
        return list(map(Letter._make, self._database.rows(sql, [name])))

    def piles(self) -> list[Pile]:
        sql = "SELECT recipient, MIN(due), MAX(owner) FROM outbox GROUP BY recipient"
        return list(map(Pile._make, self._database.rows(sql)))

    def take(self, pile: Pile, owner: int, refused_by: float) -> list[Letter]:
        """Claim the oldest letters, or none if another process has since `pile` was read.

        Refused ones come last, and only if they are due by `refused_by`.
        """
        to = pile.recipient
        rows = self._database.rows(
            "UPDATE outbox SET owner = ?, attempts = attempts + 1 WHERE owner IN (?, ?) AND id IN"
            " (SELECT id FROM outbox WHERE recipient = ? AND (is_refused = 0 OR due <= ?)"
            f" ORDER BY is_refused, id LIMIT {_MOST_TAKEN})"
            " AND NOT EXISTS (SELECT 1 FROM outbox WHERE recipient = ? AND owner NOT IN (?, ?))"
            f" RETURNING {', '.join(Letter._fields)}",
            [owner, NOBODY, pile.owner, to, refused_by, to, NOBODY, pile.owner],
        )
        return sorted(map(Letter._make, rows), key=lambda letter: (letter.is_refused, letter.id))

    def set_aside(self, letter: Letter, due: float) -> None:
        """Let a letter that was refused wait by itself."""
        sql = "UPDATE outbox SET owner = ?, is_refused = 1, due = ? WHERE id = ?"
        self._database.execute(sql, [NOBODY, due, letter.id])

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
