"""Shares a connection's clients among its rules, and pauses a connection that is down."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import cast
from weakref import WeakValueDictionary

from filemover.backends.base import Connection, Source, Store
from filemover.backends.throttle import Throttle
from filemover.engine import aliases
from filemover.engine.error_kinds import for_any_file
from filemover.engine.jump_host_logins import JumpHostLogins
from filemover.engine.pacing import backoff
from filemover.engine.sessions import Reservation, Sessions
from filemover.engine.throttled import Throttled
from filemover.errors import (
    AmbiguousReply,
    LoginRefused,
    MoverError,
    NeedsOperator,
    NotFound,
    TooManySessions,
    TryLater,
    Unreachable,
)
from filemover.model import Entry
from filemover.rules.location import LOCAL
from filemover.rules.timing import route
from filemover.system.joblog import Log

LOGIN_PAUSE = 900.0
"""The time between two logins that may count towards a lock-out."""

_PING_AFTER_IDLE = 2.0
_CLOSE_AFTER_IDLE = 120.0
_LONGEST_PAUSE = 30.0
_PAUSES_WHILE_FULL = (0.1, 0.3, 0.6, 2.0)
_LOGIN_WAIT = 2.0

_held: "ContextVar[ConnectionPool | None]" = ContextVar("held", default=None)
"""The pool that has set a client aside for this thread."""


class ConnectionPool:
    def __init__(
        self, name: str, connection: Connection, others: Collection["ConnectionPool"] = ()
    ) -> None:
        """Make a pool. Its sessions count together with those of `others` on the same account."""
        self.name = name
        self.connection = connection
        self.traits = connection.traits
        self.is_local = name == LOCAL
        self.throttle = Throttle(connection.bandwidth) if connection.bandwidth else None
        self.refuses_times = False
        """True once the log has said that the store lets no modification time be set."""
        self.refuses_dot_files = False
        """True once a copy could be staged only under a name without a leading dot."""
        self._capacity = threading.Semaphore(connection.max_connections)
        siblings = [it for it in others if _is_same_account(it.connection, connection)]
        self._sessions: Sessions = siblings[0]._sessions if siblings else Sessions()
        self.account: str = siblings[0].account if siblings else name
        """The name of the first pool that shares this one's sessions."""
        twins = (it._owner for it in siblings if it.connection == connection and not it.throttle)
        self._owner: object = next(twins, None) or object()
        """The owner of the idle clients. Connections that differ only in name share theirs."""
        _, *hops = route(name, connection).values()
        known = [each for other in others for each in other._jump_hosts]
        self._jump_hosts: list[JumpHostLogins] = [
            next((it for it in known if it.jump_host == hop), JumpHostLogins(hop, LOGIN_PAUSE))
            for hop in reversed(hops)
        ]
        self._reserved = Reservation()
        self._lock = threading.Lock()
        self._name_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._first_login = threading.Lock()
        self._has_logged_in = False
        self._is_last_try = False
        """True after a first login was refused, perhaps only for other connections' sessions."""
        self._first_use_over = threading.Event()
        self._failures = 0
        self.succeeded_at: float | None = None
        """When the server last answered, even if only to refuse a request."""
        self.failed_at: float | None = None
        self.last_error: MoverError | None = None
        self._paused_until = 0.0
        # Local clients hold nothing, so all threads share one and skip the book-keeping.
        self._shared = nullcontext(cast("Store", connection.connect())) if self.is_local else None

    @property
    def sessions(self) -> int:
        """The number of clients that are open to this connection's account."""
        return self._sessions.open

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
        for each in self._jump_hosts:
            each.resume()

    def close_idle(self, idle_for: float = _CLOSE_AFTER_IDLE) -> None:
        self._sessions.close_idle(self._owner, time.monotonic() - idle_for)

    def shares_sessions_with(self, other: "ConnectionPool") -> bool:
        """Return True if a client of each may be more than the server allows at once."""
        return self._sessions is other._sessions

    @contextmanager
    def reserving(self, *, waits: bool) -> Iterator[None]:
        """Set a client aside for the block's `reserved` calls, which report a failed login."""
        with self._capacity:
            with suppress(MoverError):
                self._sessions.put_idle(self._reserved, self._take(waits), time.monotonic())
            try:
                yield
            finally:
                if unused := self._sessions.take_idle(self._reserved):
                    self._sessions.put_idle(self._owner, *unused)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """Set a client aside for all of this thread's calls in the block, so that none waits."""
        with self.reserving(waits=True):
            token = _held.set(self)
            try:
                yield
            finally:
                _held.reset(token)

    @contextmanager
    def _borrow(self, reserved: bool) -> Iterator[Store]:
        reserved = reserved or _held.get() is self
        if not reserved:
            self._refuse_if_paused()
        owner = self._reserved if reserved else self._owner
        with nullcontext() if reserved else self._capacity:
            # Whoever holds another pool's client must not wait, or two rules could deadlock.
            client = (reserved and self._take_idle(owner)) or self._take(waits=not reserved)
            try:
                yield cast("Store", client)
            except BaseException as error:
                self._give_back(owner, client, error)
                raise
            else:
                self._give_back(owner, client, None)
            finally:
                self._first_use_over.set()

    def _take(self, waits: bool) -> Source:
        while True:
            if client := self._take_idle(self._owner) or self._connect(waits):
                return client

    def _take_idle(self, owner: object) -> Source | None:
        self._refuse_if_paused()
        if not (idle := self._sessions.take_idle(owner)):
            return None
        client, since = idle
        try:
            if time.monotonic() - since > _PING_AFTER_IDLE:
                client.ping()
        except MoverError:
            self._sessions.close(client)
            # The other idle clients are older still, and each could cost a time-out.
            self.close_idle(0)
            return None
        return client

    def _connect(self, waits: bool) -> Source | None:
        for name, hop in route(self.name, self.connection).items():
            if hop.window:
                hop.window.require_open(name, time.time())
        # Until a login has worked, threads log in one by one, so a bad password is tried once.
        if not self._has_logged_in:
            if not self._first_login.acquire(timeout=_LOGIN_WAIT if self._failures else -1):
                raise self._repeat_last_error()
            try:
                self._refuse_if_paused()
                if not self._has_logged_in and self._sessions.begin_login(waits=waits):
                    self._first_use_over.clear()
                    return self._log_in(waits)
            finally:
                self._first_login.release()
        else:
            # Over HTTP the first request is the login, so its result is awaited too.
            self._first_use_over.wait(_LOGIN_WAIT)
            self._refuse_if_paused()
            if self._sessions.begin_login(waits=waits):
                return self._log_in(waits)
        self._sessions.await_turn(self._owner)
        return None

    def _log_in(self, waits: bool) -> Source | None:
        """Return a new client, or None if the server's limit means waiting for an open one."""
        client = None
        try:
            with ExitStack() as way:
                for each in self._jump_hosts:
                    way.enter_context(each.attempt(may_be_full=bool(self._sessions.open)))
                client = self._connect_patiently()
        except MoverError as error:
            if not self._narrow(error):
                self._note_failure(error, logging_in=True)
                if isinstance(error, NotFound):  # A missing key must not look like a missing file.
                    raise NeedsOperator(error.cause, error.remedy) from None
                raise
            if waits:
                return None
            busy = TryLater(error.cause, "the server allows no more sessions; it is tried again")
            busy.connection = self.name
            raise busy from None
        finally:
            self._sessions.end_login(has_worked=client is not None)
        self._has_logged_in, self._is_last_try = True, False
        throttle = self.throttle
        return cast("Source", Throttled(client, self.traits, throttle)) if throttle else client

    def _connect_patiently(self) -> Source:
        """Log in, and try again for a moment if only a session that is ending may be in the way."""
        if self._is_last_try:
            time.sleep(_LOGIN_WAIT)
            return self.connection.connect()
        for number, pause in enumerate(() if self._failures else _PAUSES_WHILE_FULL):
            try:
                return self.connection.connect()
            except (Unreachable, LoginRefused) as error:
                may_linger = not number and self._sessions.may_be_full
                if self._sessions.open or not (may_linger or isinstance(error, TooManySessions)):
                    raise
                time.sleep(pause if isinstance(error, TooManySessions) else _LOGIN_WAIT)
        return self.connection.connect()

    def _narrow(self, error: MoverError) -> bool:
        """Return True if other sessions are open, so that the error may only be about a limit."""
        is_risky = isinstance(error, LoginRefused)
        if is_risky and self._is_last_try:
            return False
        sessions, is_news = self._sessions.narrow(least_wait=LOGIN_PAUSE if is_risky else 0)
        if is_news:
            Log(None).info("narrowed", connection=self.name, sessions=sessions, cause=error.cause)
        self._is_last_try = is_risky and not self._has_logged_in
        return sessions > 0

    def _give_back(self, owner: object, client: Source, error: BaseException | None) -> None:
        if isinstance(error, MoverError) and error.connection is None:
            error.connection = self.name
            is_answer = isinstance(error, AmbiguousReply)
            if isinstance(error, Unreachable | LoginRefused) and not is_answer:
                self._note_failure(error, logging_in=False)
                self._sessions.close(client)
                self.close_idle(0)
                return
        elif isinstance(error, Exception) and not isinstance(error, MoverError):
            self._sessions.close(client)
            return
        self._failures, self.succeeded_at = 0, time.time()
        self._sessions.put_idle(owner, client, time.monotonic())

    def _note_failure(self, error: MoverError, *, logging_in: bool) -> None:
        error.connection = self.name
        now = time.monotonic()
        with self._lock:
            self._has_logged_in = self._is_last_try = False
            self.last_error = error if logging_in else for_any_file(error, self.name)
            self.failed_at = time.time()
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
        last = self.last_error
        assert last
        kind = LoginRefused if isinstance(last, LoginRefused) else Unreachable
        error = kind(last.cause, last.remedy)
        error.connection = self.name
        return error


def _is_same_account(one: Connection, other: Connection) -> bool:
    # No field is set if the options could not be read without their secrets.
    if not all(each.traits.file_system and each.model_fields_set for each in (one, other)):
        return False
    ours, theirs = one.endpoint(), other.endpoint()
    if ours and theirs:
        return bool(aliases.is_same_server(ours, theirs))
    return one.address() == other.address()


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
    remote = {pool for pool in pools if not pool.is_local}
    with ExitStack() as stack:
        earlier: ConnectionPool | None = None
        for pool in sorted(remote, key=lambda pool: (pool.account, pool.name)):
            is_second = earlier and earlier.shares_sessions_with(pool)
            stack.enter_context(pool.reserving(waits=not is_second))
            earlier = pool
        yield
