"""Has the source's own server make the staged copy for the archive or the quarantine.

The copy is verified, published and recovered as an upload is. If the server does not make a copy
with the MD5 that was read, for whatever reason, the content is uploaded after all.
"""

from filemover.backends.base import Original, StartOver
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import staging
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.deliver.resumable_upload import start_over
from filemover.errors import InDoubt, LoginRefused, MoverError, Stopping
from filemover.model import Item


def is_possible(copy: Copy, item: Item) -> bool:
    attempt, delivery = copy.attempt, copy.delivery
    if delivery.role not in ("archive", "quarantine") or copy.pool.is_local:
        return False
    is_own_file = copy.pool is attempt.content.pool and attempt.is_source(item)
    is_large = (attempt.content.size or 0) >= staging.WORTH_SPARING
    return is_own_file and is_large and not delivery.progress


def stage(copy: Copy) -> bool:
    """Return True if the copy is now staged and verified, and False if it must be uploaded."""
    attempt, delivery, upload = copy.attempt, copy.delivery, copy.upload
    if not attempt.content.md5:
        attempt.fetch()
    if attempt.transfer.served_once:
        return False  # A file of that name is a new one, which opening it would use up.
    original = _original(attempt)
    try:
        with copy.pool.store() as store:
            if not store.stage_copy(upload, original):
                return False
            copy.note_sent(original.size, original.md5)
            delivery.note_verified(staging.verify(store, copy))
    except (InDoubt, LoginRefused, Stopping):
        raise
    except MoverError as error:
        # A broken session is no exception, as a server may hang up at every such request.
        cause = f"the server's own copy failed, so the file is uploaded: {error.cause}"
        start_over(copy, StartOver(cause))
        upload.proof, upload.has_mtime = None, False
        return False
    return True


def _original(attempt: Attempt) -> Original:
    def check_stop() -> None:
        if attempt.context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")

    content = attempt.content
    assert content.md5 and content.size is not None
    spooled = content.open if content.spooled else None
    return Original(content.entry, content.size, content.md5, spooled, check_stop)
