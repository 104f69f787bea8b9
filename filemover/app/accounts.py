"""Adds, changes and removes the console's users and the API's tokens."""

import re
import time
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from filemover.app.arguments import Usage
from filemover.app.credentials import hash_of_new_password, hash_of_secret, new_secret
from filemover.app.view import View
from filemover.errors import suggest
from filemover.journal.accounts import Account, AccountKind, AccountTable, Role, Sessions
from filemover.journal.events import Actor
from filemover.journal.journal import Journal
from filemover.rules.rulebook import Rulebook

_NAME = re.compile(r"\w[\w.@+-]{0,99}")


class AccountDetails(NamedTuple):
    """The fields are the keys of the JSON."""

    name: str
    role: Role
    groups: tuple[str, ...]
    created_at: str | None
    expires_at: str | None


def list_accounts(view: View, kind: AccountKind) -> list[AccountDetails]:
    accounts = AccountTable(view.tables.database, kind).all() if view.tables else []
    return [
        AccountDetails(name, role, groups, view.iso_time(created_at), view.iso_time(expires_at))
        for name, role, groups, _, created_at, expires_at in accounts
    ]


def account_name(text: str) -> str:
    """Return a name as it is stored, whatever its letter case, or "" if it can be no one's."""
    name = unicodedata.normalize("NFKC", text).strip().lower()
    return name if _NAME.fullmatch(name) else ""


def new_account(
    rulebook: Rulebook, name: str, role: Role, groups: Sequence[str], lifetime: float | None = None
) -> Account:
    """Check the arguments, and return an account that has no secret and is not yet stored."""
    if not account_name(name):
        raise Usage(f"'{name}' is not a name", "use up to 100 letters, digits and . _ - + @")
    known = set(filter(None, rulebook.groups.values()))
    for group in groups:
        if group not in known:
            advice = suggest(group, known) if known else "give the rules a group in the rules file"
            raise Usage(f"no rule is in the group '{group}'", advice)
    now = time.time()
    expires_at = None if lifetime is None else now + lifetime
    return Account(account_name(name), role, tuple(sorted({*groups})), "", now, expires_at)


class Accounts:
    """The changes that one actor makes. Each is recorded in the audit."""

    def __init__(self, journal: Journal, actor: Actor) -> None:
        self._journal = journal
        self._actor = actor

    def add_user(self, account: Account, password: str | None) -> None:
        """Add a user. Without a password, only a trusted proxy can log the user in."""
        secret_hash = "" if password is None else hash_of_new_password(password)
        self._add("user", account._replace(secret_hash=secret_hash))

    def add_token(self, account: Account) -> str:
        """Add a token, and return its secret, which cannot be read again."""
        secret = f"fm_{new_secret()}"
        self._add("token", account._replace(secret_hash=hash_of_secret(secret)))
        return secret

    def set_password(self, name: str, password: str) -> None:
        """Change a user's password, and end that user's sessions."""
        secret_hash = hash_of_new_password(password)
        with self._journal.commit():
            account = self._delete("user", name)
            self._table("user").add(account._replace(secret_hash=secret_hash))
            self._journal.events.add_action(self._actor, "user_password", subject=account.name)

    def remove(self, kind: AccountKind, name: str) -> None:
        """Remove a token, or a user with all of that user's sessions."""
        with self._journal.commit():
            self._journal.events.add_action(
                self._actor,
                "user_remove" if kind == "user" else "token_remove",
                subject=self._delete(kind, name).name,
            )

    def existing(self, kind: AccountKind, name: str) -> Account:
        table = self._table(kind)
        if account := table.named(account_name(name)):
            return account
        raise Usage(f"there is no {kind} '{name}'", suggest(name, (it.name for it in table.all())))

    def require_free(self, kind: AccountKind, name: str) -> None:
        if self._table(kind).named(name):
            raise Usage(f"the {kind} '{name}' exists", f"first run filemover {kind} remove {name}")

    def _add(self, kind: AccountKind, account: Account) -> None:
        with self._journal.commit():
            self.require_free(kind, account.name)
            self._table(kind).add(account)
            self._journal.events.add_action(
                self._actor,
                "user_add" if kind == "user" else "token_add",
                subject=account.name,
                detail=account.rights,
            )

    def _delete(self, kind: AccountKind, name: str) -> Account:
        account = self.existing(kind, name)
        self._table(kind).remove(account.name)
        if kind == "user":
            Sessions(self._journal.database).remove_all_of(account.name)
        return account

    def _table(self, kind: AccountKind) -> AccountTable:
        return AccountTable(self._journal.database, kind)
