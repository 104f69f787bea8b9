"""Updates the paths of transfers whose rule now spells the same `from` another way.

A scan does that too, but a retry can come first.
"""

from filemover.core.records import Claim
from filemover.engine.registration import describe_source
from filemover.engine.rule_context import RuleContext


def follow_respelling(context: RuleContext, claim: Claim) -> None:
    transfers, present = context.journal.transfers, (context.source.name, context.rule.source.root)
    for earlier in context.shared_sources():
        record = earlier.record
        if record.rule != context.id or (record.connection, record.path) == present:
            continue
        for transfer in claim.transfers:
            is_theirs = transfer.is_latest and transfer.connection == record.connection
            path = earlier.our_path(transfer.source) if is_theirs else None
            if not path or (transfer.connection, transfer.source) == (context.source.name, path):
                continue
            # The new spelling is recorded, so the file is still known if the edit is undone.
            context.note_folder(describe_source(context.id, context.selection))
            key = path if transfer.key == transfer.source else transfer.key
            with context.journal.commit(claim.token, durable=False):
                if key == transfer.key or transfers.latest(context.id, key) is None:
                    transfer.move(context.source.name, key, path, transfer.path)
                    transfers.save([transfer])
