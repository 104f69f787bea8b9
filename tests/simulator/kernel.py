"""Runs processes and their threads as greenlets, in a seeded order and on a virtual clock."""

import heapq
import math
import traceback
from contextlib import contextmanager
from itertools import count
from random import Random

from greenlet import GreenletExit, getcurrent, greenlet

# The start lies in the past, so that the real files in the state folder never look old.
START = 1_614_592_800.0
_SECONDS_PER_CALL = 0.002
AN_INSTANT = 10 * _SECONDS_PER_CALL
_SECONDS_PER_READING = 0.00001
_SWITCH_CHANCE = 0.3
_MOST_SWITCHES = 30_000


class Endless(Exception):
    """The processes neither finish nor fall idle."""


class Process:
    def __init__(self, name):
        self.name = name
        self.threads = []
        self.is_alive = True
        self.was_killed = False
        self.status = None
        self.output = []
        self.signal_handlers = {}
        self.on_exit = []
        """Functions that free what the operating system would free, such as locks and sessions."""


class Task(greenlet):
    """One thread of a process."""

    def __init__(self, process, work):
        super().__init__(parent=kernel.scheduler)
        self.process = process
        self.work = work
        self.wait_number = None
        """The id of the thread's present wait, so that an earlier wait's timer does not end it."""

    def run(self):
        try:
            self.work()
        except Exception:
            kernel.tracebacks.append(traceback.format_exc())


class Kernel:
    def __init__(self):
        self.reset(0)

    def reset(self, seed):
        self.now = START
        """The true time, which the oracle and the remote servers go by."""
        self.set_back = 0
        """The seconds by which the host's clock has been set back."""
        self.random = Random(seed)
        self.scheduler = getcurrent()
        self.task = None
        """The thread that is running, or None while the history's own steps are."""
        self.processes = []
        self.tracebacks = []
        self.in_transaction = False
        self._ready = []
        self._timers = []
        self._sleepers = set()
        self._numbers = count()
        self._calls_left = math.inf
        self._stop_at = None
        self._switches = 0
        self._is_closing = False

    def time(self):
        """Read the host's clock."""
        self.now += _SECONDS_PER_READING
        return self.now - self.set_back

    def start_process(self, name, main):
        """Start a process, whose exit status is what `main` returns."""
        process = Process(name)

        def run_main():
            process.status = main()
            self._end(process)

        self.processes.append(process)
        self.start_thread(run_main, process)
        return process

    def start_thread(self, work, process=None):
        task = Task(process or self.task.process, work)
        task.process.threads.append(task)
        self._ready.append(task)
        return task

    def kill(self, process):
        """Stop a process where it stands. Its threads stay suspended, so no `finally` runs."""
        process.was_killed = True
        self._end(process)

    def _end(self, process):
        process.is_alive = False
        self._ready = [task for task in self._ready if task.process is not process]
        for release in process.on_exit:
            release()

    def busy_threads(self, process):
        return sum(task.process is process for task in self._ready)

    def checkpoint(self, label):
        """Mark a store call or a commit, at which other threads, or the next step, may cut in."""
        if self._is_closing:
            raise GreenletExit
        if self.task is None or self.in_transaction:
            return
        self.now += _SECONDS_PER_CALL
        self._count_switch()
        self._calls_left -= self._stop_at in (None, label)
        if self._calls_left <= 0 or (self._ready and self.random.random() < _SWITCH_CHANCE):
            self._ready.append(self.task)
            self.scheduler.switch()

    @contextmanager
    def holding_last_thread(self):
        """Keep the thread at which `run` has just stopped from going on."""
        task = self._ready.pop()
        yield
        self._ready.append(task)

    def _count_switch(self):
        self._switches += 1
        if self._switches > _MOST_SWITCHES:
            self._calls_left = 0

    def wait(self, seconds=None):
        """Suspend the running thread until `wake`, or at most for that long."""
        if self._is_closing:
            raise GreenletExit
        task = self.task
        task.wait_number = next(self._numbers)
        if seconds is not None:
            heapq.heappush(self._timers, (self.now + seconds, task.wait_number, task))
        self.scheduler.switch()

    def sleep(self, seconds):
        """Pause in the middle of some work. Unlike one that waits, such a thread is not idle."""
        self._sleepers.add(task := self.task)
        self.wait(seconds)
        self._sleepers.remove(task)

    def wake(self, task):
        if task.wait_number is not None and task.process.is_alive:
            task.wait_number = None
            self._ready.append(task)

    def run(self, is_awaited, *, calls=math.inf, at=None):
        """Run threads until all are idle, and let time pass for as long as `is_awaited()`.

        It stops sooner, and returns True, after `calls` checkpoints. With `at`, only those with
        that label count.
        """
        self._calls_left, self._stop_at = calls, at
        while self._calls_left > 0:
            self._fire_timers()
            if self._ready:
                self._count_switch()
                self.task = self._ready.pop(int(self.random.random() * len(self._ready)))
                self.task.switch()
                self.task = None
            elif not is_awaited():
                break
            elif self._timers:
                self.now = max(self.now, self._timers[0][0])
            else:
                raise Endless("every thread waits for another")
        if self._switches > _MOST_SWITCHES:
            raise Endless(f"still at work after {_MOST_SWITCHES} calls")
        return self._calls_left <= 0

    @property
    def has_timers(self):
        return bool(self._timers)

    @property
    def has_sleepers(self):
        return any(task.process.is_alive for task in self._sleepers)

    def _fire_timers(self):
        timers = self._timers
        while timers and (timers[0][0] <= self.now or _is_stale(timers[0])):
            timer = heapq.heappop(timers)
            if not _is_stale(timer):
                self.wake(timer[2])

    def close(self):
        """Unwind the suspended threads after the verdict. Each store call and commit now raises."""
        self._is_closing = True
        for process in self.processes:
            process.is_alive = False
            for self.task in process.threads:
                if not self.task.dead:
                    self.task.throw()
        self.reset(0)


def _is_stale(timer):
    _, number, task = timer
    return task.wait_number != number or not task.process.is_alive


kernel = Kernel()
