"""An edit of the rules neither sends a file again nor forgets one."""

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    unblock,
)
from tests.end_to_end.passes import write_rules

FILE = {"a.csv": b"a"}
FILES = {"a.csv": b"a", "b.pdf": b"b"}
PDFS = {"path": "out", "match": "*.pdf"}
ZIPPED = {"path": "out", "steps": "gzip"}


@pytest.mark.parametrize(
    ("before", "after", "added"),
    [
        (["out", "other"], ["out", "other", PDFS], []),
        (["out", "other"], [PDFS, "other", "out"], []),
        (["out", "other", PDFS], ["out", "other"], []),
        (["out", "other"], [ZIPPED, "out", "other"], ["a.csv.gz"]),
        (["out", ZIPPED, "other"], ["other", ZIPPED, "out"], []),
        (["out", ZIPPED, "other"], [ZIPPED, "other"], []),
        (["out", "other", PDFS], [{"path": "out", "match": "*.csv"}, "other", PDFS], []),
    ],
    ids=["added", "added-first", "removed", "with-steps", "reordered", "first-removed", "narrowed"],
)
def test_a_destination_keeps_its_identity_when_its_siblings_change(project, before, after, added):
    project.rule(to=before, remove_source=True)
    put_all(project, "in", FILE)
    block(project, "other")
    once(project, status=1)
    assert consume(project)["a.csv"] == b"a"
    project.rule(to=after, remove_source=True)
    unblock(project, "other")
    once(project)
    assert list(project.tree("out")) == added
    assert (project.tree("other"), project.tree("in")) == (FILE, {})


def archive_two_files(project):
    project.rule(recursive=True, archive=True)
    put_all(project, "in", {"a.csv": b"a", "deep/b.csv": b"b"})
    once(project)
    project.take("out/a.csv")
    project.take("out/deep/b.csv")
    return project.tree("in/archive")


@pytest.mark.parametrize(
    "keys",
    [{"archive": "old"}, {"archive": "../kept"}, {"remove_source": True}],
    ids=["moved", "moved-outside", "dropped"],
)
def test_an_earlier_archive_is_not_delivered(project, keys):
    archived = archive_two_files(project)
    project.rule(recursive=True, **keys)
    project.put("in/new.csv", b"new")
    once(project)
    assert (project.tree("out"), project.tree("in/archive")) == ({"new.csv": b"new"}, archived)


def test_an_earlier_archive_is_not_delivered_by_a_rule_that_replaces_its_own(project):
    archived = archive_two_files(project)
    write_rules(project, {}, other={"to": "elsewhere", "recursive": True, "remove_source": True})
    once(project)
    assert (project.tree("elsewhere"), project.tree("in/archive")) == ({}, archived)


def test_an_earlier_quarantine_is_not_delivered(project):
    project.rule(recursive=True, empty="fail", quarantine=project.path("in/bad"))
    project.put("in/a.csv", b"")
    once(project, status=1)
    assert len(project.tree("in/bad")) == 1
    project.rule(recursive=True)
    once(project)
    assert project.tree("out") == {}


def test_a_rule_may_take_from_an_earlier_archive(project):
    archived = archive_two_files(project)
    project.rule(source="in/archive", to="cold", recursive=True)
    once(project)
    assert project.tree("cold") == archived


def test_a_file_that_is_put_back_from_an_earlier_archive_is_new(project):
    archive_two_files(project)
    project.rule(recursive=True, archive="old")
    (copy,) = (project.folder / "in/archive").glob("*.csv")
    copy.rename(project.folder / "in/a.csv")
    once(project)
    assert project.tree("out") == FILE


def share_a_file(project, **keys):
    bank = {"to": "bank", "match": "*.csv", "remove_source": True} | keys
    write_rules(project, {}, bank=bank, books={"match": "*.csv", "remove_source": True})


def fail_under_one_of_two_rules(project):
    share_a_file(project)
    put_all(project, "in", FILE)
    block(project, "bank")
    once(project, status=1)
    assert consume(project) == FILE


@pytest.mark.parametrize(
    "typo",
    [{"match": "*.cvs"}, {"exclude": "a*"}, {"from": "inn"}],
    ids=["match", "exclude", "from"],
)
def test_a_failing_file_outlasts_a_typo_in_its_rule(project, typo):
    fail_under_one_of_two_rules(project)
    (project.folder / "inn").mkdir()
    share_a_file(project, **typo)
    for _ in range(2):
        once(project, status=None)
    assert project.tree("in") == FILE
    assert "a.csv" in run(project, "status", "bank", status=1)
    share_a_file(project)
    unblock(project, "bank")
    once(project)
    assert (project.tree("bank"), project.tree("out"), project.tree("in")) == (FILE, {}, {})


