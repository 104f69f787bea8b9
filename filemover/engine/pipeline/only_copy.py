"""Keeps a downloaded file outside the spool until it is known not to be the only copy.

Some SFTP and FTP servers remove a file as it is read. The spool is emptied after a crash, so each
download from an SFTP or FTP server gets a second name, which only its transfer removes.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filemover.backends.base import Upload
from filemover.core.transfer import SAFE_TO_REMOVE, Transfer
from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.content import SourceContent
from filemover.engine.pipeline.batch import Batch
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, os_errors
from filemover.journal.journal import Journal
from filemover.rules.location import LOCAL

CHEAP_TO_SPOOL = 64 * 2**20
NO_LONGER_NEEDED = (*SAFE_TO_REMOVE, "superseded", "vanished")

_SUFFIX = ".fetched"


def may_be_served_once(pool: ConnectionPool) -> bool:
    return pool.traits.file_system and not pool.is_local


def path_of(journal: Journal, transfer: int) -> Path:
    return journal.rescued / f"{transfer}{_SUFFIX}"


def transfers_in(folder: Path) -> list[int]:
    """Return the ids of the transfers whose downloads are kept in this folder."""
    return [int(each.stem) for each in folder.glob(f"*{_SUFFIX}") if each.stem.isdecimal()]


def download(
    batch: Batch, transfer: Transfer, content: SourceContent, path: Path, write: Callable[[], None]
) -> None:
    """Have `write` fetch the source to `path`, and keep that file in case it is the only copy."""
    context = batch.context
    may_be_last_read = context.serves_once is not False
    if may_be_last_read:
        # If the download is cut off and the file is gone, that must be reported as a loss.
        transfer.note_settled()
        content.note_in(transfer)
        with batch.lazy_commit():
            context.journal.transfers.save([transfer])
        content.ignores_stop = context.serves_once or (content.size or 0) <= CHEAP_TO_SPOOL
    try:
        if content.ignores_stop:
            context.downloads.add(transfer.id)
        write()
    finally:
        context.downloads.discard(transfer.id)
    keep(context, transfer, path)
    if may_be_last_read:
        learn_if_served_once(batch, transfer, content)


def keep(context: RuleContext, transfer: Transfer, downloaded: Path) -> None:
    """Give a whole download its second name. If that fails, the spool still has the file."""
    journal = context.journal
    try:
        with os_errors("keep the download in the state folder"):
            journal.rescued.mkdir(0o700, exist_ok=True)
            drop(journal, transfer.id)
            link_or_copy(downloaded, path_of(journal, transfer.id))
    except MoverError as error:
        drop(journal, transfer.id)  # A part of the file would only fill the disk.
        context.log.warning("no_spare_copy", id=transfer.id, file=transfer.path, cause=error.cause)


def link_or_copy(file: Path, new: Path) -> None:
    try:
        os.link(file, new)
    except OSError:  # Some file systems have no hard links.
        shutil.copy(file, new)


def learn_if_served_once(batch: Batch, transfer: Transfer, content: SourceContent) -> None:
    """Check whether the source is still there after its download. If not, flush the only copy."""
    context = batch.context
    try:
        entry = content.pool.stat(transfer.source, transfer.key, reserved=content.reserved)
    except MoverError:
        if host := context.journal.host.name:
            transfer.reserve_for(host)  # Another host would give the file up if it is gone.
            batch.commits.commit_only_copy(transfer)
        return
    # The answer is kept here, since another thread's file may give another.
    serves_once = context.serves_once
    if entry is None or entry.stamp == transfer.stamp:
        serves_once = context.serves_once = entry is None
    if serves_once:
        # The flush may take long, and after a crash only this commit shows what the download is.
        transfer.note_served_once(context.journal.host.name)
        content.note_in(transfer)
        batch.commits.commit_only_copy(transfer)
        flush(context.pool(LOCAL), path_of(context.journal, transfer.id))


def flush(disk: ConnectionPool, path: Path) -> None:
    with suppress(MoverError), disk.store() as store:
        store.sync([Upload(str(path), "", in_place=True)])
        store.sync_folders([str(path.parent.parent)])


def drop(journal: Journal, transfer: int) -> None:
    with suppress(OSError):
        path_of(journal, transfer).unlink()


def sweep(journal: Journal) -> None:
    """Remove the copies of transfers that have ended, as when another host has finished them."""
    for transfer in map(journal.transfers.get, transfers_in(journal.rescued)):
        if transfer and transfer.outcome in NO_LONGER_NEEDED:
            drop(journal, transfer.id)
