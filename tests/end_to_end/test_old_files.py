"""`older_than`, the size limits, deleting old files, and removing emptied folders."""

import time

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    held,
    history,
    once,
    put_all,
    put_dated,
    run,
    states,
)

LONG_AGO = 1e9
DELETING = {"from": "in", "older_than": "7d", "remove_source": True}


def write_rules(project, **rules):
    project.write_rules({"defaults": {"settle": "0s", "retries": 0}, "rules": rules})


def put_old(project, *names):
    for name in names:
        put_dated(project, f"in/{name}", name.encode(), LONG_AGO)


def test_files_beyond_the_limits_are_left_and_are_no_failure(project):
    project.rule(older_than="1w", min_size="3B", max_size="4B", remove_source=True)
    put_old(project, "22", "333", "4444", "55555")
    project.put("in/new", b"new")
    once(project)
    assert sorted(project.tree("out")) == sorted(states(project)) == ["333", "4444"]


def test_a_young_file_is_still_its_rules_and_one_of_another_size_is_not(project):
    keys = {"from": "in", "remove_source": True}
    write_rules(
        project,
        later=keys | {"match": "*.csv", "older_than": "1d", "max_size": "9B", "to": "later"},
        now=keys | {"match": "now*", "to": "now"},
        rest=keys | {"to": "rest"},
    )
    put_all(project, "in", {"a.csv": b"a", "now.csv": b"b", "now-large.csv": bytes(10)})
    once(project)
    assert sorted(project.tree("in")) == ["a.csv", "now.csv"] and not project.tree("rest")
    (clock := Clock()).advance(86401)
    once(project, clock=clock)
    assert sorted(project.tree("later")) == ["a.csv", "now.csv"] and not project.tree("in")


def test_old_files_and_their_emptied_folders_are_deleted_on_record(project):
    write_rules(project, tidy=DELETING | {"recursive": True, "remove_empty_folders": True})
    put_old(project, "a", "deep/er/b", "shared/c", ".hidden")
    project.put("in/shared/new", b"")
    (project.folder / "in/never used").mkdir()
    shown = once(project, "--dry-run")
    assert shown.count("deleted, with no copy kept") == 3 and len(project.tree("in")) == 5
    once(project)
    left = sorted(str(it.relative_to(project.folder)) for it in project.folder.glob("in/**/*"))
    assert left == ["in/.hidden", "in/never used", "in/shared", "in/shared/new"]
    assert states(project) == dict.fromkeys(("a", "deep/er/b", "shared/c"), "deleted")


def test_nothing_is_deleted_that_another_rule_has_yet_to_deliver(project):
    send = {"from": "in", "match": "*.csv", "wait_for": "{name}.done", "to": "out"}
    write_rules(project, tidy=DELETING, send=send | {"enabled": False})
    put_old(project, "a.csv", "a.csv.done", "b.csv", "orphan.csv.done", "junk")
    assert once(project, "--dry-run").count("deleted, with") == 2
    once(project)
    assert sorted(project.tree("in")) == ["a.csv", "a.csv.done", "b.csv"]
    write_rules(project, tidy=DELETING, send=send)
    once(project, "send")
    once(project, "tidy")
    assert (list(project.tree("in")), list(project.tree("out"))) == (["b.csv"], ["a.csv"])


def test_a_deleting_rule_holds_back_no_other_rule(project):
    send = {"from": "in", "to": "out", "remove_source": True}
    write_rules(project, tidy=DELETING | {"match": "*"}, send=send)
    project.put("in/new", b"new")
    once(project)
    assert project.tree("out") == {"new": b"new"} and not project.tree("in")
    assert "warning" not in run(project, "check")


def test_a_file_that_is_written_just_before_its_deletion_stays(project):
    write_rules(project, tidy=DELETING)
    put_old(project, "a")
    with held(project, "before", "remove_source"):
        put_dated(project, "in/a", b"new", time.time())
    assert project.tree("in") == {"a": b"new"} and not history(project)


def test_a_default_does_not_turn_a_rule_without_a_destination_into_a_deleting_one(project):
    rules = {"job": {"from": "in", "older_than": "1d"}}
    project.write_rules({"defaults": {"remove_source": True}, "rules": rules})
    assert "write remove_source: true in the rule itself" in run(project, "check", status=2)


@pytest.mark.parametrize("kind", ["local", "sftp"])
def test_retention_removes_the_emptied_folders_that_filemover_made(project, site_of, kind):
    site, clock = site_of(kind), Clock()
    to = {"path": site.location("far", "out"), "keep_for": "1h"}
    project.rule({"far": site}, to=to, recursive=True, remove_source=True)
    (site.folder / "out/theirs").mkdir(parents=True)
    put_all(project, "in", {"theirs/made/a": b"a", "ours/too/b": b"b"})
    once(project)
    clock.advance(3601)
    once(project, clock=clock)
    assert list(site.folder.glob("out/**/*")) == [site.folder / "out/theirs"]
