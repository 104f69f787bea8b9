"""Main rules files that share a journal."""

import shutil

import pytest
import yaml

from filemover.app.check import check_rules
from filemover.config.loader import load
from tests.end_to_end.forked_commands import once, service
from tests.harness import Project
from tests.servers import postgres
from tests.servers.webhook import Webhook


def write(project, file, rule, keys, connections={}, **settings):
    settings |= {"database": project.database.url} if project.database else {}
    rules = {rule: {"from": "in", "settle": "0s", "retries": 0} | keys}
    text = yaml.safe_dump({"settings": settings, "connections": connections, "rules": rules})
    project.put(file, text.encode())


def checked(project, file):
    results = check_rules(load(project.folder / file), with_secrets=True)
    return "\n".join(each.message for each in results)


@pytest.mark.parametrize(
    ("new_database", "keys"),
    [(lambda: None, {"to": "x"}), (postgres.new_schema, {"to": ["x", "y"], "steps": "gzip"})],
    ids=["fewer destinations", "other steps on PostgreSQL"],
)
def test_a_name_is_taken_by_any_other_rule(tmp_path, fork_server, new_database, keys):
    project = Project(tmp_path, new_database())
    write(project, "a.yaml", "job", {"to": ["x", "y"]})
    write(project, "b.yaml", "job", keys)
    once(project, "--rules", "a.yaml")
    project.put("in/pay", b"1")
    clash = f"the rule job of {project.folder}/a.yaml has the same name"
    assert clash in once(project, "--rules", "b.yaml", status=1)
    assert clash in checked(project, "b.yaml")
    assert project.tree("x") == {}
    write(project, "b.yaml", "move", keys | {"remove_source": True})
    assert "may remove a file before the other finds it" in checked(project, "b.yaml")


def test_one_connection_name_cannot_mean_two_partners(project):
    def write_for(partner, connection):
        options = {"type": "http", "method": "POST", "url": f"http://127.0.0.1:1/{partner}"}
        write(project, f"{partner}.yaml", partner, {"to": f"{connection}:"}, {connection: options})

    write_for("acme", "partner")
    write_for("globex", "partner")
    once(project, "--rules", "acme.yaml")
    log = once(project, "--rules", "globex.yaml", status=1)
    assert f"the connection partner of {project.folder}/acme.yaml" in log
    write_for("globex", "globex")
    once(project, "--rules", "globex.yaml")


def test_a_waiting_notice_is_sent_only_by_its_own_rules_file(project):
    with Webhook() as hr, Webhook() as books:
        for name, hook in {"hr": hr, "books": books}.items():
            keys = {"from": name, "to": f"out/{name}", "notify": {"success": "${secret:chat.url}"}}
            write(project, f"{name}.yaml", name, keys, secrets_file=f"{name}.ini")
            project.put(f"{name}.ini", f"[chat]\nurl = {hook.url}".encode())
            project.put(f"{name}/file", b"1")
        hr.status = 503
        once(project, "--rules", "hr.yaml")
        once(project, "--rules", "books.yaml")
        assert [each["title"] for each in books.posts] == ["filemover books: 1 file delivered"]


def test_a_copy_does_not_take_the_rule_from_a_running_service(project):
    write(project, "rules.yaml", "job", {"to": "acme"})
    write(project, "copy.yaml", "job", {"to": "acme"})
    with service(project):
        once(project, "--rules", "copy.yaml")
        write(project, "copy.yaml", "job", {"to": "globex"})
        assert "has the same name" in once(project, "--rules", "copy.yaml", status=1)


def test_a_copy_of_the_whole_folder_has_a_journal_of_its_own(on_sqlite, tmp_path, fork_server):
    (tmp_path / "original").mkdir()
    original = Project(tmp_path / "original")
    original.rule()
    once(original)
    copy = Project(shutil.copytree(original.folder, tmp_path / "copy"))
    copy.put("in/a", b"1")
    once(copy)
    assert copy.tree("out") == {"a": b"1"}


def test_a_connection_with_a_secret_user_is_compared_by_its_text(project):
    def write_for(rule, user):
        options = {"type": "ftp", "host": "127.0.0.1", "user": f"${{secret:users.{user}}}"}
        connections = {"partner": options | {"password": "unused"}}
        write(project, f"{rule}.yaml", rule, {"to": "partner:up"}, connections)

    project.put(".secrets.ini", b"[users]\nann = ann\nbob = bob")
    write_for("first", "ann")
    once(project, "--rules", "first.yaml")
    write_for("second", "ann")
    assert "the connection partner" not in checked(project, "second.yaml")
    write_for("second", "bob")
    assert "the connection partner" in checked(project, "second.yaml")
