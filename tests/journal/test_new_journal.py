"""A new SQLite journal skips the first migrations, and must not differ for it."""

import re
from contextlib import closing

from filemover.journal.database import Database
from filemover.journal.sqlite import SqliteDatabase, create_file


class Replaying(SqliteDatabase):
    _start_schema = Database._start_schema


def schema_and_rows(kind, path):
    create_file(path)
    with closing(kind(path)) as database:
        database.migrate()
        statements = database.rows("SELECT sql FROM sqlite_master WHERE sql NOT NULL")
        rows = {table: database.rows(f"SELECT * FROM {table}") for table in database.tables()}
    return [re.findall(r"'[^']*'|\w+|[^\s\"]", sql) for (sql,) in statements], rows


def test_it_equals_one_that_went_through_every_migration(tmp_path):
    replayed = schema_and_rows(Replaying, tmp_path / "replayed.db")
    assert schema_and_rows(SqliteDatabase, tmp_path / "new.db") == replayed
