"""Decides whether the file in the source is still the version that a transfer is for."""

import time
from contextlib import closing

from filemover.backends.local import is_same_inode
from filemover.core.transfer import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.listing import QUIET_SECONDS, quiet_at, ready_at
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare import source_sidecars
from filemover.engine.pipeline.results import Ended
from filemover.errors import NotReady
from filemover.journal.parents import Parents
from filemover.model import Entry
from filemover.system.streams import Cut, drain, md5_of
from filemover.text import names


class StillChanging(NotReady):
    def __init__(self, until: float) -> None:
        super().__init__("it is still changing")
        self.until = until


def compare(attempt: Attempt) -> Ended | None:
    """Return None if the source is still this version. Otherwise decide how the transfer ends."""
    transfer, pool = attempt.transfer, attempt.content.pool
    entry = None if _has_respelled_folder(attempt) else attempt.stat_source()
    is_lost = transfer.readiness and (entry is None or entry.stamp != transfer.stamp)
    if is_lost and is_untouched(attempt) and transfer.id in attempt.batch.listed_too_late:
        transfer.note_unsettled()
    if entry is None:
        return _gone(attempt, "it is no longer in the source")
    has_new_stamp = entry.stamp != transfer.stamp
    if has_new_stamp and transfer.differs(entry) and transfer.origin == "file":
        source_sidecars.claim_marker(attempt, entry, time.time())
    if entry.stamp != transfer.seen:
        _let_settle(attempt, entry)
    content = SourceContent(attempt.context, pool, entry, None)
    if is_reusable := _is_reusable(attempt):
        transfer.note_content(entry.size, None, None)
    elif not has_new_stamp or (
        not _is_sent_again(attempt, entry) and is_same_version(content, transfer)
    ):
        content.md5 = transfer.md5
    else:
        was_read = content.md5 is not None
        if _is_continuation(attempt, content):
            transfer.supersede_as_partial()
            _renew_partners(attempt)
        return replace(attempt, entry, has_read_successor=was_read)
    quiet = transfer.quiet_at
    if has_new_stamp:
        written_after = transfer.found_at if is_reusable else None
        quiet = quiet_at(pool.traits, entry, time.time(), written_after)
    if attempt.deliveries and entry.mtime != transfer.mtime:
        _note_new_date(attempt)
    transfer.adopt(entry, quiet)
    attempt.content = content
    if transfer.outcome == "vanished":
        transfer.reopen()  # The file is back, and goes only to the destinations that lack it.
    return None


def _has_respelled_folder(attempt: Attempt) -> bool:
    """Return True if a subfolder's letter case has changed, so that scans see another file."""
    transfer, pool = attempt.transfer, attempt.content.pool
    subfolder = pool.traits.ignores_case and transfer.is_latest and names.split(transfer.path)[0]
    if not subfolder:
        return False
    with pool.source() as source:
        return not source.real_path(names.split(transfer.source)[0]).endswith(subfolder)


def _note_new_date(attempt: Attempt) -> None:
    """Tell `keep_last`, in any process, that the order of the files that it keeps has changed."""
    context = attempt.context
    if any(each.options.keep_last for each in context.targets.values()):
        with attempt.batch.lazy_commit():
            context.journal.kept.note_revision(context.id)


def is_untouched(attempt: Attempt) -> bool:
    """Return True if nothing has been done with this version, and nothing reported about it."""
    return attempt.transfer.is_unread and not attempt.deliveries


def _is_reusable(attempt: Attempt) -> bool:
    """Return True if the producer never finished this version, so the next can use its transfer."""
    return not attempt.transfer.readiness and is_untouched(attempt)


def _let_settle(attempt: Attempt, entry: Entry) -> None:
    attempt.transfer.see(entry.stamp)
    now = time.time()
    ready = ready_at(attempt.context.rule, attempt.content.pool.traits, entry, now)
    if ready > now and attempt.transfer.origin != "rescued":
        raise StillChanging(ready)


