"""Sends a large output so that a broken upload can be resumed.

The output is always made from its first byte, and must match the recorded hashes of what was sent
before. Only the sending is skipped, so the MD5 that verifies the copy covers all of it.
"""

from collections.abc import Iterator
from contextlib import closing

from filemover.backends.base import StartOver, Upload
from filemover.engine.content import Fetch, Resumer
from filemover.engine.hashing import HashingReader
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.checkpoints import Checkpoints, resume_read
from filemover.engine.pipeline.deliver import leftovers
from filemover.engine.pipeline.deliver.copies import Copy, HandleCommit
from filemover.engine.pipeline.download import Download
from filemover.errors import Stopping
from filemover.model import Chunks, Item
from filemover.system.streams import Cut, drain


def start_over(copy: Copy, error: StartOver) -> None:
    attempt, delivery, upload = copy.attempt, copy.delivery, copy.upload
    attempt.context.log.info("restarted", **attempt.about, to=str(copy), cause=error.cause)
    delivery.note_progress("")
    leftovers.remove(attempt.context, delivery, upload)
    upload.token, upload.handle, upload.offset = attempt.batch.new_token(), "", 0
    delivery.use_upload(upload.token)
    upload.staging = delivery.staging
    attempt.batch.commits.commit_hidden_names([delivery])


def send_resumably(copy: Copy, item: Item, *, reserved: bool) -> None:
    attempt, delivery, upload = copy.attempt, copy.delivery, copy.upload
    reader = HashingReader()
    checkpoints = Checkpoints(attempt.batch, attempt.content, delivery, reader)

    def remember(upload: Upload) -> None:
        checkpoints.note(waits=False)
        HandleCommit(attempt.batch, delivery)(upload)

    upload.remember = remember
    if delivery.progress:
        with copy.pool.store(reserved=reserved) as store:
            upload.offset = store.resume_point(upload, checkpoints.offset)
        if not upload.offset:
            raise StartOver("nothing that can be used is left of the earlier upload")
    content = copy.watched(checkpoints.checked(_open(copy, item, reader)))
    with closing(copy.digested(content)) as chunks:
        # No client is held yet, as a server would time out while a huge beginning is hashed.
        rest = _skip_sent(copy, _checkpointed(attempt, chunks, checkpoints))
        try:
            with copy.pool.store(reserved=reserved) as store:
                store.stage(upload, rest)
        finally:
            checkpoints.note()
    copy.note_sent(reader.size, reader.md5)
    checkpoints.save(waits=True)


def _open(copy: Copy, item: Item, reader: HashingReader) -> Chunks:
    content = copy.attempt.content
    if not copy.attempt.is_source(item):
        return reader.read(item.open())
    is_own_download = copy.pool.is_local and Download.can_use(content)
    return content.open_with(reader, _from_staged(copy) if is_own_download else None)


def _from_staged(copy: Copy) -> Resumer:
    """Return a resumer that reads the source's beginning from a staged copy on a local disk."""

    def read(fetch: Fetch, reader: HashingReader) -> Chunks:
        if not copy.upload.offset:
            return fetch(0)
        with copy.pool.store() as disk:
            if not (staged := disk.staged(copy.upload)):
                raise StartOver("the earlier copy is gone")
            head = disk.read(staged)
        return resume_read(copy.attempt.content, head, copy.upload.offset, fetch, reader)

    return read


def _checkpointed(attempt: Attempt, chunks: Chunks, checkpoints: Checkpoints) -> Iterator[bytes]:
    for chunk in chunks:
        if attempt.context.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        if checkpoints.is_due:
            checkpoints.save()
        yield chunk


def _skip_sent(copy: Copy, chunks: Iterator[bytes]) -> Iterator[bytes]:
    attempt, upload = copy.attempt, copy.upload
    if not upload.offset:
        return chunks
    sent = Cut(chunks, upload.offset)
    drain(sent)
    attempt.context.log.info("resumed", **attempt.about, to=str(copy), kept=upload.offset)
    return sent.rest()
