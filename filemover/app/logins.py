"""Opens and ends the console's sessions, and finds the account behind a secret."""

import time
import unicodedata

from filemover.app.accounts import account_name
from filemover.app.credentials import hash_of_secret, is_password, new_secret
from filemover.journal.accounts import Account, AccountTable, Session, Sessions
from filemover.journal.events import Actor
from filemover.journal.journal import Journal, Tables

SESSION_SECONDS = 12 * 3600
LINK_SECONDS = 5 * 60
LINK_PATH = "/login/link"


def user_named(tables: Tables, name: str) -> Account | None:
    return AccountTable(tables.database, "user").named(account_name(name))


def user_of_proxy(tables: Tables, name: str) -> Account | None:
    """Heed only the name itself. To the proxy, one that merely looks alike is someone else's."""
    is_exact = unicodedata.is_normalized("NFKC", name) and account_name(name) == name.lower()
    return user_named(tables, name) if is_exact else None


def account_of_token(tables: Tables, secret: str) -> Account | None:
    token = AccountTable(tables.database, "token").with_hash(hash_of_secret(secret))
    return None if token and token.expires_at and token.expires_at <= time.time() else token


def account_of_session(tables: Tables, secret: str) -> Account | None:
    match Sessions(tables.database).get(hash_of_secret(secret)):
        case Session(kind="password", name=name):
            return user_named(tables, name)
        case Session(kind="link", name=name):
            return Account(name, "operator")
    return None


def log_in(journal: Journal, name: str, password: str, address: str) -> str | None:
    """Return the secret of a new session, or None if the name or the password is wrong."""
    user = user_named(journal, name)
    is_right = is_password(password, user.secret_hash if user else "")
    # An unknown name is not recorded, since it is often a password in the wrong field.
    actor = Actor(user.name if user else "(unknown)", "console", address)
    with journal.commit():
        # The user may have been removed, or the password changed, during the check.
        if not (user and is_right and user_named(journal, name) == user):
            journal.events.add_action(actor, "login_failed")
            return None
        secret = new_secret()
        session = Session(hash_of_secret(secret), "password", user.name, _after(SESSION_SECONDS))
        Sessions(journal.database).add(session)
        journal.events.add_action(actor, "login")
    return secret


def make_link(journal: Journal, console_url: str, actor: Actor) -> str:
    """Return a link that logs in once, as an operator of all rules with the actor's name."""
    code = new_secret()
    with journal.commit():
        link = Session(hash_of_secret(code), "unused_link", actor.name, _after(LINK_SECONDS))
        Sessions(journal.database).add(link)
        journal.events.add_action(actor, "login_link")
    return f"{console_url}{LINK_PATH}?code={code}"


def use_link(journal: Journal, code: str, address: str) -> str | None:
    """Return the secret of a new session, or None if the link is unknown, used or too old."""
    sessions, secret = Sessions(journal.database), new_secret()
    link = sessions.get(hash_of_secret(code))
    if not (link and link.kind == "unused_link"):
        return None
    with journal.commit():
        if not sessions.remove(link.secret_hash):
            return None
        sessions.add(Session(hash_of_secret(secret), "link", link.name, _after(SESSION_SECONDS)))
        actor = Actor(link.name, "console", address)
        journal.events.add_action(actor, "login", detail="by a one-time link")
    return secret


def revoke_links(journal: Journal, actor: Actor) -> int:
    """End all unused links, and all sessions that links have made. Return their number."""
    with journal.commit():
        number = Sessions(journal.database).remove_links()
        journal.events.add_action(actor, "logout", detail="all login links and their sessions")
    return number


def log_out(journal: Journal, secret: str, actor: Actor) -> None:
    with journal.commit():
        if Sessions(journal.database).remove(hash_of_secret(secret)):
            journal.events.add_action(actor, "logout")


def _after(seconds: float) -> float:
    return time.time() + seconds
