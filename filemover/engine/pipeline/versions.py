"""Decides whether the file in the source is still the version that a transfer is for."""

import time
from contextlib import closing

from filemover.backends.local import is_same_inode
from filemover.core.records import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.listing import QUIET_SECONDS, quiet_at, ready_at
from filemover.engine.pipeline import source_sidecars
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.checksums import hex_digest
from filemover.engine.pipeline.rescue import is_rescued
from filemover.engine.scan_changes import SUPERSEDED
from filemover.errors import NameTaken, NotReady
from filemover.model import Entry
from filemover.system.streams import Cut, drain


def confirm(attempt: Attempt) -> bool:
    """Return True if the source is still this version. If not, set its outcome and successor."""
    transfer = attempt.transfer
    # Reading checks the stamp by itself, but what was tried before may never get that far.
    if transfer.attempts == 1 and transfer.seen == transfer.stamp != "":
        return True
    return compare(attempt)


def compare(attempt: Attempt) -> bool:
    """As `confirm`, but always by a fresh look at the file."""
    transfer, traits = attempt.transfer, attempt.content.pool.traits
    entry = _look(attempt)
    is_lost = transfer.readiness and (entry is None or entry.stamp != transfer.stamp)
    if is_lost and is_untouched(attempt) and transfer.id in attempt.batch.listed_too_late:
        transfer.readiness = ""
    if entry is None:
        return _gone(attempt, "it is no longer in the source")
    has_new_stamp = entry.stamp != transfer.stamp
    if has_new_stamp and transfer.differs(entry) and not (transfer.resends or is_rescued(attempt)):
        source_sidecars.claim_marker(attempt, entry, time.time())
    if entry.stamp != transfer.seen:
        _let_settle(attempt, entry)
    content = SourceContent(attempt.context, attempt.content.pool, entry, None)
    if is_pristine(attempt):
        transfer.size = entry.size
    elif not has_new_stamp or (
        not _is_sent_again(transfer, entry) and is_same_version(content, transfer)
    ):
        content.md5 = transfer.md5
    else:
        attempt.has_read_successor = content.md5 is not None
        _note_if_partial(attempt, content)
        return replace(attempt, entry)
    if has_new_stamp:
        written_after = transfer.found_at if is_pristine(attempt) else None
        transfer.quiet_at = quiet_at(traits, entry, time.time(), written_after)
    transfer.adopt(entry)
    attempt.content = content
    if transfer.outcome == "vanished":
        # It is back, so the destinations that it has reached must not get it again.
        transfer.decide(None)
        transfer.finished_at = None
    return True


def is_untouched(attempt: Attempt) -> bool:
    """Return True if nothing has been done with this version, and nothing said about it."""
    return attempt.transfer.is_unread and not attempt.deliveries


def is_pristine(attempt: Attempt) -> bool:
    """Return True if it was not even finished, so the next version may take over its transfer."""
    return not attempt.transfer.readiness and is_untouched(attempt)


def _look(attempt: Attempt) -> Entry | None:
    transfer = attempt.transfer
    with attempt.context.pool(transfer.connection).source() as source:
        try:
            return source.stat(transfer.source, transfer.key)
        except NameTaken:
            return None


def _let_settle(attempt: Attempt, entry: Entry) -> None:
    attempt.transfer.seen = entry.stamp
    now = time.time()
    ready = ready_at(attempt.context.rule, attempt.content.pool.traits, entry, now)
    if ready > now and not is_rescued(attempt):
        attempt.wake_at = ready
        raise NotReady("it is still changing")


def _is_sent_again(transfer: Transfer, entry: Entry) -> bool:
    """Return True if it was uploaded anew while it waited to be removed, which makes it new."""
    return transfer.step == "quiet" and entry.size is not None and entry.mtime > transfer.mtime


def is_same_version(content: SourceContent, transfer: Transfer) -> bool:
    entry, md5 = content.entry, transfer.md5
    # A read to compare would use up a file that is served only once.
    if transfer.served_once or (entry.size is not None and entry.size != transfer.size):
        return False
    if md5 is None:
        # It was never read, and a mere `chown` must not undo what an operator has decided.
        # Nor must a restore from a backup, unless the file is about to be removed.
        is_at_stake = transfer.accepted and content.pool.is_local and transfer.stamp
        is_replaced = is_at_stake and not is_same_inode(entry.stamp, transfer.stamp)
        return entry.mtime == transfer.mtime and not is_replaced
    if entry.md5:
        return entry.md5 == md5
    drain(content.open())
    return content.md5 == md5


def _note_if_partial(attempt: Attempt, newer: SourceContent) -> None:
    """Find out if the producer has gone on with a file that was taken for finished."""
    transfer, size = attempt.transfer, attempt.transfer.size or 0
    awaits_removal = transfer.outcome == "delivered" and attempt.context.rule.removes_source
    if not (awaits_removal and newer.pool.traits.file_system) or transfer.served_once:
        return
    if (newer.size or 0) <= size or (transfer.finished_at and not transfer.awaits_removal):
        return
    if transfer.quiet_at and newer.entry.mtime > max(
        transfer.quiet_at, transfer.mtime + QUIET_SECONDS
    ):
        return  # After so long it is the next file, such as a list that grows each day.
    with closing(newer.open()) as chunks:
        is_prefix = hex_digest((piece for piece in Cut(chunks, size)), "md5") == transfer.md5
    if is_prefix:
        reason = f"its upload went on later, so the delivered copy of {size} bytes is partial"
        transfer.decide("superseded", reason)
        transfer.readiness, transfer.finished_at = "partial", None


def _gone(attempt: Attempt, cause: str) -> bool:
    transfer = attempt.transfer
    transfer.seen = ""
    if attempt.failures:
        return False  # It cannot be closed while a delivery of it is unaccounted for.
    if is_pristine(attempt) and not transfer.resends:
        attempt.forgotten = True
    elif transfer.outcome is None:
        transfer.decide("vanished", cause)
    return False


def replace(attempt: Attempt, entry: Entry) -> bool:
    """End the transfer in favour of the new version, and return False."""
    transfer = attempt.transfer
    if transfer.resends or is_rescued(attempt):
        return _gone(attempt, "the copy to send has changed")
    # The next version waits for this one's open deliveries, so that they publish in order.
    if all(failure.step == "doubt" for failure in attempt.failures):
        attempt.successor = entry if transfer.latest else None
        transfer.latest = False
    if transfer.outcome is None and not attempt.failures:
        transfer.decide("superseded", SUPERSEDED)
        if transfer.has_failed or attempt.deliveries:
            transfer.readiness = transfer.readiness or "settled"
    return False
