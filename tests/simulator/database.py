"""Keeps the real journal in SQLite's memory, and its owners' locks in the kernel."""

import sqlite3
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path

from filemover.journal.database import Database
from filemover.journal.owners import Owners
from filemover.journal.sqlite import SqliteDatabase
from tests.simulator.kernel import kernel
from tests.simulator.threads import Lock

# All processes share this connection, since none is suspended in a transaction. It is always inside
# an outer transaction, which holds the commits that have not reached the disk.
connection = sqlite3.connect(":memory:", isolation_level=None, cached_statements=1000)
connection.execute("BEGIN")


class MemoryDatabase(SqliteDatabase):
    is_outdated = False

    def __init__(self, path, *, read_only=False):
        Database.__init__(self, "the journal")
        self._connection = connection
        self._is_read_only = read_only
        # No thread is suspended while it holds this lock.
        self._lock = nullcontext()

    @contextmanager
    def transaction(self, *, durable=True):
        kernel.checkpoint("commit")
        assert not kernel.in_transaction, "SQLite cannot nest transactions"
        with self._translating():
            connection.execute("SAVEPOINT work")
            kernel.in_transaction = True
            try:
                yield
            except BaseException:
                connection.execute("ROLLBACK TO work")
                raise
            finally:
                kernel.in_transaction = False
                connection.execute("RELEASE work")
        if durable:
            flush()
        kernel.checkpoint("committed")

    def rows(self, sql, values=()):
        return connection.execute(sql, values).fetchall()

    def version(self):
        return self.rows("SELECT version FROM schema_version")[0][0]

    def migrate(self, *_):
        """Do nothing, since `empty_journal` has migrated the journal."""

    def close(self):
        if not self._is_read_only:
            flush()


class _Unmigrated(MemoryDatabase):
    version, migrate = Database.version, Database.migrate


@cache
def _rows_after_migration():
    database = _Unmigrated(Path())
    database.migrate()
    tables = [*sorted(database.tables()), "sqlite_sequence"]
    return {name: database.rows(f"SELECT * FROM {name}") for name in tables}


def empty_journal():
    """Return the journal to its state after the migrations, and keep its compiled statements."""
    for table, rows in _rows_after_migration().items():
        connection.execute(f"DELETE FROM {table}")
        for row in rows:
            connection.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)
    flush()
    _rule_locks.clear()


def flush():
    connection.execute("COMMIT")
    connection.execute("BEGIN")


def drop_unflushed_commits():
    connection.execute("ROLLBACK")
    connection.execute("BEGIN")


_rule_locks = defaultdict(Lock)


def is_locked(_descriptor, owner, length=1):
    """Return True if that owner, or with a length of 0 any other process, is alive."""
    if length:
        return kernel.processes[owner - 1].is_alive
    return sum(process.is_alive for process in kernel.processes) > 1


class ProcessLocks(Owners):
    """Stands in for `FileLocks`, whose waits would block every greenlet."""

    def __init__(self, path):
        path.touch()
        process = kernel.task.process
        self.me = kernel.processes.index(process) + 1
        self._held = []
        process.on_exit.append(self.close)

    def is_alive(self, owner):
        return is_locked(None, owner)

    def require_alive(self, claim):
        """Do nothing, since on one host a living process is never taken for dead."""

    @contextmanager
    def exclusive(self, rule):
        with _rule_locks[rule]:
            self._held.append(_rule_locks[rule])
            try:
                yield
            finally:
                self._held.remove(_rule_locks[rule])

    def command_lock(self, rule):
        return nullcontext()

    def close(self):
        for lock in self._held:
            lock.release()
