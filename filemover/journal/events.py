"""The `events` table: each failure, and what each operator has done."""

import time
from typing import Literal, NamedTuple

from filemover.journal.database import Table, placeholders
from filemover.text.names import printable

Action = Literal["retry", "skip", "skip_delivered", "resend", "new_mounts"]

WHOLE_RULE = 0
"""Stands for the transfer's id in an event that is about a rule as a whole."""


class Event(NamedTuple):
    rule: int
    transfer: int
    kind: Action | Literal["failure"]
    first_at: float
    last_at: float
    times: int
    """How often in a row the same failure has happened."""
    actor: str
    """The operator who took the action. Empty for a failure."""
    step: str
    """The step that failed. Empty for an action."""
    detail: str
    """A failure's cause, or the path of the file that an action was for."""


_COLUMNS = ", ".join(Event._fields)
_INSERT = f"INSERT INTO events ({_COLUMNS}) VALUES ({placeholders(Event._fields)})"


class Events(Table):
    def of(self, rule: int, transfer: int | None = None) -> list[Event]:
        """Return the events of a rule, or of one of its transfers, oldest first."""
        only = [] if transfer is None else [transfer]
        sql = f"SELECT {_COLUMNS} FROM events WHERE rule = ?" + " AND transfer = ?" * len(only)
        return list(map(Event._make, self._database.rows(f"{sql} ORDER BY id", [rule, *only])))

    def add_failure(self, rule: int, transfer: int, step: str, cause: str) -> None:
        """Record a failure. A repeat only raises a count, as a file may be retried for ever."""
        now, cause = time.time(), printable(cause)
        is_repeat = self._database.execute(
            "UPDATE events SET times = times + 1, last_at = ? WHERE step = ? AND detail = ?"
            " AND id = (SELECT MAX(id) FROM events WHERE rule = ? AND transfer = ?)",
            [now, step, cause, rule, transfer],
        )
        if not is_repeat:
            event = Event(rule, transfer, "failure", now, now, 1, "", step, cause)
            self._database.execute(_INSERT, event)

    def add_action(self, rule: int, transfer: int, action: Action, actor: str, path: str) -> None:
        now, actor, path = time.time(), printable(actor), printable(path)
        self._database.execute(_INSERT, Event(rule, transfer, action, now, now, 1, actor, "", path))

    def prune(self, rule: int, before: float) -> None:
        self._database.execute("DELETE FROM events WHERE rule = ? AND last_at < ?", [rule, before])
