"""Keeps the connections behind one jump host from each trying its wrong password."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filemover.backends.base import Connection
from filemover.errors import LoginRefused

# The login that goes first may be to a dead server behind the jump host, so the wait is limited.
_LONGEST_WAIT = 10.0


class JumpHostLogins:
    """The last results of logging in at a jump host, which all pools behind it share."""

    def __init__(self, jump_host: Connection, pause: float) -> None:
        """`pause` is for how many seconds a refusal or a success counts."""
        self.jump_host = jump_host
        self._pause = pause
        self._first = threading.Lock()
        self._worked_at = -math.inf
        self._refusal: tuple[float, LoginRefused] | None = None

    def resume(self) -> None:
        self._refusal = None

    @contextmanager
    def attempt(self, *, may_be_full: bool) -> Iterator[None]:
        """Run a login that leads through the jump host, or repeat that host's recent refusal.

        With `may_be_full` a refusal is not shared, since it may only be about a session limit.
        """
        with ExitStack() as turn:
            # Unless a login has worked lately, they go one by one.
            if not self._has_worked() and self._first.acquire(timeout=_LONGEST_WAIT):
                turn.callback(self._first.release)
            if self._has_worked():
                turn.close()
            self._refuse_if_paused()
            try:
                yield
            except LoginRefused as error:
                if error.jump_host == self.jump_host.address() and not may_be_full:
                    self._refusal, self._worked_at = (time.monotonic(), error), -math.inf
                raise
            self._worked_at = time.monotonic()

    def _has_worked(self) -> bool:
        return time.monotonic() - self._worked_at < self._pause

    def _refuse_if_paused(self) -> None:
        if refusal := self._refusal:
            refused_at, error = refusal
            if time.monotonic() - refused_at < self._pause:
                raise LoginRefused(error.cause, error.remedy)
