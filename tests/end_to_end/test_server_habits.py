"""Servers that hide, re-date or deny, and what `check --connect` learns about them."""

import errno
import os
import re

import pytest
import yaml

from filemover.backends.base import Upload
from filemover.backends.local import LocalStore
from tests.end_to_end.forked_commands import kill_once, once, run
from tests.end_to_end.passes import below
from tests.servers.proftpd import ProFtpd
from tests.servers.s3_front import refuse

HIDES = r"HideFiles ^\.[^.]"
DENIES = f"<Directory />\n{HIDES}\n<Limit ALL>\nIgnoreHidden on\n</Limit>\n</Directory>"
OLD = (1_500_000_000,) * 2


def follow_the_advice(project, site, **keys):
    """Add the keys that `check --connect` prints, see that the job works, and return them."""
    to = {"path": site.location("far", "out"), **keys}
    site.put("out/theirs", b"theirs")
    project.rule({"far": site}, to=to, remove_source=True)
    printed = run(project, "check", "--connect", status=1)
    assert site.files() == {"out/theirs": b"theirs"}
    [advice] = re.findall("add to this destination: (.*)", printed)
    project.rule({"far": site}, to=to | yaml.safe_load(f"{{{advice}}}"), remove_source=True)
    assert "warning" not in run(project, "check", "--connect")
    if not project.tree("in"):
        project.put("in/a", b"data")
    assert "WARN" not in once(project)
    assert (below(site, "out"), project.tree("in")) == ({"a": b"data", "theirs": b"theirs"}, {})
    return advice


@pytest.mark.parametrize(
    ("protocol", "habit"), [("ftp", HIDES), ("ftp", DENIES), ("sftp", DENIES)], ids=range(3)
)
def test_a_server_that_hides_dot_files(project, tmp_path_factory, protocol, habit):
    with ProFtpd(tmp_path_factory.mktemp("far"), protocol, habit) as server:
        site = server.site("home")
        project.put("in/a", b"data")
        project.rule({"far": site}, to=site.location("far", "out"))
        log = once(project, status=1)
        assert "staging: " in log and "in_doubt" not in log and "leftover" not in log, log
        assert site.files() == {}
        assert follow_the_advice(project, site) == 'staging: "{token}.tmp"'

        archive = {"path": site.location("far", "kept"), "name": "{name}"}
        project.rule({"far": site}, source=site.location("far", "out"), archive=archive)
        run(project, "check", "--connect")
        assert "WARN" not in once(project)
        assert site.files() == {"kept/a": b"data", "kept/theirs": b"theirs"}


def test_a_hidden_source_is_removed_after_a_crash(project, tmp_path_factory):
    with ProFtpd(tmp_path_factory.mktemp("far"), "ftp", HIDES) as server:
        site = server.site("home")
        site.put("a", b"data")
        project.rule({"far": site}, source=site.location("far"), remove_source=True)
        kill_once(project, "after", "rename", 2)
        assert [name[-5:] for name in site.files()] == [".gone"]
        once(project)
        assert (site.files(), project.tree("out")) == ({}, {"a": b"data"})


@pytest.mark.parametrize(
    ("denied", "keys", "advice"),
    [
        ("rename,posix-rename", {}, "atomic: false"),
        ("posix-rename", {"if_exists": "replace"}, "atomic: false"),
        ("read", {}, "verify: size"),
        ("read,rename", {}, "verify: size, atomic: false"),
        ("stat,lstat,fstat,opendir", {}, "atomic: false, verify: none, if_exists: replace"),
    ],
)
def test_the_printed_keys_make_the_job_work(project, serve, denied, keys, advice):
    assert follow_the_advice(project, serve("-P", denied)[1], **keys) == advice


def test_check_names_a_test_file_that_cannot_be_removed(project, serve):
    _, site = serve("-P", "remove")
    project.rule({"far": site}, to=site.location("far"))
    printed = run(project, "check", "--connect")
    [left] = site.files()
    assert "a test file is left" in printed and left in printed


def test_check_writes_nothing_where_that_would_deliver(project, site_of):
    bucket, server = site_of("s3"), site_of("sftp")
    to = [bucket.location("bucket", "out"), {"path": server.location("far"), "atomic": False}]
    project.rule({"bucket": bucket, "far": server}, to=to)
    before = server.folder.stat().st_mtime_ns
    printed = run(project, "check", "--connect")
    assert len(re.findall("^ok .*writing was not tried", printed, re.MULTILINE)) == 2, printed
    assert (bucket.files(), bucket.leftovers()) == ({}, [])
    assert server.folder.stat().st_mtime_ns == before


