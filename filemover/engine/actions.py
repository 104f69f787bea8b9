"""What an operator can decide about a transfer: `retry`, `skip` and `resend`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from filemover.core.delivery import Delivery
from filemover.core.transfer import Transfer
from filemover.core.variables import as_options
from filemover.engine import next_version
from filemover.engine.engine import Engine
from filemover.engine.originals import (
    find_original,
    is_for_other_places,
    require_checked,
    require_fit_for_next_bundle,
    require_whole_pair,
)
from filemover.engine.pipeline import only_copy
from filemover.engine.pipeline.deliver import leftovers
from filemover.engine.pipeline.deliver.copies import upload_of
from filemover.engine.pipeline.groups import generated, membership
from filemover.engine.pipeline.prepare import duplicate_content, former_owner
from filemover.engine.pipeline.remove import removal
from filemover.engine.redirection import place_of
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker import process_due, process_followers
from filemover.errors import MoverError, NeedsOperator, NotFound, suggest
from filemover.journal.database import placeholders
from filemover.journal.events import Action, Actor, Event
from filemover.journal.parents import Parents
from filemover.model import Entry
from filemover.rules.location import format_location
from filemover.system.joblog import Fields
from filemover.text import names

REOPENS = ("skipped", "left")
"""The outcomes that `retry` can take back."""

_Change = Callable[[Transfer, Transfer, list[Delivery]], None]


class Decision(NamedTuple):
    """What an operator decides about a page of one rule's transfers, in one transaction."""

    context: RuleContext
    actor: Actor
    seen: Sequence[Transfer]
    """The transfers as the operator has seen them."""
    on_refusal: Callable[[MoverError], None]
    """Gets the error if the action is refused for a transfer. The others go on."""
    last_event: int | None = None
    """The newest event when the operator looked. A file that has since been acted on, or held as
    a duplicate, is refused. So is one in doubt that has a new failure, which may be a new doubt."""


def _refusals_for_unseen_events(decision: Decision) -> dict[int, MoverError]:
    """Return a refusal for each file with an event that the operator has not seen.

    Call it in the action's transaction, or two requests of the same instant could both pass.
    """
    journal, refusals = decision.context.journal, dict[int, MoverError]()
    if decision.last_event is None:
        return refusals
    for seen in decision.seen:
        # A file and its resends each have a page, and each can send the file again.
        ids = [(journal.transfers.original(seen) or seen).id]
        for number in ids:
            ids += [each.id for each in journal.transfers.resends_of(number)]
        for event in journal.events.of(seen.rule, ids):
            if event.id > decision.last_event and (change := _change_by(event, seen)):
                refusal = NeedsOperator(f"{seen.path} has {change}", "look at it again")
                refusals.setdefault(seen.id, refusal)
    return refusals


def _change_by(event: Event, seen: Transfer) -> str:
    if event.actor:
        return f"been acted on by {event.actor} meanwhile"
    if event.step == duplicate_content.STEP:
        return "turned out to be a duplicate"
    return "a new failure" if seen.state == "in_doubt" else ""


def _edit(
    decision: Decision, action: Action, event: str, change: _Change, detail: str = ""
) -> list[Transfer]:
    """Save each transfer's change and its entry in the audit. Return the changed transfers.

    `change` must raise any refusal before it writes to the journal.
    """
    context, journal = decision.context, decision.context.journal
    ids = [each.id for each in decision.seen]
    changed = []
    with journal.commit():
        refusals = _refusals_for_unseen_events(decision)
        found = journal.transfers.select(f"id IN ({placeholders([0, *ids])})", [0, *ids])
        present, stored = {each.id: each for each in found}, _deliveries_by_transfer(context, ids)
        for seen in (each for each in decision.seen if each.id not in refusals):
            deliveries = list(stored[seen.id])
            try:
                transfer = _require_unclaimed(present.get(seen.id), seen)
                facts = _facts(transfer, f"was {transfer.outcome or transfer.state}", detail)
                change(transfer, seen, deliveries)
            except MoverError as error:
                refusals[seen.id] = error
                continue
            journal.deliveries.delete(stored[seen.id])
            journal.deliveries.save(deliveries)
            _audit(decision, action, transfer, facts)
            changed.append(transfer)
        journal.transfers.save(changed)
    for refusal in refusals.values():
        decision.on_refusal(refusal)
    context.log.info_for_each(event, [{"id": it.id, "file": it.path} for it in changed])
    return changed


