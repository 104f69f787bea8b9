"""`filemover carry-journal`."""

import time
from contextlib import closing

from filemover.cli.context import RulesOption, Usage, become_owner, read_rules
from filemover.cli.terminal import counted, say
from filemover.engine.placement import register_rules
from filemover.errors import NeedsOperator, from_os_error
from filemover.journal.host import Host, host_name, note_host_name
from filemover.journal.journal import JOURNAL_FILE, LEASES_FILE, Tables
from filemover.journal.presence import presence
from filemover.journal.sqlite import SqliteDatabase
from filemover.rules.rulebook import Rulebook
from filemover.system.secrets import Secret


def carry_journal(rules: RulesOption = None) -> None:
    """Move this host's history into settings.database.

    Do it once, with the service stopped, before other hosts start. Then nothing is sent again.

    Example: filemover carry-journal --rules /etc/filemover/rules.yaml
    """
    rulebook = read_rules(rules)
    state_dir, url = rulebook.state_dir, rulebook.settings.database
    if not url:
        raise Usage("settings.database is not set", "set it to the URL of an empty database")
    become_owner(state_dir)
    path, kept = state_dir / JOURNAL_FILE, state_dir / f"{JOURNAL_FILE}.carried"
    try:
        if not path.exists():
            raise Usage(f"there is no {path}, so there is nothing to carry")
        files = _carry(rulebook, url)
        (state_dir / LEASES_FILE).touch(0o640)
        path.rename(kept)
    except OSError as error:
        raise from_os_error(error, f"use the state folder {state_dir}") from None
    say(f"Carried the history of {counted(files, 'file')}. The old journal is kept as {kept}.")


def _carry(rulebook: Rulebook, url: Secret) -> int:
    from filemover.journal.copy_to_postgres import carry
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
            files = carry(source, target, host.name)
            # Now, or the first host to start would take this one's local folders for its own.
            register_rules(rulebook, Tables(target, host), time.time())
            note_host_name(state_dir, host.name)
    return files
