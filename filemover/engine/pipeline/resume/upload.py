"""Sends a large output so that a broken upload can go on.

The output is always made from its first byte, and must fit the journalled hashes of what was sent
before. Only the sending is skipped, so the MD5 that the copy is verified by covers all of it.
"""

from collections.abc import Iterator
from contextlib import closing

from filemover.backends.base import StartOver, Upload
from filemover.engine.content import Assembly, Fetch
from filemover.engine.hashing import Meter
from filemover.engine.pipeline import leftovers
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.copies import Parcel, note_handle
from filemover.engine.pipeline.resume.checkpoints import Trail, rejoin
from filemover.engine.pipeline.resume.download import Download
from filemover.errors import (
    Stopping,
)
from filemover.model import Chunks, Item
from filemover.system.streams import Cut, drain


def start_over(parcel: Parcel, doubt: StartOver) -> None:
    attempt, delivery, upload = parcel.attempt, parcel.delivery, parcel.upload
    about = {"id": delivery.transfer, "file": attempt.transfer.path, "to": str(parcel)}
    attempt.route.log.info("restarted", **about, cause=doubt.cause)
    delivery.progress = ""
    leftovers.remove(attempt.route, delivery, upload)
    delivery.token = upload.token = attempt.batch.new_token()
    delivery.handle = upload.handle = ""
    upload.offset = 0
    attempt.batch.save([delivery])


def send_resumably(parcel: Parcel, item: Item, *, reserved: bool) -> None:
    attempt, delivery, upload = parcel.attempt, parcel.delivery, parcel.upload
    meter = Meter()
    trail = Trail(attempt, delivery, meter)

    def remember(upload: Upload) -> None:
        trail.note(waits=False)
        note_handle(attempt, delivery, upload)

    upload.remember = remember
    if delivery.progress:
        with parcel.pool.store(reserved=reserved) as store:
            upload.offset = store.resume_point(upload, trail.reach)
        if not upload.offset:
            raise StartOver("nothing that can be used is left of the earlier upload")
    with closing(parcel.digested(trail.checked(_open(parcel, item, meter)))) as chunks:
        # Without a client in hand: a server would not wait while a huge beginning is hashed.
        rest = _skip_sent(parcel, _followed(attempt, chunks, trail))
        try:
            with parcel.pool.store(reserved=reserved) as store:
                store.stage(upload, rest)
        finally:
            trail.note()
    delivery.size, delivery.md5, delivery.handle = meter.size, meter.md5, upload.handle
    trail.save(waits=True)


def _open(parcel: Parcel, item: Item, meter: Meter) -> Chunks:
    content = parcel.attempt.content
    if not parcel.attempt.is_source(item):
        return meter.measure(item.open())
    is_own_download = parcel.pool.is_local and Download.suits(content)
    return content.open_with(meter, _from_staged(parcel) if is_own_download else None)


def _from_staged(parcel: Parcel) -> Assembly:
    """A copy on a local disk has the source's beginning, so the state folder needs none."""

    def assemble(fetch: Fetch, meter: Meter) -> Chunks:
        if not parcel.upload.offset:
            return fetch(0)
        with parcel.pool.store() as disk:
            if not (staged := disk.staged(parcel.upload)):
                raise StartOver("the earlier copy is gone")
            head = disk.read(staged)
        return rejoin(parcel.attempt.content, head, parcel.upload.offset, fetch, meter)

    return assemble


def _followed(attempt: Attempt, chunks: Chunks, trail: Trail) -> Iterator[bytes]:
    for chunk in chunks:
        if attempt.route.engine.stopping.is_set():
            raise Stopping("filemover is stopping")
        if trail.is_due:
            trail.save()
        yield chunk


def _skip_sent(parcel: Parcel, chunks: Iterator[bytes]) -> Iterator[bytes]:
    upload, transfer = parcel.upload, parcel.attempt.transfer
    if not upload.offset:
        return chunks
    sent = Cut(chunks, upload.offset)
    drain(sent)
    about = {"id": transfer.id, "file": transfer.path, "to": str(parcel)}
    parcel.attempt.route.log.info("resumed", **about, kept=upload.offset)
    return sent.rest()
