"""Updates the paths of transfers after an edit of `from` that still covers their files.

The edit may spell the same folder another way, or name a folder above or below it. A scan follows
a new spelling too, but a retry can come first.
"""

from collections.abc import Iterator

from filemover.core.records import Claim
from filemover.core.transfer import Transfer
from filemover.engine.folder_history import SharedSource
from filemover.engine.originals import present_source
from filemover.engine.pipeline.parts import is_companions
from filemover.engine.registration import describe_source
from filemover.engine.rule_context import RuleContext
from filemover.journal.parents import Parents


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
    """Give a file and its members their paths below the present `from`, as those route them."""
    journal = context.journal
    for each in () if _is_tied(context, transfer) else _with_members(context, transfer):
        has_file = each.is_latest or each.origin == "rescued"
        is_open = has_file and each.outcome in (None, "vanished")
        source = present_source(context, each) if is_open else None
        path = context.selection.relative(source) if source else None
        if path and path.count("/") != each.path.count("/"):
            context.note_folder(describe_source(context.id, context.selection))
            with journal.commit(claim.token, durable=False):
                each.move(each.connection, each.key, each.source, path)
                journal.transfers.save([each])


def _is_tied(context: RuleContext, transfer: Transfer) -> bool:
    """Return True for a member, a bundle that has gone out, or a pair that a target has half of."""
    journal, ids = context.journal, [transfer.id]
    if any(each.parent for each in journal.members.of(ids).values()):
        return True
    if transfer.origin == "bundle":
        return Parents(journal.database).is_exposed(transfer.id)
    begun = [it for it in journal.deliveries.of(ids) if it.has_begun and it.role == "output"]
    served = {it.target for it in begun if not is_companions(it)}
    return any(it.target in context.targets and it.target not in served for it in begun)


def _with_members(context: RuleContext, transfer: Transfer) -> Iterator[Transfer]:
    yield transfer
    for member in context.journal.transfers.in_order(context.journal.members.ids_of(transfer.id)):
        yield from _with_members(context, member)
