"""Main rules files that share a journal."""

import pytest
import yaml

from filemover.app.check import check_rules
from filemover.config.loader import load
from tests.end_to_end.forked_commands import once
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
