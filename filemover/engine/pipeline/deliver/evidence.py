"""Examines a store to learn what became of a publication whose reply is unknown."""

from filemover.engine.connection_pool import unless_denied
from filemover.engine.hashing import md5_at, measured
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import NotReady


def is_staged(copy: Copy) -> bool:
    """Return True if the staged copy is still there, which shows that it was never published."""
    if copy.upload.in_place:
        return False
    with copy.pool.store() as store:
        if copy.delivery.state == "publishing":
            store.finish_cut_publish(copy.upload)
        return store.staged(copy.upload) is not None


def has_arrived(copy: Copy) -> bool:
    """Return True if the file at the final name is ours, and note how that was shown."""
    delivery, target, entry, is_read = copy.delivery, copy.target, None, False
    try:
        with unless_denied(), copy.pool.store() as store:
            if store.is_published(copy.upload):
                return True
            entry = store.stat(delivery.path)
            entry = entry and measured(store, entry)
            if entry is None or entry.size != delivery.size or md5_at(store, entry) != delivery.md5:
                return False
            is_read = True
    except NotReady:
        return False
    # If the server denies reads, a file of the right size at a name that was free is ours.
    size_is_enough = target and target.options.verify != "md5" and not delivery.replaces
    if not (is_read or (entry and entry.size is not None and size_is_enough)):
        return False
    if delivery.verified == "none":
        delivery.note_verified("read-back" if is_read else "size")
    return True


def is_previous_file_still_there(copy: Copy) -> bool:
    """Return True if the rule's previous file is still there, which suggests no eager consumer."""
    delivery, deliveries = copy.delivery, copy.attempt.context.journal.deliveries
    previous = deliveries.last_to(delivery.rule, delivery.target, delivery.role)
    entry = copy.pool.stat(previous.path) if previous else None
    return bool(previous and entry and entry.size == previous.size)
