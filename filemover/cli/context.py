"""Sets up the process for a command that changes the journal: its user, log and engine."""

import os
import pwd
import resource
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from filemover.app.other_files import admitting
from filemover.engine.engine import Engine
from filemover.journal.journal import Journal
from filemover.rules.rulebook import Rulebook
from filemover.system import joblog

_OPEN_FILES = 65536


@contextmanager
def working_engine(rulebook: Rulebook, fixed_now: datetime | None = None) -> Iterator[Engine]:
    user = become_owner(rulebook.state_dir)
    settings = rulebook.settings
    joblog.configure(settings.log_file, settings.log_format, settings.timezone)
    if user:
        joblog.Log().info("running_as", user=user, cause="it owns the state folder")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    with (
        closing(Journal(rulebook.state_dir, settings.database, settings.shared_folders)) as journal,
        closing(Engine(rulebook, journal, fixed_now=fixed_now, admit=admitting)) as engine,
    ):
        yield engine


def become_owner(state_dir: Path) -> str | None:
    """If root, switch to the state folder's owner, since the service cannot use root's files."""
    if os.geteuid() != 0 or not state_dir.exists() or (status := state_dir.stat()).st_uid == 0:
        return None
    try:
        account = pwd.getpwuid(status.st_uid)
    except KeyError:
        name, group = str(status.st_uid), status.st_gid
        os.setgroups([])
    else:
        name, group = account.pw_name, account.pw_gid
        os.initgroups(name, group)
        os.environ.update(HOME=account.pw_dir, USER=name, LOGNAME=name)
    os.setgid(group)
    os.setuid(status.st_uid)
    return name
