"""Publishes verified copies under their final names, and discards the unpublished copies."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from filemover.engine import mounts
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.deliver import clearing, evidence, leftovers
from filemover.engine.pipeline.deliver.copies import Copy, deliveries_of
from filemover.engine.pipeline.deliver.staging import taken_away
from filemover.errors import (
    AmbiguousReply,
    InDoubt,
    MoverError,
    NameTaken,
    NotFound,
    ReplyLost,
    TryLater,
    Unreachable,
)
from filemover.text import names

_PAUSES_AFTER_AN_ERROR = (0.0, 0.2, 0.8)
# Locks below this number stand for rules.
_FIRST_NAME_LOCK = 2**32
_NO_LOCK = nullcontext()


def require_mount(copy: Copy) -> None:
    if copy.target:
        mounts.require(copy.attempt.context, copy.target.options.path)


def sync(copies: list[Copy]) -> None:
    """Flush the content of copies that share a target."""
    require_mount(copies[0])
    with copies[0].pool.store() as store:
        store.sync([copy.upload for copy in copies])


def sync_folders(copies: list[Copy]) -> None:
    if copies:
        with copies[0].pool.store() as store:
            # A local folder can be flushed even if the target is write-only.
            paths = (it.delivery.path for it in copies if it.pool.is_local or not it.upload.blind)
            folders = {names.split(path)[0] for path in paths}
            # A staged copy that a power cut brought back would be published again.
            folders.update(names.split(it.upload.staging)[0] for it in copies if it.upload.staging)
            store.sync_folders(folders)


def note_written_in_place(copy: Copy) -> None:
    """Record a verified `atomic: false` upload at once, since a consumer may take it."""
    sync([copy])
    copy.delivery.note_published()
    copy.attempt.batch.commits.save_lazily([copy.delivery])


def publish_with_receipts(copies: list[Copy]) -> list[Copy]:
    """Publish the copies, with a receipt after each, and return the ones that succeeded."""
    batch, published = copies[0].attempt.batch, []
    for copy in copies:
        if publish(copy):
            copy.delivery.note_published()
            batch.context.journal.receipts.note(batch.token, copy.delivery)
            published.append(copy)
    return published


def publish(copy: Copy) -> bool:
    """Give a copy its final name, and return True on success. Commit its intent first."""
    if not copy.may_go:
        copy.delivery.withdraw()
        return False
    with copy.doing("publish"):
        try:
            try:
                _send_request(copy)
            except AmbiguousReply as error:
                _resolve_ambiguous_reply(copy, error)
        except (ReplyLost, InDoubt):
            raise
        except NotFound:
            raise taken_away(copy) from None
        except MoverError as error:
            copy.delivery.withdraw()
            if not isinstance(error, Unreachable):
                copy.delivery.note_progress("")  # The store may object to this very copy.
            if isinstance(error, NameTaken):
                error.remedy = error.remedy or "the next attempt deals with it as if_exists says"
            raise
        return True
    return False


def _send_request(copy: Copy) -> None:
    upload, stamp = copy.upload, copy.delivery.replaces_stamp
    with copy.pool.store() as store, _NO_LOCK if copy.pool.is_local else _name_lock(copy):
        # The file to be replaced was filemover's own, but may have changed during the upload.
        if stamp and (found := store.stat(upload.path)) and found.stamp != stamp:
            raise NameTaken(f"{copy} has changed meanwhile")
        upload.replaces_stamp, upload.md5 = stamp, copy.delivery.md5
        # Retention could not tell a copy with the same content from the one that it has checked.
        may_be_pruned = upload.replace and copy.target and copy.target.options.prunes
        with copy.attempt.context.pruning_lock(upload.path) if may_be_pruned else _NO_LOCK:
            copy.attempt.batch.fence()
            store.publish(upload)


@contextmanager
def _name_lock(copy: Copy) -> Iterator[None]:
    """Lock a name across threads, processes and hosts, as some servers cannot refuse it."""
    upload, owners = copy.upload, copy.attempt.context.journal.owners
    number = _FIRST_NAME_LOCK + zlib.crc32(names.to_bytes(upload.path.lower()))
    is_safe = upload.deferred or upload.replace
    with copy.pool.name_lock(upload.path), _NO_LOCK if is_safe else owners.exclusive(number):
        yield


def _resolve_ambiguous_reply(copy: Copy, error: AmbiguousReply) -> None:
    """Check at once whether the request took effect, and repeat it if that is safe."""
    pauses = iter(_PAUSES_AFTER_AN_ERROR)
    while True:
        try:
            if evidence.has_arrived(copy):
                return None
            may_repeat = copy.upload.deferred and evidence.is_previous_file_still_there(copy)
        except MoverError:
            raise error from None
        if not copy.upload.deferred:
            raise error  # Recovery can tell from the staged copy.
        if not (may_repeat or copy.resends_in_doubt):
            copy.delivery.doubt()
            cause = f"{error.cause}; it may have reached {copy}"
            if copy.pool.traits.sends:
                raise InDoubt(f"{cause} all the same", error.remedy)
            raise InDoubt(f"{cause} and been taken from there")
        if (pause := next(pauses, None)) is None:
            raise TryLater(error.cause, error.remedy)
        time.sleep(pause)
        try:
            return _send_request(copy)
        except AmbiguousReply as again:
            error = again
        except NameTaken:
            if not evidence.has_arrived(copy):  # The first request may have been slow.
                raise
            return None


def mark_delivered(copies: list[Copy], *, is_late: bool = False) -> None:
    """Mark published copies, which share a target, as delivered."""
    now, target = time.time(), copies[0].target if copies else None
    may_clear = copies if target and copies[0].attempt.context.clearing else ()
    if target and (new := [it.attempt for it in may_clear if it.attempt.transfer.is_new_content]):
        clearing.note_arrivals(new, target)
    prunes = target and target.options.prunes
    for copy in copies:
        stamp = _published_stamp(copy, is_late) if prunes else ""
        copy.delivery.deliver(now, ours=True, stamp=stamp)


def _published_stamp(copy: Copy, is_late: bool) -> str:
    with suppress(MoverError):
        entry = copy.pool.stat(copy.delivery.path)
        # Since an earlier attempt, someone else may have put a file of the same size there.
        if (
            entry
            and entry.size == copy.delivery.size
            and (not is_late or evidence.has_arrived(copy))
        ):
            return entry.stamp
    return ""


def discard(batch: Batch, copies: list[Copy]) -> None:
    """Remove unpublished copies from their store, and then their rows. Resumable copies stay."""
    cleaned = [each for each in copies if not each.delivery.progress and _clean_up(each)]
    with suppress(MoverError):
        sync_folders(cleaned)  # A power cut must not bring back a copy that has no row.
    with batch.lazy_commit():
        batch.context.journal.deliveries.delete(deliveries_of(cleaned))
    for copy in cleaned:
        del copy.attempt.deliveries[copy.delivery.key]


def _clean_up(copy: Copy) -> bool:
    """Remove an unpublished copy, and return True if its row is no longer needed."""
    attempt, delivery = copy.attempt, copy.delivery
    if delivery.state in ("staging", "partial") and not delivery.has_reached_some:
        with copy.doing("discard"):
            leftovers.salvage(copy)
            is_new = delivery.token.startswith(attempt.batch.token) and not copy.may_be_unopened
            is_gone = leftovers.remove(attempt.context, delivery, copy.upload, just_written=is_new)
            # A fragment that stays must stay on record, so that the next attempt may replace it.
            return is_gone or delivery.state == "staging"
    return False
