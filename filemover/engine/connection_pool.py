"""Shares a connection's clients among its rules, and pauses a connection that is down."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import cast
from weakref import WeakValueDictionary

from filemover.backends.base import Connection, Source, Store
from filemover.backends.throttle import Throttle
from filemover.engine.pacing import backoff
from filemover.engine.throttled import Throttled
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    Unreachable,
)
from filemover.model import Entry
from filemover.rules.location import LOCAL

_PING_AFTER_IDLE = 2.0
_CLOSE_AFTER_IDLE = 120.0
_LONGEST_PAUSE = 30.0
LOGIN_PAUSE = 900.0
_LOGIN_WAIT = 2.0


class ConnectionPool:
    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection = connection
        self.traits = connection.traits
        self.is_local = name == LOCAL
        self.throttle = Throttle(connection.bandwidth) if connection.bandwidth else None
        self.capacity = threading.Semaphore(connection.max_connections)
        self._idle: list[tuple[Source, float]] = []
        self._lock = threading.Lock()
        self._name_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._first_login = threading.Lock()
        self._has_logged_in = False
        self._first_use_over = threading.Event()
        self._failures = 0
        self._last_error: MoverError | None = None
        self._paused_until = 0.0
        # Local clients hold nothing, so all threads share one and skip the book-keeping.
        self._shared = nullcontext(cast("Store", connection.connect())) if self.is_local else None

    def source(self, *, reserved: bool = False) -> AbstractContextManager[Source]:
        """Lend a client for a `with` block. To hold two clients at once, call `reserve` first."""
        return self._shared or self._borrow(reserved)

    def store(self, *, reserved: bool = False) -> AbstractContextManager[Store]:
        return self._shared or self._borrow(reserved)

    def stat(self, path: str, key: str | None = None, *, reserved: bool = False) -> Entry | None:
        with self.source(reserved=reserved) as source:
            return source.stat(path, key)

    def name_lock(self, path: str) -> AbstractContextManager[object]:
        """Return the lock for writing a final name, as some servers cannot refuse a taken name."""
        if self._shared:
            return self._shared
        with self._lock:
            return self._name_locks.setdefault(path, threading.Semaphore())

    def resume(self) -> None:
        """End a pause, because an operator has asked for another try."""
        self._paused_until = 0.0

    def close_idle(self, idle_for: float = _CLOSE_AFTER_IDLE) -> None:
        with self._lock:
            limit = time.monotonic() - idle_for
            stale = [client for client, since in self._idle if since <= limit]
            self._idle = self._idle[len(stale) :]
        for client in stale:
            client.close()

    @contextmanager
    def _borrow(self, reserved: bool) -> Iterator[Store]:
        if not reserved:
            self._refuse_if_paused()
        with nullcontext() if reserved else self.capacity:
            client = self._take()
            try:
                yield cast("Store", client)
            except BaseException as error:
                self._give_back(client, error)
                raise
            else:
                self._give_back(client, None)
            finally:
                self._first_use_over.set()

    def _take(self) -> Source:
        while True:
            self._refuse_if_paused()
            with self._lock:
                if not self._idle:
                    break
                client, since = self._idle.pop()
            try:
                if time.monotonic() - since > _PING_AFTER_IDLE:
                    client.ping()
                return client
            except MoverError:
                client.close()
                # The other idle clients are older still, and each could cost a time-out.
                self.close_idle(0)
        return self._connect()

    def _connect(self) -> Source:
        if window := self.connection.window:
            window.require_open(self.name, time.time())
        # Until a login has worked, threads log in one by one, so a bad password is tried once.
        if not self._has_logged_in:
            if not self._first_login.acquire(timeout=_LOGIN_WAIT if self._failures else -1):
                raise self._repeat_last_error()
            try:
                self._refuse_if_paused()
                if not self._has_logged_in:
                    self._first_use_over.clear()
                    return self._log_in()
            finally:
                self._first_login.release()
        # Over HTTP the first request is the login, so its result is awaited too.
        self._first_use_over.wait(_LOGIN_WAIT)
        self._refuse_if_paused()
        return self._log_in()

    def _log_in(self) -> Source:
        try:
            client = self.connection.connect()
        except MoverError as error:
            self._note_failure(error, logging_in=True)
            if isinstance(error, NotFound):  # A missing key must not look like a missing source.
                raise NeedsOperator(error.cause, error.remedy) from None
            raise
        self._has_logged_in = True
        throttle = self.throttle
        return cast("Source", Throttled(client, self.traits, throttle)) if throttle else client

    def _give_back(self, client: Source, error: BaseException | None) -> None:
        if isinstance(error, MoverError) and error.connection is None:
            error.connection = self.name
            is_answer = isinstance(error, AmbiguousReply)
            if isinstance(error, Unreachable | LoginRefused) and not is_answer:
                client.close()
                self.close_idle(0)
                self._note_failure(error, logging_in=False)
                return
        elif isinstance(error, Exception) and not isinstance(error, MoverError):
            client.close()
            return
        self._failures = 0
        with self._lock:
            self._idle.append((client, time.monotonic()))

    def _note_failure(self, error: MoverError, *, logging_in: bool) -> None:
        error.connection = self.name
        now = time.monotonic()
        with self._lock:
            self._has_logged_in = False
            self._last_error = error
            if isinstance(error, LoginRefused):
                self._paused_until = now + LOGIN_PAUSE
            elif now >= self._paused_until:
                self._failures += 1
                # One broken session says little about the server, so it costs no pause.
                if logging_in or self._failures > 1:
                    self._paused_until = now + min(backoff(self._failures) / 4, _LONGEST_PAUSE)

    def _refuse_if_paused(self) -> None:
        if time.monotonic() < self._paused_until:
            raise self._repeat_last_error()

    def _repeat_last_error(self) -> MoverError:
        last = self._last_error
        assert last
        kind = LoginRefused if isinstance(last, LoginRefused) else Unreachable
        error = kind(last.cause, last.remedy)
        error.connection = self.name
        return error


@contextmanager
def unless_denied() -> Iterator[None]:
    """Leave the block if the server denies the request, but let a refused login raise."""
    try:
        yield
    except LoginRefused:
        raise
    except NeedsOperator:
        return


@contextmanager
def reserve(*pools: ConnectionPool) -> Iterator[None]:
    """Reserve a client in each pool, in a fixed order so that opposite rules cannot deadlock."""
    with ExitStack() as stack:
        for pool in sorted(set(pools), key=lambda pool: pool.name):
            if not pool.is_local:
                stack.enter_context(pool.capacity)
        yield
