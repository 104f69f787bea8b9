"""A run that was cut off under schema 4 goes on after the upgrade, and does not clear again."""

from contextlib import closing

import pytest

from filemover.journal.postgres import PostgresDatabase
from filemover.journal.sqlite import SqliteDatabase, create_file
from tests.harness import REPOSITORY
from tests.servers import postgres

pytestmark = pytest.mark.usefixtures("on_sqlite")


def write_schema_4(project, database, is_open):
    """Write a journal whose third run has cleared `out`, and has yet to deliver `in/second`."""
    source = project.path("in/second").encode()
    with closing(database), database.transaction():
        for script in sorted(REPOSITORY.glob("filemover/journal/migrations/*.sql"))[:4]:
            database.run_script(script.read_text())
        database.execute("CREATE TABLE schema_version AS SELECT 4 AS version")
        database.execute(
            "INSERT INTO rules (name, rules_file, source, selector, created_at, run, run_is_open)"
            " VALUES ('job', ?, ?, 'None', 1, 3, ?)",
            [str(project.rules_file), project.path("in"), int(is_open)],
        )
        database.execute("INSERT INTO clears VALUES (1, ?, 3, 2)", [project.path("out")])
        database.execute(
            "INSERT INTO transfers (rule, connection, key, source, path, mtime, stamp, seen,"
            " found_at, due) VALUES (1, '', ?, ?, ?, 1, '', '', 3, 3)",
            [source, source, b"second"],
        )
        database.execute("INSERT INTO runs VALUES (1, 'yearly', 5, 4)")


@pytest.mark.parametrize("is_open", [True, False], ids=["cut off", "ended"])
@pytest.mark.parametrize("journal", ["sqlite", "postgres", "carried"])
def test_only_a_new_run_clears(project, journal, is_open):
    project.database = None if journal == "sqlite" else postgres.new_schema()
    project.rule(schedule="manual", to={"path": "out", "clear": True})
    project.put("in/second", b"2")
    project.put("out/first", b"1")
    if journal == "postgres":
        write_schema_4(project, PostgresDatabase(project.database.secret), is_open)
    else:
        path = project.folder / ".filemover/journal.db"
        path.parent.mkdir()
        path.with_name("owners.lock").touch()
        create_file(path)
        write_schema_4(project, SqliteDatabase(path), is_open)
    if journal == "carried":
        project.run("carry-journal")
    project.once()
    assert sorted(project.tree("out")) == (["first", "second"] if is_open else ["second"])
    if journal == "postgres":
        plan = project.journal("SELECT scan_due, started FROM schedules JOIN runs USING (rule)")
        assert plan == [(5, 4)]
