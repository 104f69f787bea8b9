"""Opens the state folder, and gathers the journal's tables in one object."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filemover.errors import from_os_error
from filemover.journal.claims import Claims
from filemover.journal.commands import Commands
from filemover.journal.database import Database, JournalError, create_file
from filemover.journal.deliveries import Deliveries
from filemover.journal.owners import Owners
from filemover.journal.rules import Rules
from filemover.journal.transfers import Transfers

_JOURNAL = "journal.db"
_OWNERS = "owners.lock"


class Tables:
    """All that a reader needs. Methods that write expect to be called in a transaction."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.rules = Rules(database)
        self.transfers = Transfers(database)
        self.deliveries = Deliveries(database)
        self.commands = Commands(database)

    def close(self) -> None:
        self.database.close()


class Journal(Tables):
    """The journal as a worker has it."""

    def __init__(self, state_dir: Path) -> None:
        used = _has_been_used(state_dir)
        try:
            state_dir.mkdir(0o750, parents=True, exist_ok=True)
            self.spool, self.rescued = state_dir / "spool", state_dir / "rescued"
            self.spool.mkdir(0o700, exist_ok=True)
            create_file(state_dir / _JOURNAL)
            super().__init__(Database(state_dir / _JOURNAL))
            if used and not self.database.version():
                raise _missing(state_dir)
            self.database.migrate()
            self.owners = Owners(state_dir / _OWNERS)
        except OSError as error:
            failure = from_os_error(error, f"use the state folder {state_dir}")
            raise JournalError(failure.cause, failure.remedy) from None
        self.claims = Claims(self.database, self.owners)

    @contextmanager
    def commit(self, claim: str | None = None, *, durable: bool = True) -> Iterator[None]:
        """A transaction, which fails if `claim` has been taken over."""
        with self.database.transaction(durable=durable):
            if claim:
                self.claims.confirm(claim)
            yield

    def fence(self) -> None:
        """Call it right before publishing or removing. Raises if others may have taken over."""
        self.owners.require_alive()

    def close(self) -> None:
        super().close()
        self.owners.close()


def open_for_reading(state_dir: Path) -> Tables | None:
    """None if no rule has run yet."""
    path = state_dir / _JOURNAL
    if os.path.exists(state_dir) and not os.access(state_dir, os.X_OK):
        raise _unreadable(state_dir, "enter")
    if not _has_been_used(state_dir):
        return None
    if not os.access(path, os.R_OK):
        raise _unreadable(path, "read")
    tables = Tables(Database(path, read_only=True))
    tables.database.version()
    return tables


def _has_been_used(state_dir: Path) -> bool:
    used = os.path.exists(state_dir / _OWNERS)
    if used and not os.path.exists(state_dir / _JOURNAL):
        raise _missing(state_dir)
    return used


def _missing(state_dir: Path) -> JournalError:
    return JournalError(
        f"{state_dir} has been used, but its {_JOURNAL} is missing or empty; "
        "without it, every file that is still there would be delivered again",
        f"restore it from a backup, or remove {state_dir} to start afresh",
    )


def _unreadable(path: Path, action: str) -> JournalError:
    try:
        group = path.group()
    except KeyError:
        group = str(path.stat().st_gid)
    return JournalError(
        f"this user lacks permission to {action} {path}", f"use sudo, or join the group {group}"
    )
