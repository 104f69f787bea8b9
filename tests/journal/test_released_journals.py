"""A journal from any released version opens whole, and nothing in it is done again."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import REPOSITORY

DUMPS = sorted(Path(__file__).parent.glob("version-*.sql"))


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
