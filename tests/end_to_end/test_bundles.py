"""`bundle` and `manifest`, through the command line."""

import csv
import hashlib
import io
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    events,
    history,
    id_of,
    kill_once,
    numbered,
    once,
    put_all,
    run,
    service,
    states,
    unblock,
)
from tests.servers.site import wait_until

FILES = {"a.pdf": b"first", "b.pdf": b"second", "c.pdf": b"third"}


def rule(project, bundle="all.zip", before=(), after=(), **keys):
    steps = [*before, {"bundle": bundle}, *after]
    project.rule(**{"schedule": "manual", "remove_source": True, "steps": steps} | keys)


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {each.filename: archive.read(each) for each in archive.infolist()}


def bundles(project, folder="out"):
    return {name: unzipped(data) for name, data in project.tree(folder).items()}


def test_a_run_makes_one_bundle_and_then_archives_its_members(project):
    rule(project, archive={"name": "{name}"})
    put_all(project, "in", FILES)
    log = once(project)
    assert bundles(project) == {"all.zip": FILES}
    assert project.tree("in") == {f"archive/{name}": data for name, data in FILES.items()}
    assert len(events(log, "bundled")) == 3 and "finished delivered=3" in log
    assert not project.tree(".filemover/bundles")
    once(project)
    assert len(history(project)) == 4


def test_steps_work_on_each_file_before_and_on_the_bundle_after(project):
    rule(project, "all.tar", ["flatten", "gunzip"], ["gzip"], recursive=True)
    packed = subprocess.run(["gzip"], input=b"x" * 5_000_000, capture_output=True).stdout
    put_all(project, "in", {"one/a.txt.gz": packed, "two/a.txt": b"same name"})
    once(project)
    with tarfile.open(project.folder / "out/all.tar.gz") as archive:
        members = {each.name: archive.extractfile(each).read() for each in archive}
    assert members == {"a.txt": b"x" * 5_000_000, "a_1.txt": b"same name"}


@pytest.mark.parametrize("order", [None, "name"])
def test_limits_divide_a_run_into_numbered_bundles(project, order):
    rule(project, {"name": "part{seq:02}.zip", "max_files": 2, "max_size": "1KB"}, order=order)
    files = numbered(3) | {"big": bytes(2000), "last": b"!"}
    put_all(project, "in", files)
    once(project)
    assert {name: list(members) for name, members in bundles(project).items()} == {
        "part01.zip": ["000.csv", "001.csv"],
        "part02.zip": ["002.csv"],
        "part03.zip": ["big"],
        "part04.zip": ["last"],
    }


def test_joined_files_keep_one_header_however_they_were_saved(project):
    rule(project, {"name": "sales.csv", "header": True})
    shops = {
        "0-odd.csv": b"total,shop\n9,z\n",
        "1.csv": b"shop,total\na,1",
        "2.csv": b'\xef\xbb\xbf"Shop", "Total"\r\nb,2\r\n',
        "3.csv": b"",
        "4.csv": b"\n,\nshop,total\nc,3\n",
        "5.csv": b"shop,total",
        "6.csv": "shop,total\nd,4\n".encode("utf-16"),
    }
    put_all(project, "in", shops)
    log = once(project, status=1)
    assert project.tree("out") == {"sales.csv": b"shop,total\na,1\nb,2\r\nc,3\n"}
    assert sorted(project.tree("in")) == ["0-odd.csv", "6.csv"]
    assert "its header is 'total,shop', but" in log and "6.csv is UTF-16" in log


def test_other_files_are_joined_byte_for_byte(project):
    rule(project, "image.bin")
    put_all(project, "in", FILES)
    once(project)
    assert project.tree("out") == {"image.bin": b"firstsecondthird"}


