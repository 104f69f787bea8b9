"""Finds out what became of deliveries that a crash or a lost reply left open."""

from filemover.core.records import Delivery, DeliveryState
from filemover.engine import mounts
from filemover.engine.pipeline import evidence, in_place
from filemover.engine.pipeline.attempt import Attempt, Batch
from filemover.engine.pipeline.copies import Copy, doing_together
from filemover.engine.pipeline.name_conflicts import is_from_later_file
from filemover.engine.pipeline.publishing import abandon, confirm, publish
from filemover.engine.pipeline.resume.partials import give_up_useless
from filemover.errors import InDoubt
from filemover.rules.location import format_location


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
    by_destination: dict[str, list[Copy]] = {}
    for attempt, delivery in deliveries:
        if delivery.state == "staging" and delivery.connection not in batch.context.engine.pools:
            _write_off(attempt, delivery)
            continue
        with attempt.doing("recover", delivery.destination):
            copy = Copy(attempt, delivery)
            by_destination.setdefault(delivery.destination, []).append(copy)
    for destination, copies in by_destination.items():
        with doing_together(copies, "recover"):
            if target := batch.context.targets.get(destination):
                mounts.require(batch.context, target.options.path)
            _recover_at_destination(batch, copies)
    for copies in by_destination.values():
        _report_doubts(copies)


def _write_off(attempt: Attempt, delivery: Delivery) -> None:
    """A hidden copy that nothing can reach any more must not hold the file for ever."""
    context, to = attempt.context, format_location(delivery.connection, delivery.path)
    cause = "its connection is no longer in the rules"
    context.log.warning("leftover", id=delivery.transfer, to=to, cause=cause)
    with attempt.batch.commit(durable=False):
        context.journal.deliveries.delete([delivery])
    del attempt.deliveries[delivery.key]


def _recover_at_destination(batch: Batch, copies: list[Copy]) -> None:
    staged, arrived = [], []
    for copy in copies:
        state = copy.delivery.state
        if state in ("publishing", "published", "in_doubt"):
            with copy.doing("recover"):
                if state != "in_doubt" and evidence.is_staged(copy):
                    staged.append(copy)
                elif state == "published" or evidence.has_arrived(copy):
                    arrived.append(copy)
                else:
                    _doubt(copy)
    if written := [each.upload for each in arrived if each.upload.in_place]:
        with arrived[0].pool.store() as store:
            store.sync(written)
    confirm(batch, arrived)
    publish(batch, [each for each in staged if not _is_overtaken(each)])
    abandon(batch, copies)


def _doubt(copy: Copy) -> None:
    """Neither the staged copy nor the file is there."""
    delivery, transfer = copy.delivery, copy.attempt.transfer
    unsent: DeliveryState = "partial" if delivery.in_place else "staging"
    if delivery.state == "publishing" and delivery.in_place and in_place.was_cut_short(copy):
        delivery.state = "partial"
    elif copy.resends_in_doubt:
        cause = "it may have been delivered, and if_in_doubt is resend"
        about = {"id": transfer.id, "file": transfer.path, "to": str(copy)}
        copy.attempt.context.log.warning("resending", **about, cause=cause)
        delivery.state = unsent
    else:
        delivery.state = "in_doubt"


def _is_overtaken(copy: Copy) -> bool:
    """Return True, and let the name be chosen again, if a later file has had it meanwhile."""
    if copy.upload.replace and is_from_later_file(copy.attempt, copy.delivery):
        copy.delivery.state = "staging"
        return True
    return False


def _report_doubts(copies: list[Copy]) -> None:
    for copy in copies:
        if copy.delivery.state == "in_doubt":
            doubts = sum(each.state == "in_doubt" for each in copy.attempt.deliveries.values())
            several = (
                f"{doubts} of its deliveries are in doubt; if only some arrived, name each with "
                f"filemover skip --delivered {copy.delivery.transfer} --to PATH before you retry"
            )
            with copy.doing("doubt"):
                cause = f"it may have been delivered to {copy} and taken from there"
                raise InDoubt(cause, several if doubts > 1 else "")
