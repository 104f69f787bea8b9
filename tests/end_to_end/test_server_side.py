"""Copies and hashes that a server makes itself, so that the content need not travel."""

import hashlib
import os
import random
import re
import sys
from contextlib import closing
from unittest.mock import Mock

import pytest

from filemover.backends.base import Original, Upload
from filemover.backends.renaming import staging_path
from filemover.backends.sftp import server_side
from filemover.errors import Stopping
from tests.end_to_end.forked_commands import once
from tests.end_to_end.passes import below
from tests.servers.proftpd import ProFtpd
from tests.servers.relay import Relay
from tests.servers.s3_front import Exchange, answer, refuse

MIB = 2**20
CONTENT = random.Random(1).randbytes(MIB + 17)
TWO_PARTS = CONTENT * 9
OLD = 1_500_000_000
DAMAGED = hashlib.md5(b"gone").hexdigest()
DIGEST = "LoadModule mod_digest.c"


def archiving(project, site, connection=None, **keys):
    archive = {"path": site.location("far", "kept"), "name": "{name}"}
    source = site.location("far", "in")
    project.rule({"far": connection or site}, source=source, archive=archive, **keys)


def trips(relay, content):
    """Return how often the content has gone up and down."""
    return tuple(round(relay.carried[way] / len(content)) for way in ("up", "down"))


def verified(log, event):
    return re.findall(rf" {event} .*verified=(\S+)", log)


def test_openssh_copies_to_the_archive_with_the_sources_mode_and_time(project, site_of):
    site = site_of("sftp")
    site.put("in/a", CONTENT)
    site.put("in/a.go", b"")
    os.chmod(site.folder / "in/a", 0o600)
    os.utime(site.folder / "in/a", (OLD, OLD))
    with Relay(site) as relay:
        archiving(project, site, relay, wait_for="{name}.go")
        log = once(project)
        # It comes down to be delivered, to verify the copy, and to be compared before its removal.
        assert trips(relay, CONTENT) == (0, 3), log
    assert (site.files(), project.tree("out")) == (
        {"kept/a": CONTENT, "kept/a.go": b""},
        {"a": CONTENT},
    )
    kept = (site.folder / "kept/a").stat()
    assert (kept.st_mode & 0o777, kept.st_mtime) == (0o600, OLD)


def test_with_md5sum_a_quarantined_file_comes_down_only_once(project, site_of):
    site, content = site_of("sftp"), CONTENT * 17
    site.put("in/a.gz", content)
    with Relay(site) as relay:
        relay.options["md5sum"] = "true"
        source, quarantine = site.location("far", "in"), site.location("far", "bad")
        project.rule({"far": relay}, source=source, quarantine=quarantine, steps=["gunzip"])
        log = once(project, status=1)
        assert trips(relay, content) == (0, 1), log
    assert verified(log, "copied") == ["server-md5"]
    assert site.files() == {"bad/a.gz": content}


def test_the_archive_gets_the_delivered_version_if_the_source_changes_unseen(project, site_of):
    site = site_of("sftp")
    site.put("in/a", CONTENT)
    path = site.folder / "in/a"
    os.utime(path, (OLD, OLD))
    spoil = f"import os; open({str(path)!r}, 'r+b').write(b'new'); "
    spoil += f"os.utime({str(path)!r}, ({OLD}, {OLD}))"
    archiving(project, site, after=[sys.executable, "-c", spoil])
    log = once(project, status=None)
    assert "the server's own copy failed" in log and "its MD5 differs" in log
    assert site.files()["kept/a"] == CONTENT
    assert b"new" + CONTENT[3:] in site.files().values()


def test_a_copy_that_a_kill_has_left_is_removed(project, site_of):
    site = site_of("sftp")
    site.put("in/a", CONTENT * 4)
    with Relay(site) as relay:
        archiving(project, site, relay)
        relay.hold_at("down", 6 * MIB)
        killed = project.start("once")
        assert relay.is_holding.wait(30), killed.log
        killed.kill()
        assert list(below(site, "kept").values()) == [CONTENT * 4] and "kept/a" not in site.files()
        relay.cut()
        relay.go_on()
        assert " delivered id" not in once(project)
    assert site.files() == {"kept/a": CONTENT * 4}