def _deliveries_by_transfer(context: RuleContext, ids: Sequence[int]) -> dict[int, list[Delivery]]:
    deliveries: dict[int, list[Delivery]] = {each: [] for each in ids}
    for delivery in context.journal.deliveries.of(ids):
        deliveries[delivery.transfer].append(delivery)
    return deliveries


def _facts(transfer: Transfer, *others: str) -> str:
    """Return what the audit keeps of a file, since it outlasts the file's history."""
    return ", ".join(filter(None, (*others, transfer.md5 and f"md5 {transfer.md5}")))


def _audit(
    decision: Decision, action: Action, transfer: Transfer, detail: str, new: int | None = None
) -> None:
    decision.context.journal.events.add_action(
        decision.actor,
        action,
        rule=transfer.rule,
        transfer=transfer.id,
        subject=transfer.path,
        detail=detail,
        resent_as=new,
    )


def _require_unclaimed(transfer: Transfer | None, seen: Transfer) -> Transfer:
    if transfer is None:
        raise NotFound(f"transfer {seen.id} is gone")
    if transfer.claim:
        raise NeedsOperator(f"{transfer.path} is being worked on", "try again in a moment")
    return transfer


def _require_unchanged(transfer: Transfer, seen: Transfer) -> None:
    """Raise if the transfer has entered or left doubt since the operator looked at it."""
    if (transfer.state == "in_doubt") != (seen.state == "in_doubt"):
        raise NeedsOperator(f"{transfer.path} has just changed its state", "look at it again")


def retry(
    decision: Decision, *, sends_duplicates: bool = False, sets_variables: bool = False
) -> list[int]:
    """Make the transfers due now. Deliveries and commands in doubt count as not having happened.

    A file that `duplicates` holds goes only with `sends_duplicates`, and is otherwise held again.
    With `sets_variables`, the transfers take the context's `--set` in place of their own.
    """
    context = decision.context

    def change(transfer: Transfer, seen: Transfer, deliveries: list[Delivery]) -> None:
        _require_unchanged(transfer, seen)
        if sets_variables:
            _require_no_parent(context, transfer)
        is_touched = transfer.state == "waiting" and transfer.finished_at
        if transfer.state == "done" or (is_touched and transfer.outcome in REOPENS):
            _reopen(context, transfer)
            if not any(each.may_have_arrived for each in deliveries):
                # Another file may have delivered the same content since this one was given up.
                context.journal.contents.withdraw(transfer)
        deliveries[:] = [each for each in deliveries if each.state != "left"]
        # The operator of a failed or skipped transfer may not know of its doubts, so they stay.
        if transfer.state == "in_doubt":
            for delivery in deliveries:
                if delivery.state == "in_doubt":
                    delivery.break_off()
            context.journal.commands.resolve(transfer.id, succeeded=False)
        if sends_duplicates and transfer.error_step == duplicate_content.STEP:
            context.journal.contents.release(transfer)
        former_owner.release(context, transfer)
        if sets_variables:
            _set_variables(context, transfer)
        # A file that has yet to settle may be half written, so it keeps its time.
        is_settled = transfer.readiness and transfer.seen == transfer.stamp
        settles_at = transfer.due if transfer.state == "waiting" and not is_settled else None
        transfer.make_due(max(time.time(), settles_at or 0))

    detail = as_options(context.variables.stored) if sets_variables else ""
    return [each.id for each in _edit(decision, "retry", "retry", change, detail)]


def _require_no_parent(context: RuleContext, transfer: Transfer) -> None:
    parent = Parents(context.journal.database).of([transfer.id]).get(transfer.id)
    if parent and not parent.outcome:
        raise NeedsOperator(
            f"{transfer.path} goes with {parent.path} ({parent.id})", "act on that instead"
        )


def _set_variables(context: RuleContext, transfer: Transfer) -> None:
    """Give the context's `--set` to a transfer, and to all that it delivers."""
    journal, stored, ids = context.journal, context.variables.stored, [transfer.id]
    transfer.set_variables(stored)
    while ids := [each for parent in ids for each in journal.members.ids_of(parent)]:
        journal.transfers.change(ids, lambda it: it.set_variables(stored))


