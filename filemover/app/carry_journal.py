"""Moves a host's journal from SQLite to PostgreSQL."""

import time
from contextlib import closing
from pathlib import Path

from filemover.app.arguments import Usage
from filemover.engine.placement import register_rules
from filemover.errors import NeedsOperator, os_errors
from filemover.journal.host import Host, host_name, note_host_name
from filemover.journal.journal import JOURNAL_FILE, LEASES_FILE, Tables
from filemover.journal.presence import presence
from filemover.journal.sqlite import SqliteDatabase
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
        if presence(state_dir, source).anyone:
            raise NeedsOperator("filemover is running on this host", "stop it first")
        source.migrate()
        target.migrate()
        with source.transaction(), target.transaction():
            files = copy_to_postgres(source, target, host.name)
            # Unless the rules are registered now, another host could claim our local folders.
            register_rules(rulebook, Tables(target, host), time.time())
            note_host_name(state_dir, host.name)
    return files