def test_a_failing_file_outlasts_the_removal_of_its_rule(project):
    fail_under_one_of_two_rules(project)
    write_rules(project, {}, books={"match": "*.csv", "remove_source": True})
    once(project, status=None)
    assert project.tree("in") == FILE
    assert "a.csv" in run(project, "status", status=None)


def test_a_file_that_its_rule_no_longer_matches_can_be_skipped(project):
    fail_under_one_of_two_rules(project)
    share_a_file(project, match="*.cvs")
    once(project, status=None)
    run(project, "skip", id_of(project, "a.csv", "--rule", "bank"))
    once(project)
    run(project, "status")


def deliver_and_keep(project, **rules):
    write_rules(project, {}, **rules)
    put_all(project, "in", FILES)
    once(project)
    assert consume(project) == FILES


SPLIT = {"tables": {"match": "*.csv"}, "papers": {"match": "*.pdf"}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"job": {}}, SPLIT),
        ({"job": {}}, {"job": {}, "papers": {"match": "*.pdf"}}),
        (SPLIT, {"job": {}}),
        ({"job": {}}, {"job": {"from": "link"}}),
        ({"job": {"from": "link"}}, {"job": {}}),
        ({"job": {}}, {"job": {"from": "link"}, "papers": {"match": "*.pdf"}}),
    ],
    ids=["split", "split-off", "merged", "linked", "unlinked", "split-and-linked"],
)
def test_kept_sources_are_not_sent_again_to_a_place_that_has_had_them(project, before, after):
    (project.folder / "link").symlink_to("in")
    deliver_and_keep(project, **before)
    write_rules(project, {}, **after)
    once(project)
    assert project.tree("out") == {}
    changes = {"b.pdf": b"second version", "c.csv": b"c"}
    put_all(project, "in", changes)
    once(project)
    assert project.tree("out") == changes


def test_a_rule_that_is_split_off_serves_a_place_that_has_not_had_its_files(project):
    deliver_and_keep(project, job={})
    write_rules(project, {}, job={}, papers={"match": "*.pdf", "to": "papers"})
    once(project)
    assert (project.tree("out"), project.tree("papers")) == ({}, {"b.pdf": b"b"})


def test_a_file_that_changed_before_the_split_is_sent(project):
    deliver_and_keep(project, job={})
    project.put("in/b.pdf", b"B")
    write_rules(project, {}, **SPLIT)
    once(project)
    assert project.tree("out") == {"b.pdf": b"B"}


@pytest.mark.parametrize("rule", ["job", "renamed"])
def test_a_renamed_connection_sends_nothing_again_without_a_warning(project, site_of, rule):
    site = site_of("sftp")
    files = {f"{letter}.csv": b"x" for letter in "abcdefg"}
    put_all(site, "in", files)
    project.rule({"old": site}, source=site.location("old", "in"))
    once(project)
    assert consume(project) == files
    write_rules(project, {"new": site}, **{rule: {"from": site.location("new", "in")}})
    warnings = run(project, "check")
    once(project)
    assert not project.tree("out") or "7 file" in warnings


def test_a_split_does_not_repeat_a_delivery_that_is_in_doubt(project):
    write_rules(project, {}, job={})
    project.put("in/b.pdf", b"b")
    kill_once(project, "after", "publish")
    consume(project)
    once(project, status=1)
    write_rules(project, {}, job={"match": "*.csv"}, papers={"match": "*.pdf"})
    once(project, status=None)
    assert project.tree("out") == {}


def test_a_split_does_not_repeat_the_finished_half_of_a_failing_file(project):
    to = {"to": ["out", "other"]}
    write_rules(project, {}, job=to)
    put_all(project, "in", FILES)
    block(project, "other")
    once(project, status=1)
    assert consume(project) == FILES
    unblock(project, "other")
    write_rules(project, {}, **{name: keys | to for name, keys in SPLIT.items()})
    once(project, status=None)
    assert (project.tree("out"), project.tree("other")) == ({}, FILES)


def test_a_split_does_not_send_files_that_were_skipped(project):
    write_rules(project, {}, job={})
    put_all(project, "in", FILES)
    run(project, "skip", "--rule", "job", "--all")
    write_rules(project, {}, **SPLIT)
    warnings = run(project, "check")
    once(project)
    assert project.tree("out") == {} or "1 file" in warnings


def test_a_destination_respelled_through_a_link_gets_nothing_again(project):
    project.rule(to=["out", "other"], remove_source=True)
    put_all(project, "in", FILE)
    block(project, "other")
    once(project, status=1)
    assert consume(project) == FILE
    unblock(project, "other")
    (project.folder / "link").symlink_to("out")
    project.rule(to=["link", "other"], remove_source=True)
    once(project)
    assert (project.tree("out"), project.tree("other")) == ({}, FILE)


def test_a_dry_run_leaves_out_an_earlier_archive(project):
    archive_two_files(project)
    project.rule(recursive=True, archive="old")
    assert "archive/" not in once(project, "--dry-run")
