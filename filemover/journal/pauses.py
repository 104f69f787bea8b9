"""The rules and connections that an operator has paused."""

from collections.abc import Sequence
from typing import NamedTuple

from filemover.journal.database import Table
from filemover.journal.events import NO_RULE


class Pause(NamedTuple):
    rule: int
    """The rule's id, so that the pause outlasts a change of its name. Or else NO_RULE."""
    connection: str
    since: float = 0.0
    until: float | None = None
    """When it ends by itself, if it does."""
    actor: str = ""
    reason: str = ""
    rule_name: str = ""
    """The rule's stored name. It is read from the table `rules`."""

    def is_of_rule(self, rule: int | None, name: str) -> bool:
        """Hosts that run one rule on their own folders have an id each, but share its pause."""
        return self.rule == rule or self.rule_name.startswith(f"{name}@")


class Pauses(Table):
    def in_force(self, now: float) -> list[Pause]:
        return self._select("(until IS NULL OR until > ?)", [now])

    def that_may_concern(self, rule: int, name: str, now: float) -> list[Pause]:
        """Return those of `in_force` that are this rule's, or any connection's."""
        return self._select(
            "(until IS NULL OR until > ?) AND (rule IN (?, ?) OR substr(name, 1, ?) = ?)",
            [now, NO_RULE, rule, len(name) + 1, f"{name}@"],
        )

    def expired(self, now: float) -> list[Pause]:
        return self._select("until <= ?", [now])

    def add(self, pause: Pause) -> None:
        self.remove(pause)
        self._database.execute(
            "INSERT INTO pauses (rule, connection, since, until, actor, reason)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            pause[:-1],
        )

    def remove(self, pause: Pause) -> None:
        sql = "DELETE FROM pauses WHERE rule = ? AND connection = ?"
        self._database.execute(sql, [pause.rule, pause.connection])

    def _select(self, condition: str, values: Sequence[object]) -> list[Pause]:
        rows = self._database.rows(
            "SELECT rule, connection, since, until, actor, reason, COALESCE(name, '') FROM pauses"
            f" LEFT JOIN rules ON rules.id = pauses.rule WHERE {condition}",
            values,
        )
        return list(map(Pause._make, rows))
