"""Runs rules as `filemover run` does, but scans and notifies only when a step says so.

The real service ticks every half second, which would fill most of each history.
"""

import signal

from filemover.cli.context import working_engine
from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import Mode, RuleScheduler
from filemover.engine.worker import sweep_spool
from filemover.service.notices.notifier import Notifier
from filemover.service.service import scheduled_contexts
from filemover.service.threads import RuleThreads
from tests.simulator.kernel import kernel
from tests.simulator.threads import Event


class Service:
    def __init__(self, host):
        self._host = host
        self._requests = []
        self._has_requests = Event()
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
        with working_engine(self._host.rulebook) as engine:
            self._notifier = Notifier(engine)
            self._threads = RuleThreads(engine, self._notifier.after_run)
            sweep_spool(engine.journal)
            self._start_rules()
            while not engine.stopping.is_set():
                self._has_requests.wait()
                self._requests.pop(0)()
                if not self._requests:
                    self._has_requests.clear()
        return 0

    def _start_rules(self):
        contexts = scheduled_contexts(self._threads.engine)
        schedulers = [RuleScheduler(each, Mode()) for each in contexts]
        self._threads.start(schedulers, lambda scheduler: scheduler.run.resume())
        self._scan(cron_slot=False)

    def _scan(self, cron_slot):
        for scheduler in self._threads.schedulers:
            if cron_slot or scheduler.is_continuous:
                scheduler.request_scan()

    def _keep_house(self):
        for scheduler in self._threads.schedulers:
            scheduler.wake()
        self._notifier.finish(list(self._threads.engine.contexts))

    def _reload(self):
        old = self._threads.engine
        engine = Engine(self._host.rulebook, old.journal, previous=old)
        self._notifier.use_rules(engine)
        self._threads.replace_engine(engine)
        self._start_rules()

    def _stop(self):
        self._threads.request_stop()
        self._threads.wait()
