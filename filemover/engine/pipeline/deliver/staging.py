"""Sends an output to its store, and verifies what arrived."""

from filemover.backends.base import StartOver, Store
from filemover.backends.renaming import if_hidden, if_vanished
from filemover.engine.connection_pool import reserve
from filemover.engine.hashing import HashingReader, md5_at, measured
from filemover.engine.pipeline.checkpoints import LARGE
from filemover.engine.pipeline.deliver import in_place, leftovers
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.deliver.resumable_upload import send_resumably, start_over
from filemover.errors import InDoubt, LoginRefused, NeedsOperator, NotFound, NotReady, TryLater
from filemover.model import Entry, Item
from filemover.rules.destination import Destination
from filemover.rules.staging import VISIBLE

WORTH_SPARING = 2**20
"""From this size on, a server is asked to copy or hash a file, so that it need not be sent."""

# A server is silent while it hashes, and is expected to manage this many bytes each second.
_HASH_RATE = 50 * 2**20


def stage(copy: Copy, item: Item, options: Destination) -> None:
    try:
        _stage(copy, item, options)
    except StartOver as error:
        if copy.upload.in_place:
            raise
        start_over(copy, error)
        _stage(copy, item, options)
    except NeedsOperator as error:
        is_stores = error.step is None and not isinstance(error, LoginRefused)
        if not (is_stores and _may_stage_visibly(copy)):
            raise
        _stage_visibly(copy, item, options)


def _may_stage_visibly(copy: Copy) -> bool:
    """Return True for the archive and the quarantine, which have no consumer and no `staging`."""
    is_own_folder = copy.delivery.role in ("archive", "quarantine")
    is_server = copy.pool.traits.renames and not copy.pool.is_local
    return is_own_folder and is_server and not copy.upload.staging


def _stage_visibly(copy: Copy, item: Item, options: Destination) -> None:
    """Try again under a name without a leading dot, which some servers refuse or hide."""
    attempt, delivery, upload = copy.attempt, copy.delivery, copy.upload
    leftovers.remove(attempt.context, delivery, upload)
    upload.staging, upload.offset = VISIBLE.path_for(delivery.path, delivery.token), 0
    delivery.stage_at(upload.staging)
    delivery.note_progress("")
    attempt.batch.commits.commit_hidden_names([delivery])
    _stage(copy, item, options)
    copy.pool.refuses_dot_files = True


def _stage(copy: Copy, item: Item, options: Destination) -> None:
    content = copy.attempt.content
    if content.pool.is_local or content.spooled or copy.delivery.is_sidecar:
        copy.upload.may_start_over = True
        _send_and_verify(copy, item, options, reserved=False)
        return
    # Streaming from one connection to another needs a client of each at the same time.
    with reserve(copy.pool, content.pool):
        content.reserved = True
        try:
            _send_and_verify(copy, item, options, reserved=True)
        finally:
            content.reserved = False


def _send_and_verify(copy: Copy, item: Item, options: Destination, *, reserved: bool) -> None:
    if copy.upload.resumable:
        send_resumably(copy, item, reserved=reserved)
    with copy.pool.store(reserved=reserved) as store:
        if not copy.upload.resumable:
            _send(store, copy, item, options)
        if options.verify != "none":
            copy.delivery.note_verified(verify(store, copy))


def _send(store: Store, copy: Copy, item: Item, options: Destination) -> None:
    attempt, upload = copy.attempt, copy.upload
    # The source is hashed as it is read, so unchanged content needs no second hash.
    reader = None if attempt.is_source(item) else HashingReader()
    sent = reader or attempt.content
    chunks = reader.read(item.open()) if reader else item.open()
    chunks = copy.digested(chunks) if options.checksum or options.manifest else chunks
    chunks = copy.watched(chunks) if (attempt.transfer.size or 0) >= LARGE else chunks
    try:
        if upload.in_place:
            with copy.pool.name_lock(upload.path):
                in_place.send(copy, store, chunks, sent)
        else:
            store.stage(upload, chunks)
    finally:
        chunks.close()
    copy.note_sent(sent.size, sent.md5)


def verify(store: Store, copy: Copy) -> str:
    """Compare the staged copy with what was sent, and return the name of the method."""
    delivery, upload = copy.delivery, copy.upload
    if upload.proof and upload.proof.md5 in (None, delivery.md5):
        return upload.proof.method if upload.wants_md5 else "size"
    try:
        staged = store.staged(upload)
        if staged is None:
            raise _hidden(copy) if store.discard_hidden(upload) else NotFound("gone")
        method = copy.pool.traits.proof if staged.md5 else "read-back"
        staged = measured(store, staged)
        if staged.size != delivery.size:
            raise _damaged(copy, f"{staged.size} of {delivery.size} bytes arrived")
        if not upload.wants_md5:
            return "size"
        if _is_worth_asking(copy, staged) and store.ask_md5(staged) == delivery.md5:
            return "server-md5"
        if md5_at(store, staged) != delivery.md5:
            raise _damaged(copy, "its MD5 differs from that of what was sent")
    except NotFound:
        raise taken_away(copy) from None
    except NotReady:
        raise TryLater(f"the upload to {copy} changed while it was verified") from None
    return method


def _is_worth_asking(copy: Copy, staged: Entry) -> bool:
    # Under a final name, the server may have cached the hash of an earlier file.
    if staged.md5 or copy.upload.in_place:
        return False
    return WORTH_SPARING <= (staged.size or 0) <= copy.pool.connection.timeout * _HASH_RATE


def _hidden(copy: Copy) -> NeedsOperator:
    return NeedsOperator(
        f"the server hides the temporary copy of {copy}, so it cannot be verified",
        if_hidden(copy.upload),
    )


def _damaged(copy: Copy, how: str) -> TryLater:
    copy.delivery.note_progress("")
    copy.delivery.break_off()
    return TryLater(f"the upload to {copy} is damaged: {how}", "check the server's disk")


def taken_away(copy: Copy) -> InDoubt:
    """Put a copy in doubt because it has vanished from its store, and return the error."""
    copy.delivery.note_progress("")
    copy.delivery.doubt()
    cause = f"the upload to {copy} vanished, and may have been taken"
    return InDoubt(cause, if_vanished(copy.upload))
