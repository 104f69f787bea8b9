"""Finds out what became of deliveries that a crash or a lost reply left open."""

from filemover.engine import mounts
from filemover.engine.journey.attempt import Attempt, Batch
from filemover.engine.journey.parcel import Parcel, doing_together
from filemover.engine.journey.publishing import abandon, confirm, publish
from filemover.engine.journey.resume.kept import give_up_useless
from filemover.engine.meter import md5_of
from filemover.errors import InDoubt, LoginRefused, NeedsOperator, NotReady
from filemover.journal.records import Delivery
from filemover.rules.location import spell


def recover(batch: Batch, attempts: list[Attempt]) -> None:
    rows = [(attempt, each) for attempt in attempts for each in attempt.deliveries.values()]
    _settle(batch, [(attempt, each) for attempt, each in rows if not each.is_settled])


def clear_useless_copies(attempt: Attempt) -> None:
    """Those that were kept to be resumed can be judged only when the attempt ends."""
    _settle(attempt.batch, [(attempt, each) for each in give_up_useless(attempt)])
    if attempt.deliveries:
        attempt.forgotten = False  # Or the copy that could not be removed would be forgotten too.


def _settle(batch: Batch, deliveries: list[tuple[Attempt, Delivery]]) -> None:
    by_destination: dict[str, list[Parcel]] = {}
    for attempt, delivery in deliveries:
        if delivery.state == "staging" and delivery.connection not in batch.route.engine.pools:
            _write_off(attempt, delivery)
            continue
        with attempt.doing("recover", delivery.destination):
            parcel = Parcel(attempt, delivery)
            by_destination.setdefault(delivery.destination, []).append(parcel)
    for destination, parcels in by_destination.items():
        with doing_together(parcels, "recover"):
            if target := batch.route.targets.get(destination):
                mounts.require(batch.route, target.options.path)
            _recover_at_destination(batch, parcels)


def _write_off(attempt: Attempt, delivery: Delivery) -> None:
    """A hidden copy that nothing can reach any more must not hold the file for ever."""
    route, to = attempt.route, spell(delivery.connection, delivery.path)
    cause = "its connection is no longer in the rules"
    route.log.warning("leftover", id=delivery.transfer, to=to, cause=cause)
    with attempt.batch.commit(durable=False):
        route.journal.deliveries.delete([delivery])
    del attempt.deliveries[delivery.key]


def _recover_at_destination(batch: Batch, parcels: list[Parcel]) -> None:
    staged, arrived = [], []
    for parcel in parcels:
        if parcel.delivery.state == "publishing":
            with parcel.doing("recover"):
                if _is_staged(parcel):
                    staged.append(parcel)
                elif _has_arrived(parcel):
                    if parcel.delivery.verified == "none":
                        parcel.delivery.verified = "read-back"
                    arrived.append(parcel)
                else:
                    parcel.delivery.state = "in_doubt"
    confirm(batch, arrived)
    publish(batch, staged)
    abandon(batch, parcels)
    for parcel in parcels:
        if parcel.delivery.state == "in_doubt":
            with parcel.doing("doubt"):
                raise InDoubt(f"it may have been delivered to {parcel} and taken from there")


def _is_staged(parcel: Parcel) -> bool:
    """Publishing would have consumed the staged copy, so if it is there, nobody has seen it."""
    if parcel.upload.in_place:
        return False
    with parcel.pool.store() as store:
        return store.staged(parcel.upload) is not None


def _has_arrived(parcel: Parcel) -> bool:
    delivery = parcel.delivery
    try:
        with parcel.pool.store() as store:
            entry = store.stat(delivery.path)
            if entry is None or entry.size != delivery.size:
                return False
            return md5_of(store, entry) == delivery.md5
    except LoginRefused:
        raise
    except (NeedsOperator, NotReady):
        return False
