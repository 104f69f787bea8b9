"""Removes what an unpublished upload has left at its store."""

from filemover.backends.base import Upload
from filemover.core.delivery import Delivery
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.deliver.in_place import is_fragment
from filemover.engine.rule_context import RuleContext
from filemover.errors import LoginRefused, NeedsOperator
from filemover.rules.location import format_location
from filemover.system.streams import write_file


def remove(
    context: RuleContext, delivery: Delivery, upload: Upload, *, just_written: bool = False
) -> bool:
    """Remove a hidden copy or a fragment. Return False, and do not fail, if it may be left."""
    try:
        with context.pool(delivery.connection).store() as store:
            if delivery.state != "partial":
                store.discard(upload)
                return True
            found = store.stat(delivery.path)
            # Since an earlier attempt, someone may have put another file there.
            is_ours = found is not None and (just_written or is_fragment(delivery, store, found))
            if found and is_ours:
                store.delete(found)
            return is_ours is not None
    except LoginRefused:
        raise
    except NeedsOperator as error:
        report(context, delivery, error.cause)
        return False


def report(context: RuleContext, delivery: Delivery, cause: str) -> None:
    to = format_location(delivery.connection, delivery.path)
    context.log.warning("leftover", id=delivery.transfer, to=to, cause=cause)


def salvage(copy: Copy) -> None:
    """Download an unpublished upload back, if it is the source's only copy.

    This is for a large file, which is streamed from its server to the destination. If this function
    raises, the upload must stay.
    """
    attempt, content, transfer = copy.attempt, copy.attempt.content, copy.attempt.transfer
    journal, md5 = attempt.context.journal, content.md5 or transfer.md5
    if not (md5 and only_copy.may_be_served_once(content.pool)) or transfer.outcome:
        return
    is_same = copy.delivery.md5 == md5 and copy.pool.traits.file_system
    is_secured = only_copy.path_of(journal, transfer.id).exists()
    if is_secured or not is_same or attempt.stat_source():
        return
    path, reader = attempt.scratch(), HashingReader()
    with copy.pool.store() as store:
        if staged := store.staged(copy.upload):
            write_file(path, reader.read(store.read(staged)), staged.size)
    if reader.md5 == md5:
        attempt.keep_download(path)
