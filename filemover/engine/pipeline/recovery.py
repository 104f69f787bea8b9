"""Finds out what became of deliveries that a crash or a lost reply left open."""

from filemover.core.records import Delivery, DeliveryState
from filemover.engine import mounts
from filemover.engine.pipeline import evidence, in_place
from filemover.engine.pipeline.attempt import Attempt, Batch
from filemover.engine.pipeline.copies import Parcel, doing_together
from filemover.engine.pipeline.name_conflicts import is_from_later_file
from filemover.engine.pipeline.publishing import abandon, confirm, publish
from filemover.engine.pipeline.resume.partials import give_up_useless
from filemover.errors import InDoubt
from filemover.rules.location import spell


def recover(batch: Batch, attempts: list[Attempt]) -> None:
    # A doubt about a file that was given up stays on record, but is no longer a question.
    attempts = [attempt for attempt in attempts if attempt.transfer.outcome != "skipped"]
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
    for parcels in by_destination.values():
        _report_doubts(parcels)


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
        state = parcel.delivery.state
        if state in ("publishing", "published", "in_doubt"):
            with parcel.doing("recover"):
                if state != "in_doubt" and evidence.is_staged(parcel):
                    staged.append(parcel)
                elif state == "published" or evidence.has_arrived(parcel):
                    arrived.append(parcel)
                else:
                    _doubt(parcel)
    if written := [each.upload for each in arrived if each.upload.in_place]:
        with arrived[0].pool.store() as store:
            store.sync(written)
    confirm(batch, arrived)
    publish(batch, [each for each in staged if not _is_overtaken(each)])
    abandon(batch, parcels)


def _doubt(parcel: Parcel) -> None:
    """Neither the staged copy nor the file is there."""
    delivery, transfer = parcel.delivery, parcel.attempt.transfer
    unsent: DeliveryState = "partial" if delivery.in_place else "staging"
    if delivery.state == "publishing" and delivery.in_place and in_place.was_cut_short(parcel):
        delivery.state = "partial"
    elif parcel.resends_in_doubt:
        cause = "it may have been delivered, and if_in_doubt is resend"
        about = {"id": transfer.id, "file": transfer.path, "to": str(parcel)}
        parcel.attempt.route.log.warning("resending", **about, cause=cause)
        delivery.state = unsent
    else:
        delivery.state = "in_doubt"


def _is_overtaken(parcel: Parcel) -> bool:
    """Return True, and let the name be chosen again, if a later file has had it meanwhile."""
    if parcel.upload.replace and is_from_later_file(parcel.attempt, parcel.delivery):
        parcel.delivery.state = "staging"
        return True
    return False


def _report_doubts(parcels: list[Parcel]) -> None:
    for parcel in parcels:
        if parcel.delivery.state == "in_doubt":
            doubts = sum(each.state == "in_doubt" for each in parcel.attempt.deliveries.values())
            several = (
                f"{doubts} of its deliveries are in doubt; if only some arrived, name each with "
                f"filemover skip --delivered {parcel.delivery.transfer} --to PATH before you retry"
            )
            with parcel.doing("doubt"):
                cause = f"it may have been delivered to {parcel} and taken from there"
                raise InDoubt(cause, several if doubts > 1 else "")
