"""Finds out what became of the deliveries that a crash or a lost reply left open."""

from filemover.core.delivery import Delivery
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.deliver import evidence, in_place, leftovers, publishing
from filemover.engine.pipeline.deliver.copies import Copy
from filemover.engine.pipeline.deliver.name_conflicts import is_from_later_file
from filemover.errors import InDoubt


def open_deliveries(attempts: list[Attempt]) -> list[tuple[Attempt, Delivery]]:
    # A skipped file's doubts stay on record, but nobody needs to resolve them.
    live = (attempt for attempt in attempts if attempt.transfer.outcome != "skipped")
    return [(it, each) for it in live for each in it.deliveries.values() if not each.is_finished]


def copies_by_target(deliveries: list[tuple[Attempt, Delivery]]) -> list[list[Copy]]:
    by_target: dict[str, list[Copy]] = {}
    for attempt, delivery in deliveries:
        if delivery.state == "staging" and delivery.connection not in attempt.context.engine.pools:
            if not delivery.has_reached_some:  # The connection may only have a new name.
                _forget_unreachable(attempt, delivery)
            continue
        with attempt.doing("recover", delivery.target):
            copy = Copy(attempt, delivery)
            by_target.setdefault(delivery.target, []).append(copy)
    return list(by_target.values())


def _forget_unreachable(attempt: Attempt, delivery: Delivery) -> None:
    """Drop a hidden copy that can no longer be removed, so that it does not hold up the file."""
    leftovers.report(attempt.context, delivery, "its connection is no longer in the rules")
    with attempt.batch.lazy_commit():
        attempt.context.journal.deliveries.delete([delivery])
    del attempt.deliveries[delivery.key]


def inspect(copies: list[Copy]) -> tuple[list[Copy], list[Copy]]:
    """Return two lists of one target's copies: the still staged, and the ones that have arrived.

    Publishing uses up the staged copy, so if that is there, nobody has seen the file. If neither
    it nor the file is there, a consumer may have taken the file.
    """
    publishing.require_mount(copies[0])
    staged, arrived = [], []
    for copy in copies:
        state = copy.delivery.state
        if state in ("publishing", "published", "in_doubt"):
            with copy.doing("recover"):
                if state != "in_doubt" and evidence.is_staged(copy):
                    if state == "publishing" and _is_outdated(copy):
                        _withdraw(copy)
                    else:
                        staged.append(copy)
                elif state == "published" or evidence.has_arrived(copy):
                    arrived.append(copy)
                else:
                    _note_missing(copy)
    if written := [each.upload for each in arrived if each.upload.in_place]:
        with arrived[0].pool.store() as store:
            store.sync(written)
    return staged, arrived


def _is_outdated(copy: Copy) -> bool:
    """Return True if, after an edit, the rule may no longer publish this copy in this way."""
    attempt, delivery, target = copy.attempt, copy.delivery, copy.target
    transfer, record = attempt.transfer, attempt.context.records.get(delivery.target)
    if delivery.role != "output" or (transfer.resend_to and not record):
        return False
    if target is None or (transfer.origin == "file" and not attempt.context.takes(transfer)):
        return True
    if delivery.replaces and not delivery.replaces_stamp and target.options.if_exists != "replace":
        return True
    return record is not None and record.steps_since > transfer.found_at


def _withdraw(copy: Copy) -> None:
    copy.delivery.withdraw()
    copy.delivery.note_progress("")  # It will not be resumed, and so must be discarded.


def _note_missing(copy: Copy) -> None:
    attempt, delivery = copy.attempt, copy.delivery
    if delivery.state == "publishing" and delivery.in_place and in_place.was_cut_short(copy):
        delivery.break_off()
    elif copy.resends_in_doubt:
        cause = "it may have been delivered, and if_in_doubt is resend"
        attempt.context.log.warning("resending", **attempt.about, to=str(copy), cause=cause)
        delivery.break_off()
    else:
        delivery.doubt()


def withdraw_if_overtaken(copy: Copy) -> bool:
    """Withdraw a copy, and return True, if a later file has been delivered to its name."""
    if copy.upload.replace and is_from_later_file(copy.attempt, copy.delivery):
        _withdraw(copy)
        return True
    return False


def report_doubts(copies: list[Copy]) -> None:
    for copy in copies:
        if copy.delivery.state == "in_doubt":
            doubts = sum(each.state == "in_doubt" for each in copy.attempt.deliveries.values())
            several = (
                f"{doubts} of its deliveries are in doubt; if only some arrived, name each with "
                f"filemover skip --delivered {copy.delivery.transfer} --to PATH before you retry"
            )
            with copy.doing("doubt"):
                cause = f"it may have been delivered to {copy} and taken from there"
                if copy.pool.traits.sends:
                    cause = f"it was sent to {copy}, and no answer says whether it arrived"
                raise InDoubt(cause, several if doubts > 1 else "")
