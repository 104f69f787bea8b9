"""The `users`, `tokens` and `sessions` tables.

The state folder's group may read the journal, so it holds only the hashes of secrets.
"""

import json
import time
from typing import Literal, NamedTuple

from filemover.journal.database import Database, Table

Role = Literal["viewer", "operator"]
AccountKind = Literal["user", "token"]


class Account(NamedTuple):
    """A user or a token."""

    name: str
    role: Role
    groups: tuple[str, ...] = ()
    """The groups of rules that it is limited to. With none, it sees all rules."""
    secret_hash: str = ""
    """Empty for a user who can log in only through a proxy."""
    created_at: float = 0.0
    expires_at: float | None = None

    @property
    def rights(self) -> str:
        return f"{self.role} of {', '.join(self.groups) or 'all rules'}"


class Session(NamedTuple):
    secret_hash: str
    kind: Literal["password", "unused_link", "link"]
    name: str
    """With a password, the user. With a link, the system's user who asked for it."""
    expires_at: float


class AccountTable(Table):
    def __init__(self, database: Database, kind: AccountKind) -> None:
        super().__init__(database)
        self._table = f"{kind}s"

    def all(self) -> list[Account]:
        return self._select("ORDER BY name")

    def named(self, name: str) -> Account | None:
        return next(iter(self._select("WHERE name = ?", name)), None)

    def with_hash(self, secret_hash: str) -> Account | None:
        return next(iter(self._select("WHERE secret_hash = ?", secret_hash)), None)

    def add(self, account: Account) -> None:
        name, role, groups, *others = account
        sql = f"INSERT INTO {self._table} VALUES (?, ?, ?, ?, ?, ?)"
        self._database.execute(sql, [name, role, json.dumps(groups), *others])

    def remove(self, name: str) -> None:
        self._database.execute(f"DELETE FROM {self._table} WHERE name = ?", [name])

    def _select(self, clause: str, *values: str) -> list[Account]:
        rows = self._database.rows(f"SELECT * FROM {self._table} {clause}", values)
        return [Account(name, role, tuple(json.loads(it)), *rest) for name, role, it, *rest in rows]


class Sessions(Table):
    def get(self, secret_hash: str) -> Session | None:
        """Return the session, unless it has expired."""
        sql = "SELECT * FROM sessions WHERE secret_hash = ? AND expires_at > ?"
        return next(map(Session._make, self._database.rows(sql, [secret_hash, time.time()])), None)

    def add(self, session: Session) -> None:
        self._database.execute("DELETE FROM sessions WHERE expires_at <= ?", [time.time()])
        self._database.execute("INSERT INTO sessions VALUES (?, ?, ?, ?)", session)

    def remove(self, secret_hash: str) -> bool:
        sql = "DELETE FROM sessions WHERE secret_hash = ?"
        return bool(self._database.execute(sql, [secret_hash]))

    def remove_all_of(self, user: str) -> None:
        """Remove a user's sessions, and the links of a system user with the same name."""
        self._database.execute("DELETE FROM sessions WHERE LOWER(name) = LOWER(?)", [user])

    def remove_links(self) -> int:
        sql = "DELETE FROM sessions WHERE kind <> 'password' AND expires_at > ?"
        return self._database.execute(sql, [time.time()])
