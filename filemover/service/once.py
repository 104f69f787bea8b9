"""Makes one run of some rules, and sums up how each went."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from filemover.config.folders import Layout
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.engine.worker import sweep_spool
from filemover.service import deadlines
from filemover.service.notices.notifier import Notifier
from filemover.service.pruning import prune_history
from filemover.service.threads import RuleThreads


class Summary(NamedTuple):
    ok: bool
    counts: dict[str, int]
    """The rule's finished files by outcome, and its unfinished files by state."""


def run_once(
    engine: Engine, names: Sequence[str], *, again: bool, wait: Callable[[RuleThreads], None]
) -> dict[str, Summary]:
    """Run the named rules until they end or a signal stops them. `wait` blocks until then."""
    mode, layout = Mode(once=True, again=again), Layout(engine.rulebook)
    schedulers = {name: RuleScheduler(engine.contexts[name], mode) for name in names}
    notifier = Notifier(engine, once=True)
    threads = RuleThreads(engine, notifier.after_run)

    def upstream(scheduler: RuleScheduler) -> Iterator[RuleScheduler]:
        """Yield the rules that write to this rule's source, so that a file passes a whole chain."""
        name = scheduler.context.name
        for other in schedulers:
            if other != name and any(layout.scans(name, it.folder) for it in layout.targets[other]):
                yield schedulers[other]

    def stop(_number: int, _frame: object) -> None:
        if engine.stopping.is_set():
            os._exit(1)
        threads.request_stop()

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    sweep_spool(engine.journal)
    threads.start(list(schedulers.values()), RuleScheduler.request_scan, upstream)
    wait(threads)
    missed = notifier.finish(names)
    prune_history(engine.contexts[name] for name in schedulers)
    failed = set(schedulers) if threads.one_has_died else missed
    return {name: _summarise(each, name in failed) for name, each in schedulers.items()}


def _summarise(scheduler: RuleScheduler, has_failed: bool) -> Summary:
    context = scheduler.context
    totals = context.journal.transfers.unfinished_totals(context.id, context.variables)
    backlog = {state: files for state, (files, _) in totals.items()}
    counts = {"delivered": 0, **context.stats.outcomes, **backlog}
    # A file that is `left` or still `waiting` is where the rules want it.
    ok = not (
        counts.keys() & {"failed", "in_doubt", "quarantined", "vanished"}
        or scheduler.troubles.present.keys() - {deadlines.STEP}
        or has_failed
        or scheduler.journal_failures
        or context.engine.stopping.is_set()
    )
    (context.log.info if ok else context.log.warning)("finished", **counts)
    return Summary(ok, counts)
