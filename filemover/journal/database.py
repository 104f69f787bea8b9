"""What the journal needs of SQLite or PostgreSQL: queries, transactions and migrations."""

import threading
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.resources import files
from typing import Any, ClassVar

from filemover.errors import ExplainedError


class JournalError(ExplainedError):
    """The journal cannot be used. It is not a `MoverError`, since it stops every file."""


class JournalUnreachable(JournalError):
    """The journal's server does not answer, but may come back at any moment."""


def placeholders(values: Sequence[object]) -> str:
    """Return one `?` for each value, separated by commas."""
    return ",".join("?" * len(values))


def _migrations() -> list[str]:
    folder = files(__package__) / "migrations"
    return [each.read_text() for each in sorted(folder.iterdir(), key=lambda each: each.name)]


class Database(ABC):
    """One connection, which the process's threads share under a lock. Placeholders are `?`."""

    like: ClassVar[str]
    """SQL that matches the bytes in column `{0}` against a LIKE pattern, ignoring ASCII case."""
    like_reads_utf8: ClassVar[bool]
    """True if the pattern for `like` may also hold characters outside ASCII."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lock = threading.RLock()

    def version(self) -> int:
        if "schema_version" not in self.tables():
            return 0
        version = int(self.rows("SELECT version FROM schema_version")[0][0])
        if version > len(_migrations()):
            raise JournalError(f"{self.name} is from a newer filemover", "upgrade filemover")
        return version

    @property
    def is_outdated(self) -> bool:
        return 0 < self.version() < len(_migrations())

    def migrate(self, is_in_use: Callable[[], bool] = lambda: False) -> None:
        """Bring the schema up to date, unless an older filemover is still using it."""
        migrations = _migrations()
        if self.version() == len(migrations):
            return
        with self.transaction():
            # The version is read again, since another process may have migrated meanwhile.
            if self.is_outdated and is_in_use():
                raise JournalError(
                    f"{self.name} must be upgraded, but an older filemover is still using it",
                    "stop that one first, on every host, and then start this one",
                )
            for script in migrations[self.version() or self._start_schema() :]:
                self.run_script(script)
            self.execute("CREATE TABLE IF NOT EXISTS schema_version (version INTEGER NOT NULL)")
            self.execute("DELETE FROM schema_version")
            self.execute("INSERT INTO schema_version VALUES (?)", [len(migrations)])

    def _start_schema(self) -> int:
        """Give an empty journal the result of its first migrations, and return their number."""
        return 0

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """Run a transaction, alone across all processes and hosts, so what it reads stays true.

        If it is not `durable`, it reaches the disk with the next durable transaction at the latest.
        """
        with self._lock, self._translating(), self._transaction(durable):
            yield

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        with self._lock, self._translating():
            return list(self.query(sql, values))

    def ids(self, sql: str, values: Sequence[object] = ()) -> "array[int]":
        """Return the `id` column of a query, sorted, in eight bytes for each row."""
        with self._lock, self._translating():
            rows = self.query(f"SELECT id FROM ({sql}) AS ids ORDER BY id", values)
            return array("q", (row[0] for row in rows))

    @abstractmethod
    def query(self, sql: str, values: Sequence[object] = ()) -> Iterable[Any]:
        """Return the rows one by one. Call it in a transaction."""

    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        """Run a statement, and return the number of changed rows. Call it in a transaction."""

    @abstractmethod
    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None: ...

    @abstractmethod
    def run_script(self, script: str) -> None:
        """Run statements in PostgreSQL's dialect. Call it in a transaction."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _transaction(self, durable: bool) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _translating(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into `JournalError`."""


class Table:
    """The queries on one of the journal's tables, or on a few that belong together."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _any(self, source: str, values: Sequence[object]) -> bool:
        """Return True if `source`, the part of a query after FROM, has a row."""
        return bool(self._database.rows(f"SELECT 1 FROM {source} LIMIT 1", values))
