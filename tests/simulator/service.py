"""Runs rules as `filemover run` does, but scans and tells its news only when a step says so.

The real service ticks every half second, which would fill most of each history.
"""

import signal

from filemover.cli.context import working_engine
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.engine.worker import sweep_spool
from filemover.rules.schedule import Interval, Manual
from filemover.service.notices.notifier import Notifier
from tests.simulator.kernel import kernel
from tests.simulator.threads import Event, Thread


class Service:
    def __init__(self, host):
        self._host = host
        self._requests = []
        self._has_requests = Event()
        self._schedulers = []
        self._threads = []
        self.process = kernel.start_process("run", self._run)
        self.process.signal_handlers[signal.SIGTERM] = lambda *_: self._request(self._stop)

    def scan(self, *, cron_slot):
        self._request(lambda: self._scan(cron_slot))

    def reload(self):
        self._request(self._reload)

    def keep_house(self):
        self._request(self._keep_house)

    def _request(self, work):
        self._requests.append(work)
        self._has_requests.set()

    def _run(self):
        with working_engine(self._host.rulebook) as self._engine:
            self._notifier = Notifier(self._engine)
            sweep_spool(self._engine.journal)
            self._start_rules()
            while not self._engine.stopping.is_set():
                self._has_requests.wait()
                self._requests.pop(0)()
                if not self._requests:
                    self._has_requests.clear()
        return 0

    def _start_rules(self):
        for scheduler in self._schedulers:
            scheduler.retire()
        self._schedulers = [
            RuleScheduler(context)
            for context in self._engine.contexts.values()
            if context.rule.enabled and not isinstance(context.rule.schedule, Manual)
        ]
        for scheduler in self._schedulers:
            scheduler.after_run = self._notifier.after_run
            self._threads.append(Thread(scheduler.work))
            self._threads[-1].start()
        self._scan(cron_slot=False)

    def _scan(self, cron_slot):
        for scheduler in self._schedulers:
            if cron_slot or isinstance(scheduler.context.rule.schedule, Interval):
                scheduler.request_scan()

    def _keep_house(self):
        for scheduler in self._schedulers:
            scheduler.wake()
        self._notifier.finish(list(self._engine.contexts))

    def _reload(self):
        old = self._engine
        self._engine = Engine(self._host.rulebook, old.journal, previous=old)
        self._notifier.follow(self._engine)
        old.close()
        for pool in self._engine.pools.values():
            pool.resume()
        self._start_rules()

    def _stop(self):
        self._engine.stopping.set()
        for scheduler in self._schedulers:
            scheduler.wake()
        for thread in self._threads:
            thread.join()
