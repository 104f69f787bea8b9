"""Keeps a downloaded file outside the spool until it is known not to be the only copy.

Some SFTP and FTP servers remove a file as it is read. The spool is swept after a crash, so each
download from such a kind of server gets a second name, which only its transfer removes.
"""

import os
from contextlib import suppress
from pathlib import Path

from filemover.backends.base import Upload
from filemover.engine.pool import Pool
from filemover.errors import MoverError
from filemover.journal.journal import Journal

_SUFFIX = ".fetched"
_NO_LONGER_NEEDED = ("delivered", "empty", "quarantined", "superseded", "vanished")


def may_be_served_once(pool: Pool) -> bool:
    return pool.traits.file_system and not pool.is_local


def path_of(journal: Journal, transfer: int) -> Path:
    return journal.rescued / f"{transfer}{_SUFFIX}"


def keep(journal: Journal, transfer: int, downloaded: Path) -> None:
    """Give a whole download its second name. If that fails, it is no worse off than before."""
    with suppress(OSError):
        journal.rescued.mkdir(0o700, exist_ok=True)
        drop(journal, transfer)
        os.link(downloaded, path_of(journal, transfer))


def flush(disk: Pool, path: Path) -> None:
    with suppress(MoverError), disk.store() as store:
        store.sync([Upload(str(path), "", in_place=True)])
        store.sync_folders([str(path.parent.parent)])


def drop(journal: Journal, transfer: int) -> None:
    with suppress(OSError):
        path_of(journal, transfer).unlink()


def sweep(journal: Journal) -> None:
    """Remove the copies of transfers that have ended, as when another host has finished them."""
    for path in journal.rescued.glob(f"[0-9]*{_SUFFIX}"):
        transfer = journal.transfers.get(int(path.stem)) if path.stem.isdecimal() else None
        if transfer and transfer.outcome in _NO_LONGER_NEEDED:
            drop(journal, transfer.id)
