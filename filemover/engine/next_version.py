"""`skip` for a file that a scan has seen change, and that no worker has looked at since.

Until then the new version has no transfer, so `status` shows it under the earlier version's id.
"""

import time
from collections.abc import Container, Iterable
from contextlib import suppress

from filemover.core.records import Sighting
from filemover.core.transfer import Transfer
from filemover.engine.content import SourceContent
from filemover.engine.listing import quiet_at
from filemover.engine.pipeline.prepare.versions import is_same_version
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NeedsOperator
from filemover.model import Entry


def is_pending(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if the id can only mean a new version: its own has ended, or was never whole."""
    has_changed = transfer.state == "waiting" and transfer.seen not in ("", transfer.stamp)
    is_past = bool(transfer.finished_at) or (transfer.is_unread and not transfer.readiness)
    return has_changed and is_past and _is_taken(context, transfer)


def _is_taken(context: RuleContext, transfer: Transfer) -> bool:
    return context.name in context.siblings and transfer.is_latest and context.takes(transfer)


def _look(context: RuleContext, transfer: Transfer) -> tuple[Entry | None, bool]:
    """Return the file at the transfer's name, if it can be seen, and if it is another version."""
    entry = None
    if context.is_here and not context.restrictions.on_source(time.time()):
        with suppress(MoverError):
            entry = context.source.stat(transfer.source, transfer.key)
            if entry is None or entry.stamp == transfer.stamp:
                return entry, False
            content = SourceContent(context, context.source, entry, None)
            return entry, not is_same_version(content, transfer)
    return entry, entry is not None


def examine(context: RuleContext, transfers: Iterable[Transfer]) -> dict[int, Entry]:
    """Return by id the new versions that scans have seen, if the source may be asked.

    A file that was only touched gives its transfer the new stamp, and so keeps its deliveries.
    """
    entries, journal = {}, context.journal
    changed = (it for it in transfers if it.seen not in ("", it.stamp))
    for each in (it for it in changed if _is_taken(context, it)):
        entry, is_new = _look(context, each)
        if entry and (is_new or _may_be_set_aside(each)):
            entries[each.id] = entry
        elif entry:
            with journal.commit(durable=False):
                if not each.claim and journal.transfers.get(each.id) == each:
                    each.set_stamp(entry.stamp)
                    journal.transfers.save([each])
    return entries


def _may_be_set_aside(transfer: Transfer) -> bool:
    return transfer.removal_wait == "begun" or bool(transfer.outcome and not transfer.finished_at)


def overwritten(context: RuleContext, transfers: Iterable[Transfer]) -> set[int]:
    """Return the ids of the failed files whose sources have a new version by now."""
    failed = (it for it in transfers if it.state == "failed" and not (it.outcome or it.served_once))
    return {it.id for it in failed if _is_taken(context, it) and _look(context, it)[1]}


def add_as_skipped(context: RuleContext, earlier: Transfer, entry: Entry | None) -> None:
    """End the earlier version, and record the new one as skipped. Call it in a transaction."""
    if entry is None:
        raise NeedsOperator(
            f"{earlier.path} has a new version, which cannot be looked at now and would still go",
            "move it out of the source, or skip it when this host may read the source",
        )
    transfers, now, variables = context.journal.transfers, time.time(), earlier.next_variables
    earlier.end_replaced(now)
    transfers.save([earlier])
    path = context.selection.relative(earlier.source) or earlier.path
    quiet = quiet_at(context.source.traits, entry, now, earlier.found_at)
    sighting = Sighting(entry, path, now, "", quiet, earlier.marker or earlier.previous_marker)
    transfers.add(context.id, earlier.connection, [sighting], now, variables)
    new = transfers.latest(context.id, entry.key)
    assert new
    new.give_up(now, as_seen=False)
    transfers.save([new])


def require_none(context: RuleContext, transfer: Transfer, overwritten: Container[int]) -> None:
    """Refuse `skip --delivered`, since nothing shows which version was delivered by hand."""
    cause = f"{transfer.path} has changed since it got this id, so its new version would still go"
    if is_pending(context, transfer):
        raise NeedsOperator(cause, f"to keep it from going: filemover skip {transfer.id}")
    if transfer.id in overwritten:
        raise NeedsOperator(cause, "if you have delivered that one, move it out of the source")
