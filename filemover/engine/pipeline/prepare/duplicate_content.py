"""`duplicates`: holds or skips a file whose content the rule has delivered before."""

from datetime import datetime

from filemover.engine.pipeline.attempt import Attempt
from filemover.engine.pipeline.prepare.source_sidecars import WaitsWithoutTimer
from filemover.engine.pipeline.results import Ready
from filemover.errors import NeedsOperator, NotReady
from filemover.journal.contents import Sender
from filemover.model import Item
from filemover.system.streams import drain, md5_of

STEP = "duplicate"


class HeldDuplicate(NeedsOperator):
    """Only an operator can say whether the same content is to go again."""

    step = STEP


def check(attempt: Attempt, companions: list[Item]) -> Ready | None:
    """Return None if the file may be delivered, and otherwise skip it or raise."""
    context, transfer, journal = attempt.context, attempt.transfer, attempt.context.journal
    if transfer.resend_of or context.again or attempt.is_exposed or not (md5 := _md5(attempt)):
        return None
    if companions:  # A group is the same only if all its files are.
        md5 = md5_of(each.encode() for each in (md5, *(md5_of(it.open()) for it in companions)))
    with attempt.batch.lazy_commit():
        if not context.knows_past_contents:
            journal.contents.add_from_history(context.id)
        senders = [] if journal.contents.is_allowed(transfer, md5) else _senders(attempt, md5)
        if not senders:
            journal.contents.allow(transfer, md5)
    context.knows_past_contents = True
    return _refuse(attempt, senders) if senders else None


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
        has_begun = other and any(
            each.role == "output" and each.state not in ("staging", "left")
            for each in journal.deliveries.of([other.id])
        )
        if sender.delivered_at or has_begun or (other and other.outcome in (None, "delivered")):
            found.append(sender)
    return found


def _refuse(attempt: Attempt, senders: list[Sender]) -> Ready:
    context, skips = attempt.context, attempt.context.rule.duplicates == "skip"
    sender = max(senders, key=lambda each: each.delivered_at or 0)
    cause = f"it has the same content as {sender.path} ({sender.transfer})"
    if sender.delivered_at:
        moment = datetime.fromtimestamp(sender.delivered_at, context.zone)
        cause += f", delivered at {moment.isoformat(timespec='seconds')}"
        if skips:
            return Ready([], "duplicate", cause)
    other = context.journal.transfers.get(sender.transfer)
    if skips and other and other.state != "done":
        # This file may be removed only once the other has gone everywhere.
        kind = NotReady if other.claim else WaitsWithoutTimer
        raise kind(f"{cause}, which has yet to be delivered")
    attempt.transfer.set_time(None)
    raise HeldDuplicate(cause, "retry it by its id only if it is meant to go again")
