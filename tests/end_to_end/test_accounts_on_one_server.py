"""Two users of one FTP or SFTP server, who share a folder or are each confined to a home."""

import os

import pytest

from filemover.config.loader import load
from filemover.engine.selection import selections
from tests.end_to_end.forked_commands import block, unblock
from tests.servers.ftp import Pyftpdlib
from tests.servers.site import FolderSite

HOMES = {"ann": "ann", "bob": "bob", "admin": ""}
REMOVES = {"remove_source": True}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Pyftpdlib(tmp_path_factory.mktemp("far")) as server:
        for user, home in HOMES.items():
            server.add_user(user, home)
        yield server


def write_rules(project, server, locked_out="", users=HOMES, **rules):
    connections = {it: server.options | {"user": it} for it in users}
    if locked_out:
        connections[locked_out]["password"] = "wrong"
    defaults = {"settle": "0s", "retries": 0, "remove_source": True}
    project.write_rules({"defaults": defaults, "connections": connections, "rules": rules})


def put_old(site, name, content):
    site.put(name, content)
    os.utime(site.folder / name, (1e9, 1e9))


def test_a_folder_with_two_paths_keeps_its_file_until_both_users_have_it(project, server):
    rules = {
        "bank": {"from": "ann:common", "to": "bank"},
        "books": {"from": "admin:ann/common", "to": "books"},
        "tidy": {"from": "ann:common", "older_than": "1d", "remove_source": True},
    }
    common = FolderSite(server.folder / "ann/common")
    put_old(common, "pay.csv", b"pay")
    write_rules(project, server, **rules)
    assert "the rule books has not delivered it yet" in project.once("bank")
    project.once("tidy")
    write_rules(project, server, locked_out="admin", **rules)
    project.once("bank")
    write_rules(project, server, **rules)
    block(project, "books")
    project.once("books", status=1)
    unblock(project, "books")
    write_rules(project, server, bank=rules["bank"])
    project.once()
    assert common.files() == {"pay.csv": b"pay"}
    write_rules(project, server, **rules)
    project.once("books")
    assert project.tree("bank") == project.tree("books") == {"pay.csv": b"pay"}
    assert common.files() == {}
    assert project.journal("SELECT source_state FROM transfers") == [("removed",)] * 2


def test_confined_users_do_not_wait_for_each_other(project, server):
    rules = {it: {"from": f"{it}:own", "to": it} for it in ("ann", "bob")}
    rules["ann"] |= {"match": "*.csv", "remove_source": False}
    ann, bob = (FolderSite(server.folder / it / "own") for it in rules)
    put_old(ann, "pay.csv", b"ann's")
    put_old(bob, "pay.csv", b"bob")
    write_rules(project, server, locked_out="ann", **rules)
    assert "ann cannot be asked" in project.once("bob")
    write_rules(project, server, **rules)
    project.once("bob")
    assert bob.files() == {}
    put_old(bob, "tax.csv", b"tax")
    write_rules(project, server, locked_out="ann", **rules)
    project.once("bob")
    assert project.tree("bob") == {"pay.csv": b"bob", "tax.csv": b"tax"}
    assert (ann.files(), bob.files()) == ({"pay.csv": b"ann's"}, {})


def test_only_other_users_of_the_same_sftp_server_are_asked(project):
    logins = {"ann": ("ann", 1), "again": ("ann", 1), "bob": ("bob", 1), "far": ("cyd", 2)}
    connections = {
        name: {"type": "sftp", "host": "127.0.0.1", "port": port, "user": user, "password": "x"}
        for name, (user, port) in logins.items()
    }
    rules = {it: {"from": f"{it}:in", "to": it} for it in logins}
    project.write_rules({"connections": connections, "rules": rules})
    assert [it.name for it in selections(load(project.rules_file))["ann"].other_logins] == ["bob"]


