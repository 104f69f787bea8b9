"""What happens at a destination, and afterwards."""

import csv
import gzip
import os
import stat
import subprocess
import time

import pytest


def mode_of(project, path):
    return stat.S_IMODE(os.stat(project.folder / path).st_mode)


@pytest.mark.parametrize(
    ("policy", "status", "out", "source_stays"),
    [
        ("wait", 1, {"a.csv": b"theirs"}, True),
        ("leave", 0, {"a.csv": b"theirs"}, True),
        ("replace", 0, {"a.csv": b"ours"}, False),
        ("rename", 0, {"a.csv": b"theirs", "a_1.csv": b"ours"}, False),
    ],
)
def test_a_name_taken_by_other_content(project, policy, status, out, source_stays):
    project.rule(to={"path": "out", "if_exists": policy}, remove_source=True)
    project.put("in/a.csv", b"ours")
    project.put("out/a.csv", b"theirs")
    project.once(status=status)
    assert (project.tree("out"), bool(project.tree("in"))) == (out, source_stays)


def test_the_same_content_counts_as_delivered_but_never_becomes_ours(project):
    project.rule(to={"path": "out", "keep_for": "1ms"}, remove_source=True)
    project.put("in/a", b"x")
    project.put("out/a", b"x")
    assert "verified=already-there" in project.once()
    project.once()
    assert (project.tree("out"), project.tree("in")) == ({"a": b"x"}, {})


def test_a_rule_that_keeps_its_sources_replaces_only_its_own_unchanged_copy(project):
    project.rule()
    for content in (b"one", b"two"):
        project.put("in/a", content)
        project.once()
        assert project.tree("out") == {"a": content}
    project.put("out/a", b"TWO")
    project.put("in/a", b"three")
    project.once(status=1)
    assert project.tree("out") == {"a": b"TWO"}


def test_a_rule_that_removes_its_sources_never_replaces_an_earlier_delivery(project):
    project.rule(remove_source=True)
    for content, status in ((b"one", 0), (b"two", 1)):
        project.put("in/a", content)
        project.once(status=status)
    assert (project.tree("out"), project.tree("in")) == ({"a": b"one"}, {"a": b"two"})


@pytest.mark.parametrize(("policy", "delivered"), [("wait", 1), ("rename", 3)])
def test_files_of_one_batch_that_want_one_name_never_overwrite_each_other(
    project, policy, delivered
):
    destination = {"path": "out", "if_exists": policy}
    project.rule(recursive=True, steps="flatten", to=destination, remove_source=True)
    for folder in "abc":
        project.put(f"in/{folder}/x", folder.encode())
    project.once(status=None)
    out = project.tree("out")
    assert len(out) == delivered
    assert sorted([*out.values(), *project.tree("in").values()]) == [b"a", b"b", b"c"]


def test_a_file_that_failed_earlier_does_not_replace_a_later_one(project):
    destination = {"path": "out", "if_exists": "replace", "steps": {"rename": "latest"}}
    before = ["sh", "-c", 'test "$FILEMOVER_NAME" != first -o -e fixed']
    project.rule(to=destination, before=before, remove_source=True)
    for name in ("first", "second"):
        project.put(f"in/{name}", name.encode())
        project.once(status=1)
    project.put("fixed", b"")
    project.once()
    assert (project.tree("out"), set(project.tree("in"))) == ({"latest": b"second"}, {"first"})


@pytest.mark.usefixtures("on_sqlite")
def test_modes(project):
    project.rule(to=["copy", {"path": "set", "mode": "0664"}])
    project.put("in/a", b"x")
    os.chmod(project.folder / "in/a", 0o770)
    project.once(umask=0o027)
    assert (mode_of(project, "copy/a"), mode_of(project, "set/a")) == (0o750, 0o664)
    assert mode_of(project, ".filemover/journal.db") == 0o640
    assert mode_of(project, ".filemover/spool") == 0o700


@pytest.mark.parametrize(("verify", "atomic"), [("size", True), ("none", False), ("md5", False)])
def test_the_log_says_how_a_copy_was_verified(project, verify, atomic):
    project.rule(to={"path": "out", "verify": verify, "atomic": atomic}, steps="gzip")
    project.put("in/a", b"x")
    assert f"verified={verify.replace('md5', 'read-back')}" in project.once()
    assert gzip.decompress(project.tree("out")["a.gz"]) == b"x"


def test_a_retry_gives_the_same_name_and_goes_only_where_it_is_missing(project):
    project.rule(steps={"timestamp": "_%H%M%S%f"}, to=["one", "two"], remove_source=True)
    project.put("in/a", b"x")
    project.put("two", b"in the way")
    project.once(status=1)
    (name,) = project.tree("one")
    project.take(f"one/{name}")
    project.take("two")
    project.once()
    assert (project.tree("one"), project.tree("two"), project.tree("in")) == ({}, {name: b"x"}, {})


def test_destinations_choose_among_outputs_and_a_file_that_none_takes_stays(project):
    to = [
        {"path": "csv", "match": "*.csv", "exclude": "x*", "steps": "gzip"},
        {"path": "by/{ext}/{dir}/x", "match": "*.txt"},
    ]
    project.rule(to=to, recursive=True, remove_source=True)
    for path in ("a.csv", "x.csv", "sub/b.txt"):
        project.put(f"in/{path}", b"x")
    assert "unrouted" in project.once()
    assert set(project.tree("csv")) == {"a.csv.gz"}
    assert set(project.tree("by")) == {".txt/sub/x/b.txt"}
    assert set(project.tree("in")) == {"x.csv"}


