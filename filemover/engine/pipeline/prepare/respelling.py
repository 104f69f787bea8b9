"""Updates the paths of transfers after an edit of `from` that still covers their files.

The edit may spell the same folder another way, or name a folder above or below it. A scan follows
a new spelling too, but a retry can come first.
"""

import time

from filemover.core.records import Claim
from filemover.core.transfer import Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.registration import describe_source
from filemover.engine.rule_context import RuleContext
from filemover.text import names


def follow_respelling(context: RuleContext, claim: Claim) -> None:
    present = context.source.name, context.rule.source.root
    for earlier in context.shared_sources():
        record = earlier.record
        if record.rule != context.id or (record.connection, record.path) == present:
            continue
        for transfer in (it for it in claim.transfers if it.found_at != context.last_found_at):
            _follow_new_spelling(context, claim, transfer, earlier)
            _follow_new_depth(context, claim, transfer)


def _follow_new_spelling(
    context: RuleContext, claim: Claim, transfer: Transfer, earlier: SharedSource
) -> None:
    is_theirs = transfer.is_latest and transfer.connection == earlier.record.connection
    path = earlier.our_path(transfer.source) if is_theirs else None
    if not path or (transfer.connection, transfer.source) == (context.source.name, path):
        return
    # The new spelling is recorded, so the file is still known if the edit is undone.
    context.note_folder(describe_source(context.id, context.selection))
    transfers = context.journal.transfers
    key = path if transfer.key == transfer.source else transfer.key
    with context.journal.commit(claim.token, durable=False):
        if key == transfer.key or transfers.latest(context.id, key) is None:
            transfer.move(context.source.name, key, path, transfer.path)
            transfers.save([transfer])


def _follow_new_depth(context: RuleContext, claim: Claim, transfer: Transfer) -> None:
    """Give the file its path below the present `from`, since that decides where it goes."""
    source = present_source(context, transfer) if transfer.outcome in (None, "vanished") else None
    path = context.selection.relative(source) if source else None
    if path and path.count("/") != transfer.path.count("/") and not _is_tied(context, transfer):
        context.note_folder(describe_source(context.id, context.selection))
        journal = context.journal
        with journal.commit(claim.token, durable=False):
            transfer.move(transfer.connection, transfer.key, transfer.source, path)
            journal.transfers.save([transfer])
            # Its companions join again, under their own new paths.
            journal.members.remove(companions := journal.members.ids_of(transfer.id))
            journal.transfers.wake(companions, time.time())


def _is_tied(context: RuleContext, transfer: Transfer) -> bool:
    """Return True if the file has a parent, or leads a pair that may have begun to go out."""
    journal, ids = context.journal, [transfer.id]
    has_parent = any(each.parent for each in journal.members.of(ids).values())
    return has_parent or bool(journal.members.ids_of(transfer.id) and journal.deliveries.of(ids))


def present_source(context: RuleContext, transfer: Transfer) -> str | None:
    """Return the whole path under which the rule takes the file, or a rescued file's original."""
    if transfer.origin != "rescued":
        return transfer.source if transfer.is_latest and context.takes(transfer) else None
    connection, _, original = transfer.rescued_from.partition(":")
    # The journal has that path as printable text, and only `path` has the exact name.
    original = names.join(names.split(original)[0], names.split(transfer.path)[1])
    for shared in context.shared_sources():
        path = shared.our_path(original) if shared.record.connection == connection else None
        if path and context.selection.could_take(path):
            return path
    return None
