"""Keeps a bundle from replacing an earlier one that is the only copy of its members."""

from filemover.engine.pipeline.deliver.copies import Copy
from filemover.errors import NameTaken


def refuse_to_replace_only_copy(copy: Copy) -> None:
    context, delivery = copy.attempt.context, copy.delivery
    journal, rule = context.journal, context.rule
    if delivery.role != "output":
        return
    last = journal.deliveries.last_at(delivery.connection, delivery.path)
    earlier = journal.transfers.get(last.transfer) if last and last.role == "output" else None
    earlier = journal.transfers.original(earlier)
    if not earlier or earlier == journal.transfers.original(copy.attempt.transfer):
        return
    sources_stay = bool(rule.archive) or not rule.removes_source
    lost = journal.members.first_without_copy(earlier.id, counts_sources=sources_stay)
    if lost and (copy.upload.blind or copy.pool.stat(delivery.path)):
        raise NameTaken(
            f"{copy} is an earlier bundle, and the only copy of {lost}",
            "have it taken away, put {now} or {seq} in the bundle's name, or add archive: true",
        )
