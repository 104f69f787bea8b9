"""Gives verified uploads their final names, and clears away those that will get none."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from filemover.backends.base import Store
from filemover.engine import mounts
from filemover.engine.pipeline import clearing, evidence, leftovers, log_events
from filemover.engine.pipeline.attempt import Batch
from filemover.engine.pipeline.copies import Parcel, deliveries_of, doing_together
from filemover.engine.pipeline.rescue import salvage
from filemover.engine.pipeline.staging import taken_away
from filemover.errors import (
    AmbiguousReply,
    InDoubt,
    MoverError,
    NameTaken,
    NotFound,
    ReplyLost,
    TryLater,
    Unreachable,
)
from filemover.text import names

_PAUSES_AFTER_AN_ERROR = (0.0, 0.2, 0.8)
# Locks below this number stand for rules.
_FIRST_NAME_LOCK = 2**32
_NO_LOCK = nullcontext()


def publish(batch: Batch, parcels: list[Parcel]) -> None:
    """All are staged and verified, and share a destination."""
    if written := [parcel for parcel in parcels if parcel.upload.in_place]:
        with doing_together(written, "sync"):
            confirm(batch, written)
    parcels = [parcel for parcel in parcels if parcel.may_go and not parcel.upload.in_place]
    if waiting := [parcel for parcel in parcels if not parcel.upload.deferred]:
        _publish_together(batch, waiting)
    if deferred := [parcel for parcel in parcels if parcel.upload.deferred]:
        _publish_one_by_one(batch, deferred)


def note_written(parcel: Parcel) -> None:
    """Record a verified `atomic: false` upload at once, since a consumer may take it."""
    if target := parcel.attempt.route.targets.get(parcel.delivery.destination):
        mounts.require(parcel.attempt.route, target.options.path)
    with parcel.pool.store() as store:
        store.sync([parcel.upload])
    parcel.delivery.state = "published"
    parcel.attempt.batch.save([parcel.delivery], durable=False)


def _publish_one_by_one(batch: Batch, parcels: list[Parcel]) -> None:
    """No staged copy would tell recovery that one was never sent, so each has its own intent."""
    sent: list[Parcel] = []
    arrived: list[Parcel] = []
    for parcel in parcels:
        if parcel.may_go:
            parcel.delivery.state = "publishing"
            # The one before shares this commit, also if it was refused, or it would be in doubt.
            batch.save(deliveries_of([*sent, parcel]))
            log_events.settled(batch, arrived)
            sent, arrived = [parcel], [parcel] if _rename(parcel) else []
            _mark_delivered(batch, arrived)
    record(batch, arrived)


def _publish_together(batch: Batch, parcels: list[Parcel]) -> None:
    with doing_together(parcels, "sync"):
        if target := batch.route.targets.get(parcels[0].delivery.destination):
            mounts.require(batch.route, target.options.path)
        with parcels[0].pool.store() as store:
            store.sync([parcel.upload for parcel in parcels])
        for parcel in parcels:
            parcel.delivery.state = "publishing"
        batch.save(deliveries_of(parcels))
        published, note_receipt = [], batch.route.journal.receipts.note
        for parcel in parcels:
            if _rename(parcel):
                parcel.delivery.state = "published"
                note_receipt(batch.token, parcel.delivery)
                published.append(parcel)
        confirm(batch, published)


def _rename(parcel: Parcel) -> bool:
    if not parcel.may_go:
        parcel.delivery.state = "staging"
        return False
    with parcel.doing("publish"):
        try:
            try:
                _send_request(parcel)
            except AmbiguousReply as error:
                _clear_up(parcel, error)
        except (ReplyLost, InDoubt):
            raise
        except NotFound:
            raise taken_away(parcel) from None
        except MoverError as error:
            parcel.delivery.state = "staging"
            if not isinstance(error, Unreachable):
                parcel.delivery.progress = ""  # The store may object to this very copy.
            if isinstance(error, NameTaken):
                error.remedy = error.remedy or "the next attempt deals with it as if_exists says"
            raise
        return True
    return False


def _send_request(parcel: Parcel) -> None:
    batch, upload = parcel.attempt.batch, parcel.upload
    with parcel.pool.store() as store, _NO_LOCK if parcel.pool.is_local else _name_lock(parcel):
        if parcel.delivery.stamp:
            _require_same_occupant(parcel, store)
            upload.replaces_stamp = parcel.delivery.stamp
        batch.route.journal.fence(batch.token)
        store.publish(upload)


@contextmanager
def _name_lock(parcel: Parcel) -> Iterator[None]:
    """Keep other threads, processes and hosts from a name, which some servers cannot refuse."""
    upload, owners = parcel.upload, parcel.attempt.route.journal.owners
    number = _FIRST_NAME_LOCK + zlib.crc32(names.to_bytes(upload.path.lower()))
    is_safe = upload.deferred or upload.replace
    with parcel.pool.turn(upload.path), _NO_LOCK if is_safe else owners.exclusive(number):
        yield


def _clear_up(parcel: Parcel, error: AmbiguousReply) -> None:
    """Look at once whether the request took effect, and repeat it if that is safe."""
    pauses = iter(_PAUSES_AFTER_AN_ERROR)
    while True:
        try:
            if evidence.has_arrived(parcel):
                return None
            may_repeat = parcel.upload.deferred and evidence.is_left_in_place(parcel)
        except MoverError:
            raise error from None
        if not parcel.upload.deferred:
            raise error  # Recovery goes by the staged copy.
        if not (may_repeat or parcel.resends_in_doubt):
            parcel.delivery.state = "in_doubt"
            raise InDoubt(f"{error.cause}; it may have reached {parcel} and been taken from there")
        if (pause := next(pauses, None)) is None:
            raise TryLater(error.cause, error.remedy)
        time.sleep(pause)
        try:
            return _send_request(parcel)
        except AmbiguousReply as again:
            error = again
        except NameTaken:
            if not evidence.has_arrived(parcel):  # The first request may have been slow.
                raise
            return None


def _require_same_occupant(parcel: Parcel, store: Store) -> None:
    """It may replace only filemover's own earlier copy, and the upload may have taken long."""
    found = store.stat(parcel.delivery.path)
    if found and found.stamp != parcel.delivery.stamp:
        raise NameTaken(f"{parcel} has changed meanwhile")


