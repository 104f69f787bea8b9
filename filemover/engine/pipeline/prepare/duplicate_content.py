"""`duplicates`: holds or skips a file whose content the rule has delivered before."""

from datetime import datetime
from itertools import chain

from filemover.core.transfer import Transfer
from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare.rule_comparison import RuleComparison
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.pipeline.results import Ready
from filemover.engine.rule_context import RuleContext
from filemover.errors import NeedsOperator, NotReady
from filemover.journal.contents import Sender
from filemover.journal.parents import Parents
from filemover.system.streams import drain, md5_of
from filemover.text import names

STEP = "duplicate"


class HeldDuplicate(NeedsOperator):
    """Only an operator can say whether the same content is to go again."""

    step = STEP


def check(attempt: Attempt) -> Ready | None:
    """Return None if the file may be delivered, and otherwise skip it or raise."""
    context, transfer, journal = attempt.context, attempt.transfer, attempt.context.journal
    if _is_repeat(context, transfer) or not (md5 := _md5(attempt)):
        return None
    # Such a file is not held, but later files must still be compared with it.
    is_decided = context.again or transfer.accepted or transfer.resend_of or attempt.is_exposed
    with attempt.batch.lazy_commit():
        if not context.knows_past_contents:
            _learn_history(context)
        md5 = _with_companions(context, transfer.id, md5)
        is_allowed, may_skip = is_decided or journal.contents.is_allowed(transfer, md5), True
        senders = [] if is_allowed else _senders(attempt, md5)
        if senders and context.variables.values:
            # Other values may have led to other destinations, so only an operator can skip it.
            alike = [each for each in senders if _has_our_variables(context, each)]
            senders, may_skip = alike or senders, bool(alike)
        if not (is_allowed or senders):
            senders, may_skip = _earlier_rules_senders(attempt, md5)
        if not senders:
            journal.contents.allow(transfer, md5)
    context.knows_past_contents = True
    return _refuse(attempt, senders, may_skip) if senders else None


def _is_repeat(context: RuleContext, transfer: Transfer) -> bool:
    """Return True for a resend, unless it is the first to take its file to all destinations."""
    first = context.journal.transfers.original(transfer) if transfer.resend_of else None
    return first is not None and bool(transfer.resend_to or first.outcome == "delivered")


def _with_companions(context: RuleContext, transfer: int, md5: str) -> str:
    """Return one digest for a file and its companions, as a pair is the same only if all are."""
    members = context.journal.members
    companions = members.of(members.ids_of(transfer).tolist()) if context.rule.companions else {}
    digests = sorted(each.md5 or "" for each in companions.values())
    return md5_of(each.encode() for each in (md5, *digests)) if digests else md5


def _learn_history(context: RuleContext) -> None:
    """Add what the rule has delivered while it did not look for duplicates."""
    journal = context.journal
    finished = journal.transfers.finished_since(context.id, journal.contents.last_time(context.id))
    for each in chain(finished, journal.transfers.delivered_but_unfinished(context.id)):
        if each.outcome == "delivered" and each.has_source and each.md5:
            journal.contents.allow(each, _with_companions(context, each.id, each.md5))
            journal.contents.note_delivered([each])


def _md5(attempt: Attempt) -> str | None:
    """Return the source's MD5, or None if it is empty, as all empty files are alike."""
    if attempt.content.md5 is None:
        attempt.fetch()
        drain(attempt.content.open())
    return attempt.content.md5 if attempt.content.size else None


def _senders(attempt: Attempt, md5: str) -> list[Sender]:
    """Return the transfers that have delivered this content, may have, or are about to."""
    journal, found = attempt.context.journal, []
    for sender in journal.contents.senders(attempt.context.id, md5):
        other = None if sender.delivered_at else journal.transfers.get(sender.transfer)
        has_begun = other and _has_begun(attempt.context, other.id)
        is_queued = other and not (has_begun or other.outcome or journal.members.of([other.id]))
        if other and is_queued and attempt.context.rule.order:
            journal.contents.withdraw(other)  # It is behind this file, which must not wait for it.
        elif sender.delivered_at or has_begun or (other and _is_live(other)):
            found.append(sender)
        elif other:
            journal.contents.withdraw(other)  # If it is ever taken up again, it is compared anew.
    return found


def _is_live(transfer: Transfer) -> bool:
    """Return True unless the transfer has ended undelivered. A vanished file may just be back."""
    is_back = transfer.outcome == "vanished" and transfer.claim is not None
    return is_back or transfer.outcome in (None, "delivered")


def _has_our_variables(context: RuleContext, sender: Sender) -> bool:
    transfer = context.journal.transfers.get(sender.transfer)
    return transfer is not None and context.variables.fit(transfer.variables)


def _has_begun(context: RuleContext, transfer: int) -> bool:
    bundles = Parents(context.journal.database).of([transfer]).values()
    ids = [transfer, *(each.id for each in bundles)]
    rows = context.journal.deliveries.of(ids)
    has_run = any(context.journal.commands.of(each, "after") for each in ids)
    return has_run or any(each.role == "output" and each.may_have_arrived for each in rows)


def _earlier_rules_senders(attempt: Attempt, md5: str) -> tuple[list[Sender], bool]:
    """Return the senders of a rule whose files ours has taken over.

    The second result is True if that rule has served all our destinations, so ours may skip.
    """
    context, transfer, journal = attempt.context, attempt.transfer, attempt.context.journal
    takers = context.selection.other_takers(transfer.source)
    present = {context.id, *(context.engine.rule_ids[each.name] for each, _ in takers)}
    for shared in (each for each in context.shared_sources() if each.record.rule not in present):
        record, key = shared.record, shared.their_key(transfer.entry)
        theirs = journal.transfers.latest(record.rule, key) if key else None
        senders = []
        for sender in journal.contents.senders(record.rule, md5):
            path = shared.our_path(names.join(record.path, sender.path))
            is_ours = theirs or (path and context.selection.could_take(path))
            has_gone = sender.delivered_at or _has_begun(context, sender.transfer)
            if is_ours and has_gone and not (theirs and theirs.id == sender.transfer):
                senders.append(sender)
        if senders:
            rules = RuleComparison(context, journal.destinations.of(record.rule), record.commands)
            if rules.equivalents or rules.covers:
                return senders, rules.alike == context.records.keys()
    return [], False


def _refuse(attempt: Attempt, senders: list[Sender], may_skip: bool) -> Ready:
    context, skips = attempt.context, may_skip and attempt.context.rule.duplicates == "skip"
    sender = max(senders, key=lambda each: each.delivered_at or 0)
    cause = f"it has the same content as {sender.path} ({sender.transfer})"
    if sender.delivered_at:
        moment = datetime.fromtimestamp(sender.delivered_at, context.zone)
        cause += f", delivered at {moment.isoformat(timespec='seconds')}"
        if skips:
            return Ready([], "duplicate", cause)
    other = context.journal.transfers.get(sender.transfer)
    is_behind = other and context.rule.order and not context.journal.members.of([other.id])
    if skips and other and other.state != "done" and not is_behind:
        # This file may be removed only once the other has gone everywhere.
        kind = NotReady if other.claim else WaitsWithoutTimer
        raise kind(f"{cause}, which has yet to be delivered")
    attempt.transfer.set_time(None)
    raise HeldDuplicate(cause, "retry it by its id only if it is meant to go again")