def test_a_long_copy_goes_in_steps_and_can_be_stopped(site_of, monkeypatch):
    monkeypatch.setattr(server_side, "_STEP", MIB // 2)
    site = site_of("sftp")
    site.put("a", CONTENT)
    with closing(site.connection().connect()) as store:
        original = Original(store.stat(site.path("a")), len(CONTENT), "")
        stopped = original._replace(check_stop=Mock(side_effect=[None, Stopping("stop")]))
        with pytest.raises(Stopping):
            store.stage_copy(Upload(site.path("b"), "half"), stopped)
        assert store.stage_copy(Upload(site.path("b"), "whole"), original)
    assert site.files() == {
        "a": CONTENT,
        ".filemover-half.part": CONTENT[: MIB // 2],
        ".filemover-whole.part": CONTENT,
    }


def test_a_server_that_refuses_to_copy_gets_an_upload(project, serve):
    _, site = serve("-P", "copy-data")
    site.put("in/a", CONTENT)
    archiving(project, site)
    assert "WARN" not in once(project)
    assert site.files() == {"kept/a": CONTENT}


def test_a_server_that_hangs_up_when_asked_gets_an_upload_that_is_read_back(project, serve):
    _, site = serve(quirks=["hangs_up_at_copies_and_hashes"])
    site.put("in/a", CONTENT)
    archiving(project, site)
    log = once(project)
    assert "the server's own copy failed" in log and verified(log, "archived") == ["read-back"]
    assert site.files() == {"kept/a": CONTENT}


def test_s3_copies_to_the_archive_and_after_a_failure_downloads_nothing(project, site_of):
    site = site_of("s3")
    site.put("in/a", TWO_PARTS)
    site.faults.add("CompleteMultipartUpload", refuse(403, "AccessDenied"))
    with Relay(site) as relay:
        archiving(project, site, relay)
        once(project, status=1)
        assert site.faults.requests.count("UploadPartCopy") == 2
        log = once(project)
        assert trips(relay, TWO_PARTS) == (0, 1), log
    assert verified(log, "archived") == ["server-md5"]
    assert (site.files(), site.leftovers()) == ({"kept/a": TWO_PARTS}, [])


@pytest.mark.parametrize(
    ("kind", "options"), [("radosgw", {}), ("s3", {"encryption": "kms"})], ids=["Ceph", "KMS"]
)
def test_no_part_is_copied_where_that_is_unsafe_or_cannot_be_proved(site_of, kind, options):
    site = site_of(kind)
    site.put("a", TWO_PARTS)
    with closing(site.connection(**options).connect()) as store:
        original = Original(store.stat(site.path("a")), len(TWO_PARTS), "")
        assert not store.stage_copy(Upload(site.path("b"), "token"), original)
    assert site.leftovers() == []


def test_no_part_is_copied_at_a_store_that_could_be_ceph_behind_a_proxy(site_of, monkeypatch):
    monkeypatch.setattr(Exchange, "version_string", lambda _: "nginx")
    site = site_of("s3")
    site.put("a", TWO_PARTS)
    with closing(site.connection().connect()) as store:
        md5 = hashlib.md5(TWO_PARTS).hexdigest()
        original = Original(store.stat(site.path("a")), len(TWO_PARTS), md5)
        assert not store.stage_copy(Upload(site.path("b"), "token"), original)
    assert "UploadPartCopy" not in site.faults.requests


def test_drive_copies_to_the_archive(project, site_of):
    site = site_of("drive")
    site.put("in/a", CONTENT)
    with Relay(site) as relay:
        archiving(project, site, relay)
        log = once(project)
        assert trips(relay, CONTENT) == (0, 1), log
    assert (site.files(), verified(log, "archived")) == ({"kept/a": CONTENT}, ["md5Checksum"])


OTHER_ETAG = answer(b"<CopyPartResult><ETag>%s</ETag></CopyPartResult>" % (b"0" * 32))


@pytest.mark.parametrize("fault", [refuse(403, "AccessDenied"), OTHER_ETAG], ids=["403", "etag"])
def test_s3_gets_an_upload_if_a_part_is_not_proved(project, site_of, fault):
    site = site_of("s3")
    site.put("in/a", TWO_PARTS)
    site.faults.add("UploadPartCopy", fault, after=1)
    archiving(project, site)
    log = once(project)
    assert "the server's own copy failed" in log and "WARN" not in log
    assert (site.files(), site.leftovers()) == ({"kept/a": TWO_PARTS}, [])


@pytest.mark.parametrize(
    ("protocol", "directives", "method"),
    [
        ("sftp", (), "server-md5"),
        ("ftp", (DIGEST,), "server-md5"),
        ("ftp", (DIGEST, "DigestMaxSize 1 KB"), "read-back"),
    ],
    ids=["check-file", "HASH", "refused"],
)
def test_proftpd_hashes_an_upload(project, tmp_path_factory, protocol, directives, method):
    with ProFtpd(tmp_path_factory.mktemp("far"), protocol, *directives) as server:
        site = server.site("home")
        project.put("in/a", CONTENT)
        with Relay(site) as relay:
            project.rule({"far": relay}, to=site.location("far", "out é"))
            log = once(project)
            assert trips(relay, CONTENT) == (1, method == "read-back"), log
        assert verified(log, "delivered") == [method]
        assert below(site, "out é") == {"a": CONTENT}


@pytest.mark.parametrize(
    ("protocol", "directives", "md5"),
    [
        ("sftp", (), DAMAGED),
        ("ftp", (DIGEST,), DAMAGED),
        ("ftp", (DIGEST, "DigestDefaultAlgorithm md5"), None),
    ],
    ids=["check-file", "HASH", "hashed as it arrives"],
)
def test_a_hash_is_of_the_stored_file_and_not_of_the_upload(tmp_path, protocol, directives, md5):
    with ProFtpd(tmp_path, protocol, *directives) as server:
        site = server.site("home")
        with closing(site.connection().connect()) as store:
            for token in ("first", "second"):
                upload = Upload(site.path("a"), token)
                store.stage(upload, iter([b"good"]))
                path = site.folder / os.path.basename(staging_path(upload))
                written = path.stat()
                path.write_bytes(b"gone")
                os.utime(path, ns=(written.st_atime_ns, written.st_mtime_ns))
                assert store.ask_md5(store.staged(upload)) == md5