def test_keys_that_may_only_write_are_told_what_to_add(project, site_of):
    site = site_of("s3")
    for request in ("HeadObject", "GetObject", "ListObjectsV2"):
        site.faults.add(request, refuse(403, "AccessDenied"), times=99)
    to = {"path": site.location("far", "out")}
    project.rule({"far": site}, to=to)
    [advice] = re.findall(
        "add to this destination: (.*)", run(project, "check", "--connect", status=1)
    )
    project.rule({"far": site}, to=to | yaml.safe_load(f"{{{advice}}}"))
    assert "writing was not tried" in run(project, "check", "--connect")
    project.put("in/a", b"data")
    assert "delivered=1" in once(project)


@pytest.mark.parametrize("kind", ["sftp", "vsftpd", "samba"])
def test_check_leaves_nothing_in_a_staging_folder(project, site_of, kind):
    site = site_of(kind)
    for folder in ("out", "stage"):
        site.put(f"{folder}/x", b"")
        site.take(f"{folder}/x")
    to = {"path": site.location("far", "out"), "staging": site.path("stage/new")}
    project.rule({"far": site}, to=to)
    assert "warning" not in run(project, "check", "--connect")
    assert sorted(each.name for each in site.folder.rglob("*")) == ["out", "stage"]


def test_check_puts_no_file_in_the_destination_for_a_missing_staging_folder(project, serve):
    _, site = serve("-P", "remove,rmdir")
    site.put("out/theirs", b"")
    to = {"path": site.location("far", "out"), "staging": site.path("out/tmp")}
    project.rule({"far": site}, to=to)
    assert "a test folder is left" in run(project, "check", "--connect")
    assert [name for name in below(site, "out") if "/" not in name] == ["theirs"]


def test_a_server_that_takes_uploads_away_gets_one_test_file(project, serve):
    server, site = serve(quirks=["takes_uploads_away"])
    project.rule({"far": site}, to=site.location("far"))
    assert "atomic: false, verify: none\n" in run(project, "check", "--connect", status=1)
    assert len(list(server.home.glob("*filemover*"))) == 1


@pytest.mark.parametrize("quirk", ["redates_on_rename", "denies_absent_names"])
def test_sources_and_old_copies_are_removed(project, serve, quirk):
    _, site = serve(quirks=[quirk, "no_extensions"])
    for name in ("a", "a.go", "b"):
        site.put(f"in/{name}", b"data")
        os.utime(site.folder / "in" / name, OLD)
    to = ["out", {"path": site.location("far", "kept"), "keep_for": "1h"}]
    source = site.location("far", "in")
    project.rule({"far": site}, source=source, to=to, remove_source=True, wait_for="{name}.go")
    assert "WARN" not in once(project)
    assert (site.files().keys(), project.tree("out")) == ({"in/b", "kept/a"}, {"a": b"data"})
    os.utime(site.folder / "kept/a", OLD)
    project.journal("UPDATE deliveries SET delivered_at = delivered_at - 7200")
    assert "WARN" not in once(project)
    assert site.files().keys() == {"in/b"}


def test_old_files_are_deleted_though_a_rename_redates_them(project, serve):
    _, site = serve(quirks=["redates_on_rename", "no_extensions"])
    for name in ("a", "b", "young"):
        site.put(f"in/{name}", b"data")
    for name in ("a", "b"):
        os.utime(site.folder / "in" / name, OLD)
    source = site.location("far", "in")
    project.rule({"far": site}, source=source, to=None, remove_source=True, older_than="1d")
    assert once(project).count(" removed ") == 2
    assert site.files().keys() == {"in/young"}


def test_a_disk_that_takes_no_mode_or_time_gets_the_file(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.EOPNOTSUPP, os.strerror(errno.EOPNOTSUPP))

    for call in ("chmod", "fchmod", "utime"):
        monkeypatch.setattr(os, call, unsupported)
    store, upload = LocalStore(), Upload(str(tmp_path / "a"), "token", mode=0o640, mtime=1.0)
    store.stage(upload, iter([b"data"]))
    store.publish(upload)
    assert ((tmp_path / "a").read_bytes(), upload.has_mtime) == (b"data", False)
