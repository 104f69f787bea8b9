"""Counts the sessions of one account, and learns how many its server allows."""

import math
import threading
import time

from filemover.backends.base import Source

_FIRST_WAIT_TO_WIDEN = 60.0
_LONGEST_WAIT_TO_WIDEN = 900.0
# Each refused login may count towards a lock-out, and Dropbear drops parallel handshakes.
_MOST_LOGINS_AT_ONCE = 2
# A server may go on counting a session for a moment after it was closed.
_USUAL_LINGERING, _LONGEST_LINGERING = 0.1, 2.0


class Reservation:
    """The owner of idle clients that are set aside for threads which need two at once."""


class Sessions:
    """The clients of all connections to one account. Each idle client is kept for its owner."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._idle: list[tuple[object, Source, float]] = []
        self.open = 0
        self._logins = 0
        self._allowed = math.inf
        self._widen_at = 0.0
        self._wait_to_widen = _FIRST_WAIT_TO_WIDEN
        self._closed_at = -math.inf

    @property
    def may_be_full(self) -> bool:
        """True if the server has a limit, and may still count a session that was just closed."""
        is_recent = time.monotonic() - self._closed_at < _LONGEST_LINGERING
        return is_recent and self._allowed < math.inf

    def take_idle(self, owner: object) -> tuple[Source, float] | None:
        """Return the owner's client that was used last, and the time at which it became idle."""
        with self._changed:
            for index in reversed(range(len(self._idle))):
                if self._idle[index][0] is owner:
                    return self._idle.pop(index)[1:]
        return None

    def put_idle(self, owner: object, client: Source, since: float) -> None:
        with self._changed:
            self._idle.append((owner, client, since))
            self._changed.notify_all()

    def close(self, client: Source, lingers: float = 0) -> None:
        client.close()
        if lingers:
            time.sleep(lingers)
        with self._changed:
            self.open -= 1
            self._closed_at = time.monotonic()
            self._changed.notify_all()

    def close_idle(self, owner: object, idle_since: float) -> None:
        with self._changed:
            stale = [it for it in self._idle if it[0] is owner and it[2] <= idle_since]
            self._idle = [it for it in self._idle if it not in stale]
        for _, client, _ in stale:
            self.close(client)

    def begin_login(self, *, waits: bool) -> bool:
        """Return True, and count a login, if there is room for one or the caller cannot wait."""
        with self._changed:
            may_begin = not waits or self._has_room()
            self._logins += may_begin
            return may_begin

    def await_turn(self, owner: object) -> None:
        """Return once the owner may have an idle client, or room for a login."""
        with self._changed:
            if self._has_room() or any(it[0] is owner for it in self._idle):
                return
            spare = next((it for it in self._idle if not isinstance(it[0], Reservation)), None)
            if self._logins or not spare:
                left = self._widen_at - time.monotonic()
                self._changed.wait(None if self._logins else max(left, 0))
                return
            self._idle.remove(spare)
        self.close(spare[1], _USUAL_LINGERING)  # It is a connection's that has other options.

    def _has_room(self) -> bool:
        if not self._logins:
            return self.open < self._allowed or time.monotonic() >= self._widen_at
        is_below_limit = self.open + self._logins < self._allowed
        return is_below_limit and self._logins < min(self.open, _MOST_LOGINS_AT_ONCE)

    def end_login(self, *, has_worked: bool) -> None:
        with self._changed:
            self._logins -= 1
            self.open += has_worked
            if self.open > self._allowed:
                self._allowed, self._wait_to_widen = self.open, _FIRST_WAIT_TO_WIDEN
            self._changed.notify_all()

    def narrow(self, *, least_wait: float) -> tuple[int, bool]:
        """Take a login's failure for the server's limit, if other sessions are open.

        Returns their number, and True if that limit is news. Call it before `end_login`.
        """
        with self._changed:
            if not self.open:
                return 0, False
            is_news, self._allowed = self.open != self._allowed, self.open
            wait = max(least_wait, self._wait_to_widen)
            self._widen_at = time.monotonic() + wait
            self._wait_to_widen = min(2 * wait, _LONGEST_WAIT_TO_WIDEN)
            return self.open, is_news
