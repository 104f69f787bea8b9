"""A member's own attempts: it joins, waits for its parent, and then shares that one's outcome."""

from collections.abc import Sequence
from functools import partial

from filemover.core.records import Member
from filemover.core.transfer import AWAITS_BUNDLE, GOES_WITH, Outcome, Transfer
from filemover.engine.companion_names import companion_paths, comparable, lead_patterns
from filemover.engine.pipeline import parts
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.batch import Batch
from filemover.engine.pipeline.groups import companions
from filemover.engine.pipeline.results import Ready, Result
from filemover.engine.rule_context import RuleContext
from filemover.errors import BadContent, NeedsOperator, NotReady
from filemover.journal.journal import Journal
from filemover.journal.parents import Parents
from filemover.text import names

_SHARED: tuple[Outcome, ...] = ("delivered", "duplicate", "quarantined", "skipped", "left")


def follow_parent(attempt: Attempt) -> bool:
    """Bring a member up to date with its parent, or free it if the parent has ended without it.

    Return True if that has given the member its outcome.
    """
    transfer, member, parent = attempt.transfer, attempt.member, attempt.parent
    if not member or transfer.outcome or not member.parent:
        return False
    if not parent and (transfer.accepted or _is_from_forgotten_bundle(attempt)):
        return False
    if parent and parent.is_handed_over:  # Nothing of such a pair has gone out.
        return _free(attempt)
    claim = parent.claim if parent and parent.origin == "bundle" else None
    is_being_made = claim not in (None, attempt.batch.token)
    if is_being_made and not member.md5 and transfer.seen != transfer.stamp:
        # The bundle may hold this file already, and only its MD5 can tell a touch from a change.
        raise NotReady("it has changed while its bundle is being made")
    is_unsent = parent and parent.outcome == "delivered" and not (member.md5 or parent.accepted)
    if parent and _has_used_up_companions(attempt, parent):
        transfer.decide("left", _same_end(parent))
        return True
    if not parent or parent.outcome not in (None, *_SHARED) or is_unsent:
        return _free(attempt)
    is_unrouted = parent.outcome == "delivered" and _has_gone_nowhere(attempt, member, parent)
    if is_unrouted and not attempt.is_companion:  # An edit has taken `with` out.
        return _free(attempt)
    if is_unrouted and not (attempt.context.archive or attempt.context.rule.after):
        transfer.decide("left", "no destination takes it")
        return True
    attempt.become_version_of(member)
    if parent.outcome == "skipped" or parent.outcome == "left":
        transfer.decide(parent.outcome, _same_end(parent))
    elif parent.accepted and parent.outcome:
        transfer.accept()
    elif parent.outcome == "delivered" and not attempt.context.archive:
        transfer.decide("delivered")  # Nothing needs the source now, so it may even be gone.
    return bool(transfer.outcome)


def _is_from_forgotten_bundle(attempt: Attempt) -> bool:
    member = attempt.member
    return bool(member and member.parent and member.md5 and not (member.name or attempt.parent))


def require_known_bundle(attempt: Attempt) -> None:
    """Raise for a file that is taken up again after the history has forgotten its bundle."""
    if _is_from_forgotten_bundle(attempt):
        raise NeedsOperator(
            "it may have gone out in a bundle that the history has forgotten",
            "skip it; resend then sends it to all destinations",
        )


def _free(attempt: Attempt) -> bool:
    with attempt.batch.lazy_commit():
        attempt.context.journal.members.remove([attempt.transfer.id])
    attempt.member = attempt.parent = None
    return False


def _has_gone_nowhere(attempt: Attempt, member: Member, lead: Transfer) -> bool:
    """Return True for a companion of which its lead has delivered nothing."""
    journal = attempt.context.journal
    if not member.name or lead.accepted or lead.origin == "bundle":
        return False
    if any(each.md5 for each in journal.members.of([lead.id]).values()):
        return False  # The lead has gone in a bundle.
    part = parts.part_name(attempt.transfer, member.md5)
    if any(names.below(part, each) is not None for each in journal.commands.of(lead.id, "after")):
        return False
    return part not in parts.sent(journal.deliveries.of([lead.id])).values()


def _has_used_up_companions(attempt: Attempt, parent: Transfer) -> bool:
    """Return True if a lead has ended without its companions, which must not go with another."""
    if parent.outcome not in ("superseded", "vanished"):
        return parent.outcome == "empty" and parent.has_source
    return Parents(attempt.context.journal.database).is_exposed(parent.id)


def _same_end(parent: Transfer) -> str:
    return f"{GOES_WITH} {parent.id}, which was {parent.outcome}"


def result_of(attempt: Attempt) -> Result:
    """Let a member go on waiting, or else be archived and take its parent's outcome."""
    parent = attempt.parent
    assert parent
    if parent.outcome == "quarantined":
        raise BadContent(f"it travels with {parent.path}, which was quarantined: {parent.reason}")
    return Ready([], parent.outcome, parent.reason) if parent.outcome else "joined"


