"""Tells a cron slot that a rule has missed from one that an edit has only put into the past."""

import time

from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext
from filemover.rules.cron import Cron


def up_to_date_at(context: RuleContext, now: float) -> float:
    """Return the time after which the rule's slots have yet to be run."""
    record = context.journal.rules.get(context.id)
    noted = record.up_to_date_at or 0
    # A time in the future was noted under a wrong clock.
    return max(record.last_scan or record.created_at, noted if noted <= now else 0)


def has_missed(context: RuleContext, now: float) -> bool:
    schedule = context.rule.schedule
    if not isinstance(schedule, Cron):
        return False
    return schedule.timestamp_after(up_to_date_at(context, now), context.zone) <= now


def note_up_to_date(engine: Engine) -> None:
    """Record which rules have missed nothing so far. Call it before a reload or a stop."""
    now = time.time()
    rules = [it.id for it in engine.contexts.values() if it.is_here and not has_missed(it, now)]
    with engine.journal.commit(durable=False):
        engine.journal.rules.note_up_to_date(rules, now)
