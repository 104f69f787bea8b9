"""Sends an output to its store, and verifies what arrived."""

from contextlib import closing

from filemover.backends.base import StartOver, Store
from filemover.engine.connection_pool import reserve
from filemover.engine.hashing import Meter, md5_of
from filemover.engine.pipeline import in_place
from filemover.engine.pipeline.copies import Parcel
from filemover.engine.pipeline.resume.upload import send_resumably, start_over
from filemover.errors import (
    InDoubt,
    NotFound,
    NotReady,
    TryLater,
)
from filemover.model import Item
from filemover.rules.destination import Destination

_TAKEN_AWAY = (
    "if the server takes files away as they arrive, set atomic: false and verify: none "
    "on this destination"
)


def stage(parcel: Parcel, item: Item, options: Destination) -> None:
    try:
        _stage(parcel, item, options)
    except StartOver as doubt:
        if parcel.upload.in_place:
            raise
        start_over(parcel, doubt)
        _stage(parcel, item, options)


def _stage(parcel: Parcel, item: Item, options: Destination) -> None:
    content = parcel.attempt.content
    if content.pool.is_local or content.spooled or parcel.delivery.is_voucher:
        _send_and_verify(parcel, item, options, reserved=False)
        return
    # Straight from one connection to another takes a client of each at the same time.
    with reserve(parcel.pool, content.pool):
        content.reserved = True
        try:
            _send_and_verify(parcel, item, options, reserved=True)
        finally:
            content.reserved = False


def _send_and_verify(parcel: Parcel, item: Item, options: Destination, *, reserved: bool) -> None:
    if parcel.upload.resumable:
        send_resumably(parcel, item, reserved=reserved)
    with parcel.pool.store(reserved=reserved) as store:
        if not parcel.upload.resumable:
            _send(store, parcel, item, options)
        if options.verify != "none":
            parcel.delivery.verified = _verify(store, parcel)


def _send(store: Store, parcel: Parcel, item: Item, options: Destination) -> None:
    attempt, delivery, upload = parcel.attempt, parcel.delivery, parcel.upload
    # The source is hashed as it is read, so content that no step has changed needs no more.
    meter = None if attempt.is_source(item) else Meter()
    sent = meter or attempt.content
    chunks = meter.measure(item.open()) if meter else item.open()
    with closing(parcel.digested(chunks) if options.checksum else chunks) as chunks:
        if upload.in_place:
            with parcel.pool.turn(upload.path):
                in_place.send(
                    parcel, store, chunks, sent, replaces_any=options.if_exists == "replace"
                )
        else:
            store.stage(upload, chunks)
    delivery.size, delivery.md5, delivery.handle = sent.size, sent.md5, upload.handle


def _verify(store: Store, parcel: Parcel) -> str:
    """Gives the way in which it was verified."""
    delivery, upload = parcel.delivery, parcel.upload
    if upload.proof and upload.proof.md5 in (None, delivery.md5):
        return upload.proof.method if upload.wants_md5 else "size"
    try:
        staged = store.staged(upload)
        if staged is None:
            raise NotFound("gone")
        if staged.size != delivery.size:
            raise _damaged(parcel, f"{staged.size} of {delivery.size} bytes arrived")
        if not upload.wants_md5:
            return "size"
        if md5_of(store, staged) != delivery.md5:
            raise _damaged(parcel, "its MD5 differs from that of what was sent")
    except NotFound:
        raise taken_away(parcel) from None
    except NotReady:
        raise TryLater(f"the upload to {parcel} changed while it was verified") from None
    return parcel.pool.traits.proof if staged.md5 else "read-back"


def _damaged(parcel: Parcel, how: str) -> TryLater:
    parcel.delivery.progress = ""
    if parcel.upload.in_place:
        parcel.delivery.state = "partial"
    return TryLater(f"the upload to {parcel} is damaged: {how}", "check the server's disk")


def taken_away(parcel: Parcel) -> InDoubt:
    parcel.delivery.state, parcel.delivery.progress = "in_doubt", ""
    return InDoubt(f"the upload to {parcel} vanished, and may have been taken", _TAKEN_AWAY)
