"""What an operator can decide about a transfer: `retry`, `skip` and `resend`."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.engine.engine import Engine
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.deliver import leftovers
from filemover.engine.pipeline.deliver.copies import upload_of
from filemover.engine.pipeline.remove import removal
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker import process_due
from filemover.errors import MoverError, NameTaken, NeedsOperator, NotFound, suggest
from filemover.journal.claims import Queue
from filemover.journal.events import Action
from filemover.model import Entry
from filemover.rules.location import format_location
from filemover.text import names

_PUT_OFF = ("share", "quiet")
_REOPENS = ("skipped", "left")


@contextmanager
def _editing(
    context: RuleContext, transfer_id: int, action: Action, actor: str
) -> Iterator[tuple[Transfer, list[Delivery]]]:
    """Save the changes that the block makes, and who made them, in one transaction."""
    journal = context.journal
    with journal.commit():
        transfer = journal.transfers.get(transfer_id)
        if transfer is None:
            raise NotFound(f"transfer {transfer_id} is gone")
        if transfer.claim:
            raise NeedsOperator(f"{transfer.path} is being worked on", "try again in a moment")
        deliveries = journal.deliveries.of([transfer_id])
        journal.deliveries.delete(deliveries)
        yield transfer, deliveries
        journal.deliveries.save(deliveries)
        journal.transfers.save([transfer])
        journal.events.add_action(context.id, transfer.id, action, actor, transfer.path)


def _require_unchanged(transfer: Transfer, seen: Transfer) -> None:
    """Raise if the transfer has entered or left doubt since the operator looked at it."""
    if (transfer.state == "in_doubt") != (seen.state == "in_doubt"):
        raise NeedsOperator(f"{transfer.path} has just changed its state", "see filemover status")


def retry(context: RuleContext, seen: Transfer, actor: str) -> None:
    """Make the transfer due now. Deliveries and commands in doubt count as not having happened."""
    with _editing(context, seen.id, "retry", actor) as (transfer, deliveries):
        _require_unchanged(transfer, seen)
        if transfer.state == "done":
            if transfer.outcome not in _REOPENS:
                raise NeedsOperator(
                    f"{transfer.path} is finished ({transfer.outcome})",
                    f"to deliver it again: filemover resend {transfer.id}",
                )
            if not (transfer.is_latest or transfer.resend_of or _has_own_copy(context, transfer)):
                raise NeedsOperator(
                    f"{transfer.path} has been replaced, removed or taken over since",
                    "see filemover history",
                )
            transfer.reopen()
        deliveries[:] = [each for each in deliveries if each.state != "left"]
        # The operator of a `failed` transfer has not been shown its doubts, so they stay.
        if transfer.state in ("in_doubt", "done"):
            for delivery in deliveries:
                if delivery.state == "in_doubt":
                    delivery.break_off()
            context.journal.commands.resolve(transfer.id, succeeded=False)
        transfer.make_due(time.time())
    context.log.info("retry", id=transfer.id, file=transfer.path)


def _has_own_copy(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if some host's state folder may hold the file's only copy."""
    return transfer.origin == "rescued" or only_copy.path_of(context.journal, transfer.id).exists()


def accept(context: RuleContext, seen: Transfer, actor: str, only: Sequence[str] = ()) -> None:
    """Count the deliveries and commands in doubt as done, or `only` the deliveries to those paths.

    With nothing in doubt, the whole file counts as delivered by hand.
    """
    with _editing(context, seen.id, "skip_delivered", actor) as (transfer, deliveries):
        _require_unfinished(transfer)
        _require_unchanged(transfer, seen)
        doubts = {
            format_location(d.connection, d.path): d for d in deliveries if d.state == "in_doubt"
        }
        for path in dict.fromkeys(only or doubts):
            if path not in doubts:
                raise NotFound(f"no delivery to {path} is in doubt", suggest(path, doubts))
            doubts[path].deliver_unsent(time.time(), "operator")
        if not only:
            context.journal.commands.resolve(transfer.id, succeeded=True)
        dropped = []
        if transfer.state != "in_doubt" and not doubts:
            dropped = _drop_unfinished(deliveries)
            transfer.accept()
        transfer.make_due(time.time())
    context.log.info("accepted", id=transfer.id, file=transfer.path)
    _discard(context, dropped)


def skip(context: RuleContext, seen: Transfer, actor: str, *, as_seen: bool = False) -> None:
    """Give up on this version or, with `as_seen`, on the version last seen. The source stays."""
    before, rows = context.journal.transfers.get(seen.id), context.journal.deliveries.of([seen.id])
    unsent = {it.token for it in rows if _is_unsent(context, it)}
    with _editing(context, seen.id, "skip", actor) as (transfer, deliveries):
        _require_unfinished(transfer)
        # A delivery that may have happened stays on record as in doubt. That includes one that a
        # worker has had since the look at the store.
        for delivery in deliveries:
            if delivery.token in unsent and transfer == before and not delivery.is_finished:
                delivery.withdraw()
            elif delivery.state == "publishing":
                delivery.doubt()
        dropped = _drop_unfinished(deliveries)
        transfer.give_up(time.time(), as_seen=as_seen)
    context.log.info("skipped", id=transfer.id, file=transfer.path)
    try:
        removal.put_back(context, transfer)
    except MoverError as error:
        context.log.warning("leftover", id=transfer.id, file=transfer.path, cause=error.cause)
    _discard(context, dropped + [each for each in deliveries if each.state == "in_doubt"])


