"""Destinations that share a folder, and edits that divide or merge them."""

import pytest

from filemover.backends.s3.multipart import FIRST_PART
from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    kill_once,
    once,
    put_dated,
    unblock,
)
from tests.end_to_end.passes import zipped

CSV, TXT = {"path": "out", "match": "*.csv"}, {"path": "out", "match": "*.txt"}
GZIP, REPLACE = {"steps": "gzip"}, {"path": "out", "if_exists": "replace"}


def test_a_retry_does_not_overwrite_the_output_of_another_destination(project):
    second = {"steps": {"text": {"newline": "crlf"}}, "publish_last": True}
    project.rule(to=["out", {"path": "out", **second}])
    project.put("in/a", b"1\n")
    for _ in range(2):
        assert "two outputs" in project.once(status=1)
    assert consume(project) == {"a": b"1\n"}
    # With these steps the second output is the same file, which must not come again.
    project.rule(to=["out", {"path": "out", "steps": "lowercase"}])
    project.once()
    assert not consume(project)


def test_a_zip_without_files_is_empty_for_a_destination_that_unpacks_it(project):
    project.rule(to={"path": "out", "steps": "unzip"}, empty="fail", remove_source=True)
    project.put("in/1.zip", zipped({"folder/": b""}))
    assert "it is empty" in project.once(status=1)
    project.rule(to={"path": "out", "steps": "unzip"}, empty="skip", remove_source=True)
    assert "empty=1" in project.once()


def test_a_folder_with_two_spellings_and_replace_is_refused(project):
    (project.folder / "link").symlink_to("out")
    project.rule(to=["link", REPLACE | GZIP])
    assert "write both paths alike" in project.once(status=2)


def test_a_divided_destination_remembers_its_unfinished_zip(project):
    rest = {"path": "other", "match": "*.zip"}
    project.rule(to=["out", rest], schedule="manual")
    project.put("in/1.zip", zipped({"a": b"1"}))
    block(project, "other")
    project.once("job", status=1)
    unpacking = {"path": "out", "match": "*.zip", "steps": "unzip"}
    project.rule(to=[unpacking, CSV | {"clear": True}, rest], schedule="manual")
    project.put("in/b.csv", b"2")
    project.once("job", status=1)
    assert list(project.tree("out")) == ["1.zip"]


@pytest.mark.parametrize(
    ("before", "after", "new"),
    [
        ([CSV | GZIP, TXT], [{"path": "out", "steps": {"gzip": {"match": "*.csv"}}}], []),
        (["out"], [CSV, {"path": "out"} | GZIP], ["a.csv.gz"]),
    ],
    ids=["merged", "divided"],
)
def test_an_edit_does_not_repeat_an_unfinished_file(project, before, after, new):
    project.rule(to=[*before, "other"])
    project.put("in/a.csv", b"1")
    block(project, "other")
    project.once(status=1)
    assert len(consume(project)) == 1
    unblock(project, "other")
    project.rule(to=[*after, "other"])
    project.once()
    assert list(consume(project)) == new


def test_a_part_of_a_divided_destination_does_not_prune_the_files_of_the_rest(project):
    project.rule(remove_source=True)
    project.put("in/a.csv", b"1")
    project.once()
    project.rule(to=[CSV | GZIP, TXT | {"keep_for": "1d"}], remove_source=True)
    (clock := Clock()).advance(2 * 86400)
    once(project, clock=clock)
    assert project.tree("out") == {"a.csv": b"1"}


def test_a_file_gets_its_marker_after_its_destination_is_divided(project):
    marker = {"marker": "{name}.done"}
    project.rule(to={"path": "out", **marker})
    project.put("in/a.csv", b"1")
    project.put("out/a.csv.done", b"in the way")
    project.once(status=1)
    project.take("out/a.csv.done")
    project.rule(to=[CSV | marker, TXT | marker])
    project.once()
    assert sorted(project.tree("out")) == ["a.csv", "a.csv.done"]


@pytest.mark.parametrize(
    "edit",
    [{"to": REPLACE | {"exclude": "a"}}, {"to": "out"}, {"to": REPLACE, "exclude": "a"}],
    ids=["destination", "if_exists", "rule"],
)
def test_a_staged_copy_obeys_an_edit(project, edit):
    project.rule(to=REPLACE)
    project.put("in/a", b"1")
    project.put("out/a", b"theirs")
    kill_once(project, "before", "publish")
    project.rule(**edit)
    project.once(status=None)
    assert project.tree("out") == {"a": b"theirs"}


def test_a_late_checksum_does_not_replace_that_of_a_later_file(project):
    rule = {"to": {"path": "out", "checksum": "{name}.md5"}, "steps": {"rename": "rates"}}
    project.rule(**rule)
    project.put("in/old", b"1")
    project.put("out/rates.md5", b"in the way")
    project.once(status=1)
    consume(project)
    project.put("in/new", b"2")
    project.rule(**rule, exclude="old")
    project.once(status=1)
    later = project.tree("out")
    project.rule(**rule)
    project.once()
    assert project.tree("out") == later == {"rates": b"2", "rates.md5": later["rates.md5"]}


def test_a_small_object_does_not_replace_a_newer_large_one(project, site_of):
    site, large = site_of("s3"), bytes(FIRST_PART + 1)
    site.options["max_connections"] = 1
    put_dated(project, "in/old", b"1", 1e9)
    put_dated(project, "in/new", large, 1e9 + 1)
    to = REPLACE | {"path": site.location("far", "out")}
    project.rule({"far": site}, to=to, steps={"rename": "rates"})
    project.once()
    assert len(site.files()["out/rates"]) == len(large)
