"""Gives verified uploads their final names, and clears away those that will get none."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from filemover.backends.base import Store
from filemover.engine import mounts
from filemover.engine.pipeline import clearing, evidence, leftovers, log_events
from filemover.engine.pipeline.attempt import Batch
from filemover.engine.pipeline.copies import Copy, deliveries_of, doing_together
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


def publish(batch: Batch, copies: list[Copy]) -> None:
    """All are staged and verified, and share a destination."""
    if written := [copy for copy in copies if copy.upload.in_place]:
        with doing_together(written, "sync"):
            confirm(batch, written)
    copies = [copy for copy in copies if copy.may_go and not copy.upload.in_place]
    if waiting := [copy for copy in copies if not copy.upload.deferred]:
        _publish_together(batch, waiting)
    if deferred := [copy for copy in copies if copy.upload.deferred]:
        _publish_one_by_one(batch, deferred)


def note_written(copy: Copy) -> None:
    """Record a verified `atomic: false` upload at once, since a consumer may take it."""
    if target := copy.attempt.context.targets.get(copy.delivery.destination):
        mounts.require(copy.attempt.context, target.options.path)
    with copy.pool.store() as store:
        store.sync([copy.upload])
    copy.delivery.state = "published"
    copy.attempt.batch.save([copy.delivery], durable=False)


def _publish_one_by_one(batch: Batch, copies: list[Copy]) -> None:
    """No staged copy would tell recovery that one was never sent, so each has its own intent."""
    sent: list[Copy] = []
    arrived: list[Copy] = []
    for copy in copies:
        if copy.may_go:
            copy.delivery.state = "publishing"
            # The one before shares this commit, also if it was refused, or it would be in doubt.
            batch.save(deliveries_of([*sent, copy]))
            log_events.settled(batch, arrived)
            sent, arrived = [copy], [copy] if _rename(copy) else []
            _mark_delivered(batch, arrived)
    record(batch, arrived)


def _publish_together(batch: Batch, copies: list[Copy]) -> None:
    with doing_together(copies, "sync"):
        if target := batch.context.targets.get(copies[0].delivery.destination):
            mounts.require(batch.context, target.options.path)
        with copies[0].pool.store() as store:
            store.sync([copy.upload for copy in copies])
        for copy in copies:
            copy.delivery.state = "publishing"
        batch.save(deliveries_of(copies))
        published, note_receipt = [], batch.context.journal.receipts.note
        for copy in copies:
            if _rename(copy):
                copy.delivery.state = "published"
                note_receipt(batch.token, copy.delivery)
                published.append(copy)
        confirm(batch, published)


def _rename(copy: Copy) -> bool:
    if not copy.may_go:
        copy.delivery.state = "staging"
        return False
    with copy.doing("publish"):
        try:
            try:
                _send_request(copy)
            except AmbiguousReply as error:
                _clear_up(copy, error)
        except (ReplyLost, InDoubt):
            raise
        except NotFound:
            raise taken_away(copy) from None
        except MoverError as error:
            copy.delivery.state = "staging"
            if not isinstance(error, Unreachable):
                copy.delivery.progress = ""  # The store may object to this very copy.
            if isinstance(error, NameTaken):
                error.remedy = error.remedy or "the next attempt deals with it as if_exists says"
            raise
        return True
    return False


def _send_request(copy: Copy) -> None:
    batch, upload = copy.attempt.batch, copy.upload
    with copy.pool.store() as store, _NO_LOCK if copy.pool.is_local else _name_lock(copy):
        if copy.delivery.stamp:
            _require_same_occupant(copy, store)
            upload.replaces_stamp = copy.delivery.stamp
        batch.context.journal.fence(batch.token)
        store.publish(upload)


@contextmanager
def _name_lock(copy: Copy) -> Iterator[None]:
    """Keep other threads, processes and hosts from a name, which some servers cannot refuse."""
    upload, owners = copy.upload, copy.attempt.context.journal.owners
    number = _FIRST_NAME_LOCK + zlib.crc32(names.to_bytes(upload.path.lower()))
    is_safe = upload.deferred or upload.replace
    with copy.pool.turn(upload.path), _NO_LOCK if is_safe else owners.exclusive(number):
        yield


def _clear_up(copy: Copy, error: AmbiguousReply) -> None:
    """Look at once whether the request took effect, and repeat it if that is safe."""
    pauses = iter(_PAUSES_AFTER_AN_ERROR)
    while True:
        try:
            if evidence.has_arrived(copy):
                return None
            may_repeat = copy.upload.deferred and evidence.is_left_in_place(copy)
        except MoverError:
            raise error from None
        if not copy.upload.deferred:
            raise error  # Recovery goes by the staged copy.
        if not (may_repeat or copy.resends_in_doubt):
            copy.delivery.state = "in_doubt"
            raise InDoubt(f"{error.cause}; it may have reached {copy} and been taken from there")
        if (pause := next(pauses, None)) is None:
            raise TryLater(error.cause, error.remedy)
        time.sleep(pause)
        try:
            return _send_request(copy)
        except AmbiguousReply as again:
            error = again
        except NameTaken:
            if not evidence.has_arrived(copy):  # The first request may have been slow.
                raise
            return None


def _require_same_occupant(copy: Copy, store: Store) -> None:
    """It may replace only filemover's own earlier copy, and the upload may have taken long."""
    found = store.stat(copy.delivery.path)
    if found and found.stamp != copy.delivery.stamp:
        raise NameTaken(f"{copy} has changed meanwhile")


