"""A journal from any released version opens whole, and nothing in it is done again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from filemover.journal.database import placeholders
from filemover.journal.deliveries import Deliveries
from filemover.journal.folders import Folders
from filemover.journal.owners import FileLocks
from filemover.journal.postgres import PostgresDatabase
from filemover.journal.sqlite import SqliteDatabase, create_file
from filemover.journal.transfers import Transfers
from tests.harness import REPOSITORY
from tests.servers import postgres

DUMPS = sorted(Path(__file__).parent.glob("version-*.sql"))
OLDEST = Path(__file__).with_name("version-4.sql")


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


@pytest.fixture(params=["sqlite", "postgres"])
def schema_4(request, tmp_path):
    if request.param == "sqlite":
        create_file(tmp_path / "journal.db")
        database = SqliteDatabase(tmp_path / "journal.db")
    else:
        database = PostgresDatabase(postgres.new_schema().secret)
    with closing(database):
        with database.transaction():
            for script in sorted(REPOSITORY.glob("filemover/journal/migrations/*.sql"))[:4]:
                database.run_script(script.read_text())
            database.execute("CREATE TABLE schema_version AS SELECT 4 AS version")
        yield database


def insert(database, table, row):
    with database.transaction():
        values = list(row.values())
        sql = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({placeholders(values)})"
        database.execute(sql, values)


def insert_delivery(database, transfer, **columns):
    row = {"transfer": transfer, "member": b"", "role": "output", "rule": 1, "path": b"a"}
    row |= dict.fromkeys(("destination", "connection", "token", "handle", "verified", "stamp"), "")
    row |= {"in_place": 0, "replaces": 0, "ours": 0}
    insert(database, "deliveries", row | columns)


def test_the_upgrade_learns_where_files_were_archived(schema_4):
    for number, (connection, destination) in enumerate(ARCHIVES):
        place = {"role": "archive", "connection": connection, "destination": destination}
        insert_delivery(schema_4, number, **place, state="delivered", delivered_at=1)
    schema_4.migrate()
    folders = {(each.connection, each.path) for each in Folders(schema_4).all()}
    assert folders == {(connection, path) for (connection, _), path in ARCHIVES.items()}


DONE = {"state": "done", "outcome": "delivered", "finished_at": 1, "due": None}
FAILED = {"state": "failed", "cause": "denied", "remedy": "allow it"}
# Rows as schema 4 has them, by id, and what each must mean afterwards.
TRANSFERS = {
    1: ({}, {"origin": "file", "source_state": "present", "cause": ""}),
    2: ({"cause": "no marker", "due": None}, {"wait_reason": "no marker", "error_cause": ""}),
    3: (FAILED | {"step": "upload"}, {"error_step": "upload", "error_remedy": "allow it"}),
    4: (DONE | {"latest": 0, "removed": 1}, {"source_state": "removed", "is_latest": False}),
    5: (DONE | {"latest": 0}, {"origin": "file", "source_state": "replaced"}),
    6: ({"latest": 0, "resends": 5}, {"origin": "resend", "source_state": "present"}),
    7: ({"latest": 0, "source": b"/state/rescued/7"}, {"origin": "rescued", "is_latest": False}),
    8: ({"source": b"/in/rescued/8"}, {"origin": "file", "is_latest": True}),
    9: (
        DONE | {"step": "share", "cause": "b needs it"},
        {"removal_wait": "share", "error_step": "", "wait_reason": "b needs it"},
    ),
    10: (
        DONE | FAILED | {"step": "share", "due": 1},
        {"removal_wait": "share", "error_step": "remove", "error_cause": "denied"},
    ),
    11: (
        DONE | {"outcome": "quarantined", "step": "unzip", "cause": "damaged"},
        {"reason": "damaged", "reason_step": "unzip", "error_step": "", "cause": "damaged"},
    ),
    12: (DONE | {"outcome": "skipped", "cause": "denied"}, {"cause": "denied", "reason": ""}),
}
DELIVERIES = {
    1: ({"state": "delivered", "delivered_at": 1, "ours": 1}, "stamp"),
    2: ({"state": "delivered", "delivered_at": 1, "progress": "[]"}, "stamp"),
    3: ({"state": "publishing", "replaces": 1}, "replaces_stamp"),
    4: ({"state": "partial", "in_place": 1}, "head"),
}


def test_the_upgrade_gives_each_meaning_a_column_of_its_own(schema_4):
    for number, (columns, _) in TRANSFERS.items():
        row = {"id": number, "rule": 1, "key": b"%d" % number, "source": b"/in/\xff", "path": b"a"}
        row |= {"connection": "", "stamp": "", "seen": "", "mtime": 0, "found_at": 0, "due": 0}
        insert(schema_4, "transfers", row | columns)
    for number, (columns, _) in DELIVERIES.items():
        insert_delivery(schema_4, number, stamp="x", **columns)
    schema_4.migrate()
    for number, (_, expected) in TRANSFERS.items():
        transfer = Transfers(schema_4).get(number)
        assert {name: getattr(transfer, name) for name in expected} == expected, number
    for number, (_, field) in DELIVERIES.items():
        (delivery,) = Deliveries(schema_4).of([number])
        filled = [name for name in ("stamp", "replaces_stamp", "head") if getattr(delivery, name)]
        assert filled == [field], number
