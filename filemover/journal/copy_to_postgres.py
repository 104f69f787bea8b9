"""Copies a SQLite journal into an empty PostgreSQL one, ids and all."""

from filemover.journal.database import JournalError
from filemover.journal.postgres import PostgresDatabase
from filemover.journal.sqlite import SqliteDatabase

# These tables describe running processes, or the database itself.
_NOT_COPIED = {"schema_version", "leases", "locks", "hosts", "schedules"}


def copy_to_postgres(source: SqliteDatabase, target: PostgresDatabase, host: str) -> int:
    """Copy the tables, and return the number of transfers. Both must be in a transaction."""
    if target.rows("SELECT 1 FROM transfers LIMIT 1"):
        raise JournalError(
            f"{target.name} has files in it already, and two journals cannot be merged",
            "carry the journal into an empty database, before any other host starts",
        )
    if target.rows("SELECT 1 FROM hosts WHERE has_stopped = 0"):
        raise JournalError(f"another host is using {target.name}", "stop its service first")
    target.execute("DELETE FROM schedules")
    for table in sorted(source.tables() - _NOT_COPIED):
        columns = ", ".join(source.columns(table))
        target.execute(f"DELETE FROM {table}")
        with target.connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in source.query(f"SELECT {columns} FROM {table}"):
                copy.write_row(row)
        target.execute(f"ANALYZE {table}")
    # The copy of a file that was served once is in this host's state folder alone.
    target.execute(
        "UPDATE transfers SET host = ? WHERE origin = 'rescued' OR served_once = 1", [host]
    )
    # An id that has been in the job log is not given out again, even if its row is gone.
    for table, last in source.rows("SELECT name, seq FROM sqlite_sequence WHERE seq > 0"):
        target.execute("SELECT setval(pg_get_serial_sequence(?, 'id'), ?)", [table, last])
    return int(target.rows("SELECT COUNT(*) FROM transfers")[0][0])
