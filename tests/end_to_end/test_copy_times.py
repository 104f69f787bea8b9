"""`preserve_mtime`, and the times of archive copies."""

import os
import time

import pytest

from tests.end_to_end.forked_commands import once, run
from tests.end_to_end.passes import below

OLD = 1_500_000_000


def put_old(project, name, content=b"data", mtime=OLD):
    project.put(f"in/{name}", content)
    os.utime(project.folder / "in" / name, (mtime, mtime))


def times(site, folder):
    client = site.connection().connect()
    try:
        listed = client.list(site.path(folder), False)
        return {each.path.rpartition("/")[2]: each.mtime for each in listed}
    finally:
        client.close()


@pytest.mark.parametrize("kind", ["local", "sftp", "pyftpdlib", "drive"])
def test_copies_get_the_time_of_their_source(project, site_of, kind):
    site = site_of(kind)
    put_old(project, "a")
    put_old(project, "a.go", b"", OLD + 60)
    dated = {"path": site.location("far", "dated"), "preserve_mtime": True, "marker": "{name}.ok"}
    to = [dated, site.location("far", "plain")]
    if kind != "drive":
        to.append({"path": site.location("far", "direct"), "preserve_mtime": True, "atomic": False})
    archive = {"path": site.location("far", "kept"), "name": "{name}"}
    project.rule({"far": site}, to=to, archive=archive, wait_for="{name}.go")
    assert "WARN" not in once(project)
    assert times(site, "dated") == {"a": OLD, "a.ok": pytest.approx(time.time(), abs=600)}
    assert times(site, "plain")["a"] > OLD + 60
    assert kind == "drive" or times(site, "direct") == {"a": OLD}
    assert times(site, "kept") == {"a": OLD, "a.go": OLD + 60}


def test_a_server_that_sets_no_times_is_reported_once(project, serve):
    _, site = serve("-P", "setstat,fsetstat")
    put_old(project, "a")
    put_old(project, "b")
    to = {"path": site.location("far", "out"), "preserve_mtime": True}
    project.rule({"far": site}, to=to, archive=site.location("far", "kept"), order="name")
    assert run(project, "check", "--connect").count("does not keep a file's time") == 1
    assert once(project).count("undated") == 1
    assert (len(below(site, "out")), len(below(site, "kept"))) == (2, 2)


def test_retention_counts_from_the_delivery_and_spares_a_changed_copy(project, site_of):
    site = site_of("sftp")
    to = {"path": site.location("far", "out"), "preserve_mtime": True, "keep_for": "1h"}
    project.rule({"far": site}, to=to, remove_source=True)
    put_old(project, "a")
    put_old(project, "b")
    once(project)
    assert below(site, "out").keys() == {"a", "b"}
    site.put("out/b", b"edit")
    project.journal("UPDATE deliveries SET delivered_at = delivered_at - 7200")
    once(project)
    assert site.files() == {"out/b": b"edit"}


def test_a_dated_copy_is_not_taken_for_its_source(project, site_of):
    site = site_of("sftp")
    to = {"path": site.location("far", "out"), "preserve_mtime": True}
    for staging in ({}, {"staging": site.path("stage")}):
        project.rule({"far": site}, to=to | staging, remove_source=True)
        for _ in range(2):
            put_old(project, "a")
            log = once(project)
        assert "verified=already-there" in log
        assert (project.tree("in"), os.listdir(site.folder / "out")) == ({}, ["a"])
