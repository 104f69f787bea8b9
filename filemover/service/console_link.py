"""What the service does for a console in any process: runs on request, and connection reports."""

import threading
from collections.abc import Iterator
from contextlib import suppress

from filemover.engine.connection_pool import ConnectionPool
from filemover.engine.rule_context import RuleContext
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.engine.run import Run
from filemover.journal.connections import ConnectionRecord, Connections
from filemover.journal.database import JournalError
from filemover.journal.run_requests import RunRequests
from filemover.rules.schedule import Manual
from filemover.service.threads import RuleThreads
from filemover.system.secrets import mask
from filemover.text.names import printable

_TICK_SECONDS = 1.0
# While nothing else changes, a connection's times are written only this often.
_STALE_SECONDS = 60.0


class ConsoleLink:
    def __init__(self, threads: RuleThreads) -> None:
        self._threads = threads
        self._journal = threads.engine.journal
        self._requests = RunRequests(self._journal.database)
        self._connections = Connections(self._journal.database)
        self._reported: dict[str, ConnectionRecord] | None = None
        self._manual_runs: dict[int, tuple[RuleScheduler, threading.Event]] = {}
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(self) -> None:
        """Start the thread, which ends when the engine stops."""
        self._thread.start()

    def _work(self) -> None:
        while not self._threads.engine.stopping.wait(_TICK_SECONDS):
            with suppress(JournalError):  # The rules log it, and the next tick tries again.
                self._follow_manual_runs()
                self._start_requested_runs()
                settings = self._threads.engine.rulebook.settings
                if settings.console or settings.database:
                    self._report_connections()

    def _follow_manual_runs(self) -> None:
        """Forget the runs that have ended, and continue those that a reload has interrupted."""
        for rule, (old, ended) in list(self._manual_runs.items()):
            if not ended.is_set():
                continue
            del self._manual_runs[rule]
            is_unfinished = old.run.started or old.coordinator.scan_at is not None
            if is_unfinished and old.context.engine.is_replaced:
                for context in self._threads.engine.contexts.values():
                    if context.id == rule and context.is_here and context.rule.enabled:
                        self._continue(context, old.run)

    def _continue(self, context: RuleContext, run: Run) -> None:
        # A second scan would be a second run, for which `clear` empties the folder again.
        if not run.scanned:
            self._run(context)
        elif isinstance(context.rule.schedule, Manual):
            scheduler = RuleScheduler(context, Mode(once=True))
            scheduler.run.take_over(run)
            self._manual_runs[context.id] = scheduler, self._threads.start_one(scheduler)

    def _start_requested_runs(self) -> None:
        wanted = set(self._requests.rules())
        for context in self._threads.engine.contexts.values() if wanted else ():
            if context.id in wanted and context.is_here and context.id not in self._manual_runs:
                with self._journal.commit():
                    is_ours = self._requests.take(context.id)
                if is_ours and context.rule.enabled:
                    self._run(context)

    def _run(self, context: RuleContext) -> None:
        if isinstance(context.rule.schedule, Manual):
            scheduler = RuleScheduler(context, Mode(once=True))
            scheduler.request_scan()
            self._manual_runs[context.id] = scheduler, self._threads.start_one(scheduler)
        for scheduler in self._threads.schedulers:
            if scheduler.context.id == context.id:
                scheduler.request_scan()

    def _report_connections(self) -> None:
        if self._reported is None:
            host = self._journal.host.name
            self._reported = {it.name: it for it in self._connections.all() if it.host == host}
        if changed := list(self._changes(self._reported)):
            with self._journal.commit(durable=False):
                for record in changed:
                    self._connections.save(record)
            self._reported |= {record.name: record for record in changed}

    def _changes(self, reported: dict[str, ConnectionRecord]) -> Iterator[ConnectionRecord]:
        for name, pool in self._threads.engine.pools.items():
            old = reported.get(name) or ConnectionRecord(name, self._journal.host.name)
            if not pool.is_local and _is_worth_writing(new := _updated(old, pool), old):
                yield new


def _updated(record: ConnectionRecord, pool: ConnectionPool) -> ConnectionRecord:
    """Add what the pool has seen. The record keeps what came before a restart or a reload."""
    succeeded_at = pool.succeeded_at or record.succeeded_at
    record = record._replace(sessions=pool.sessions, succeeded_at=succeeded_at)
    if not (error := pool.last_error):
        return record
    cause, remedy = printable(mask(error.cause)), printable(mask(error.remedy))
    return record._replace(failed_at=pool.failed_at, cause=cause, remedy=remedy)


def _is_worth_writing(new: ConnectionRecord, old: ConnectionRecord) -> bool:
    facts = [(it.sessions, it.cause, it.is_failing) for it in (new, old)]
    return abs(new.used_at - old.used_at) > _STALE_SECONDS or facts[0] != facts[1]
