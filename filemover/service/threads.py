"""The service's thread for each rule, which after a reload lasts until its batches have ended."""

import threading
import time
from collections.abc import Callable

from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import Runner

_STOP_GRACE_SECONDS = 10.0


class RuleThreads:
    def __init__(self, engine: Callable[[], Engine]) -> None:
        """`engine` gives the present one."""
        self._engine = engine
        self._threads: dict[Runner, threading.Thread] = {}
        self.one_has_died = False

    def start(self, runner: Runner) -> None:
        thread = threading.Thread(target=self._work, args=(runner,), daemon=True)
        self._threads[runner] = thread
        thread.start()

    def _work(self, runner: Runner) -> None:
        try:
            runner.work()
        except BaseException:
            self.one_has_died = True
            raise
        del self._threads[runner]
        # Its last batches gave their clients back to pools that a reload may have replaced.
        for name, pool in runner.route.engine.pools.items():
            if pool is not self._engine().pools.get(name):
                pool.close_idle(0)

    def stop(self, is_urgent: Callable[[], bool]) -> None:
        """Recovery mends whatever is cut off here, except a command or a download that may not be
        served again, so those are waited for.
        """
        self._engine().stopping.set()
        threads = self._threads.copy()
        for runner in threads:
            runner.wake()
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        for runner, thread in threads.items():
            while thread.is_alive():
                if is_urgent():
                    return
                if runner.route.command_turn.locked() or runner.route.downloads:
                    deadline = time.monotonic() + _STOP_GRACE_SECONDS
                elif time.monotonic() > deadline:
                    break
                thread.join(0.1)
