"""Which workers are alive, as a user who may only read the state folder can tell."""

from pathlib import Path
from typing import NamedTuple

from filemover.errors import os_errors
from filemover.journal.database import Database
from filemover.journal.journal import OWNERS_FILE
from filemover.journal.leases import HAS_LAPSED
from filemover.journal.owners import is_in_use, is_locked


class Presence(NamedTuple):
    anyone: bool = False
    """True if the service, or a command such as `once`, is running."""
    lapsed_claims: frozenset[str] = frozenset()


def presence_among_hosts(database: Database) -> Presence:
    living = f"SELECT owner FROM leases WHERE NOT {HAS_LAPSED}"
    lapsed = database.rows(f"SELECT token FROM claims WHERE owner NOT IN ({living})")
    return Presence(bool(database.rows(living)), frozenset(token for (token,) in lapsed))


def presence(state_dir: Path, database: Database) -> Presence:
    path = state_dir / OWNERS_FILE
    with os_errors(f"read {path}"), path.open("rb") as file:
        locks, claims = file.fileno(), database.rows("SELECT token, owner FROM claims")
        lapsed = frozenset(token for token, owner in claims if not is_locked(locks, owner))
        return Presence(is_in_use(path), lapsed)
