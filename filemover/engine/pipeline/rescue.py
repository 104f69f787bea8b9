"""Keeps the spooled copy of a source that is gone before all its deliveries are made.

Some servers hand a file out only once. From then on the copy is the transfer's source.
"""

import os
from contextlib import suppress

from filemover.engine.content import SourceContent
from filemover.engine.hashing import HashingReader, measured
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.copies import Copy
from filemover.engine.pipeline.resume.download import Download
from filemover.errors import MoverError, NameTaken
from filemover.rules.location import LOCAL
from filemover.system.streams import read_file, write_file
from filemover.text import names


def is_rescued(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    may_be = not transfer.latest and transfer.connection == LOCAL
    return may_be and names.split(transfer.source)[0] == str(attempt.context.journal.rescued)


def take_up_download(attempt: Attempt) -> None:
    """Go on from an earlier attempt's download, if the source is gone by now."""
    transfer = attempt.transfer
    is_possible = only_copy.may_be_served_once(attempt.content.pool)
    if is_possible and only_copy.path_of(attempt.context.journal, transfer.id).exists():
        attempt.has_download = True
        if not transfer.outcome:
            _rescue_or_drop(attempt)


def rescue_if_gone(attempt: Attempt) -> None:
    """At the end of an attempt. If the server cannot be asked, the download stays for the next."""
    if attempt.has_download and attempt.transfer.outcome in (None, "left"):
        with suppress(MoverError):
            _rescue_or_drop(attempt)


def drop_spent_download(attempt: Attempt) -> None:
    """Call it once the transfer's outcome is committed."""
    if attempt.has_download and attempt.transfer.outcome not in (None, "left", "skipped"):
        only_copy.drop(attempt.context.journal, attempt.transfer.id)


def _is_gone(attempt: Attempt) -> bool:
    transfer = attempt.transfer
    with attempt.content.pool.source() as source, suppress(NameTaken):
        return source.stat(transfer.source, transfer.key) is None
    return True


def _rescue_or_drop(attempt: Attempt) -> None:
    if not attempt.transfer.resends and (attempt.transfer.served_once or _is_gone(attempt)):
        with suppress(OSError):
            _rescue(attempt)
    else:
        only_copy.drop(attempt.context.journal, attempt.transfer.id)
        attempt.has_download = False


def _rescue(attempt: Attempt) -> None:
    context, transfer, disk = attempt.context, attempt.transfer, attempt.context.pool(LOCAL)
    download, path = (
        only_copy.path_of(context.journal, transfer.id),
        context.journal.rescued / str(transfer.id),
    )
    attempt.take_md5()
    if download.stat().st_size != transfer.size:
        return  # A power cut has taken a part of it.
    transfer.md5 = transfer.md5 or measured(read_file(download)).md5
    # The download keeps its name until the journal has the new one.
    path.unlink(missing_ok=True)
    os.link(download, path)
    only_copy.flush(disk, path)
    with attempt.batch.commit():
        context.journal.transfers.save([transfer])
        context.journal.transfers.relocate(transfer.id, LOCAL, str(path))
        context.journal.claims.keep_here(transfer.id)
    download.unlink()
    transfer.connection, transfer.key, transfer.source = LOCAL, str(path), str(path)
    transfer.latest = transfer.served_once = attempt.has_download = False
    with disk.source() as source:
        copy = source.stat(str(path))
    assert copy
    transfer.stamp = transfer.seen = copy.stamp
    attempt.content = SourceContent(context, disk, copy, transfer.md5)
    context.log.warning("rescued", id=transfer.id, file=transfer.path, path=str(path))


def salvage(copy: Copy) -> None:
    """Before a failed upload is discarded, download the source's only copy back, if it is that.

    This is for a large file, which goes from its server to the destination in one stream. If it
    raises, the upload must stay.
    """
    attempt, content, transfer = copy.attempt, copy.attempt.content, copy.attempt.transfer
    md5 = content.md5 or transfer.md5
    if not (md5 and only_copy.may_be_served_once(content.pool)) or transfer.outcome:
        return
    has_download = isinstance(content.assembly, Download) and content.assembly.is_whole
    is_copy = copy.delivery.md5 == md5 and copy.pool.traits.file_system
    is_secured = only_copy.path_of(attempt.context.journal, transfer.id).exists()
    if is_secured or not (has_download or is_copy) or not _is_gone(attempt):
        return
    if has_download:
        attempt.fetch()
        return
    path, reader = attempt.scratch(), HashingReader()
    with copy.pool.store() as store:
        if staged := store.staged(copy.upload):
            write_file(path, reader.measure(store.read(staged)), staged.size)
    if reader.md5 == md5:
        only_copy.keep(attempt, path)
