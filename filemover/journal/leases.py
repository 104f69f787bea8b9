"""Which processes are alive among several hosts: each renews a lease, by the database's clock.

An owner is dead once its row is deleted, which any process may do when the lease has lapsed. A
process that finds its row gone goes on as a new owner, so its old claims and locks stay void.
"""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Literal

from filemover.journal.database import Database, JournalError
from filemover.journal.owners import FileLocks, Owners, new_owner

LEASE_SECONDS = 15.0
NOW = "date_part('epoch', clock_timestamp())"
"""SQL for the database's clock."""

_RENEW_SECONDS = 2.0
# A process that passes the fence has at least this long before another can take over.
_MARGIN_SECONDS = 5.0
_SLOWEST_FENCE_SECONDS = 1.0
_LOCK_POLL_SECONDS = 0.05

# Nobody could renew while the server was down, so after its start all get a whole term.
HAS_LAPSED = (
    f"(renewed_at < {NOW} - {LEASE_SECONDS}"
    f" AND ABS({NOW} - date_part('epoch', pg_postmaster_start_time())) > {LEASE_SECONDS})"
)
_IS_SAFE = f"renewed_at > {NOW} - {LEASE_SECONDS - _MARGIN_SECONDS}"

Purpose = Literal["clear", "command", "run"]


def session_name(process: int) -> str:
    return f"filemover {process}"


def _uptime() -> float:
    """Return a monotonic time that, unlike `time.monotonic`, goes on during a suspend."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Leases(Owners):
    def __init__(self, database: Database, locks: FileLocks) -> None:
        """Take a lease. `database` is a separate connection, which never waits for writers."""
        self._database = database
        self._file_locks = locks
        self.place = locks.place()
        self._to_unlock: set[str] = set()
        self._closing = threading.Event()
        self._renewing = threading.Lock()
        self._create_lease()
        self._thread = threading.Thread(target=self._keep_renewing, daemon=True)
        self._thread.start()

    def _create_lease(self) -> None:
        owner = new_owner()
        self._database.rows(
            f"INSERT INTO leases VALUES (?, ?, ?, {NOW}) ON CONFLICT DO NOTHING RETURNING 1",
            [owner, self._file_locks.me, self.place],
        )
        self.me = owner

    def _renew(self) -> None:
        sql = f"UPDATE leases SET renewed_at = {NOW} WHERE owner = ? RETURNING 1"
        with self._renewing:
            if not self._database.rows(sql, [self.me]):
                self._create_lease()

    def _keep_renewing(self) -> None:
        while not self._closing.wait(_RENEW_SECONDS):
            with suppress(JournalError):  # The rules report the error.
                self._renew()
                for token in self._to_unlock.copy():
                    self.unlock(token)
                self._revoke_lapsed()

    def _revoke_lapsed(self) -> None:
        # If the database's clock was set back, a dead host's term must not last that much longer.
        self._database.rows(
            f"UPDATE leases SET renewed_at = {NOW} WHERE renewed_at > {NOW} RETURNING 1"
        )
        sql = f"DELETE FROM leases WHERE {HAS_LAPSED} RETURNING process"
        for (process,) in self._database.rows(sql):
            # If the process was paused within a statement, no time-out frees the writers' lock.
            self._database.rows(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE application_name = ? AND usename = current_user AND xact_start IS NOT NULL",
                [session_name(process)],
            )

    def is_alive(self, owner: int) -> bool:
        rows = self._database.rows("SELECT process, place FROM leases WHERE owner = ?", [owner])
        for process, place in rows:
            if place != self.place or self._file_locks.is_alive(process):
                return True
            # The kernel knows of deaths on this host, so a restart need not wait for the lapse.
            self._revoke(owner)
        return False

    def require_alive(self, claim: str | None) -> None:
        whose = "(SELECT owner FROM claims WHERE token = ?)" if claim else "?"
        sql, owner = f"SELECT {_IS_SAFE} FROM leases WHERE owner = {whose}", claim or self.me
        while True:
            asked = _uptime()
            rows = self._database.rows(sql, [owner])
            if not rows:
                raise JournalError("this host was silent for too long, so others have taken over")
            if not rows[0][0]:
                self._renew()
            elif _uptime() - asked < _SLOWEST_FENCE_SECONDS:
                return

    def try_lock(self, rule: int, purpose: Purpose) -> str | None:
        """Take a lock among all hosts. Return its token, or None if a living owner holds it."""
        token, rows = secrets.token_hex(8), self._database.rows
        holders = rows("SELECT owner FROM locks WHERE rule = ? AND purpose = ?", [rule, purpose])
        previous = holders[0][0] if holders else 0
        if holders and self.is_alive(previous):
            return None
        try:
            taken = rows(
                "INSERT INTO locks VALUES (?, ?, ?, ?) ON CONFLICT (rule, purpose)"
                " DO UPDATE SET owner = excluded.owner, token = excluded.token"
                " WHERE locks.owner = ? OR locks.token = excluded.token RETURNING 1",
                [rule, purpose, self.me, token, previous],
            )
        except JournalError:
            self._to_unlock.add(token)
            raise
        return token if taken else None

    def holds_lock(self, token: str) -> bool:
        sql = "SELECT 1 FROM locks JOIN leases USING (owner) WHERE token = ?"
        return bool(self._database.rows(sql, [token]))

    def unlock(self, token: str) -> None:
        """Release a lock. If the database is away, the next renewal releases it."""
        self._to_unlock.add(token)
        with suppress(JournalError):
            self._database.rows("DELETE FROM locks WHERE token = ? RETURNING 1", [token])
            self._to_unlock.discard(token)

    @contextmanager
    def _locked(self, rule: int, purpose: Purpose) -> Iterator[None]:
        while not (token := self.try_lock(rule, purpose)):
            time.sleep(_LOCK_POLL_SECONDS)
        try:
            yield
        finally:
            self.unlock(token)

    def exclusive(self, rule: int) -> AbstractContextManager[None]:
        return self._locked(rule, "clear")

    def command_lock(self, rule: int) -> AbstractContextManager[None]:
        return self._locked(rule, "command")

    def _revoke(self, owner: int) -> None:
        self._database.rows("DELETE FROM leases WHERE owner = ? RETURNING 1", [owner])

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        with suppress(JournalError):  # A lease that cannot be revoked lapses.
            self._revoke(self.me)
        self._database.close()
        self._file_locks.close()
