"""Finds out what became of deliveries that a crash or a lost reply left open."""

from filemover.engine import mounts
from filemover.engine.attempt import Attempt, Batch
from filemover.engine.content import md5_of
from filemover.engine.parcel import Parcel, doing_together
from filemover.engine.publishing import abandon, confirm, publish
from filemover.errors import InDoubt, LoginRefused, NeedsOperator, NotReady


def recover(batch: Batch, attempts: list[Attempt]) -> None:
    by_destination: dict[str, list[Parcel]] = {}
    for attempt in attempts:
        for delivery in attempt.deliveries.values():
            if not delivery.is_settled:
                with attempt.doing("recover", delivery.destination):
                    parcel = Parcel(attempt, delivery)
                    by_destination.setdefault(delivery.destination, []).append(parcel)
    for destination, parcels in by_destination.items():
        with doing_together(parcels, "recover"):
            if target := batch.route.targets.get(destination):
                mounts.require(batch.route, target.options.path)
            _recover_at_destination(batch, parcels)


def _recover_at_destination(batch: Batch, parcels: list[Parcel]) -> None:
    staged, arrived = [], []
    for parcel in parcels:
        if parcel.delivery.state == "publishing":
            with parcel.doing("recover"):
                if _is_staged(parcel):
                    staged.append(parcel)
                elif _has_arrived(parcel):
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
