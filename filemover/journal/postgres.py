"""The journal of several hosts: a PostgreSQL database. A single host never imports this."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any

from filemover.errors import MoverError
from filemover.journal.database import Database, JournalError, JournalUnreachable
from filemover.system.secrets import Secret, hide, mask


def missing_extra() -> JournalError:
    return JournalError(
        "settings.database needs the extra 'cluster', which is not installed",
        "in filemover's source folder, run pip install '.[cluster]'",
    )


try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError:
    raise missing_extra() from None

# A lost connection is awaited for this long, so that a quick restart fails no transfer.
_RECONNECT_LIMIT_SECONDS = 10.0
_RECONNECT_PAUSE_SECONDS = 0.2
_DEFAULTS = {
    # A standby would take the connection while the primary is away, and refuse every write.
    "target_session_attrs": "read-write",
    # Without these, a client waits many minutes for a server that has dropped off the network.
    "connect_timeout": "5",
    "tcp_user_timeout": "15000",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "keepalives_count": "2",
}
# A host that is paused in a transaction holds up all others, until the server ends its session.
_SESSION = """
    SET idle_in_transaction_session_timeout = '10s';
    SET lock_timeout = '60s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'
"""
_BEGIN = "BEGIN; SELECT pg_advisory_xact_lock(hashtext('filemover'), hashtext(current_schema()))"
_URL = re.compile(r"postgres(ql)?://([^@/]*@)?[^@]*")
_PLACEHOLDER = re.compile(r"'[^']*'|\?")
_REMEDIES: dict[type[Exception], str] = {
    psycopg.errors.InsufficientPrivilege: "make the user in settings.database its owner",
    psycopg.errors.DiskFull: "free some space on its server",
    psycopg.errors.LockNotAvailable: "find the session that keeps it locked, in pg_locks",
    psycopg.errors.ReadOnlySqlTransaction: "name the primary server in settings.database",
}


def conninfo(url: Secret, application: str) -> str:
    """Return the connection string. The driver's own errors would quote the URL's password."""
    try:
        text, given = url.reveal(), None
    except MoverError as error:
        raise JournalError(f"settings.database: {error.cause}", error.remedy) from None
    if _URL.fullmatch(text):
        with suppress(psycopg.Error, UnicodeError):
            given = conninfo_to_dict(text)
    if given is None or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
        raise JournalError(
            "settings.database is not a PostgreSQL URL",
            "write it like postgresql://USER:PASSWORD@HOST:5432/DATABASE, "
            "with any @, / or % in the password as %40, %2F or %25",
        )
    hide(str(given.get("password", "")))
    fixed = {"application_name": application, "client_encoding": "UTF8"}
    return make_conninfo("", **{**_DEFAULTS, **given, **fixed})


@lru_cache(256)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return _PLACEHOLDER.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)


class PostgresDatabase(Database):
    like = "encode({0}, 'escape') ILIKE ?"
    like_reads_utf8 = False

    def __init__(self, url: Secret, application: str = "filemover") -> None:
        super().__init__("the journal in settings.database")
        self._url = url
        self._application = application
        self._in_transaction = False
        self._lost_at: float | None = None
        self._is_closed = False
        try:
            self.connection = self._connect()
        except psycopg.Error as error:
            remedy = "check the URL, and that the primary server is up and admits this host"
            raise JournalError(self._explain(error), remedy) from None

    def _connect(self) -> psycopg.Connection[Any]:
        connection = psycopg.connect(
            conninfo(self._url, self._application),
            autocommit=True,
            # A prepared plan for empty tables would still be used when they have grown.
            prepare_threshold=None,
        )
        connection.execute(_SESSION)
        return connection

    def query(self, sql: str, values: Sequence[object] = ()) -> psycopg.RawCursor[Any]:
        """Run a query. Outside a transaction, repeat it if the connection is lost."""
        while True:
            try:
                if self.connection.closed and not (self._in_transaction or self._is_closed):
                    self.connection = self._connect()
                cursor = psycopg.RawCursor(self.connection).execute(_numbered(sql), values)
            except psycopg.Error:
                if self._in_transaction or self._is_closed or not self.connection.closed:
                    raise
                self._lost_at = self._lost_at or time.monotonic()
                if time.monotonic() - self._lost_at > _RECONNECT_LIMIT_SECONDS:
                    raise
                time.sleep(_RECONNECT_PAUSE_SECONDS)
            else:
                self._lost_at = None
                return cursor

    def execute(self, sql: str, values: Sequence[object] = ()) -> int:
        return self.query(sql, values).rowcount

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        if len(rows) == 1:
            self.query(sql, rows[0])
        elif rows:
            psycopg.RawCursor(self.connection).executemany(_numbered(sql), rows)

    def run_script(self, script: str) -> None:
        self.connection.execute(script)

    def tables(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return {name for (name,) in self.rows(sql)}

    @contextmanager
    def _transaction(self, durable: bool) -> Iterator[None]:
        """Commit durably always, as a server can lose a commit while its client goes on."""
        try:
            self.query(_BEGIN)
            self._in_transaction = True
            yield
            self.connection.commit()
        finally:
            self._in_transaction = False
            with suppress(psycopg.Error):
                self.connection.rollback()

    def close(self) -> None:
        self._is_closed = True
        with self._lock:
            self.connection.close()

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = self._explain(error)
            if self.connection.closed:
                raise JournalUnreachable(cause, "work resumes when it is back") from None
            raise JournalError(cause, _REMEDIES.get(type(error), "")) from None

    def _explain(self, error: psycopg.Error) -> str:
        reason = str(error).partition("\n")[0].removeprefix("connection failed: ")
        return mask(f"cannot use {self.name}: {' '.join(reason.split())}")
