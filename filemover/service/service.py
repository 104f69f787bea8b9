"""`filemover run`: keeps every rule going until it is told to stop, and follows the rules file."""

import os
import signal
import threading
import time
from datetime import datetime
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from filemover import joblog
from filemover.backends.local import linux
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.engine import Engine
from filemover.engine.route import Route
from filemover.engine.runner import Runner
from filemover.errors import MoverError, NeedsOperator, with_remedy
from filemover.journal.database import JournalError
from filemover.rules.cron import Cron
from filemover.rules.rulebook import Rulebook
from filemover.rules.schedule import Interval, Manual
from filemover.service import systemd
from filemover.service.metrics import Monitor
from filemover.service.notices.notifier import Notifier
from filemover.service.pruning import Pruner
from filemover.service.scheduling import Timetable
from filemover.service.watching import Watcher

if TYPE_CHECKING:
    from filemover.service.cluster.cluster import Cluster

_TICK_SECONDS = 1.0
_HOUSEKEEPING_SECONDS = 30.0
_STOP_GRACE_SECONDS = 10.0


def _stamp(path: Path) -> tuple[int, ...] | None:
    """None while the file is missing or open for writing."""
    try:
        with path.open("rb") as file:
            if linux.has_writer(file.fileno()):
                return None
            status = os.fstat(file.fileno())
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Service:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._log = joblog.Log()
        self._signals: SimpleQueue[int] = SimpleQueue()
        self._threads: dict[Runner, threading.Thread] = {}
        self._runners: list[Runner] = []
        self._timetable = Timetable()
        self._watcher = Watcher()
        self._notifier = Notifier(engine)
        self._monitor = Monitor(lambda: self.engine)
        self._pruner = Pruner()
        self._cluster = _join_cluster(engine)
        self._loaded = self._last_seen = _stamp(engine.rulebook.path)

    def run(self) -> int:
        """Gives the exit status."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._signals.put(number))
        self._monitor.listen(self.engine.rulebook.settings.listen)
        self.engine.sweep_spool()
        self._start_rules(self._new_runners(self.engine))
        self._notifier.start()
        if self._cluster:
            self._cluster.start()
        self._log.info("started", rules=len(self._runners), pid=os.getpid())
        systemd.notify("READY=1", self._status())
        while self._tick():
            is_whole = all(self._threads[runner].is_alive() for runner in self._runners)
            if not is_whole or (self._cluster and not self._cluster.is_alive):
                self._log.error("failed", cause="a rule's thread has died")
                self._stop()
                return 1
        self._stop()
        return 0

    def _tick(self) -> bool:
        """False when it is time to stop."""
        received = self._next_signal()
        if received not in (None, signal.SIGHUP):
            return False
        # A file that is still being saved may be valid, and lack its last steps.
        before, self._last_seen = self._last_seen, _stamp(self.engine.rulebook.path)
        if received or (before and before == self._last_seen != self._loaded):
            self._loaded = self._last_seen
            self._reload()
        return True

    def _next_signal(self) -> int | None:
        if interval := systemd.watchdog_interval():
            systemd.notify("WATCHDOG=1")
        try:
            return self._signals.get(timeout=min(interval or _TICK_SECONDS, _TICK_SECONDS))
        except Empty:
            return None

    def _new_runners(self, engine: Engine) -> list[Runner]:
        routes = [
            route
            for route in engine.routes.values()
            if route.rule.enabled and not isinstance(route.rule.schedule, Manual)
        ]
        return self._cluster.runners(routes) if self._cluster else list(map(Runner, routes))

    def _start_rules(self, runners: list[Runner]) -> None:
        self._runners = runners
        for runner in self._runners:
            runner.after_run = self._notifier.after_run
            self._schedule(runner)
            thread = self._threads[runner] = threading.Thread(target=runner.work, daemon=True)
            thread.start()
        if self._cluster:
            self._cluster.follow(self.engine, runners)
        self._timetable.every(_HOUSEKEEPING_SECONDS, self._keep_house)
        self._pruner.start(self.engine)

    def _schedule(self, runner: Runner) -> None:
        route = runner.route
        schedule = route.rule.schedule
        if isinstance(schedule, Interval) and route.source.is_local:
            runner.before_scan = self._watcher.watch
        if self._cluster and not route.home:
            return  # Its slots are in the journal, so that each comes once among all hosts.
        if isinstance(schedule, Interval):
            self._timetable.every(schedule.seconds, runner.request_scan)
            runner.request_scan()
        elif isinstance(schedule, Cron):
            self._timetable.at(schedule, route.zone, runner.request_scan)
            if _has_missed_a_slot(route, schedule):
                runner.request_scan()

    def _keep_house(self) -> None:
        systemd.notify(self._status())
        self._pruner.start(self.engine)
        for pool in self.engine.pools.values():
            pool.close_idle()
        # Another process may have left work for a rule whose next scan is hours away.
        for runner in self._runners:
            schedule = runner.route.rule.schedule
            if not isinstance(schedule, Interval) or schedule.seconds > _HOUSEKEEPING_SECONDS:
                runner.wake()

    def _reload(self) -> None:
        systemd.notify("RELOADING=1")
        try:
            self._adopt(load(self.engine.rulebook.path))
        except RulesError as error:
            self._refuse([str(problem) for problem in error.problems])
        except (MoverError, JournalError) as error:
            self._refuse([with_remedy(error.cause, error.remedy)])
        else:
            self._log.info("reloaded", rules=len(self._runners))
        systemd.notify("READY=1", self._status())

    def _adopt(self, rulebook: Rulebook) -> None:
        old = self.engine
        if rulebook.state_dir != old.rulebook.state_dir:
            raise NeedsOperator("state_dir has changed", "restart the service")
        settings, earlier = rulebook.settings, old.rulebook.settings
        for key in ("database", "shared_folders"):
            if getattr(settings, key) != getattr(earlier, key):
                raise NeedsOperator(f"{key} has changed", "restart the service")
        self._monitor.listen(settings.listen)
        joblog.configure(settings.log_file, settings.log_format, settings.timezone)
        engine = Engine(rulebook, old.journal, previous=old)
        runners = self._new_runners(engine)
        self._notifier.follow(engine)
        self.engine = engine
        self._timetable.clear()
        for runner in self._runners:
            runner.retire()
        self._watcher.forget_all()
        self._threads = {
            each: thread for each, thread in self._threads.items() if thread.is_alive()
        }
        old.close()
        for pool in self.engine.pools.values():
            pool.resume()
        self._start_rules(runners)

    def _refuse(self, problems: list[str]) -> None:
        for problem in problems:
            self._log.error("reload_refused", cause=problem, remedy="the old rules go on")
        self._notifier.reload_refused(problems)

    def _status(self) -> str:
        delivered = sum(route.tally.outcomes["delivered"] for route in self.engine.routes.values())
        try:
            health = f"{self.engine.journal.transfers.count_stuck()} failed or in doubt"
        except JournalError:
            health = "the journal cannot be read"
        return f"STATUS={len(self._runners)} rules; {delivered} files delivered; {health}"

    def _stop(self) -> None:
        systemd.notify("STOPPING=1")
        self._timetable.stop()
        self.engine.stopping.set()
        for runner in self._threads:
            runner.wake()
        # Recovery mends whatever is cut off here, except a command, so those are waited for.
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        for runner, thread in self._threads.items():
            while thread.is_alive() and self._signals.empty():
                if runner.route.command_turn.locked():
                    deadline = time.monotonic() + _STOP_GRACE_SECONDS
                elif time.monotonic() > deadline:
                    break
                thread.join(0.1)
        if self._cluster:
            self._cluster.stop()
        self._watcher.stop()
        self._notifier.stop()
        self._monitor.listen(None)
        self.engine.close()
        self._log.info("stopped")


def _join_cluster(engine: Engine) -> "Cluster | None":
    if not engine.rulebook.settings.database:
        return None
    from filemover.service.cluster.cluster import Cluster

    return Cluster(engine)


def _has_missed_a_slot(route: Route, cron: Cron) -> bool:
    record = route.journal.rules.get(route.id)
    last = datetime.fromtimestamp(record.last_scan or record.created_at, route.zone)
    return cron.next_after(last).timestamp() <= time.time()
