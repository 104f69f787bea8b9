"""The `events` table: each failure, and the audit of what each operator has done."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from filemover.journal.database import Table, placeholders
from filemover.system.secrets import mask
from filemover.text.names import printable

Action = Literal[
    "retry", "skip", "skip_delivered", "resend", "new_mounts", "again",
    "pause", "resume", "run", "test", "reload", "reload_refused",
    "login", "login_failed", "logout", "login_link",
    "user_add", "user_remove", "user_password", "token_add", "token_remove",
]  # fmt: skip
Via = Literal["shell", "console", "api", "service"]

WHOLE_RULE = 0
"""Stands for the transfer's id in an event that is about a rule as a whole."""
NO_RULE = 0

_LONGEST_NAME = 200  # The name of a failed login is whatever a stranger has typed.
_PAGE = 500


class Actor(NamedTuple):
    """Who takes an action, from where, and why."""

    name: str
    via: Via
    address: str = ""
    """The client's network address, or the host on which a command was given."""
    reason: str = ""


class Event(NamedTuple):
    id: int
    rule: int
    transfer: int
    kind: Action | Literal["failure"]
    first_at: float
    last_at: float
    times: int
    """How often in a row the same failure has happened."""
    step: str
    """The step that failed. Empty for an action."""
    subject: str
    """The file, connection, user or token that an action was for."""
    detail: str
    """A failure's cause, or what else an auditor needs to know of an action."""
    resent_as: int | None
    """The id of the transfer that a resend has added."""
    actor: str
    """With the fields below, the `Actor`. Empty for a failure."""
    via: str
    address: str
    reason: str


class AuditSearch(NamedTuple):
    rules: Collection[int] | None = None
    actor: str = ""
    actions: Collection[str] = ()
    since: float | None = None
    until: float | None = None
    before: int | None = None
    """Only entries with a lower id are wanted."""


_COLUMNS = ", ".join(Event._fields)
_INSERT = (
    f"INSERT INTO events ({', '.join(Event._fields[1:])})"
    f" VALUES ({placeholders(Event._fields[1:])})"
)


class Events(Table):
    def _select(self, condition: str, values: Sequence[object]) -> list[Event]:
        rows = self._database.rows(f"SELECT {_COLUMNS} FROM events WHERE {condition}", values)
        return list(map(Event._make, rows))

    def of(self, rule: int, transfers: Sequence[int]) -> list[Event]:
        """Return the events of some of a rule's transfers, oldest first."""
        condition = f"rule = ? AND transfer IN ({placeholders(transfers)})"
        return sorted(self._select(condition, [rule, *transfers]))

    def last_id(self) -> int:
        return int(self._database.rows("SELECT COALESCE(MAX(id), 0) FROM events")[0][0])

    def missed_deadlines(self, since: float) -> list[Event]:
        return self._select("step = 'expect' AND last_at >= ?", [since])

    def audit(self, search: AuditSearch) -> Iterator[Event]:
        """Yield the actions lazily, newest first."""
        conditions = ["actor <> ''", "id < ?"]
        values: list[object] = []
        # `+ 0` keeps the planner on the ids, where it can stop at the first few.
        for column, wanted in (("rule + 0", search.rules), ("kind", search.actions or None)):
            if wanted is not None:
                conditions.append(f"{column} IN ({placeholders([*wanted]) or 'NULL'})")
                values += wanted
        for condition, value in (
            ("LOWER(actor) = LOWER(?)", printable(search.actor) or None),
            ("first_at >= ?", search.since),
            ("first_at < ?", search.until),
        ):
            if value is not None:
                conditions.append(condition)
                values.append(value)
        sql = f"{' AND '.join(conditions)} ORDER BY id DESC LIMIT {_PAGE}"
        before = 2**62 if search.before is None else search.before
        while True:
            yield from (page := self._select(sql, [before, *values]))
            if len(page) < _PAGE:
                return
            before = page[-1].id

    def add_failure(self, rule: int, transfer: int, step: str, cause: str) -> None:
        """Record a failure. A repeat only raises a count, as a file may be retried for ever."""
        now, cause = time.time(), printable(cause)
        is_repeat = self._database.execute(
            "UPDATE events SET times = times + 1, last_at = ? WHERE step = ? AND detail = ?"
            " AND id = (SELECT MAX(id) FROM events WHERE rule = ? AND transfer = ?)",
            [now, step, cause, rule, transfer],
        )
        if not is_repeat:
            row = [rule, transfer, "failure", now, now, 1, step, "", cause, None, "", "", "", ""]
            self._database.execute(_INSERT, row)

    def add_action(
        self,
        actor: Actor,
        action: Action,
        *,
        rule: int = NO_RULE,
        transfer: int = WHOLE_RULE,
        subject: str = "",
        detail: str = "",
        resent_as: int | None = None,
    ) -> None:
        """Add an entry to the audit. Call it in the transaction that carries out the action."""
        now, name = time.time(), actor.name[:_LONGEST_NAME] or "?"
        what = printable(subject), printable(mask(detail)), resent_as
        who = map(printable, (name, actor.via, actor.address, actor.reason))
        self._database.execute(_INSERT, [rule, transfer, action, now, now, 1, "", *what, *who])

    def prune_failures(self, rule: int, before: float) -> None:
        sql = "DELETE FROM events WHERE rule = ? AND actor = '' AND last_at < ?"
        self._database.execute(sql, [rule, before])

    def has_actions(self, before: float) -> bool:
        return self._any("events WHERE actor <> '' AND first_at < ?", [before])

    def prune_actions(self, before: float) -> None:
        self._database.execute("DELETE FROM events WHERE actor <> '' AND first_at < ?", [before])
