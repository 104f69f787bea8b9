"""The service's thread for each rule, which after a reload lasts until its batches have ended."""

import threading
import time
from collections.abc import Callable

from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import RuleScheduler

_STOP_GRACE_SECONDS = 10.0


class RuleThreads:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        """`engine` gives the present one."""
        self._engine = engine
        self._threads: dict[RuleScheduler, threading.Thread] = {}
        self.one_has_died = False

    def start(self, scheduler: RuleScheduler) -> None:
        thread = threading.Thread(target=self._work, args=(scheduler,), daemon=True)
        self._threads[scheduler] = thread
        thread.start()

    def _work(self, scheduler: RuleScheduler) -> None:
        try:
            scheduler.work()
        except BaseException:
            self.one_has_died = True
            raise
        del self._threads[scheduler]
        # Its last batches gave their clients back to pools that a reload may have replaced.
        for name, pool in scheduler.context.engine.pools.items():
            if pool is not self._engine().pools.get(name):
                pool.close_idle(0)

    def stop(self, is_urgent: Callable[[], bool]) -> None:
        """Recovery mends whatever is cut off here, except a command or a download that may not be
        served again, so those are waited for.
        """
        self._engine().stopping.set()
        threads = self._threads.copy()
        for scheduler in threads:
            scheduler.wake()
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        for scheduler, thread in threads.items():
            while thread.is_alive():
                if is_urgent():
                    return
                if scheduler.context.command_turn.locked() or scheduler.context.downloads:
                    deadline = time.monotonic() + _STOP_GRACE_SECONDS
                elif time.monotonic() > deadline:
                    break
                thread.join(0.1)
