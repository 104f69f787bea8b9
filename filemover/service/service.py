"""`filemover run`: runs the rules until a signal stops it, and reloads the rules file."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue

from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.engine import Engine
from filemover.engine.rule_context import RuleContext
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.engine.worker import sweep_spool
from filemover.errors import NeedsOperator, explained, with_remedy
from filemover.journal.database import JournalError
from filemover.rules.cron import Cron
from filemover.rules.rulebook import Rulebook
from filemover.rules.schedule import Interval, Manual
from filemover.rules.settings import Settings
from filemover.service import missed_slots, systemd
from filemover.service.console import OptionalConsole
from filemover.service.console_link import ConsoleLink
from filemover.service.metrics_server import MetricsServer
from filemover.service.notices.notifier import Notifier
from filemover.service.pruning import prune_history
from filemover.service.rules_file import RulesFile
from filemover.service.scheduling import BackgroundTask, Scheduler
from filemover.service.threads import RuleThreads
from filemover.service.watching import Watcher
from filemover.system import joblog

_TICK_SECONDS = 1.0
_HOUSEKEEPING_SECONDS = 30.0
_PRUNING_SECONDS = 3600.0


class Service:
    def __init__(self, engine: Engine, rules_file: RulesFile) -> None:
        self._log = joblog.Log()
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._timers = Scheduler()
        self._watcher = Watcher()
        self._notifier = Notifier(engine)
        self._threads = RuleThreads(engine, self._notifier.after_run)
        self._metrics = MetricsServer(lambda: self.engine)
        self._console = OptionalConsole(lambda: self.engine)
        self._housekeeping = BackgroundTask(self._do_housekeeping)
        self._pruning = BackgroundTask(self._prune)
        self._rules_file = rules_file
        self._cluster = None
        if engine.rulebook.settings.database:
            from filemover.service.cluster.cluster import Cluster  # It needs the cluster extra.

            self._cluster = Cluster(engine)

    @property
    def engine(self) -> Engine:
        return self._threads.engine

    def run(self, on_started: Callable[[], None]) -> int:
        """Run the service, and return its exit status."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        self._metrics.listen(self.engine.rulebook.settings.listen)
        self._console.serve(self.engine.rulebook.settings.console)
        sweep_spool(self.engine.journal)
        self._start_rules(self._new_schedulers(self.engine))
        self._notifier.start()
        ConsoleLink(self._threads).start()
        if self._cluster:
            self._cluster.start()
        self._log.info("started", rules=len(self._threads.schedulers), pid=os.getpid())
        systemd.notify("READY=1", self._status())
        on_started()
        status = self._serve()
        self._stop()
        return status

    def _serve(self) -> int:
        while (received := self._next_signal()) in (None, signal.SIGHUP):
            if self._rules_file.has_changed() or received:
                self._rules_file.note_loading()
                self._reload()
            if self._threads.one_has_died or (self._cluster and not self._cluster.is_alive):
                self._log.error("failed", cause="a rule's thread has died")
                return 1
        return 0

    def _next_signal(self) -> int | None:
        if interval := systemd.watchdog_interval():
            systemd.notify("WATCHDOG=1")
        try:
            return self._signals.get(timeout=min(interval or _TICK_SECONDS, _TICK_SECONDS))
        except Empty:
            return None

    def _new_schedulers(self, engine: Engine) -> list[RuleScheduler]:
        contexts = scheduled_contexts(engine)
        if self._cluster:
            return self._cluster.schedulers(contexts)
        return [RuleScheduler(context, Mode()) for context in contexts]

    def _start_rules(self, schedulers: list[RuleScheduler]) -> None:
        """Start these schedulers in place of any that are running."""
        self._watcher.use_rules(schedulers)
        self._timers.clear()
        self._threads.start(schedulers, self._schedule)
        if self._cluster:
            self._cluster.use_rules(self.engine, schedulers)
        self._timers.every(_HOUSEKEEPING_SECONDS, self._housekeeping.start)
        self._timers.every(_PRUNING_SECONDS, self._pruning.start)
        self._pruning.start()

    def _schedule(self, scheduler: RuleScheduler) -> None:
        context = scheduler.context
        schedule = context.rule.schedule
        if self._cluster and not context.home:
            return  # The rule's slots are in the journal, so each comes once for all hosts.
        if isinstance(schedule, Interval):
            self._timers.every(schedule.seconds, scheduler.request_scan)
            scheduler.request_scan()
        elif isinstance(schedule, Cron):
            last_scan = context.journal.rules.get(context.id).last_scan
            self._timers.at(schedule, context.zone, scheduler.request_scan, last_scan)
            if missed_slots.has_missed(context, time.time()):
                scheduler.coordinator.scan_at = schedule.make_up_at(time.time(), context.zone)
                return
        scheduler.run.resume()

    def _prune(self) -> None:
        prune_history(context for context in self.engine.contexts.values() if context.is_here)

    def _do_housekeeping(self) -> None:
        systemd.notify(self._status())
        for pool in self.engine.pools.values():
            pool.close_idle()
        # Another process may have left work for a rule whose next scan is hours away.
        for scheduler in self._threads.schedulers:
            schedule = scheduler.context.rule.schedule
            if not isinstance(schedule, Interval) or schedule.seconds > _HOUSEKEEPING_SECONDS:
                scheduler.wake()

    def _reload(self) -> None:
        systemd.notify("RELOADING=1")
        try:
            engine, schedulers = self._prepare(load(self.engine.rulebook.path))
        except RulesError as error:
            self._refuse([str(problem) for problem in error.problems])
        except Exception as raised:
            failure = explained(raised)
            self._refuse([with_remedy(failure.cause, failure.remedy)])
        else:
            self._threads.replace_engine(engine)
            self._start_rules(schedulers)
            self._log.info("reloaded", rules=len(self._threads.schedulers))
        systemd.notify("READY=1", self._status())

    def _prepare(self, rulebook: Rulebook) -> tuple[Engine, list[RuleScheduler]]:
        """Do every part of a reload that can fail, and undo it if one does."""
        old = self.engine
        if rulebook.state_dir != old.rulebook.state_dir:
            raise NeedsOperator("state_dir has changed", "restart the service")
        settings, earlier = rulebook.settings, old.rulebook.settings
        for key in ("database", "shared_folders"):
            if getattr(settings, key) != getattr(earlier, key):
                raise NeedsOperator(f"{key} has changed", "restart the service")
        missed_slots.note_up_to_date(old)
        with ExitStack() as undo:
            self._metrics.listen(settings.listen)
            undo.callback(self._metrics.listen, earlier.listen)
            self._console.serve(settings.console)
            undo.callback(self._console.serve, earlier.console)
            _log_as(settings)
            undo.callback(_log_as, earlier)
            engine = Engine(rulebook, old.journal, previous=old)
            schedulers = self._new_schedulers(engine)
            self._notifier.use_rules(engine)
            undo.pop_all()
        return engine, schedulers

    def _refuse(self, problems: list[str]) -> None:
        for problem in problems:
            self._log.error("reload_refused", cause=problem, remedy="the old rules go on")
        self._notifier.reload_refused(problems)

    def _status(self) -> str:
        delivered = sum(each.stats.outcomes["delivered"] for each in self.engine.contexts.values())
        try:
            health = f"{self.engine.journal.transfers.count_stuck()} failed or in doubt"
        except JournalError:
            health = "the journal cannot be read"
        rules = len(self._threads.schedulers)
        return f"STATUS={rules} rules; {delivered} files delivered; {health}"

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        self._console.close()
        self._timers.stop()
        self._threads.request_stop()
        self._threads.wait_briefly(self._has_second_stop_signal)
        if self._cluster:
            self._cluster.stop()
        self._notifier.stop()
        with suppress(JournalError):
            missed_slots.note_up_to_date(self.engine)
        self._metrics.listen(None)
        self.engine.close()
        self._log.info("stopped")

    def _has_second_stop_signal(self) -> bool:
        return not self._signals.empty() and self._signals.get() != signal.SIGHUP


def scheduled_contexts(engine: Engine) -> list[RuleContext]:
    enabled = (context for context in engine.contexts.values() if context.rule.enabled)
    return [context for context in enabled if not isinstance(context.rule.schedule, Manual)]


def _log_as(settings: Settings) -> None:
    joblog.configure(settings.log_file, settings.log_format, settings.timezone)