def end_overwritten(context: RuleContext) -> bool:
    """End the transfers whose files changed before their removal. Return True if there were any.

    Otherwise `skip --all` would make the new version count as delivered, and so as removable.
    """
    transfers = context.journal.transfers
    waiting = (it for it in transfers.unfinished(context.id) if it.removal_wait in _PUT_OFF)
    if ids := [each.id for each in waiting if each.seen not in ("", each.stamp)]:
        with context.journal.commit():
            transfers.change_unclaimed(dict.fromkeys(ids, lambda it: it.end_replaced(time.time())))
    return bool(ids)


def _is_unsent(context: RuleContext, delivery: Delivery) -> bool:
    """Return True if a staged copy shows that a publication never took place, or was undone."""
    if delivery.state not in ("publishing", "published") or delivery.in_place:
        return False
    try:
        with context.pool(delivery.connection).store() as store:
            return store.staged(upload_of(delivery)) is not None
    except MoverError as error:
        if delivery.state == "published":  # `_discard` reports the other states.
            leftovers.report(context, delivery, error.cause)
        return False


def _require_unfinished(transfer: Transfer) -> None:
    if transfer.state == "done":
        raise NeedsOperator(f"{transfer.path} is finished already ({transfer.outcome})")


def _drop_unfinished(deliveries: list[Delivery]) -> list[Delivery]:
    # A published delivery stays, so that the next attempt flushes it.
    remaining = [it for it in deliveries if it.is_finished or it.state in ("in_doubt", "published")]
    dropped = [each for each in deliveries if each not in remaining]
    deliveries[:] = remaining
    return dropped


def _discard(context: RuleContext, deliveries: list[Delivery]) -> None:
    """Remove the hidden copies, but only log a failure, as the destination may be down."""
    for each in deliveries:
        try:
            leftovers.remove(context, each, upload_of(each))
            with context.pool(each.connection).store() as store:
                store.sync_folders([names.split(each.path)[0]])
        except MoverError as error:
            leftovers.report(context, each, error.cause)


def copy_to_resend(context: RuleContext, transfer: Transfer) -> tuple[str, Entry]:
    """Return the connection and file that still hold the version: the archive's, or the source."""
    if transfer.state != "done":
        raise NeedsOperator(
            f"{transfer.path} is not finished", f"to try it again: filemover retry {transfer.id}"
        )
    if not context.destinations:
        raise NeedsOperator(
            f"the rule {context.name} has no destination, and resend does not run commands",
            "to run them again, put the file back into the source, or use filemover once --again",
        )
    places: list[tuple[str, str, str | None]] = [
        (each.connection, each.path, None)
        for each in context.journal.deliveries.of([transfer.id])
        if (each.role, each.member, each.state) == ("archive", "", "delivered")
    ]
    if transfer.is_latest or transfer.resend_of:
        places.append((transfer.connection, transfer.source, transfer.key))
    for connection, path, key in places:
        if not context.is_here and context.journal.host.owns(connection, path):
            # Without a stamp, the rule's own host compares the content before it sends anything.
            return connection, Entry(key or path, path, transfer.size, transfer.mtime, "")
        with context.pool(connection).source() as source, suppress(NameTaken):
            entry = source.stat(path, key)
            if entry and entry.size in (None, transfer.size):
                return connection, entry
    raise NotFound(
        f"{transfer.path} is neither in the archive nor in the source any more",
        "have it sent again; archive: true keeps a copy of each file",
    )


def resend(context: RuleContext, transfer: Transfer, actor: str) -> int:
    """Add or retry a transfer that sends a finished transfer's file again, and return its id."""
    connection, entry = copy_to_resend(context, transfer)
    transfers = context.journal.transfers
    for earlier in transfers.resends_of(transfer.id):
        # Under `if_exists: rename`, a second resend beside a failed resend could make a duplicate.
        if (earlier.state, earlier.source) == ("failed", entry.path):
            retry(context, earlier, actor)
            return earlier.id
    with context.journal.commit():
        new = transfers.add_resend(transfer, connection, entry, time.time())
        context.journal.events.add_action(context.id, transfer.id, "resend", actor, transfer.path)
    context.log.info("resend", id=new, file=transfer.path, of=transfer.id)
    return new


def process_now(context: RuleContext, ids: Sequence[int]) -> None:
    """Make one attempt at each of these transfers, and at no others."""
    size = 1 if context.rule.order else context.batch_files
    for start in range(0, len(ids), size):
        pending = set(ids[start : start + size])
        while pending:
            queue = Queue(context.id, only=sorted(pending), oldest_first=context.oldest_first)
            if not (processed := process_due(context, queue, batches=size, files=1)):
                break
            pending -= processed


def release_sources(engine: Engine) -> None:
    """Let the other rules remove the sources that skipped transfers were holding."""
    for context in engine.contexts.values():
        with engine.journal.commit(durable=False):
            engine.journal.transfers.reconsider_removals(context.id, time.time())
