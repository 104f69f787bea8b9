"""Opens the state folder, and gathers the journal's tables in one object."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filemover.errors import from_os_error
from filemover.journal.claims import Claims
from filemover.journal.commands import Commands
from filemover.journal.contents import Contents
from filemover.journal.database import Database, JournalError
from filemover.journal.deliveries import Deliveries
from filemover.journal.destinations import Destinations
from filemover.journal.events import Events
from filemover.journal.folder_pairs import FolderPairs
from filemover.journal.folders import Folders
from filemover.journal.former_owners import FormerOwners
from filemover.journal.host import ALONE, Host, host_name, note_host_name
from filemover.journal.kept import KeptFiles
from filemover.journal.leases import HAS_LAPSED, Leases, session_name
from filemover.journal.made_folders import MadeFolders
from filemover.journal.manifests import Manifests
from filemover.journal.members import BundleEntries, Members
from filemover.journal.owners import FileLocks, Owners, is_in_use
from filemover.journal.receipts import ReceiptFiles, Receipts
from filemover.journal.rules import Rules
from filemover.journal.scans import Scans
from filemover.journal.sequences import Sequences
from filemover.journal.sqlite import SqliteDatabase, create_file
from filemover.journal.transfers import Transfers
from filemover.system.secrets import Secret

JOURNAL_FILE = "journal.db"
SPOOL = "spool"
RESCUED = "rescued"
OWNERS_FILE = "owners.lock"
# This file is made once the state folder's journal is in PostgreSQL.
LEASES_FILE = "leases.lock"


class Tables:
    """The journal's tables, which are all that a reader needs. Write only in a transaction."""

    def __init__(self, database: Database, host: Host) -> None:
        self.database = database
        self.host = host
        self.rules = Rules(database, host.name)
        self.transfers = Transfers(database)
        self.deliveries = Deliveries(database, host)
        self.kept = KeptFiles(database)
        self.commands = Commands(database)
        self.destinations = Destinations(database)
        self.events = Events(database)
        self.folders = Folders(database)
        self.folder_pairs = FolderPairs(database)
        self.former_owners = FormerOwners(database)
        self.made_folders = MadeFolders(database)
        self.members = Members(database)
        self.bundle_entries = BundleEntries(database)
        self.manifests = Manifests(database)
        self.scans = Scans(database)
        self.sequences = Sequences(database)
        self.contents = Contents(database)

    def close(self) -> None:
        self.database.close()


class Journal(Tables):
    """The journal for a worker: in the state folder, or else in PostgreSQL at `url`."""

    owners: Owners

    def __init__(
        self, state_dir: Path, url: Secret | None = None, shared_folders: Sequence[Path] = ()
    ) -> None:
        self.spool, self.rescued = state_dir / SPOOL, state_dir / RESCUED
        self.bundles = state_dir / "bundles"
        with _using(state_dir):
            state_dir.mkdir(0o750, parents=True, exist_ok=True)
            self.spool.mkdir(0o700, exist_ok=True)
            if url:
                database, self.owners = _open_shared(state_dir, url)
            else:
                database, self.owners = _open_single_host(state_dir)
            host = Host(host_name(state_dir), [*map(str, shared_folders)]) if url else ALONE
        super().__init__(database, host)
        self.receipts = Receipts(database) if url else ReceiptFiles(database, self.spool)
        self.claims = Claims(database, self.owners, self.receipts, host.name)

    @contextmanager
    def commit(self, claim: str | None = None, *, durable: bool = True) -> Iterator[None]:
        """Run a transaction, which fails if another worker has taken `claim` over."""
        with self.database.transaction(durable=durable):
            if claim:
                self.claims.confirm(claim)
            yield

    def fence(self, claim: str | None = None) -> None:
        """Raise if another host may have taken over. Call it just before changing a name."""
        self.owners.require_alive(claim)

    def close(self) -> None:
        super().close()
        self.owners.close()