def reopen_members(attempt: Attempt) -> None:
    """Take up the members again that ended with this transfer, which has since been retried."""
    journal = attempt.context.journal

    def reopen(member: Transfer) -> None:
        if (
            member.has_followed_parent
            and member.state == "done"
            and member.source_state == "present"
        ):
            member.reopen()
            member.wait(_reason_to_wait(attempt.context, member), None)

    if ids := journal.members.ended_ids_of(attempt.transfer.id):
        with attempt.batch.lazy_commit():
            journal.transfers.change(ids, reopen)


def drop_withdrawn(context: RuleContext, parent: Transfer) -> None:
    """Free the members that an operator, or an edit, has taken out. Call it in a transaction."""
    journal = context.journal
    is_alone = parent.has_source and not context.rule.companions
    if is_alone and not Parents(journal.database).is_exposed(parent.id):
        journal.members.remove(journal.members.ids_of(parent.id))
    ended = journal.transfers.in_order(journal.members.ended_ids_of(parent.id))
    journal.members.remove([each.id for each in ended if not each.has_followed_parent])


def take_out(journal: Journal, transfer: Transfer) -> None:
    """Part a skipped file from a parent that has yet to go. Call it in a transaction.

    Otherwise a retry of the file would act on that parent.
    """
    parents = Parents(journal.database)
    parent = parents.of([transfer.id]).get(transfer.id)
    if parent and not (parent.outcome or parent.claim or parents.is_exposed(parent.id)):
        journal.members.remove([transfer.id])


def skip_members(journal: Journal, parents: Sequence[int], now: float) -> None:
    """Skip those that wait for a skipped parent, without an attempt. Call it in a transaction."""

    def skip(reason: str, member: Transfer) -> None:
        member.decide("skipped", reason)
        member.finish(now)

    for parent in filter(None, map(journal.transfers.get, parents)):
        if parent.outcome == "skipped":
            ids = journal.members.parked_ids_of(parent.id)
            journal.transfers.change(ids, partial(skip, _same_end(parent)))
            skip_members(journal, ids, now)


def park(attempt: Attempt) -> bool:
    """Let a member wait for its parent, without a timer. Return True if it did not before."""
    transfer = attempt.transfer
    reason = _reason_to_wait(attempt.context, transfer)
    is_new = transfer.wait_reason != reason
    transfer.note_settled()
    transfer.wait(reason, None)
    return is_new


def _reason_to_wait(context: RuleContext, transfer: Transfer) -> str:
    if context.selection.is_companion(transfer.path):
        return "it waits for the file that it travels with"
    return AWAITS_BUNDLE


def save(batch: Batch, attempts: list[Attempt], joined: list[Attempt], now: float) -> set[int]:
    """Record who has joined, and wake whom that or an outcome lets go on. Call it in a transaction.

    Return the ids of the leads that were woken.
    """
    context, journal = batch.context, batch.context.journal
    is_companion = context.selection.is_companion
    new = {
        it.transfer.id: comparable(it.transfer.path) if is_companion(it.transfer.path) else ""
        for it in joined
        if not it.parent
    }
    # An edit can turn a file that waits for a bundle into a companion, or the reverse.
    members = filter(None, (each.member for each in joined))
    journal.members.remove(
        [it.transfer for it in members if new.get(it.transfer, it.name) != it.name]
    )
    journal.members.join(context.id, new, now)
    # A file that waits for its marker or companion again must not go in the next bundle.
    unready = (it for it in attempts if it.failures and it.transfer.is_parked and not it.parent)
    journal.members.remove([it.transfer.id for it in unready if it.member and not it.member.name])
    for attempt in (it for it in attempts if it.failures and not it.transfer.outcome):
        companions.forget_unsent(attempt)
    # A parent may also have ended while its member was in this batch.
    parents = {it.parent.id for it in attempts if it.awaits_parent and it.parent}
    ended = [it for it in map(journal.transfers.get, parents) if it and it.outcome]
    own = (it.transfer for it in attempts if it.transfer.outcome)
    ended += [it for it in own if it.origin == "bundle" or context.rule.companions]
    for parent in ended:
        journal.transfers.wake(journal.members.parked_ids_of(parent.id), now)
    return _wake_leads(context, attempts, {*new.values()} - {""}, now)


def _wake_leads(
    context: RuleContext, attempts: list[Attempt], arrived: set[str], now: float
) -> set[int]:
    """Wake the leads whose companions have all come, also while those leads were in this batch."""
    transfers = context.journal.transfers
    leads = [
        it.transfer
        for it in attempts
        if any(isinstance(failure.error, companions.AwaitsCompanion) for failure in it.failures)
    ]
    like = lead_patterns(context.rule, arrived)
    for held in transfers.held(context.id, with_free_members=False, like=like) if arrived else ():
        is_lead = held.is_parked and not context.selection.is_companion(held.path)
        if is_lead and arrived & set(map(comparable, companion_paths(context.rule, held))):
            leads.append(held)
    ready = {each.id for each in leads if companions.has_new_companions(context, each)}
    transfers.wake(sorted(ready), now)
    return ready
