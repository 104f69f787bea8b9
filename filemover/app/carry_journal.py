"""Moves a host's journal from SQLite to PostgreSQL."""

import time
from contextlib import ExitStack, closing
from pathlib import Path

from filemover.app.arguments import Usage
from filemover.app.other_files import clashes, has_same_state, other_files
from filemover.engine.pipeline import only_copy
from filemover.engine.placement import register_rules
from filemover.engine.places import Places
from filemover.engine.registration import register
from filemover.errors import NeedsOperator, os_errors
from filemover.journal.host import ALONE, Host, host_name, note_host_name
from filemover.journal.journal import JOURNAL_FILE, LEASES_FILE, OWNERS_FILE, RESCUED, SPOOL, Tables
from filemover.journal.owners import sole_use
from filemover.journal.receipts import ReceiptFiles
from filemover.journal.sqlite import SqliteDatabase
from filemover.rules.location import LOCAL
from filemover.rules.rulebook import Rulebook
from filemover.system.secrets import Secret


def move_to_postgres(rulebook: Rulebook) -> tuple[int, Path]:
    """Move the journal, and return the number of transfers and the old file's new path."""
    state_dir, url = rulebook.state_dir, rulebook.settings.database
    if not url:
        raise Usage("settings.database is not set", "set it to the URL of an empty database")
    path, backup = state_dir / JOURNAL_FILE, state_dir / f"{JOURNAL_FILE}.carried"
    with os_errors(f"use the state folder {state_dir}"):
        if not path.exists():
            raise Usage(f"there is no {path}, so there is nothing to carry")
        with ExitStack() as stack:
            try:
                # Otherwise another rules file could go on in the old journal, and repeat that work.
                stack.enter_context(sole_use(state_dir / OWNERS_FILE))
            except BlockingIOError:
                raise NeedsOperator("filemover is running on this host", "stop it first") from None
            files = _copy(rulebook, url)
            (state_dir / LEASES_FILE).touch(0o640)
            path.rename(backup)
    return files, backup


def _copy(rulebook: Rulebook, url: Secret) -> int:
    from filemover.journal.copy_to_postgres import copy_to_postgres
    from filemover.journal.postgres import PostgresDatabase

    state_dir = rulebook.state_dir
    host = Host(host_name(state_dir), [*map(str, rulebook.settings.shared_folders)])
    with (
        closing(SqliteDatabase(state_dir / JOURNAL_FILE)) as source,
        closing(PostgresDatabase(url)) as target,
    ):
        source.migrate()
        target.migrate()
        with source.transaction(), target.transaction():
            files = copy_to_postgres(source, target, host.name)
            _take_over(rulebook, Tables(source, ALONE), Tables(target, host))
            note_host_name(state_dir, host.name)
    return files


def _take_over(rulebook: Rulebook, old: Tables, new: Tables) -> None:
    """Add to the copied tables what only this host knows."""
    for (claim,) in old.database.rows("SELECT token FROM claims"):
        ReceiptFiles(new.database, rulebook.state_dir / SPOOL).apply(claim)
    others = other_files(rulebook, old)
    for error in clashes(rulebook, others, old):
        raise error
    # Unless the rules are registered now, another host could claim our local folders.
    registered: set[int] = set()
    for other in filter(None, others.values()):
        if has_same_state(rulebook, other):
            registered.update(register_rules(other, new, time.time()).values())
    registered.update(register(rulebook, Places(rulebook), new, time.time()).rule_ids.values())
    # The other rules are deleted, or in a file that cannot be read now, as one that needs `--set`.
    unread = {path for path, other in others.items() if not other}
    for record in (each for each in new.rules.all() if each.id not in registered):
        has_own_source = record.source.startswith("/") and new.host.owns(LOCAL, record.source)
        if has_own_source:
            new.rules.make_own(record)
        if has_own_source or record.rules_file in unread:
            new.rules.set_home(record.id, new.host.name)
    downloads = only_copy.transfers_in(rulebook.state_dir / RESCUED)
    new.transfers.change(downloads, lambda it: it.reserve_for(new.host.name))
