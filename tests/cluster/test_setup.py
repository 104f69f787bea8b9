"""`settings.database`: what is refused, and growing from SQLite."""

import json
import os
import subprocess
import sys

import pytest

from tests.harness import Project
from tests.servers import postgres
from tests.servers.site import free_port

pytestmark = pytest.mark.usefixtures("on_sqlite")

SECRET = "s3cr3t"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        (f"mysql://me:{SECRET}@127.0.0.1/db", "is not a PostgreSQL URL"),
        (f"postgresql://me:x@{SECRET}@127.0.0.1/db", "is not a PostgreSQL URL"),
        (f"postgresql://me:{SECRET}/x@127.0.0.1/db", "is not a PostgreSQL URL"),
        (f"postgresql://me:{SECRET}%zz@127.0.0.1/db", "is not a PostgreSQL URL"),
        (f"postgresql://127.0.0.1:{SECRET}/db", "is not a PostgreSQL URL"),
        (f"postgresql://me:{SECRET}@127.0.0.1:CLOSED/db", "Connection refused"),
    ],
)
def test_a_bad_url_is_explained_and_not_shown(project, url, cause):
    project.rule(settings={"database": url.replace("CLOSED", str(free_port()))})
    error = project.run("once", status=1).stderr
    assert cause in error and "settings.database" in error and SECRET not in error


def test_a_wrong_password_is_explained_and_not_shown(project):
    project.rule(settings={"database": "${env:JOURNAL}"})
    url = postgres.new_schema().url.replace(postgres.PASSWORD, SECRET)
    for command in (["run"], ["status"], ["check", "--connect"]):
        result = project.run(*command, status=1, env=os.environ | {"JOURNAL": url})
        error = result.stdout + result.stderr
        assert "password authentication failed" in error and SECRET not in error


def without_the_extra(project, *arguments):
    code = (
        "import sys; sys.modules.update(psycopg=None, procrastinate=None, psycopg_pool=None);"
        "import filemover.service.service; from filemover.cli.main import main; main()"
    )
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True)


def test_only_a_database_needs_the_extra(project):
    project.rule()
    project.put("in/a", b"1")
    assert without_the_extra(project, "once").returncode == 0
    assert project.tree("out") == {"a": b"1"}
    project.rule(settings={"database": "postgresql://127.0.0.1/db"})
    result = without_the_extra(project, "run")
    assert result.returncode == 1 and "pip install '.[cluster]'" in result.stderr
    result = without_the_extra(project, "check")
    assert result.returncode == 2 and "pip install '.[cluster]'" in result.stdout


def test_a_host_for_a_rule_needs_a_database(project):
    project.rule(host="a")
    assert "this needs settings.database" in project.run("check", status=2).stderr


def test_a_carried_journal_resends_nothing(project, hosts):
    name = os.fsdecode(b"caf\xe9 100%?.csv")
    project.rule()
    project.put(f"in/{name}", b"1")
    project.once()
    project.take(f"out/{name}")
    before = json.loads(project.run("history", "--json").stdout)

    project.database = hosts.database
    project.rule()
    assert "filemover carry-journal" in project.run("once", status=1).stderr
    assert "history of 1 file." in project.run("carry-journal").stdout
    assert json.loads(project.run("history", "caf*", "--json").stdout) == before

    hosts["b"].rule()
    hosts["b"].once()
    project.put("in/new", b"2")
    assert "id=2 file=new" in project.once()
    assert project.tree("out") == {"new": b"2"}

    project.database = None
    project.rule()
    assert "is in PostgreSQL, but settings.database is not set" in project.once(status=1)
    project.database = postgres.new_schema()
    project.rule()
    assert "the one in settings.database is empty" in project.once(status=1)


def test_a_journal_is_not_carried_while_in_use_or_over_another(project, hosts):
    project.rule()
    service = project.start()
    hosts["a"].rule()
    hosts["a"].put("in/a", b"1")
    hosts["a"].once()
    elsewhere = Project(project.folder, hosts.database)
    elsewhere.rule()
    assert "is running on this host" in project.run("carry-journal", status=1).stderr
    service.stop()
    assert "cannot be merged" in project.run("carry-journal", status=1).stderr
    assert (project.folder / ".filemover/journal.db").exists() and hosts.count("TRUE") == 1


def test_two_hosts_cannot_have_one_name(hosts, share):
    hosts.rule(source=share.path("in"), to=share.path("out"))
    hosts["b"].put(".filemover/host", b"a")
    hosts.start("a")
    assert "another host is running under the name a" in hosts["b"].run("run", status=1).stderr
