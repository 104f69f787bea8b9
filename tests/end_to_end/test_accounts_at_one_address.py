"""Connections that share an address, and whose logins lead to different files."""

import pytest

from filemover.config.loader import load
from filemover.engine.places import Places
from filemover.engine.registration import describe_destinations
from tests.servers.web import Answer, ScriptedWeb

PAIRS = {
    "web user": ({"type": "http", "url": "http://127.0.0.1/dav"}, "user"),
    "web key": ({"type": "http", "url": "http://127.0.0.1/dav", "user": "api"}, "password"),
    "mail": ({"type": "mail", "to": "import@example.com"}, "subject"),
    "smb": ({"type": "smb", "host": "127.0.0.1", "share": "homes", "password": "x"}, "user"),
    "s3": ({"type": "s3", "endpoint_url": "http://127.0.0.1:1", "bucket": "inbox"}, "profile"),
    "drive": ({"type": "drive", "folder_id": "root", "credentials_file": "key"}, "impersonate"),
}


def test_each_account_gets_its_copy_before_the_source_goes(project, tmp_path_factory):
    def answer(request):
        return Answer(status=201 if request.method == "PUT" else 404)

    with ScriptedWeb(tmp_path_factory.mktemp("far"), answer) as web:
        connections = {it: web.options | {"headers": {"X-Account": it}} for it in ("ann", "bob")}
        usual = {"from": "in", "settle": "0s", "remove_source": True}
        rules = {it: usual | {"match": "a", "to": f"{it}:drop"} for it in connections}
        rules["both"] = usual | {"match": "b", "to": ["ann:drop", "bob:drop"]}
        project.write_rules({"connections": connections, "rules": rules})
        project.put("in/a", b"a")
        project.put("in/b", b"b")
        project.once("ann")
        project.once()
    sent = sorted((it.body, it.headers["X-Account"]) for it in web.requests if it.body)
    assert sent == [(b"a", "ann"), (b"a", "bob"), (b"b", "ann"), (b"b", "bob")]
    assert project.tree("in") == {}


def test_an_account_gets_no_second_copy_under_a_new_name(project, tmp_path_factory):
    def answer(request):
        return Answer(status=201 if request.method == "PUT" else 404)

    project.put("in/a", b"a")
    project.put("out", b"")
    with ScriptedWeb(tmp_path_factory.mktemp("far"), answer) as web:
        for name, status in (("ann", 1), ("anne", 0)):
            logins = {name: "first-key", "bob": "second-key"}
            connections = {it: web.options | {"headers": {"X-Key": logins[it]}} for it in logins}
            rule = {"from": "in", "to": [f"{name}:drop", "out"], "settle": "0s", "retries": 0}
            project.write_rules({"connections": connections, "rules": {"job": rule}})
            project.once(status=status)
            if status:
                (project.folder / "out").unlink()
    assert [it.body for it in web.requests if it.body] == [b"a"]
    assert "first-key" not in str(project.journal("SELECT * FROM destinations"))


@pytest.mark.parametrize(("options", "key"), PAIRS.values(), ids=PAIRS)
def test_only_the_same_login_is_the_same_destination(project, options, key):
    project.put("key", b"{}")
    logins = {"one": "ann@example.com", "again": "ann@example.com", "other": "bob@example.com"}
    project.write_rules(
        {
            "settings": {"email": {"host": "127.0.0.1", "from": "mover@example.com"}},
            "connections": {name: options | {key: login} for name, login in logins.items()},
            "rules": {name: {"from": f"in/{name}", "to": f"{name}:"} for name in logins},
        }
    )
    rulebook = load(project.rules_file)
    one, again, other = (
        describe_destinations(rulebook.rules[name], Places(rulebook))[0] for name in logins
    )
    assert one.is_at(again)
    assert not one.is_at(other)


def test_a_catch_all_takes_what_only_another_accounts_rule_matches(project, tmp_path_factory):
    def answer(request):
        return Answer(body=request.headers["X-Account"].encode())

    with ScriptedWeb(tmp_path_factory.mktemp("far"), answer) as web:
        connections = {it: web.options | {"headers": {"X-Account": it}} for it in ("ann", "bob")}
        rules = {it: {"from": f"{it}:pay.csv", "to": it} for it in connections}
        rules["ann"]["match"] = "*.csv"
        project.write_rules({"connections": connections, "rules": rules})
        project.once()
    assert (project.tree("ann"), project.tree("bob")) == ({"pay.csv": b"ann"}, {"pay.csv": b"bob"})
