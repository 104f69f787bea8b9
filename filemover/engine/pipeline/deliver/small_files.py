"""Stages a batch's small local files together, which saves round trips to a distant store."""

from collections.abc import Iterable
from contextlib import suppress

from filemover.backends.base import SMALL_FILE
from filemover.engine.pipeline.deliver import staging
from filemover.engine.pipeline.deliver.copies import Copy, PlannedCopy, doing_together
from filemover.errors import MoverError


def may_go_together(copy: PlannedCopy) -> bool:
    """Return True for content that is cheap to hold, and to read again if it is left out."""
    attempt, item = copy.attempt, copy.item
    is_small = item.size is not None and item.size <= SMALL_FILE
    is_at_hand = attempt.content.pool.is_local and attempt.is_source(item)
    return is_small and is_at_hand and not (copy.upload.in_place or copy.delivery.is_finished)


def stage(planned: Iterable[PlannedCopy]) -> set[Copy]:
    """Return the copies that are now staged and verified. The others must be staged alone."""
    contents = {}
    for copy in planned:
        with suppress(MoverError):  # The file's own turn reports it.
            if copy.may_go:
                contents[copy] = b"".join(copy.digested(copy.item.open()))
    if not (copies := list(contents)):
        return set()
    staged: set[Copy] = set()
    # A break fails them all, as requests that the server still holds could spoil a second try.
    with doing_together(copies, "upload"), copies[0].pool.store() as store:
        store.stage_together([(copy.upload, content) for copy, content in contents.items()])
        for copy in copies:
            upload, source = copy.upload, copy.attempt.content
            if upload.proof and upload.proof.md5 == source.md5:
                copy.note_sent(source.size, source.md5)
                if copy.target and copy.target.options.verify != "none":
                    copy.delivery.note_verified(staging.verify(store, copy))
                staged.add(copy)
            else:
                upload.proof = None
    return staged