def confirm(batch: Batch, copies: list[Copy]) -> None:
    """Make the final names of these durable, and record them as delivered."""
    _sync_folders(copies)
    _mark_delivered(batch, copies)
    record(batch, copies)


def _sync_folders(copies: list[Copy]) -> None:
    if copies:
        with copies[0].pool.store() as store:
            # A local folder can be flushed even where a server could be asked nothing.
            paths = (it.delivery.path for it in copies if it.pool.is_local or not it.upload.blind)
            store.sync_folders({names.split(path)[0] for path in paths})


def _mark_delivered(batch: Batch, copies: list[Copy]) -> None:
    moment = time.time()
    target = batch.context.targets.get(copies[0].delivery.destination) if copies else None
    if target and any(not copy.attempt.transfer.resends for copy in copies):
        clearing.spare(batch, target)
    prunes = target and target.options.prunes
    for copy in copies:
        delivery = copy.delivery
        delivery.state, delivery.delivered_at, delivery.ours = "delivered", moment, True
        delivery.progress, delivery.stamp = "", _published_stamp(copy) if prunes else ""


def _published_stamp(copy: Copy) -> str:
    """So that retention can tell that the file is unchanged without reading it."""
    with suppress(MoverError), copy.pool.store() as store:
        entry = store.stat(copy.delivery.path)
        return entry.stamp if entry and entry.size == copy.delivery.size else ""
    return ""


def record(batch: Batch, copies: list[Copy]) -> None:
    """Commit and log deliveries that are settled, and share a destination."""
    # The intent covers these until the next durable commit, which precedes whatever follows.
    batch.save(deliveries_of(copies), durable=False)
    log_events.settled(batch, copies)


def abandon(batch: Batch, copies: list[Copy]) -> None:
    """Remove what is left of those that were not published, and then their rows.

    Those with progress stay, until the end of the batch shows whether they may be resumed.
    """
    unsettled = [copy for copy in copies if not copy.delivery.is_settled]
    if not unsettled:
        return
    # First, or after a crash a missing staged copy would pass for one that was published.
    batch.save(deliveries_of(unsettled))
    cleaned = [each for each in unsettled if not each.delivery.progress and _clean_up(each)]
    with suppress(MoverError):
        _sync_folders(cleaned)  # Or a power cut could bring back a copy that has no row.
    with batch.commit(durable=False):
        batch.context.journal.deliveries.delete(deliveries_of(cleaned))
    for copy in cleaned:
        del copy.attempt.deliveries[copy.delivery.key]


def _clean_up(copy: Copy) -> bool:
    state = copy.delivery.state
    if state not in ("staging", "partial"):
        return False
    with copy.doing("discard"):
        attempt, delivery = copy.attempt, copy.delivery
        salvage(copy)
        is_new = delivery.token.startswith(attempt.batch.token) and not copy.may_be_unopened
        is_gone = leftovers.remove(attempt.context, delivery, copy.upload, just_written=is_new)
        # A partial file that stays must stay on record, as ours to replace.
        return is_gone or state == "staging"
    return False
