"""`skip` for a file that a scan has seen change, and that no worker has looked at since.

Until then the new version has no transfer, so `status` shows it under the earlier version's id.
"""

import time
from collections.abc import Iterable
from contextlib import suppress

from filemover.core.records import Sighting
from filemover.core.transfer import Transfer
from filemover.engine.listing import quiet_at
from filemover.engine.rule_context import RuleContext
from filemover.errors import MoverError, NeedsOperator
from filemover.model import Entry


def is_pending(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if the id can only mean a new version: its own has ended, or was never whole."""
    has_changed = transfer.state == "waiting" and transfer.seen not in ("", transfer.stamp)
    is_past = bool(transfer.finished_at) or (transfer.is_unread and not transfer.readiness)
    is_taken = context.name in context.siblings and transfer.is_latest and context.takes(transfer)
    return has_changed and is_past and is_taken


def entries_of(context: RuleContext, transfers: Iterable[Transfer]) -> dict[int, Entry]:
    """Return by id the pending versions that follow finished ones, if the source may be asked."""
    entries = {}
    may_ask = context.is_here and not context.restrictions.on_source(time.time())
    for each in transfers:
        if may_ask and each.finished_at and is_pending(context, each):
            with suppress(MoverError):
                if entry := context.source.stat(each.source, each.key):
                    entries[each.id] = entry
    return entries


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


def require_none(context: RuleContext, transfer: Transfer) -> None:
    """Refuse `skip --delivered`, since nothing shows which version was delivered by hand."""
    if is_pending(context, transfer):
        raise NeedsOperator(
            f"{transfer.path} has changed since it got this id, so its new version would still go",
            f"to keep it from going: filemover skip {transfer.id}",
        )
