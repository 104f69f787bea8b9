"""Sends a large output so that a broken upload can go on, and decides when it may.

The output is always made from its first byte, and must fit the journalled hashes of what was sent
before. Only the sending is skipped, so the MD5 that the copy is verified by covers all of it.
"""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from filemover.backends.base import StartOver
from filemover.engine import leftovers
from filemover.engine.attempt import Attempt
from filemover.engine.content import Assembly, Fetch, Meter, drain
from filemover.engine.download import Download
from filemover.engine.parcel import Parcel
from filemover.engine.trail import Cut, Trail, rejoin
from filemover.errors import (
    LoginRefused,
    MoverError,
    SourceChanged,
    Stopping,
    TryLater,
    Unreachable,
)
from filemover.journal.records import Delivery
from filemover.model import Chunks, Item


def inherit(attempt: Attempt, delivery: Delivery, resumable: bool) -> None:
    """Let `delivery` go on with the copy that an earlier attempt kept, or else remove that."""
    if not (kept := attempt.kept.get(delivery.key)):
        return
    if resumable and not delivery.is_settled and kept.path == delivery.path:
        delivery.token, delivery.handle, delivery.progress = kept.token, kept.handle, kept.progress
    else:
        leftovers.remove(attempt.route, kept, Parcel(attempt, kept).upload)
    del attempt.kept[delivery.key]


def start_over(parcel: Parcel, doubt: StartOver) -> None:
    attempt, delivery, upload = parcel.attempt, parcel.delivery, parcel.upload
    about = {"id": delivery.transfer, "file": attempt.transfer.path, "to": str(parcel)}
    attempt.route.log.info("restarted", **about, cause=doubt.cause)
    delivery.progress, parcel.trail = "", None
    leftovers.remove(attempt.route, delivery, upload)
    delivery.token = upload.token = attempt.batch.new_token()
    delivery.handle = upload.handle = ""
    upload.offset = 0
    attempt.batch.save([delivery])


def send(parcel: Parcel, item: Item, *, reserved: bool) -> None:
    attempt, delivery, upload = parcel.attempt, parcel.delivery, parcel.upload
    meter = Meter()
    trail = parcel.trail = Trail(attempt, delivery, meter)
    if delivery.progress:
        with parcel.pool.store(reserved=reserved) as store:
            upload.offset = store.resume_point(upload, trail.reach)
        if not upload.offset:
            raise StartOver("nothing that can be used is left of the earlier upload")
    with closing(trail.checked(_open(parcel, item, meter))) as chunks:
        # Without a client in hand: a server would not wait while a huge beginning is hashed.
        rest = _skip_sent(parcel, _followed(attempt, chunks, trail))
        try:
            with parcel.pool.store(reserved=reserved) as store:
                store.stage(upload, rest)
        finally:
            trail.note()
    delivery.size, delivery.md5, delivery.handle = meter.size, meter.md5, upload.handle
    trail.save()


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


def is_useless(attempt: Attempt, delivery: Delivery) -> bool:
    """At the end of an attempt: whether a copy that was kept to be resumed should go."""
    route = attempt.route
    is_wanted = delivery.role == "download" or delivery.destination in route.targets
    if attempt.transfer.outcome or not (is_wanted and delivery.progress):
        return True
    decisive = [
        error
        for _, destination, error in attempt.failures
        if destination in (None, delivery.destination) or isinstance(error, SourceChanged)
    ]
    pool = route.engine.pools.get(delivery.connection)
    is_break = partial(_is_break, on_disk=pool is None or pool.traits.file_system)
    goes_on = any(is_break(failure.error) for failure in attempt.failures)
    return not (goes_on and all(map(is_break, decisive)))


def _is_break(error: MoverError, *, on_disk: bool) -> bool:
    if isinstance(error, Unreachable | LoginRefused | Stopping):
        return True
    if isinstance(error, StartOver):
        return False
    # On a disk the remedy is to free space, which a partial copy would only take from other files.
    return isinstance(error, TryLater) and not (on_disk and error.remedy)
