"""Stands in for `threading` and `concurrent.futures`, on the kernel's greenlets."""

from functools import partial

from tests.simulator.kernel import kernel


class _Waitable:
    def __init__(self):
        self._waiters = []

    def _wait_until(self, condition, timeout=None):
        """Return True as soon as `condition()` holds, or False after `timeout`."""
        deadline = None if timeout is None or timeout < 0 else kernel.now + timeout
        while not condition():
            if deadline is not None and kernel.now >= deadline:
                return False
            task = kernel.task
            self._waiters.append(task)
            kernel.wait(None if deadline is None else deadline - kernel.now)
            self._waiters.remove(task)
        return True

    def _notify(self):
        for task in self._waiters:
            kernel.wake(task)


class Event(_Waitable):
    _is_set = False

    def is_set(self):
        return self._is_set

    def set(self):
        self._is_set = True
        self._notify()

    def clear(self):
        self._is_set = False

    def wait(self, timeout=None):
        return self._wait_until(self.is_set, timeout)


class Semaphore(_Waitable):
    def __init__(self, value=1):
        super().__init__()
        self._free = value

    def acquire(self, blocking=True, timeout=None):
        if not (self._free or self._wait_until(lambda: self._free, timeout if blocking else 0)):
            return False
        self._free -= 1
        return True

    def release(self, n=1):
        self._free += n
        if self._waiters:
            self._notify()

    def locked(self):
        return not self._free

    __enter__ = acquire

    def __exit__(self, *_):
        self.release()


class RLock(Semaphore):
    _owner = None
    _depth = 0

    def acquire(self, blocking=True, timeout=None):
        if not (self._depth and self._owner is kernel.task):
            if not super().acquire(blocking, timeout):
                return False
            self._owner = kernel.task
        self._depth += 1
        return True

    def release(self):
        self._depth -= 1
        if not self._depth:
            super().release()

    __enter__ = acquire


class Condition(_Waitable):
    def __init__(self, lock=None):
        super().__init__()
        self._lock = lock or RLock()
        self._notices = 0

    def __enter__(self):
        return self._lock.acquire()

    def __exit__(self, *_):
        self._lock.release()

    def wait(self, timeout=None):
        before = self._notices
        self._lock.release()
        try:
            return self._wait_until(lambda: self._notices != before, timeout)
        finally:
            self._lock.acquire()

    def wait_for(self, predicate, timeout=None):
        while not predicate() and self.wait(timeout):
            pass
        return predicate()

    def notify_all(self, n=None):
        self._notices += 1
        self._notify()

    notify = notify_all


class Thread:
    def __init__(self, target=None, args=(), name=None, daemon=None):
        self._work = partial(target, *args) if target else None
        self._ended = None

    def start(self):
        self._ended = Event()
        kernel.start_thread(self._run)

    def _run(self):
        try:
            self._work()
        finally:
            self._ended.set()

    def is_alive(self):
        return self._ended is not None and not self._ended.is_set()

    def join(self, timeout=None):
        self._ended.wait(timeout)


class Future(Thread):
    def __init__(self, work):
        super().__init__(self._keep_outcome, (work,))
        self._result = self._error = None

    def _keep_outcome(self, work):
        try:
            self._result = work()
        except Exception as error:
            self._error = error

    def result(self):
        self.join()
        if self._error:
            raise self._error
        return self._result


class ThreadPoolExecutor:
    def __init__(self, max_workers, thread_name_prefix=""):
        self._workers = Semaphore(max_workers)
        self._futures = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for future in self._futures:
            future.join()

    def submit(self, function, *args):
        def work():
            with self._workers:
                return function(*args)

        self._futures.append(Future(work))
        self._futures[-1].start()
        return self._futures[-1]

    def map(self, function, items):
        futures = [self.submit(function, item) for item in items]
        return (future.result() for future in futures)


Lock = BoundedSemaphore = Semaphore
