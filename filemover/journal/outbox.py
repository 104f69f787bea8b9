"""The messages that are still to be sent."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from filemover.journal.database import Table, placeholders

NOBODY = 0
_MOST_TAKEN = 200


class Message(NamedTuple):
    recipient: str
    """The recipient's key, since an address may be a secret."""
    rule_name: str
    """The name of the rule's record, which is `name@host` if each host has its own."""
    is_alarm: bool
    subject: str
    body: str
    created_at: float
    lists: str = ""
    """The rule's lists that it is for, `success` or `failure`, with spaces between."""
    addressees: str = ""
    """The keys of all recipients of this notice, with spaces between."""
    is_refused: bool = False
    """True if the server will not take this message, so that it is retried by itself."""
    attempts: int = 0
    id: int = 0


class RecipientQueue(NamedTuple):
    """The messages of some rules for one recipient."""

    recipient: str
    due: float
    owner: int
    """The process that is sending some of the messages, or `NOBODY`."""
    rule_names: Sequence[str]

    def condition(self) -> tuple[str, list[object]]:
        sql = f"recipient = ? AND rule_name IN ({placeholders(self.rule_names)})"
        return sql, [self.recipient, *self.rule_names]


class Outbox(Table):
    def add(self, messages: Sequence[Message]) -> None:
        self._database.execute_many(
            "INSERT INTO outbox (recipient, rule_name, is_alarm, subject, body, created_at, lists,"
            " addressees, due) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
            [
                (to, rule, int(is_alarm), subject, body, created_at, lists, addressees)
                for to, rule, is_alarm, subject, body, created_at, lists, addressees, *_ in messages
            ],
        )

    def of_rule(self, name: str) -> list[Message]:
        sql = f"SELECT {', '.join(Message._fields)} FROM outbox WHERE rule_name = ? ORDER BY id"
        return list(map(Message._make, self._database.rows(sql, [name])))

    def follow_renames(self, new_names: Mapping[str, str]) -> None:
        """Keep each message with its rule, even if two rules have swapped names."""
        rows = [(new, each.id) for old, new in new_names.items() for each in self.of_rule(old)]
        self._database.execute_many("UPDATE outbox SET rule_name = ? WHERE id = ?", rows)

    def rule_names(self) -> list[str]:
        return [name for (name,) in self._database.rows("SELECT DISTINCT rule_name FROM outbox")]

    def queues(self, rule_names: Sequence[str]) -> list[RecipientQueue]:
        sql = "SELECT recipient, MIN(due), MAX(owner) FROM outbox"
        sql += f" WHERE rule_name IN ({placeholders(rule_names)}) GROUP BY recipient"
        rows = self._database.rows(sql, rule_names) if rule_names else []
        return [RecipientQueue(to, due, owner, rule_names) for to, due, owner in rows]

    def take(self, queue: RecipientQueue, owner: int, refused_by: float) -> list[Message]:
        """Claim the oldest messages, or none if another process has done so since `queue` was read.

        Refused messages come last, and only if they are due by `refused_by`.
        """
        is_in_queue, values = queue.condition()
        rows = self._database.rows(
            "UPDATE outbox SET owner = ?, attempts = attempts + 1 WHERE owner IN (?, ?) AND id IN"
            f" (SELECT id FROM outbox WHERE {is_in_queue} AND (is_refused = 0 OR due <= ?)"
            f" ORDER BY is_refused, id LIMIT {_MOST_TAKEN})"
            f" AND NOT EXISTS (SELECT 1 FROM outbox WHERE {is_in_queue} AND owner NOT IN (?, ?))"
            f" RETURNING {', '.join(Message._fields)}",
            [owner, NOBODY, queue.owner, *values, refused_by, *values, NOBODY, queue.owner],
        )
        return sorted(map(Message._make, rows), key=lambda it: (it.is_refused, it.id))

    def set_aside(self, message: Message, due: float) -> None:
        """Let a refused message wait by itself until `due`."""
        sql = "UPDATE outbox SET owner = ?, is_refused = 1, due = ? WHERE id = ?"
        self._database.execute(sql, [NOBODY, due, message.id])

    def remove(self, messages: Sequence[Message]) -> None:
        rows = [(message.id,) for message in messages]
        self._database.execute_many("DELETE FROM outbox WHERE id = ?", rows)

    def postpone(self, queue: RecipientQueue, owner: int, due: float) -> None:
        is_in_queue, values = queue.condition()
        self._database.execute(
            f"UPDATE outbox SET owner = ?, due = ? WHERE {is_in_queue} AND owner IN (?, ?)",
            [NOBODY, due, *values, NOBODY, owner],
        )

    def expire(self, before: float) -> int:
        return self._database.execute("DELETE FROM outbox WHERE created_at < ?", [before])
