"""Starts and stops the rules' schedulers, each in a thread, for `once` and the service alike."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from filemover.engine.engine import Engine
from filemover.engine.rule_scheduler import RuleScheduler
from filemover.engine.run import Run

_STOP_GRACE_SECONDS = 10.0


class RuleThreads:
    def __init__(self, engine: Engine, after_run: Callable[[Run], None]) -> None:
        self.engine = engine
        self._after_run = after_run
        self.schedulers: Sequence[RuleScheduler] = ()
        self.ended: dict[RuleScheduler, threading.Event] = {}
        """An event for each scheduler, also for one that a reload has retired and that is busy."""
        self.one_has_died = False
        self._ended_lock = threading.Lock()

    def replace_engine(self, engine: Engine) -> None:
        old, self.engine = self.engine, engine
        old.is_replaced = True
        old.close()
        for pool in engine.pools.values():
            pool.resume()

    def start(
        self,
        schedulers: Sequence[RuleScheduler],
        prepare: Callable[[RuleScheduler], None],
        waits_for: Callable[[RuleScheduler], Iterable[RuleScheduler]] = lambda _: (),
    ) -> None:
        """Retire the present schedulers. Start each new one once those it waits for have ended."""
        for scheduler in self.ended:
            scheduler.retire()
        self.schedulers = schedulers
        ended = self._add(schedulers)
        for each in schedulers:
            prepare(each)
            self._start(each, [ended[it] for it in waits_for(each)], ended[each])

    def start_one(self, scheduler: RuleScheduler) -> threading.Event:
        """Start, from any thread, a scheduler that ends by itself. Return the event of its end."""
        ended = self._add([scheduler])[scheduler]
        if scheduler.context.engine.is_replaced:
            scheduler.retire()
        self._start(scheduler, [], ended)
        return ended

    def _add(self, schedulers: Sequence[RuleScheduler]) -> dict[RuleScheduler, threading.Event]:
        new = {each: threading.Event() for each in schedulers}
        with self._ended_lock:
            self.ended = {each: it for each, it in self.ended.items() if not it.is_set()} | new
        return new

    def _start(
        self, scheduler: RuleScheduler, earlier: list[threading.Event], ended: threading.Event
    ) -> None:
        scheduler.start_thread = partial(self._start, scheduler, [], ended)
        with self._noting_death(ended):
            self.engine.threads.run(partial(self._work, scheduler, earlier, ended))

    @contextmanager
    def _noting_death(self, ended: threading.Event) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.one_has_died = True
            ended.set()
            raise

    def _work(
        self, scheduler: RuleScheduler, earlier: list[threading.Event], ended: threading.Event
    ) -> None:
        with self._noting_death(ended):
            for event in earlier:
                event.wait()
            if not scheduler.work(self._after_run):
                return
        ended.set()
        for each in self.schedulers:
            if each.context.id == scheduler.context.id:
                each.wake()  # Its run may have been waiting for the batches from before a reload.
        # The last batches gave their clients back to pools that a reload may have replaced.
        for name, pool in scheduler.context.engine.pools.items():
            if pool is not self.engine.pools.get(name):
                pool.close_idle(0)

    def request_stop(self) -> None:
        self.engine.stopping.set()
        for scheduler in self.ended:
            scheduler.wake()

    def wait(self) -> None:
        for ended in self.ended.values():
            ended.wait()

    def wait_briefly(self, is_urgent: Callable[[], bool]) -> None:
        """Wait some seconds for all work to end. Recovery finishes what is cut off.

        A command, or a download that may not be served again, is waited for to its end.
        """
        deadline = time.monotonic() + _STOP_GRACE_SECONDS
        scheduled = {ended: scheduler.context for scheduler, ended in self.ended.items()}
        for ended, context in (scheduled | self.engine.requested_work).items():
            while not ended.wait(0.1):
                if is_urgent():
                    return
                if context.command_lock.locked() or context.downloads:
                    deadline = time.monotonic() + _STOP_GRACE_SECONDS
                elif time.monotonic() > deadline:
                    break