def test_a_damaged_member_is_left_out_and_quarantined(project):
    rule(project, before=["gunzip"], quarantine="bad")
    put_all(project, "in", FILES | {"b.gz": b"\x1f\x8b damaged"})
    log = once(project, status=1)
    assert bundles(project) == {"all.zip": FILES}
    assert list(project.tree("bad")) == ["b.gz"] and not project.tree("in")
    assert len(events(log, "left_out")) == 1


def test_a_member_that_changes_before_anything_is_published_goes_in_the_next_bundle(project):
    rule(project, "{seq}.zip")
    put_all(project, "in", FILES)
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    project.put("in/a.pdf", b"corrected")
    project.take("in/b.pdf")
    once(project, status=1)
    assert bundles(project) == {"1.zip": {"c.pdf": b"third"}, "2.zip": {"a.pdf": b"corrected"}}
    assert states(project)["b.pdf"] == "vanished"


@pytest.mark.parametrize("loses_copy", [False, True])
def test_every_destination_gets_the_same_members(project, loses_copy):
    rule(project, "{seq}.zip", to=["out", "late"])
    put_all(project, "in", FILES)
    block(project, "late")
    once(project, status=1)
    unblock(project, "late")
    if loses_copy:
        shutil.rmtree(project.folder / ".filemover/bundles")
    else:
        project.put("in/a.pdf", b"corrected")
    once(project)
    later = {} if loses_copy else {"2.zip": {"a.pdf": b"corrected"}}
    assert bundles(project) == bundles(project, "late") == {"1.zip": FILES} | later
    assert not project.tree("in")


def test_a_bundle_does_not_replace_the_only_copy_of_earlier_members(project):
    rule(project, to={"path": "out", "if_exists": "replace"})
    project.put("in/a.pdf", b"first")
    once(project)
    project.put("in/b.pdf", b"second")
    assert "the only copy of a.pdf" in once(project, status=1)
    consume(project)
    rule(project, to={"path": "out", "if_exists": "replace"}, archive=True)
    once(project)
    project.put("in/c.pdf", b"third")
    once(project)
    assert bundles(project) == {"all.zip": {"c.pdf": b"third"}}


def test_a_skipped_bundle_keeps_its_sources_and_can_be_retried(project):
    rule(project)
    put_all(project, "in", FILES)
    block(project, "out")
    once(project, status=1)
    bundle = max(each["id"] for each in history(project))
    run(project, "skip", bundle)
    unblock(project, "out")
    once(project)
    assert set(states(project).values()) == {"skipped"} and project.tree("in") == FILES
    run(project, "retry", bundle)
    assert bundles(project) == {"all.zip": FILES} and not project.tree("in")


def test_a_member_is_resent_in_its_bundle_with_the_same_others(project):
    rule(project, "{seq}.zip", archive=True, to={"path": "out", "manifest": "{seq}.ctl"})
    put_all(project, "in", FILES)
    once(project)
    first = consume(project)
    run(project, "resend", id_of(project, "b.pdf"))
    assert consume(project) == first and sorted(first) == ["1.ctl", "1.zip"]
    shutil.rmtree(project.folder / "in/archive")
    assert "neither in the archive" in run(project, "resend", id_of(project, "b.pdf"), status=1)
    assert not consume(project)


def test_a_split_rule_does_not_bundle_kept_files_again(project):
    rule(project, "{seq}.zip", remove_source=False)
    put_all(project, "in", FILES)
    once(project)
    consume(project)
    keys = {"from": "in", "to": "out", "settle": "0s", "steps": [{"bundle": "{seq}.zip"}]}
    halves = {"job": keys | {"match": "a*"}, "rest": keys | {"match": "[b-z]*"}}
    project.write_rules({"rules": halves})
    project.put("in/d.pdf", b"new")
    once(project)
    assert list(bundles(project).values()) == [{"d.pdf": b"new"}]


