"""Two accounts on one share, which is one folder for both or a folder for each."""

import getpass

import pytest

from tests.end_to_end.forked_commands import Clock, service
from tests.servers.samba import PASSWORD, USER, Samba
from tests.servers.site import FolderSite, wait_until

# The share's name says nothing: on some servers, `homes` is the parent of all homes.
SHARES = """
[global]
map to guest = never
[homes]
path = {folder}/common
read only = no
[private]
path = {folder}/%U
read only = no
"""


@pytest.fixture(scope="module")
def samba(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accounts") / "samba"
    server = Samba(folder)
    with (server.private / "smb.conf").open("a") as file:
        file.write(SHARES.format(folder=server.folder))
    (server.private / "users").write_text(f"{getpass.getuser()} = {USER} ann bob\n")
    with server:
        yield server


def write_rules(project, samba, share, ann={}, bob={}, password=PASSWORD):
    folder, options = project.folder.name, samba.options | {"share": share, "max_connections": 1}
    connections = {it: options | {"user": it} for it in ("ann", "bob")}
    connections["ann"]["password"] = password
    rules = {it: {"from": f"{it}:{folder}", "to": it} for it in connections}
    rules = {"ann": rules["ann"] | {"match": "*.csv"} | ann, "bob": rules["bob"] | bob}
    defaults = {"settle": "0s", "retries": 0, "remove_source": True}
    project.write_rules({"defaults": defaults, "connections": connections, "rules": rules})
    homes = ("common", "common") if share == "homes" else ("ann", "bob")
    return [FolderSite(samba.folder / each / folder) for each in homes]


def test_one_folder_is_shared(project, samba):
    common, _ = write_rules(project, samba, "homes", bob={"match": "*"})
    common.put("pay.csv", b"1")
    assert "the rule ann has not delivered it yet" in project.once("bob")
    project.once("ann")
    assert (project.tree("ann"), common.files()) == ({"pay.csv": b"1"}, {})

    write_rules(project, samba, "homes")
    common.put("tax.csv", b"2")
    common.put("rest", b"3")
    project.once("bob")
    assert project.tree("bob") == {"pay.csv": b"1", "rest": b"3"}
    project.once("ann")
    assert common.files() == {}


def test_each_account_has_its_own_folder(project, samba):
    ann, bob = write_rules(project, samba, "private", ann={"remove_source": False})
    for site in (ann, bob):
        site.put("same.csv", b"0")
    ann.put("pay.csv", b"ann")
    bob.put("pay.csv", b"bob")
    bob.put("tax.csv", b"tax")
    project.once("ann")
    project.once("bob")
    assert project.tree("bob") == {"same.csv": b"0", "pay.csv": b"bob", "tax.csv": b"tax"}
    assert project.tree("ann") == ann.files() == {"same.csv": b"0", "pay.csv": b"ann"}
    assert bob.files() == {}
    assert " delivered " not in project.once()
    assert project.journal("SELECT 1 FROM transfers WHERE source_state = 'removed'") == [(1,)] * 3


def test_a_file_stays_while_the_other_account_cannot_be_asked(project, samba):
    ann, bob = write_rules(project, samba, "private", password="wrong")
    ann.put("other", b"0")
    bob.put("pay.csv", b"1")
    assert "cannot tell whether ann sees the same files" in project.once("bob")
    assert project.tree("bob") == {}
    write_rules(project, samba, "private", bob={"match": "*"}, password="wrong")
    project.once("bob")
    assert project.tree("bob") == bob.files() == {"pay.csv": b"1"}
    write_rules(project, samba, "private", bob={"match": "*"})
    project.once("bob")
    assert bob.files() == {}


def test_another_accounts_marker_name_removes_nothing_in_a_folder_of_our_own(project, samba):
    ann, bob = write_rules(
        project, samba, "private", ann={"wait_for": "{name}.ok"}, bob={"match": "*.csv"}
    )
    bob.put("pay.csv", b"1")
    ann.put("other", b"0")
    bob.put("pay.csv.ok", b"an approval")
    project.once("bob")
    assert bob.files() == {"pay.csv.ok": b"an approval"}


def test_the_service_asks_the_other_account_again(project, samba):
    ann, bob = write_rules(project, samba, "private", bob={"match": "*", "schedule": "1s"})
    ann.put("other", b"0")
    bob.put("pay.csv", b"1")
    project.run("pause", "--connection", "ann")
    clock = Clock()
    with service(project, clock) as running:
        running.wait_for("the rule ann has not delivered it yet")
        project.run("resume", "--connection", "ann")
        wait_until(lambda: clock.advance(60) or not bob.files(), "the removal")