def _open_single_host(state_dir: Path) -> tuple[Database, Owners]:
    used = _has_been_used(state_dir)
    create_file(state_dir / JOURNAL_FILE)
    database = SqliteDatabase(state_dir / JOURNAL_FILE)
    if used and not database.version():
        raise _missing(state_dir)
    database.migrate(lambda: used and is_in_use(state_dir / OWNERS_FILE))
    try:
        owners = FileLocks(state_dir / OWNERS_FILE)
    except BlockingIOError:
        raise JournalError(
            f"the journal of {state_dir} is being carried to PostgreSQL",
            "wait for that to end, and set settings.database",
        ) from None
    _has_been_used(state_dir)  # It may have been carried off before we had the lock.
    return database, owners


def _open_shared(state_dir: Path, url: Secret) -> tuple[Database, Owners]:
    from filemover.journal.postgres import PostgresDatabase

    name, for_leases = host_name(state_dir), _open_postgres(state_dir, url)
    live_leases = f"SELECT 1 FROM leases WHERE NOT {HAS_LAPSED}"
    for_leases.migrate(lambda: bool(for_leases.rows(live_leases)))
    note_host_name(state_dir, name)
    locks = FileLocks(state_dir / LEASES_FILE)
    return PostgresDatabase(url, session_name(locks.me)), Leases(for_leases, locks)


def _open_postgres(state_dir: Path, url: Secret) -> Database:
    from filemover.journal.postgres import PostgresDatabase

    if os.path.exists(state_dir / JOURNAL_FILE):
        raise JournalError(
            f"settings.database is set, but this host's history is in {state_dir / JOURNAL_FILE}; "
            "without it, every file that is still there would be delivered again",
            "bring it along with filemover carry-journal",
        )
    database = PostgresDatabase(url)
    if not database.version() and os.path.exists(state_dir / LEASES_FILE):
        raise JournalError(
            "this host has used a journal before, but the one in settings.database is empty; "
            "every file that is still there would be delivered again",
            f"correct the URL, restore a backup, or remove {state_dir} to start afresh",
        )
    return database


def open_for_reading(
    state_dir: Path, url: Secret | None = None, shared_folders: Sequence[Path] = ()
) -> Tables | None:
    """Open the journal without changing it. Return None if no rule has run yet."""
    path = state_dir / JOURNAL_FILE
    if os.path.exists(state_dir) and not os.access(state_dir, os.X_OK):
        raise _unreadable(state_dir, "enter")
    if url:
        with _using(state_dir):
            host = Host(host_name(state_dir), [*map(str, shared_folders)])
        database = _open_postgres(state_dir, url)
        if database.is_outdated:
            raise JournalError(
                f"{database.name} is from an older filemover",
                "stop that one on every host; this one upgrades the journal when it starts",
            )
        return Tables(database, host) if database.version() else None
    if not _has_been_used(state_dir):
        return None
    if not os.access(path, os.R_OK):
        raise _unreadable(path, "read")
    file = SqliteDatabase(path, read_only=True)
    if file.is_outdated:
        file.migrate_a_copy()
    return Tables(file, ALONE)


def is_in_postgres(state_dir: Path) -> bool:
    return os.path.exists(state_dir / LEASES_FILE)


@contextmanager
def _using(state_dir: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failure = from_os_error(error, f"use the state folder {state_dir}")
        raise JournalError(failure.cause, failure.remedy) from None


def _has_been_used(state_dir: Path) -> bool:
    if is_in_postgres(state_dir):
        raise JournalError(
            f"the journal of {state_dir} is in PostgreSQL, but settings.database is not set",
            f"set it, or remove {state_dir} to start afresh",
        )
    used = os.path.exists(state_dir / OWNERS_FILE)
    if used and not os.path.exists(state_dir / JOURNAL_FILE):
        raise _missing(state_dir)
    return used


def _missing(state_dir: Path) -> JournalError:
    return JournalError(
        f"{state_dir} has been used, but its {JOURNAL_FILE} is missing or empty; "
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
