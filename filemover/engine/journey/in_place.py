"""`atomic: false`: writes under the final name, and knows a broken-off file of its own again."""

import hashlib
from contextlib import closing
from itertools import chain

from filemover.backends.base import Store
from filemover.engine.journey.parcel import Parcel
from filemover.errors import (
    LoginRefused,
    MoverError,
    NameTaken,
    NeedsOperator,
    NotReady,
    Unreachable,
)
from filemover.journal.records import Delivery
from filemover.model import Chunks, Entry
from filemover.streams import Cut

_HEAD = 32 * 1024


def send(parcel: Parcel, store: Store, chunks: Chunks, *, replaces_any: bool) -> None:
    delivery, upload = parcel.delivery, parcel.upload
    first = next(chunks, b"")  # A source that cannot be read should not cost the final name.
    all_read = False

    def rest() -> Chunks:
        nonlocal all_read
        try:
            yield from chunks
        except MoverError:
            delivery.state = "partial"
            raise
        all_read = True

    head = first[:_HEAD]
    delivery.state, delivery.stamp = "publishing", f"{upload.size or 0} {len(head)} {_md5(head)}"
    parcel.attempt.batch.save([delivery])
    try:
        store.stage(upload, chain([first], rest()))
    except MoverError as error:
        may_be_whole = all_read and isinstance(error, Unreachable)
        if delivery.state == "publishing" and not may_be_whole:
            # Where a file was to be replaced, what stands there may still be that file.
            untouched = replaces_any or isinstance(error, NameTaken | LoginRefused)
            delivery.state = "staging" if untouched else "partial"
        raise


def is_fragment(delivery: Delivery, store: Store, entry: Entry) -> bool:
    """Whether `entry` is empty, or else shorter than the output and begins as that did."""
    if entry.size == 0 or not delivery.stamp:
        return entry.size == 0
    size, length, md5 = delivery.stamp.split()
    if 0 < int(size) <= (entry.size or 0):
        return False
    try:
        with closing(store.read(entry)) as chunks:
            head = b"".join(Cut(chunks, int(length)))
    except NotReady:
        return False
    except LoginRefused:
        raise
    except NeedsOperator:
        return int(size) > 0  # A mailbox shows only that it is shorter.
    return _md5(head) == md5


def _md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()