def _reopen(context: RuleContext, transfer: Transfer) -> None:
    if transfer.outcome not in REOPENS:
        raise NeedsOperator(
            f"{transfer.path} is finished ({transfer.outcome})",
            f"to deliver it again: filemover resend {transfer.id}",
        )
    needs_no_source = transfer.resend_of or transfer.is_generated
    if not (transfer.is_latest or needs_no_source or _has_own_copy(context, transfer)):
        raise NeedsOperator(
            f"{transfer.path} has been replaced, removed or taken over since", "see its history"
        )
    if transfer.outcome == "skipped" and transfer.is_latest and transfer.md5:
        transfer.distrust_stamp()  # `skip --all` may have given it a later version's stamp.
    transfer.reopen()


def _has_own_copy(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if some host's state folder may hold the file's only copy."""
    return transfer.origin == "rescued" or only_copy.path_of(context.journal, transfer.id).exists()


def accept(decision: Decision, only: Sequence[str] = ()) -> list[int]:
    """Count the deliveries and commands in doubt as done, or `only` the deliveries to those paths.

    With nothing in doubt, the whole file counts as delivered by hand.
    """
    context = decision.context
    overwritten = next_version.overwritten(context, decision.seen)
    dropped: list[Delivery] = []

    def change(transfer: Transfer, seen: Transfer, deliveries: list[Delivery]) -> None:
        _require_unfinished(transfer)
        _require_unchanged(transfer, seen)
        _require_parent_unsent(context, transfer)
        next_version.require_none(context, transfer, overwritten)
        doubts = {
            format_location(d.connection, d.path): d for d in deliveries if d.state == "in_doubt"
        }
        for path in dict.fromkeys(only or doubts):
            if path not in doubts:
                # The path is not repeated, since its mask would confirm a guess at a secret.
                raise NotFound("no delivery to that place is in doubt", suggest(path, doubts))
            doubts[path].accept(time.time())
        if not only:
            context.journal.commands.resolve(transfer.id, succeeded=True)
        if transfer.state != "in_doubt" and not doubts:
            dropped.extend(_drop_unfinished(deliveries))
            membership.drop_withdrawn(context, transfer)
            transfer.accept()
        transfer.make_due(time.time())

    detail = ", ".join(f"at {path}" for path in only)
    accepted = _edit(decision, "skip_delivered", "accepted", change, detail)
    _discard(context, dropped)
    return [each.id for each in accepted]


def skip(decision: Decision, *, as_seen: bool = False) -> list[int]:
    """Give up on these versions or, with `as_seen`, on those last seen. The sources stay."""
    context, ids = decision.context, [each.id for each in decision.seen]
    newer = next_version.examine(context, filter(None, map(context.journal.transfers.get, ids)))
    before = {each: context.journal.transfers.get(each) for each in ids}
    unsent = {it.token for it in context.journal.deliveries.of(ids) if _is_unsent(context, it)}
    dropped: list[Delivery] = []

    def change(transfer: Transfer, _: Transfer, deliveries: list[Delivery]) -> None:
        _require_unfinished(transfer)
        if not as_seen:
            _require_parent_unsent(context, transfer)
        is_pending = next_version.is_pending(context, transfer)
        if is_pending and transfer.finished_at:
            next_version.add_as_skipped(context, transfer, newer.get(transfer.id))
        # A delivery that may have happened stays on record as in doubt. That includes one that a
        # worker has had since the look at the store.
        is_as_before = transfer == before[transfer.id]
        if transfer.outcome == "vanished" and transfer.seen and transfer.is_latest:
            transfer.reopen()  # The file is back, and only a skipped one stays and can be retried.
        for delivery in deliveries:
            if delivery.token in unsent and is_as_before and not delivery.is_finished:
                delivery.withdraw()
            elif delivery.state == "publishing":
                delivery.doubt()
        dropped.extend(_drop_unfinished(deliveries))
        dropped.extend(each for each in deliveries if each.state == "in_doubt")
        membership.take_out(context.journal, transfer)
        takes_next = as_seen or (is_pending and not transfer.finished_at)
        is_open = not (transfer.outcome or transfer.served_once)
        entry = newer.get(transfer.id) if takes_next and is_open else None
        if entry and not (transfer.md5 or deliveries):
            transfer.adopt(entry, transfer.quiet_at)
            entry = None
        transfer.give_up(time.time(), as_seen=takes_next and not entry)
        if entry:  # With only its stamp on record, a `chmod` would make that version new again.
            next_version.add_as_skipped(context, transfer, entry)

    skipped = _edit(decision, "skip", "skipped", change)
    for transfer in skipped:
        try:
            removal.put_back(context, transfer)
        except MoverError as error:
            context.log.warning("leftover", id=transfer.id, file=transfer.path, cause=error.cause)
    _discard(context, dropped)
    return [each.id for each in skipped]


def end_overwritten(context: RuleContext) -> bool:
    """End the transfers that have an outcome and a changed file. Return True if there were any.

    Otherwise `skip --all` would make the new version count as delivered, and so as removable.
    """
    transfers = context.journal.transfers
    next_version.examine(context, transfers.unfinished(context.id))
    decided = (it for it in transfers.unfinished(context.id) if it.outcome and not it.claim)
    overwritten = [each for each in decided if each.seen not in ("", each.stamp)]
    for transfer in overwritten:
        removal.put_back(context, transfer)
    if ids := [each.id for each in overwritten]:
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


def _require_parent_unsent(context: RuleContext, transfer: Transfer) -> None:
    journal = context.journal
    parent = Parents(journal.database).of([transfer.id]).get(transfer.id)
    # A member that has failed since, at its archive or its removal, may be given up.
    # So may one of a deleted rule, which would otherwise wait for ever.
    is_running = context.name in context.siblings
    has_yet_to_follow = is_running and transfer.state == "waiting" and not transfer.outcome
    if not parent or (parent.outcome and not (parent.outcome == "delivered" and has_yet_to_follow)):
        return
    if Parents(journal.database).is_exposed(parent.id):
        raise NeedsOperator(
            f"{transfer.path} has gone out with {parent.path} ({parent.id})", "act on that instead"
        )
    if parent.claim:
        raise NeedsOperator(
            f"{transfer.path} is being sent with {parent.path} ({parent.id})",
            "try again in a moment",
        )


def _require_unfinished(transfer: Transfer) -> None:
    if transfer.state == "done":
        raise NeedsOperator(f"{transfer.path} is finished already ({transfer.outcome})")


def _drop_unfinished(deliveries: list[Delivery]) -> list[Delivery]:
    # A published delivery stays, so that the next attempt flushes it.
    remaining = [
        each
        for each in deliveries
        if each.is_finished or each.has_reached_some or each.state in ("in_doubt", "published")
    ]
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


def copy_to_resend(context: RuleContext, transfer: Transfer, to: str) -> tuple[str, Entry]:
    """Return the connection and file that still hold the version: the archive's, or the source."""
    if transfer.state != "done":
        raise NeedsOperator(
            f"{transfer.path} is not finished", f"to try it again: filemover retry {transfer.id}"
        )
    if not (context.destinations or to):
        raise NeedsOperator(
            f"the rule {context.name} has no destination, and resend does not run commands",
            "to run them again, put the file back into the source",
        )
    if transfer.outcome in REOPENS and _has_own_copy(context, transfer):
        raise NeedsOperator(
            f"{transfer.path} was never delivered everywhere, and only the state folder has it",
            f"to try it again: filemover retry {transfer.id}",
        )
    # Only the rule's own host knows its folders, and checks this again before it sends.
    if not to and context.is_here and is_for_other_places(context, transfer):
        raise NeedsOperator(
            f"{transfer.path} came under another from or match, and the rule has new destinations",
            "to send it there all the same, name the place with --to",
        )
    require_fit_for_next_bundle(context, transfer, to)
    require_whole_pair(context, transfer)
    require_checked(context, transfer)
    return find_original(context, transfer)


def with_parents(context: RuleContext, transfers: Iterable[Transfer]) -> Iterator[Transfer]:
    """Yield each transfer or, once, the bundle or lead that has delivered it or has yet to."""
    journal, seen = context.journal, set()
    for transfer in transfers:
        if context.rule.bundle and transfer.has_source and transfer.outcome == "delivered":
            transfer = _resend_in_a_bundle(context, transfer) or transfer
        while context.has_groups and (member := journal.members.of([transfer.id]).get(transfer.id)):
            parent = journal.transfers.get(member.parent)
            is_waiting = transfer.is_parked and parent and parent.state == "failed"
            if not (parent and (is_waiting or transfer.outcome == parent.outcome is not None)):
                break
            if parent.rule != transfer.rule:  # This rule has only inherited the file.
                break
            if parent.outcome == "delivered" and not _is_still_sent_whole(context, parent):
                break
            transfer = parent
        if transfer.id not in seen:
            seen |= {transfer.id} if context.has_groups else set()
            yield transfer


def _resend_in_a_bundle(context: RuleContext, transfer: Transfer) -> Transfer | None:
    """Return a resend that has given the file a bundle, so that it does not get a second one."""
    resends = context.journal.transfers.resends_of(transfer.id)
    sent = (each for each in resends if each.outcome == "delivered")
    return next((it for it in sent if Parents(context.journal.database).of([it.id])), None)


def _is_still_sent_whole(context: RuleContext, parent: Transfer) -> bool:
    """Return False if an edit has taken out the `bundle` or `with` that made this group."""
    rule = context.rule
    if parent.origin == "bundle":
        return bool(rule.bundle)
    return bool(rule.companions or (rule.bundle and context.journal.members.read_md5s([parent.id])))


def resend(decision: Decision, to: str) -> list[int]:
    """Add or retry a transfer that sends each finished transfer's file again. Return their ids.

    `to` is their `resend_to`.
    """
    context, transfers = decision.context, decision.context.journal.transfers
    copies, unfinished = [], []
    for transfer in decision.seen:
        try:
            connection, entry = copy_to_resend(context, transfer, to)
        except MoverError as error:
            decision.on_refusal(error)
            continue
        # A second resend beside an unfinished one would be a duplicate, as in the next bundle.
        for earlier in transfers.resends_of(transfer.id):
            is_same = earlier.resend_to == to and (
                earlier.source == entry.path or earlier.is_generated
            )
            if is_same and earlier.state in ("failed", "waiting"):
                unfinished.append(earlier)
                break
        else:
            copies.append((transfer, connection, entry))
    added: dict[int, Transfer] = {}
    with context.journal.commit():
        seen = [transfer for transfer, _, _ in copies]
        refusals = _refusals_for_unseen_events(decision._replace(seen=seen))
        for transfer, connection, entry in (it for it in copies if it[0].id not in refusals):
            new = transfers.add_resend(transfer, connection, entry, time.time(), to)
            _audit(decision, "resend", transfer, _facts(transfer, to and f"to {place_of(to)}"), new)
            added[new] = transfer
    for refusal in refusals.values():
        decision.on_refusal(refusal)
    lines: list[Fields] = [{"id": new, "file": it.path, "of": it.id} for new, it in added.items()]
    context.log.info_for_each("resend", lines)
    return [*(retry(decision._replace(seen=unfinished)) if unfinished else ()), *added]


def process_now(context: RuleContext, ids: Sequence[int]) -> None:
    """Make one attempt at each of these transfers, and at no others."""
    if context.name not in context.siblings:
        # A deleted rule's stand-in has another rule's options, so it must make no attempt.
        generated.sweep(context.journal)
        with context.journal.commit():
            membership.skip_members(context.journal, ids, time.time())
        return
    if context.variables.given:
        ids = [each for each in ids if not _has_unseen_change(context, each)]
    engine, size = context.engine, 1 if context.rule.order else context.batch_files
    for start in range(0, len(ids), size):
        pending = set(ids[start : start + size])
        while pending and not (engine.stopping.is_set() or engine.is_replaced):
            queue = context.queue_of(sorted(pending))._replace(oldest_first=context.oldest_first)
            if not (processed := process_due(context, queue, files=size)):
                break
            pending -= processed
    process_followers(context, ids)


def _has_unseen_change(context: RuleContext, number: int) -> bool:
    """Return True if the file may be a new version, whose `--set` only the next scan can tell."""
    transfer = context.journal.transfers.get(number)
    if transfer and transfer.is_latest and not context.restrictions.on_source(time.time()):
        with suppress(MoverError):
            entry = context.pool(transfer.connection).stat(transfer.source, transfer.key)
            if entry and entry.stamp != transfer.seen and transfer.differs(entry):
                cause = "it has changed, so it is left to the next run"
                context.log.warning("waiting", id=number, file=transfer.path, cause=cause)
                return True
    return False


def release_sources(engine: Engine) -> None:
    """Let the other rules remove the sources that skipped transfers were holding."""
    for context in engine.contexts.values():
        with engine.journal.commit(durable=False):
            engine.journal.transfers.reconsider_removals(context.id, time.time())