def test_on_an_interval_a_bundle_closes_when_no_file_has_come_for_a_while(project):
    rule(project, {"name": "{seq}.zip", "quiet": "1h", "max_files": 3}, schedule="100ms")
    clock = Clock()
    put_all(project, "in", numbered(4))
    with service(project, clock) as running:
        running.wait_for("bundled")
        assert [len(each) for each in bundles(project).values()] == [3]
        clock.advance(3601)
        wait_until(lambda: not project.tree("in"))
    assert list(bundles(project)["2.zip"]) == ["003.csv"]


def test_only_those_who_may_read_every_member_may_read_the_bundle(project):
    rule(project)
    put_all(project, "in", FILES)
    (project.folder / "in/b.pdf").chmod(0o600)
    once(project)
    assert (project.folder / "out/all.zip").stat().st_mode & 0o777 == 0o600


def test_a_bundle_goes_from_a_server_back_to_it_over_one_session(project, site_of):
    site = site_of("sftp")
    site.options = site.options | {"max_connections": 1}
    places = {"source": site.location("far", "in"), "to": site.location("far", "out")}
    rule(project, sites={"far": site}, archive={"name": "{name}"}, **places)
    put_all(site, "in", FILES)
    once(project)
    files = site.files()
    assert unzipped(files.pop("out/all.zip")) == FILES
    assert files == {f"in/archive/{name}": data for name, data in FILES.items()}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedule": "5m"}, "several bundles in a day, and they would have one name"),
        ({"schedule": "0 6,18 * * *", "bundle": "{now:%F}.zip"}, "put {seq} in it"),
        ({"bundle": {"name": "a.zip", "max_files": 9}}, "put {seq} in it"),
        ({"bundle": "a.tar.gz"}, "put a step such as gzip or encrypt after bundle"),
        ({"bundle": "{name}.zip"}, "{name} is not a field here"),
        ({"bundle": {"name": "a.tar", "password": "secret"}}, "only a zip has a password"),
        ({"to": {"path": "out", "steps": [{"bundle": "a.zip"}]}}, "put it in the rule's steps"),
    ],
)
def test_check_refuses(project, keys, message):
    rule(project, **keys)
    assert message in run(project, "check", status=2)


def test_a_dry_run_shows_the_bundle(project):
    rule(project, "{now:%Y}-{seq}.zip", after=["gzip"])
    put_all(project, "in", FILES)
    assert once(project, "--dry-run", "--now", "2027-01-04").count("out/2027-#.zip.gz") == 3


def test_a_manifest_lists_what_its_run_delivered_and_comes_last(project):
    to = {"path": "out", "manifest": "list{seq}.csv", "marker": "{name}.ok", "keep_last": 2}
    project.rule(to=to, steps=["gzip"], archive=True)
    put_all(project, "in", {"a, b": b"1", "c": b"2"})
    log = once(project)
    assert "list1.csv" in events(log, "delivered")[-1]
    files = project.tree("out")
    assert list(csv.reader(io.StringIO(files["list1.csv"].decode()))) == [
        ["name", "size", "md5"],
        *(
            [it, str(len(files[it])), hashlib.md5(files[it]).hexdigest()]
            for it in ("a, b.gz", "c.gz")
        ),
    ]
    once(project)
    assert project.tree("out") == files


def test_a_manifest_has_its_own_lines_and_survives_a_crash(project):
    manifest = {
        "name": "control.txt",
        "header": "H|{now:%Y}|{files:03}",
        "line": "{name}|{lines}|{sha256}",
        "footer": "T|{size}|{lines}\r\n",
    }
    project.rule(to={"path": "out", "manifest": manifest, "clear": True}, schedule="manual")
    files = {"a|b": b"1\n2", "c\nd": b"1\r\n"}
    put_all(project, "in", files)
    kill_once(project, "after", "publish")
    once(project, "--now", "2027-01-04")
    digests = [hashlib.sha256(each).hexdigest() for each in files.values()]
    assert project.tree("out") == files | {
        "control.txt": (
            f'H|2027|002\r\n"a|b"|2|{digests[0]}\r\nc\\nd|1|{digests[1]}\r\nT|6|3\r\n'
        ).encode()
    }
