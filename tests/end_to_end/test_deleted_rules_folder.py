"""A new rule on the folder of a deleted rule."""

import os

from tests.end_to_end.forked_commands import block, once, unblock

USUAL = {"from": "in", "settle": "0s", "retries": 0, "remove_source": True}
IDLE = {"idle": {"from": "elsewhere", "to": "unused"}}


def fail_at_bank(project):
    (project.folder / "elsewhere").mkdir()
    project.put("in/pay.csv", b"pay")
    os.utime(project.folder / "in/pay.csv", (1e9, 1e9))
    block(project, "bank")
    project.write_rules({"rules": {"pay": USUAL | {"to": "bank"}}})
    once(project, status=1)
    unblock(project, "bank")


def test_a_rule_that_only_deletes_is_no_renamed_rule(project):
    fail_at_bank(project)
    project.write_rules({"rules": {"tidy": USUAL | {"older_than": "1d"}}})
    once(project)
    assert project.tree("in") == {"pay.csv": b"pay"}


def test_a_rule_that_a_later_edit_adds_is_no_renamed_rule(project):
    fail_at_bank(project)
    project.write_rules({"rules": IDLE})
    once(project)
    backup = {"backup": USUAL | {"to": "copies"}}
    project.write_rules({"rules": backup})
    assert "has not delivered it yet" in once(project)
    assert project.tree("in") == project.tree("copies") == {"pay.csv": b"pay"}
    project.write_rules({"rules": backup | {"wages": USUAL | {"to": "bank"}}})
    once(project)
    assert (project.tree("in"), project.tree("bank")) == ({}, {"pay.csv": b"pay"})
    assert project.journal("SELECT id FROM rules WHERE name LIKE ?", "wages%") == [(1,)]


def test_a_rule_in_the_place_of_another_holds_its_unfinished_file(project):
    fail_at_bank(project)
    project.write_rules({"rules": {"backup": USUAL | {"to": "copies"}}})
    assert "to deliver it, pay, by one with other destinations" in once(project, status=1)
    project.write_rules({"rules": {"pay": USUAL | {"to": "bank"}}})
    once(project)
    assert project.tree("bank") == {"pay.csv": b"pay"}
    assert project.tree("in") == project.tree("copies") == {}


def test_retry_sends_a_held_file_once_the_operator_has_been_told(project):
    fail_at_bank(project)
    project.write_rules({"rules": {"wages": USUAL | {"to": "new-bank"}}})
    project.run("retry", 1, status=1)
    project.run("retry", "--rule", "wages")
    assert (project.tree("in"), project.tree("new-bank")) == ({}, {"pay.csv": b"pay"})


def test_a_rename_alone_holds_nothing(project):
    fail_at_bank(project)
    project.write_rules({"rules": {"wages": USUAL | {"to": "bank"}}})
    once(project)
    assert (project.tree("in"), project.tree("bank")) == ({}, {"pay.csv": b"pay"})


def test_a_rule_in_the_place_of_another_holds_its_unfinished_bundle(project):
    bundles = USUAL | {"steps": [{"bundle": "{seq}.zip"}]}
    project.put("in/pay.csv", b"pay")
    block(project, "bank")
    project.write_rules({"rules": {"pay": bundles | {"to": "bank"}}})
    once(project, status=1)
    project.write_rules({"rules": {"backup": bundles | {"to": "copies"}}})
    assert "by one with other destinations" in once(project, status=1)
    assert project.tree("copies") == {}
    project.run("retry", "--rule", "backup")
    assert (project.tree("in"), [*project.tree("copies")]) == ({}, ["1.zip"])
