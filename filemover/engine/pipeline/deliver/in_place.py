"""`atomic: false`: writes under the final name, and recognises the fragment of a broken upload."""

from contextlib import closing, suppress
from itertools import chain

from filemover.backends.base import Store
from filemover.core.delivery import Delivery
from filemover.engine.connection_pool import unless_denied
from filemover.engine.content import SourceContent
from filemover.engine.hashing import HashingReader, hash_stream, measured
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import LoginRefused, MoverError, NameTaken, NotReady, Unreachable
from filemover.model import Chunks, Entry, Item
from filemover.system.streams import Cut, md5_of

_HEAD = 32 * 1024


def send(copy: Copy, store: Store, chunks: Chunks, sent: HashingReader | SourceContent) -> None:
    """Commit the intent and upload `chunks`, whose size and MD5 `sent` has once they end."""
    delivery, upload, commits = copy.delivery, copy.upload, copy.attempt.batch.commits
    # Reading starts first, so that an unreadable source leaves the final name untouched.
    first, second = next(chunks, b""), next(chunks, None)
    all_read = False

    def rest() -> Chunks:
        """Hold back the last chunk until the MD5 is saved, so recovery knows the whole file."""
        nonlocal all_read
        if (held := second) is not None:
            try:
                for chunk in chunks:
                    yield held
                    held = chunk
            except MoverError:
                delivery.break_off()
                raise
            delivery.note_content(sent.size, sent.md5)
            commits.save_lazily([delivery])
            yield held
        all_read = True

    if second is None:
        delivery.note_content(sent.size, sent.md5)
    head = first[:_HEAD]
    delivery.begin_publishing(f"{upload.size or 0} {len(head)} {md5_of([head])}")
    commits.commit_intent([delivery])
    try:
        store.stage(upload, chain([first], rest()))
    except MoverError as error:
        may_be_whole = all_read and isinstance(error, Unreachable)
        if delivery.state == "publishing" and not may_be_whole:
            # If a file was to be replaced, that file may still be at the name.
            replaces_any = copy.target and copy.target.options.if_exists == "replace"
            if replaces_any or isinstance(error, NameTaken | LoginRefused):
                delivery.withdraw()
            else:
                delivery.break_off()
            copy.may_be_unopened = upload.replace
        raise


def is_fragment(delivery: Delivery, store: Store, entry: Entry) -> bool | None:
    """Return True if `entry` is empty, or is shorter than the output and has the same beginning.

    Return None if `entry` is shorter than the recorded head, since only the output can then tell.
    """
    with unless_denied(), suppress(NotReady):
        entry = measured(store, entry)
    if entry.size is None:
        return False
    if entry.size == 0 or not delivery.head:
        return True if entry.size == 0 else None
    size, length, md5 = delivery.head.split()
    if 0 < int(size) <= entry.size:
        return False
    try:
        with unless_denied(), closing(store.read(entry)) as chunks:
            head = b"".join(Cut(chunks, int(length)))
            return md5_of([head]) == md5 if len(head) == int(length) else None
    except NotReady:
        return False
    return int(size) > 0  # A server that denies reads shows only that the file is shorter.


def was_cut_short(copy: Copy) -> bool:
    """Return True if our fragment is at the final name, so the whole file never arrived."""
    with unless_denied(), copy.pool.store() as store:
        entry = store.stat(copy.delivery.path)
        return bool(entry and is_fragment(copy.delivery, store, entry))
    return False


def may_overwrite(copy: Copy, item: Item) -> bool:
    """Return True if the file at the final name is our fragment, which could not be removed."""
    theirs = None
    with unless_denied(), copy.pool.store() as store:
        entry = store.stat(copy.delivery.path)
        verdict = is_fragment(copy.delivery, store, entry) if entry else False
        if verdict is not None:
            return verdict
        theirs = hash_stream(store.read(entry)) if entry else None
    if theirs is None:
        return True
    copy.attempt.fetch_if_small()
    with closing(item.open()) as chunks:
        start = Cut(chunks, theirs.size)
        return md5_of(start) == theirs.md5 and any(start.rest())
