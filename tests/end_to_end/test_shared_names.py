"""Files that go to one name or share a marker, and edits while files are half delivered."""

import os

import pytest

from tests.end_to_end.forked_commands import kill_once
from tests.end_to_end.passes import zipped

MARKED = {"to": [{"path": "out", "marker": "READY"}, "other"], "remove_source": True}


def take_all(project):
    files = sorted(project.tree("out"))
    for name in files:
        project.take(f"out/{name}")
    return files


def test_an_older_file_does_not_replace_the_copy_that_a_newer_one_found_there(project):
    to = {"path": "out", "if_exists": "replace", "checksum": "{name}.md5"}
    project.rule(to=to, steps={"rename": "rates.csv"}, remove_source=True)
    project.put("in/1.csv", b"usual")
    project.once()
    usual = project.tree("out")
    for day, content in {2: b"usual", 3: b"wrong", 4: b"usual"}.items():
        project.put(f"in/{day}.csv", content)
    log = project.once()
    assert project.tree("out") == usual, log


def test_a_shared_marker_follows_each_new_file_and_no_retry(project):
    project.rule(steps="unzip", **MARKED)
    project.put("in/1.zip", zipped({"b": b"1", "a": b"2"}))
    project.put("in/2.zip", zipped({"c": b"3"}))
    project.put("other", b"in the way")
    project.once(status=1)
    assert take_all(project) == ["READY", "a", "b", "c"]
    project.once(status=1)
    assert take_all(project) == []
    project.put("in/3.zip", zipped({"d": b"4"}))
    project.once(status=1)
    assert take_all(project) == ["READY", "d"]


def test_a_zip_does_not_follow_its_members_after_an_edit(project):
    project.rule(steps="unzip", **MARKED)
    project.put("in/1.zip", zipped({"a": b"1"}))
    project.put("other", b"in the way")
    project.once(status=1)
    take_all(project)
    project.rule(**MARKED)
    assert "changed how it is unpacked" in project.once(status=1)
    assert take_all(project) == []


@pytest.mark.parametrize(
    ("edit", "files"), [({"to": "other"}, []), ({"steps": "gzip"}, ["a.gz"])], ids=["to", "steps"]
)
def test_a_staged_copy_is_not_published_against_the_rules_that_recover_it(project, edit, files):
    project.rule()
    project.put("in/a", b"1")
    kill_once(project, "before", "publish")
    project.rule(**edit)
    project.once()
    assert os.listdir(project.folder / "out") == files


def test_a_zip_with_a_member_that_is_left_gets_no_marker(project):
    project.rule(to={"path": "out", "if_exists": "leave", "marker": "READY"}, steps="unzip")
    project.put("out/b", b"theirs")
    project.put("in/1.zip", zipped({"a": b"1", "b": b"2"}))
    project.once(status=None)
    assert take_all(project) == ["a", "b"]


def test_a_retried_file_does_not_replace_a_newer_one_at_a_write_only_destination(project):
    to = {"path": "out", "verify": "none", "if_exists": "replace"}
    project.rule(to=to, steps={"rename": "rates"}, before="sh -c 'test $FILEMOVER_NAME != old'")
    for name in ("old", "new"):
        project.put(f"in/{name}", name.encode())
        project.once(status=1)
    project.rule(to=to, steps={"rename": "rates"})
    project.once(status=None)
    assert project.tree("out") == {"rates": b"new"}


def test_retention_leaves_the_shared_marker_of_the_file_that_it_keeps(project):
    project.rule(to={"path": "out", "keep_last": 1, "marker": "READY"})
    for name in "ab":
        project.put(f"in/{name}", b"1")
    project.once()
    assert take_all(project) == ["READY", "b"]
