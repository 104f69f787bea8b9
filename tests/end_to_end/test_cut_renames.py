"""Renames and removals that were cut short leave nothing hidden, and repeat nothing."""

import os

import pytest

from tests.promises import fault_injection


def test_a_copy_that_openssh_had_linked_is_not_published_again(killed_at, site_of):
    def prepare(project):
        project.site = site = site_of("sftp")
        project.put("in/a", b"x")
        project.rule({"far": site}, to=site.location("far"))

    project = killed_at("publish", prepare)
    (staged,) = project.site.folder.iterdir()
    os.link(staged, project.folder / "consumed")
    assert "in_doubt" in fault_injection.run(project.folder, "once").log
    assert project.site.files() == {}


def test_skip_gives_a_source_that_was_set_aside_its_name_back(killed_at):
    def prepare(project):
        project.put("in/a", b"x")
        project.rule(remove_source=True)

    project = killed_at("unlink", prepare)
    assert "a" not in project.tree("in")
    project.run("skip", 1)
    assert project.tree("in") == {"a": b"x"}


def deliver_what_will_expire(project):
    project.put("in/a", b"ours")
    project.rule(to={"path": "out", "keep_for": "1d"})
    assert fault_injection.run(project.folder, "once").status == 0
    project.journal("UPDATE deliveries SET delivered_at = delivered_at - 100000")


@pytest.mark.parametrize("theirs", [None, b"THEM"])
def test_retention_finishes_a_removal_that_a_crash_cut(killed_at, theirs):
    project = killed_at("unlink", deliver_what_will_expire)
    (aside,) = project.tree("out")
    assert aside != "a"
    if theirs:
        project.put(f"out/{aside}", theirs)
    project.once()
    assert project.tree("out") == ({"a": theirs} if theirs else {})


def test_a_look_alike_that_follows_a_cut_removal_is_delivered(killed_at, site_of):
    def prepare(project):
        project.site = site = site_of("sftp")
        site.put("a", b"first")
        os.utime(site.folder / "a", (1e9, 1e9))
        to = {"path": "out", "if_exists": "rename"}
        project.rule({"far": site}, source=site.location("far"), to=to, remove_source=True)

    project = killed_at("unlink", prepare)
    project.site.put("a", b"other")
    os.utime(project.site.folder / "a", (1e9, 1e9))
    project.once()
    assert sorted(project.tree("out").values()) == [b"first", b"other"]
    assert project.site.files() == {}
