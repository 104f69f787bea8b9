"""Rules and folders that lie close together, and must not be taken for each other."""

import os
import random
from datetime import datetime

import pytest

from tests.end_to_end.forked_commands import consume
from tests.end_to_end.passes import route, write_rules
from tests.servers.ftp import Pyftpdlib

CURRENT = {"path": "out", "if_exists": "replace", "steps": {"rename": "current.csv"}}


def test_a_rule_does_not_inherit_a_delivery_that_went_to_another_name(project):
    shared = {"match": "*.csv", "remove_source": True}
    tree, flat = route("in", "out", recursive=True, **shared), route("in/sub", "out", **shared)
    write_rules(project, {}, tree=tree, flat=flat)
    project.put("in/sub/a.csv", b"a")
    project.once("tree")
    project.once("flat")
    assert project.tree("out") == {"sub/a.csv": b"a", "a.csv": b"a"}
    assert project.tree("in") == {}


def test_a_split_hands_a_failing_file_to_the_rule_that_takes_it_now(project):
    to = ["out", "other"]
    write_rules(project, {}, both=route("in", to, remove_source=True))
    project.put("in/a.txt", b"a")
    project.put("other", b"a file where the folder should be")
    project.once(status=1)
    project.take("out/a.txt")
    project.take("other")
    halves = {
        kind: route("in", to, match=f"*.{kind}", remove_source=True) for kind in ("csv", "txt")
    }
    write_rules(project, {}, both=halves["csv"], txt=halves["txt"])
    project.once("txt")
    assert (project.tree("out"), project.tree("other")) == ({}, {"a.txt": b"a"})
    assert project.tree("in") == {}
    project.run("status")


@pytest.mark.parametrize(
    ("folder", "keys"),
    [
        ("{now:%Y}/new", {"to": "in/{now:%Y}/sent"}),
        ("{now:%Y}", {"archive": "{now:%Y}/done"}),
    ],
)
def test_a_dated_source_is_not_taken_for_filemovers_own_folder(project, folder, keys):
    project.rule(source=f"in/{folder}", **keys)
    for name in ("a", "b"):
        project.put(f"in/{folder.format(now=datetime.now())}/{name}", b"x")
        assert f"file={name} to=" in project.once()


def test_under_order_the_queue_decides_which_file_has_a_shared_name(project):
    project.rule(order="name", to=CURRENT, remove_source=True)
    project.put("in/01.csv", b"January")
    project.put("in/02.csv", b"February")
    os.utime(project.folder / "in/02.csv", (1e9, 1e9))
    project.once()
    assert (project.tree("in"), project.tree("out")) == ({}, {"current.csv": b"February"})


def test_a_file_that_is_seen_first_and_finished_last_has_a_shared_name(project):
    project.rule(wait_for="{name}.done", to=CURRENT)
    project.put("in/x.csv", b"half")
    project.once()
    for name, content in (("y.csv", b"earlier"), ("x.csv", b"finished last")):
        project.put(f"in/{name}", content)
        project.put(f"in/{name}.done", b"")
        project.once()
    assert project.tree("out") == {"current.csv": b"finished last"}


def test_a_large_source_is_removed_from_a_server_that_cannot_start_at_an_offset(
    project, tmp_path_factory
):
    with Pyftpdlib(tmp_path_factory.mktemp("far"), without=("REST",)) as server:
        site = server.site()
        site.put("big", random.Random(0).randbytes(17 * 2**20))
        project.rule({"far": site}, source=site.location("far"), remove_source=True)
        project.once()
        assert (site.files(), list(project.tree("out"))) == ({}, ["big"])


def test_a_failure_under_one_value_of_a_variable_is_none_under_another(project):
    project.rule(source="in/{var.shop}", to="out/{var.shop}", vars={"shop": "north"})
    for shop in ("north", "south"):
        project.put(f"in/{shop}/a", b"a")
    project.put("out/north", b"a file where the folder should be")
    project.once(status=1)
    assert "would_repeat" not in project.once("--set", "shop=south")
    project.take("out/north")
    project.once()
    assert project.tree("out") == {"north/a": b"a", "south/a": b"a"}


def test_a_shared_marker_that_was_removed_does_not_invalidate_the_next(project, site_of):
    site = site_of("sftp")
    project.rule({"far": site}, source=site.location("far"), wait_for="READY", remove_source=True)
    project.put("out/b", b"in the way")
    for content in (b"monday", b"tuesday"):
        for name in ("a", "b", "READY"):
            site.put(name, content if name != "READY" else b"")
        os.utime(site.folder / "READY", (1e9, 1e9))
        if content == b"monday":
            project.once(status=1)
            project.take("out/b")
        project.once()
        assert (site.files(), consume(project)) == ({}, {"a": content, "b": content})


def test_retry_of_a_skipped_version_does_not_send_the_next_one_again(project):
    project.rule()
    project.put("in/a", b"old")
    project.run("skip", "--rule", "job", "--all")
    project.put("in/a", b"newer")
    project.once()
    assert consume(project) == {"a": b"newer"}
    assert "replaced" in project.run("retry", 1, status=1).stderr
    project.once()
    assert consume(project) == {}
