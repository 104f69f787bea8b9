"""Adds a batch's results to its rule's totals."""

from collections.abc import Sequence

from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.journal.totals import Total, Totals


def add_to_totals(context: RuleContext, transfers: Sequence[Transfer], now: float) -> None:
    """Count transfers whose endings are new. Call it in the transaction that saves them."""
    sizes = [it.size or 0 for it in transfers if it.outcome == "delivered" and it.state == "done"]
    others = transfers if len(sizes) < len(transfers) else ()
    failures = sum(_is_failure(each, context.rule.retries) for each in others)
    if sizes or failures:
        total = Total(len(sizes), sum(sizes), failures)
        Totals(context.journal.database).add(context.id, total, now, context.zone)


def _is_failure(transfer: Transfer, retries: int) -> bool:
    if transfer.state == "done":
        return transfer.outcome in ("quarantined", "vanished")
    return transfer.state == "in_doubt" or transfer.failures > retries
