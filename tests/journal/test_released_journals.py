"""A journal from any released version opens whole, and nothing in it is done again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from filemover.journal.folders import Folders
from filemover.journal.owners import FileLocks
from filemover.journal.postgres import PostgresDatabase
from filemover.journal.sqlite import SqliteDatabase, create_file
from tests.harness import REPOSITORY
from tests.servers import postgres

DUMPS = sorted(Path(__file__).parent.glob("version-*.sql"))
OLDEST = DUMPS[0]


def restore(project, dump):
    """The dumps are of a rule from /srv/in to /srv/out, with one file each in three states."""
    script = dump.read_text().replace("/srv", project.path())
    script = script.replace(b"/srv".hex().upper(), project.path().encode().hex())
    (project.folder / ".filemover").mkdir()
    with closing(sqlite3.connect(project.folder / ".filemover/journal.db")) as database:
        database.executescript(script)
    for name, content in (("done", b"one"), ("doubtful", b"two"), ("failed", b"three")):
        project.put(f"in/{name}", content)
    project.rule(after=["sh", "-c", "echo $FILEMOVER_NAME >> commands"])


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
@pytest.mark.usefixtures("on_sqlite")
def test_it_opens_whole(project, dump):
    restore(project, dump)
    project.once(status=1)
    assert project.tree("out") == {"failed": b"three"}
    assert project.files()["commands"] == b"failed\n"
    history = json.loads(project.run("history", "--json").stdout)
    newest = {each["file"]: each["state"] for each in reversed(history)}
    assert newest == {"done": "delivered", "doubtful": "in_doubt", "failed": "delivered"}


def test_the_present_version_has_its_dump():
    version = len(list(REPOSITORY.glob("filemover/journal/migrations/*.sql")))
    assert f"version-{version}.sql" in [dump.name for dump in DUMPS]


@pytest.mark.usefixtures("on_sqlite")
def test_reading_an_older_journal_leaves_it_as_it_is(project):
    restore(project, OLDEST)
    (project.folder / ".filemover/owners.lock").touch()
    assert "doubtful" in project.run("status", status=1).stdout
    assert len(json.loads(project.run("history", "--json").stdout)) == 3
    project.run("check")
    assert project.journal("SELECT version FROM schema_version") == [(4,)]


@pytest.mark.usefixtures("on_sqlite")
def test_it_is_not_upgraded_under_an_older_process(project):
    restore(project, OLDEST)
    with closing(FileLocks(project.folder / ".filemover/owners.lock")):
        assert "an older filemover is still using it" in project.once(status=1)
    assert project.journal("SELECT version FROM schema_version") == [(4,)]


ARCHIVES = {
    ("", "archive /srv/in/old"): "/srv/in/old",
    ("", "archive /srv/in/dated/y{now:%Y/%m}"): "/srv/in/dated",
    ("far", "archive far:in/kept/{now:%Y}"): "in/kept",
}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_upgrade_learns_where_files_were_archived(tmp_path, kind):
    if kind == "sqlite":
        create_file(tmp_path / "journal.db")
        database = SqliteDatabase(tmp_path / "journal.db")
    else:
        database = PostgresDatabase(postgres.new_schema().secret)
    with closing(database):
        with database.transaction():
            for script in sorted(REPOSITORY.glob("filemover/journal/migrations/*.sql"))[:4]:
                database.run_script(script.read_text())
            database.execute("CREATE TABLE schema_version AS SELECT 4 AS version")
            for number, (connection, destination) in enumerate(ARCHIVES):
                database.execute(
                    "INSERT INTO deliveries VALUES"
                    " (?, ?, ?, 'archive', 1, ?, ?, 'delivered', '', '', 0, 0, 1, '', '', 1, '',"
                    " 1, '')",
                    [number, destination, b"", connection, b"a"],
                )
        database.migrate()
        folders = {(each.connection, each.path) for each in Folders(database).all()}
    assert folders == {(connection, path) for (connection, _), path in ARCHIVES.items()}
