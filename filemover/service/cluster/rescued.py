"""Rescued copies on one host whose rule has since been given to another host."""

import time
from collections.abc import Collection

from filemover.core.records import Trouble
from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext
from filemover.engine.worker_pool import WorkerPool
from filemover.journal.hosts import Hosts, StrandedCopy

_STEP = "rescued"
_MOST_AT_ONCE = 100


class RescuedCopies:
    def __init__(self) -> None:
        self._worker_pools: dict[int, WorkerPool] = {}

    def poll(self, engine: Engine, running_hosts: Collection[str]) -> None:
        """Deliver the copies that this host can, and report the copies that no host can deliver."""
        journal = engine.journal
        stranded = Hosts(journal.database).stranded_copies()
        troubled = journal.rules.with_trouble(_STEP)
        for context in engine.contexts.values():
            copies = [each for each in stranded if each.rule == context.id and context.rule.enabled]
            able = running_hosts if copies and _works_anywhere(context) else ()
            mine = [each.id for each in copies if each.host == journal.host.name]
            if able and mine:
                self._deliver(context, mine[:_MOST_AT_ONCE])
            stuck = [each for each in copies if each.host not in able]
            if stuck and context.id not in troubled:
                _report(context, stuck)
            elif context.id in troubled and not stuck:
                with journal.commit():
                    journal.rules.clear_trouble(context.id, _STEP)

    def _deliver(self, context: RuleContext, ids: list[int]) -> None:
        earlier = self._worker_pools.get(context.id)
        if earlier and earlier.is_busy:
            return
        context.journal.claims.recover(context.id)
        queue = context.queue._replace(only=ids)
        self._worker_pools[context.id] = WorkerPool(context, queue)
        self._worker_pools[context.id].dispatch()
        if earlier and earlier.error:
            raise earlier.error


def _works_anywhere(context: RuleContext) -> bool:
    """Return True if delivering needs none of the rule's own host's folders or commands."""
    places = (target.options.path for target in context.targets.values())
    owns = context.journal.host.owns
    return not (context.rule.commands or any(owns(each.connection, each.root) for each in places))


def _report(context: RuleContext, copies: list[StrandedCopy]) -> None:
    first, more = copies[0], len(copies) - 1
    others = f"; the same holds for {more} more" if more else ""
    cause = (
        f"the only copy of {first.path} (id {first.id}) is {first.source} on {first.host}, "
        f"but the rule now runs on {context.home}{others}"
    )
    remedy = (
        f"set host: {first.host} and run the service there until it is delivered, "
        f"or deliver the copy by hand and run filemover skip {first.id}"
    )
    trouble = Trouble(context.id, _STEP, cause, remedy, 1, time.time())
    with context.journal.commit():
        context.journal.rules.note_trouble(trouble)
    context.log.error("failed", step=_STEP, cause=cause, remedy=remedy)