def _is_sent_again(attempt: Attempt, entry: Entry) -> bool:
    """Return True if the file is new because it was written again, whatever its content.

    That holds while it awaits removal, and for a companion, which the next lead needs anew.
    """
    transfer = attempt.transfer
    is_later = entry.size is not None and entry.mtime > transfer.mtime
    return is_later and (transfer.removal_wait == "quiet" or _is_used_companion(attempt))


def _is_used_companion(attempt: Attempt) -> bool:
    """Return True for a companion whose pair has ended, or has begun to go out."""
    transfer, parents = attempt.transfer, Parents(attempt.context.journal.database)
    if not attempt.is_companion:
        return False
    parent = parents.of([transfer.id]).get(transfer.id)
    return bool(transfer.outcome or (parent and (parent.outcome or parents.is_exposed(parent.id))))


def is_same_version(content: SourceContent, transfer: Transfer) -> bool:
    entry, md5 = content.entry, transfer.md5
    # A read to compare would use up a file that is served only once.
    if transfer.served_once or (entry.size is not None and entry.size != transfer.size):
        return False
    if md5 is None:
        # The file was never read. Neither a `chown` nor a restore from a backup may undo an
        # operator's decision, except that a restored file must not be removed unread.
        is_at_stake = transfer.accepted and content.pool.is_local and transfer.stamp
        is_replaced = is_at_stake and not is_same_inode(entry.stamp, transfer.stamp)
        return entry.mtime == transfer.mtime and not is_replaced
    if entry.md5:
        return entry.md5 == md5
    drain(content.open())
    return content.md5 == md5


def _is_continuation(attempt: Attempt, newer: SourceContent) -> bool:
    """Return True if the producer has gone on writing a file that was delivered as finished."""
    transfer, size = attempt.transfer, attempt.transfer.size or 0
    awaits_removal = transfer.outcome == "delivered" and attempt.context.rule.removes_source
    if not (awaits_removal and newer.pool.traits.file_system) or transfer.served_once:
        return False
    if (newer.size or 0) <= size or (transfer.finished_at and not transfer.removal_wait):
        return False
    quiet = transfer.quiet_at
    if quiet and newer.entry.mtime > max(quiet, transfer.mtime + QUIET_SECONDS):
        return False  # After so long a pause it is a new file, such as a daily longer list.
    with closing(newer.open()) as chunks:
        return md5_of(Cut(chunks, size)) == transfer.md5


def _renew_partners(attempt: Attempt) -> None:
    """Have the next scan take the rest of a partial file's pair anew, to go with the whole file."""
    journal = attempt.context.journal
    if attempt.context.rule.companions:
        with attempt.batch.lazy_commit():
            partners = Parents(journal.database).partners_of(attempt.transfer.id)
            journal.transfers.change([each.id for each in partners], Transfer.note_replaced)


def _gone(attempt: Attempt, reason: str) -> Ended:
    transfer = attempt.transfer
    transfer.see("")
    # The transfer cannot end while one of its deliveries is unaccounted for.
    if not (attempt.failures or transfer.outcome or attempt.awaits_parent):
        if _is_reusable(attempt) and not transfer.resend_of:
            return Ended(leaves_no_trace=True)
        transfer.decide("vanished", reason)
    return Ended()


def replace(attempt: Attempt, entry: Entry, *, has_read_successor: bool) -> Ended:
    """End the transfer in favour of the new version that `entry` describes."""
    transfer, successor = attempt.transfer, None
    if transfer.origin != "file":
        return _gone(attempt, "the copy to send has changed")
    # The next version waits for this version's open deliveries, so they are published in order.
    if all(failure.step == "doubt" for failure in attempt.failures):
        successor = entry if transfer.is_latest else None
        transfer.note_replaced()
    if transfer.outcome is None and not (attempt.failures or attempt.awaits_parent):
        transfer.supersede()
        if transfer.has_failed or attempt.deliveries:
            transfer.note_settled()
    return Ended(successor, has_read_successor)
