"""Makes a download the transfer's source, if the original is gone before it is delivered."""

from contextlib import suppress

from filemover.engine.content import SourceContent
from filemover.engine.hashing import hash_stream
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import leftovers, resumables
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import MoverError, os_errors
from filemover.rules.location import LOCAL
from filemover.system.streams import read_file


def recover_download(attempt: Attempt) -> None:
    """Rescue an earlier attempt's download if the source is gone, and otherwise remove it."""
    transfer = attempt.transfer
    _salvage_uploads(attempt)
    is_possible = only_copy.may_be_served_once(attempt.content.pool)
    if is_possible and only_copy.path_of(attempt.context.journal, transfer.id).exists():
        attempt.has_download = True
        if not transfer.outcome:
            _rescue_or_drop(attempt)


def rescue_if_gone(attempt: Attempt) -> None:
    """Rescue an undelivered download. If the server cannot be asked, the next attempt does."""
    if attempt.transfer.outcome in (None, "left"):
        with suppress(MoverError):
            _salvage_uploads(attempt)
            if attempt.has_download:
                _rescue_or_drop(attempt)


def drop_unneeded_download(attempt: Attempt) -> None:
    """Remove the download of a transfer whose committed outcome no longer needs it."""
    if attempt.transfer.outcome in only_copy.NO_LONGER_NEEDED:
        only_copy.drop(attempt.context.journal, attempt.transfer.id)


def _salvage_uploads(attempt: Attempt) -> None:
    """Look for the only copy among the uploads that were kept to be resumed."""
    for row in resumables.of(attempt):
        if row.md5 and row.connection in attempt.context.engine.pools:
            leftovers.salvage(Copy(attempt, row))


def _rescue_or_drop(attempt: Attempt) -> None:
    transfer = attempt.transfer
    if not transfer.resend_of and (transfer.served_once or not attempt.stat_source()):
        with os_errors("keep the only copy in the state folder"):
            _rescue(attempt)
    else:
        only_copy.drop(attempt.context.journal, attempt.transfer.id)
        attempt.has_download = False
        transfer.reserve_for("")


def _rescue(attempt: Attempt) -> None:
    context, transfer, disk = attempt.context, attempt.transfer, attempt.context.pool(LOCAL)
    download = only_copy.path_of(context.journal, transfer.id)
    path = context.journal.rescued / str(transfer.id)
    attempt.content.note_in(transfer)
    if download.stat().st_size != transfer.size:
        return  # A crash or a full disk has truncated the download.
    md5 = transfer.md5 or hash_stream(read_file(download)).md5
    transfer.note_content(transfer.size, md5, transfer.samples)
    # The download keeps its old name until the journal has the new name.
    path.unlink(missing_ok=True)
    only_copy.link_or_copy(download, path)
    only_copy.flush(disk, path)
    transfer.rescue(str(path), context.journal.host.name)
    attempt.batch.commits.commit_only_copy(transfer)
    download.unlink()
    attempt.has_download = False
    entry = disk.stat(str(path))
    assert entry
    transfer.set_stamp(entry.stamp)
    attempt.content = SourceContent(context, disk, entry, md5)
    context.log.warning("rescued", **attempt.about, path=str(path))