def test_a_value_in_a_template_never_leads_outside_the_destination(project):
    project.rule(match={"regex": "^a(.*)b$"}, to="out/{match.1}")
    project.put("in/a..b", b"x")
    assert "outside" in project.once(status=1)
    assert not (project.folder / "a..b").exists()


def test_publish_last_waits_for_the_other_destinations(project):
    project.rule(to=[{"path": "index", "publish_last": True}, "data"])
    project.put("in/a", b"x")
    project.put("data", b"in the way")
    project.once(status=1)
    assert project.tree("index") == {}
    project.take("data")
    project.once()
    assert project.tree("index") == project.tree("data") == {"a": b"x"}


def test_the_checksum_and_then_the_marker_follow_a_delivery(project):
    destination = {"path": "out", "marker": "{name}.done", "checksum": "{name}.md5"}
    project.rule(to=destination, steps="gzip")
    project.put("in/a\\b", b"x")
    log = project.once()
    assert log.index('.gz"') < log.index(".gz.md5") < log.index(".gz.done")
    assert project.tree("out")["a\\b.gz.done"] == b""
    subprocess.run(["md5sum", "--check", "a\\b.gz.md5"], cwd=project.folder / "out", check=True)


def test_clear_empties_the_folder_once_for_a_run_that_has_files(project):
    project.rule(to={"path": "out", "clear": True}, schedule="manual", after="true")
    project.put("out/old/stale", b"x")
    project.once()
    assert set(project.tree("out")) == {"old/stale"}
    for names in ("ab", "cd"):
        for name in names:
            project.put(f"in/{name}", b"x")
        project.once()
        assert sorted(os.listdir(project.folder / "out")) == list(names)


def test_clear_waits_for_a_file_that_is_only_partly_delivered(project):
    to = [{"path": "out", "clear": True}, {"path": "index", "publish_last": True}]
    project.rule(to=to, schedule="manual")
    project.put("in/a", b"x")
    project.put("index/a", b"in the way")
    project.once(status=1)
    project.put("in/b", b"x")
    assert "cannot be cleared" in project.once(status=1)
    assert set(project.tree("out")) == {"a"}


def test_the_archive_keeps_the_original_bytes_of_every_arrival(project):
    project.rule(
        steps="gzip", to={"path": "out", "if_exists": "replace"}, archive={"name": "{name}"}
    )
    for _ in range(2):
        project.put("in/a.csv", b"x")
        project.once()
    assert project.tree("in") == {"archive/a.csv": b"x", "archive/a_1.csv": b"x"}


def test_keep_last_counts_each_subfolder_by_the_age_of_the_source(project):
    project.rule(recursive=True, steps="flatten", to={"path": "out", "keep_last": 2})
    for path, age in {"x/1": 3, "x/2": 1, "x/3": 2, "y/4": 9}.items():
        project.put(f"in/{path}", b"x")
        os.utime(project.folder / "in" / path, (0, 1e9 - age))
    project.once()
    project.once()
    assert set(project.tree("out")) == {"2", "3", "4"}


def test_keep_for_removes_only_what_is_ours_unchanged_and_old(project):
    project.rule(to={"path": "out", "keep_for": "1d", "marker": "{name}.ok"}, remove_source=True)
    for name in ("old", "edited", "again"):
        project.put(f"in/{name}", b"x")
    project.once()
    project.journal("UPDATE deliveries SET delivered_at = ?", time.time() - 2 * 86400)
    project.put("out/edited", b"y")
    project.put("out/theirs", b"x")
    project.take("out/again")
    project.put("in/again", b"x")
    project.once()
    assert set(project.tree("out")) == {"edited", "theirs", "again", "again.ok"}


def test_a_file_that_can_never_succeed_is_quarantined_and_others_are_not(project):
    project.rule(steps="gunzip", quarantine="bad")
    project.put("in/damaged.gz", b"not gzip")
    project.put("in/blocked", b"x")
    project.put("out/blocked", b"in the way")
    assert "ERROR job quarantined" in project.once(status=1)
    assert (project.tree("bad"), set(project.tree("in"))) == (
        {"damaged.gz": b"not gzip"},
        {"blocked"},
    )
    assert set(project.tree("out")) == {"blocked"}


def test_a_report_is_written_for_each_run_that_found_files(project):
    project.rule(report="reports/{now:%H%M%S%f}.csv", empty="skip", steps="gunzip")
    for name, content in (("a", b"x"), ("empty", b""), ("bad.gz", b"x")):
        project.put(f"in/{name}", content)
    project.once(status=1)
    (report,) = project.tree("reports").values()
    rows = {row["file"]: row for row in csv.DictReader(report.decode().splitlines())}
    outcomes = {name: row["outcome"] for name, row in rows.items()}
    assert outcomes == {"a": "delivered", "empty": "empty", "bad.gz": "failed"}
    assert (rows["a"]["size"], rows["a"]["destinations"]) == ("1", project.path("out/a"))
    project.take("in/bad.gz")
    project.once(status=1)
    written = len(project.tree("reports"))
    project.once()
    assert len(project.tree("reports")) == written


def test_one_pass_takes_a_file_along_a_chain_of_rules(project):
    project.write_rules("""
        defaults: {settle: 0s, remove_source: true}
        rules:
          second: {from: middle, to: out}
          first: {from: in, to: middle}
    """)
    project.put("in/a", b"x")
    project.once()
    assert (project.tree("out"), project.tree("middle")) == ({"a": b"x"}, {})


def test_a_destination_that_becomes_the_source_is_refused(project):
    project.rule(to="data/{stem}", source="data/in", remove_source=True)
    project.put("data/in/in.csv", b"x")
    assert "the source under another name" in project.once(status=1)
    assert project.tree("data") == {"in/in.csv": b"x"}
