"""Gives out the numbers of `{seq}`."""

import time
from datetime import datetime

from filemover.core.transfer import Transfer
from filemover.engine.rule_context import RuleContext
from filemover.rules.rule import uses_seq


def work_time(context: RuleContext) -> float:
    """Return the time that `{now}` stands for in work that starts now."""
    return context.engine.fixed_now.timestamp() if context.engine.fixed_now else time.time()


def give_number(context: RuleContext, transfer: Transfer, now: float, counter: str = "") -> None:
    """Fix the transfer's `{seq}` and `{now}`, and save it. Call it in a transaction."""
    sequence, day = context.rule.sequence, datetime.fromtimestamp(now, context.zone).date()
    period = day.isoformat(), sequence.period_of(day)
    number = context.journal.sequences.take(context.id, counter, *period, sequence.start)
    transfer.number(number, now)
    context.journal.transfers.save([transfer])


def number_if_needed(context: RuleContext, generated: Transfer) -> None:
    """Number a bundle or manifest that has a use for that. Call it in a transaction."""
    is_needed, counter = context.rule.is_numbered, ""
    if generated.origin == "manifest":
        destination, counter = context.targets.get(generated.key), generated.key
        is_needed = bool(
            destination and uses_seq(destination.options.manifest, destination.options.path)
        )
    if is_needed and generated.seq is None:
        give_number(context, generated, generated.taken_at or work_time(context), counter)