@pytest.mark.parametrize("case", ["no-connection", "tidy", "absolute"])
def test_a_deleted_rules_unfinished_file_stays(project, server, case):
    folder = FolderSite(server.folder / "ann" / case)
    put_old(folder, "pay.csv", b"pay")
    other = {"from": f"ann:{case}"} | ({"older_than": "1d"} if case == "tidy" else {"to": "bank"})
    source = f"ann:/{case}" if case == "absolute" else f"admin:ann/{case}"
    write_rules(project, server, other=other | REMOVES, books={"from": source, "to": "books"})
    block(project, "books")
    project.once("books", status=1)
    users = ["ann"] if case == "no-connection" else HOMES
    write_rules(project, server, users=users, other=other | REMOVES)
    project.once()
    assert folder.files() == {"pay.csv": b"pay"}


def test_a_waiting_file_outlasts_a_typo_in_another_users_rule(project, server):
    folder = FolderSite(server.folder / "ann/typo")
    put_old(folder, "pay.csv", b"pay")
    bank = {"from": "ann:typo", "to": "bank"}
    books = {"from": "admin:ann/typo", "to": "books", "wait_for": "{name}.done"}
    write_rules(project, server, bank=bank, books=books)
    project.once("books")
    write_rules(project, server, bank=bank, books=books | {"match": "*.cvs"})
    project.once("books", status=1)
    project.once("bank")
    assert folder.files() == {"pay.csv": b"pay"}


@pytest.mark.parametrize(
    "keys",
    [
        {"to": "bank", "match": "*.csv", "wait_for": "{stem}.done"},
        {"to": "bank"},
        {"older_than": "1d", **REMOVES},
    ],
    ids=["shared", "catch-all", "tidy"],
)
def test_a_marker_stays_while_another_users_file_waits_for_it(project, server, keys):
    name = project.folder.name
    folder = FolderSite(server.folder / "ann" / name)
    for each in ("a.csv", "a.xml", "a.done"):
        put_old(folder, each, b"text")
    books = {"to": "books", "match": "*.xml", "wait_for": "{stem}.done"}
    rules = {
        "other": {"from": f"ann:{name}"} | keys,
        "books": {"from": f"admin:ann/{name}"} | books,
    }
    write_rules(project, server, **rules)
    project.once("other")
    project.once("books")
    assert (project.tree("books"), folder.files()) == ({"a.xml": b"text"}, {})


def test_an_absolute_path_to_the_same_folder_sends_nothing_again(project, server):
    put_old(FolderSite(server.folder / "ann/kept"), "pay.csv", b"pay")
    kept = {"from": "ann:kept", "to": "out", "remove_source": False}
    write_rules(project, server, kept=kept)
    project.once()
    project.take("out/pay.csv")
    absolute = kept | {"from": "ann:/kept"}
    for rules in ({"kept": absolute}, {"kept": kept, "new": absolute | {"match": "*.csv"}}):
        write_rules(project, server, **rules)
        project.once()
        assert project.tree("out") == {}


def test_a_file_that_comes_back_after_another_user_deleted_it_is_new(project, server):
    tidy = {"from": "ann:again", "older_than": "1d", **REMOVES}
    books = {"from": "admin:ann/again", "to": "books", "remove_source": False}
    write_rules(project, server, tidy=tidy, books=books)
    for _ in range(2):
        put_old(FolderSite(server.folder / "ann/again"), "pay.csv", b"pay")
        project.once("books")
        project.take("books/pay.csv")
        assert " removed " in project.once("tidy")


@pytest.mark.parametrize(("key", "value", "status"), [("keep_last", 1, 0), ("clear", True, 1)])
def test_a_destination_keeps_a_file_that_another_user_has_yet_to_deliver(
    project, server, key, value, status
):
    fetch = {"from": "in", "to": {"path": f"ann:{key}", key: value}, "schedule": "manual"}
    write_rules(project, server, fetch=fetch, forward={"from": f"admin:ann/{key}", "to": "out"})
    project.put("in/1.csv", b"one")
    project.once("fetch")
    project.put("in/2.csv", b"two")
    project.once("fetch", status=status)
    assert "1.csv" in FolderSite(server.folder / "ann" / key).files()