def confirm(batch: Batch, parcels: list[Parcel]) -> None:
    """Make the final names of these durable, and record them as delivered."""
    _sync_folders(parcels)
    _mark_delivered(batch, parcels)
    record(batch, parcels)


def _sync_folders(parcels: list[Parcel]) -> None:
    if parcels:
        with parcels[0].pool.store() as store:
            # A local folder can be flushed even where a server could be asked nothing.
            paths = (it.delivery.path for it in parcels if it.pool.is_local or not it.upload.blind)
            store.sync_folders({names.split(path)[0] for path in paths})


def _mark_delivered(batch: Batch, parcels: list[Parcel]) -> None:
    moment = time.time()
    target = batch.route.targets.get(parcels[0].delivery.destination) if parcels else None
    if target and any(not parcel.attempt.transfer.resends for parcel in parcels):
        clearing.spare(batch, target)
    prunes = target and target.options.prunes
    for parcel in parcels:
        delivery = parcel.delivery
        delivery.state, delivery.delivered_at, delivery.ours = "delivered", moment, True
        delivery.progress, delivery.stamp = "", _published_stamp(parcel) if prunes else ""


def _published_stamp(parcel: Parcel) -> str:
    """So that retention can tell that the file is unchanged without reading it."""
    with suppress(MoverError), parcel.pool.store() as store:
        entry = store.stat(parcel.delivery.path)
        return entry.stamp if entry and entry.size == parcel.delivery.size else ""
    return ""


def record(batch: Batch, parcels: list[Parcel]) -> None:
    """Commit and log deliveries that are settled, and share a destination."""
    # The intent covers these until the next durable commit, which precedes whatever follows.
    batch.save(deliveries_of(parcels), durable=False)
    log_events.settled(batch, parcels)


def abandon(batch: Batch, parcels: list[Parcel]) -> None:
    """Remove what is left of those that were not published, and then their rows.

    Those with progress stay, until the end of the batch shows whether they may be resumed.
    """
    unsettled = [parcel for parcel in parcels if not parcel.delivery.is_settled]
    if not unsettled:
        return
    # First, or after a crash a missing staged copy would pass for one that was published.
    batch.save(deliveries_of(unsettled))
    cleaned = [each for each in unsettled if not each.delivery.progress and _clean_up(each)]
    with suppress(MoverError):
        _sync_folders(cleaned)  # Or a power cut could bring back a copy that has no row.
    with batch.commit(durable=False):
        batch.route.journal.deliveries.delete(deliveries_of(cleaned))
    for parcel in cleaned:
        del parcel.attempt.deliveries[parcel.delivery.key]


def _clean_up(parcel: Parcel) -> bool:
    state = parcel.delivery.state
    if state not in ("staging", "partial"):
        return False
    with parcel.doing("discard"):
        attempt, delivery = parcel.attempt, parcel.delivery
        salvage(parcel)
        is_new = delivery.token.startswith(attempt.batch.token) and not parcel.may_be_unopened
        is_gone = leftovers.remove(attempt.route, delivery, parcel.upload, just_written=is_new)
        # A partial file that stays must stay on record, as ours to replace.
        return is_gone or state == "staging"
    return False
