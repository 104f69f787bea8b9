import json
import shutil

import pytest

DAY = 86400


def let_pass(project, days):
    project.journal("UPDATE transfers SET finished_at = finished_at - ?", days * DAY)
    project.journal("UPDATE prunings SET pruned_at = pruned_at - ?", days * DAY)
    project.journal("UPDATE absences SET since = since - ?", days * DAY)


def on_record(project):
    return sorted(each["file"] for each in json.loads(project.run("history", "--json").stdout))


def deliver(project, *names):
    for name in names:
        project.put(f"in/{name}", name.encode())
    project.once()


def prune_twice(project, status=0):
    for days in (401, 8):
        let_pass(project, days)
        project.once(status=status)


def test_old_transfers_of_removed_sources_go(project):
    project.rule(remove_source=True, settings={"keep_history": "30d"})
    deliver(project, "old")
    let_pass(project, 29)
    deliver(project, "new")
    assert on_record(project) == ["new", "old"]
    let_pass(project, 2)
    assert "history_pruned" in project.once()
    assert on_record(project) == ["new"]


def test_the_service_prunes_too(project):
    project.rule(remove_source=True)
    deliver(project, "old")
    let_pass(project, 401)
    project.start().wait_for("history_pruned")
    assert on_record(project) == []


def test_a_kept_source_is_forgotten_only_when_long_gone(project):
    project.rule(recursive=True)
    deliver(project, "stays", "goes", "returns", "2020/goes")
    for name in ("goes", "returns"):
        project.take(f"in/{name}")
    for folder in ("in/2020", "out"):
        shutil.rmtree(project.folder / folder)
    let_pass(project, 401)
    project.once()
    assert len(on_record(project)) == 4
    project.put("in/returns", b"returns")
    let_pass(project, 8)
    project.once()
    assert on_record(project) == ["returns", "stays"]
    assert not (project.folder / "out").exists()


@pytest.mark.parametrize(
    "mishap", ["empty", "missing", "empty subfolder", "unmounted", "unmatched"]
)
def test_a_source_that_is_out_of_sight_erases_nothing(project, mishap):
    project.rule(recursive=True)
    deliver(project, "top", "sub/a")
    hidden = project.folder / ("in/sub" if mishap == "empty subfolder" else "in")
    if mishap == "unmatched":
        project.rule(recursive=True, match="other")
    else:
        hidden.rename(project.folder / "away")
    if mishap not in ("missing", "unmatched"):
        hidden.mkdir()
    if mishap == "unmounted":
        project.put("in/.stray", b"")
        project.journal(f"UPDATE mounts SET mount_point = CAST('{hidden}' AS BLOB)")
    prune_twice(project, status=int(mishap in ("missing", "unmounted")))
    assert on_record(project) == ["sub/a", "top"]


def test_retention_holds_a_transfer_until_its_file_has_gone(project):
    project.rule(remove_source=True, to=["plain", {"path": "out", "keep_last": 1}])
    deliver(project, "first")
    prune_twice(project)
    assert on_record(project) == ["first"]
    let_pass(project, 2)
    deliver(project, "second")
    assert list(project.tree("out")) == on_record(project) == ["second"]


def test_an_earlier_version_stays_until_its_copy_has_been_replaced(project):
    project.rule(before="test ! -e closed")
    deliver(project, "a")
    project.put("closed", b"")
    project.put("in/a", b"second version")
    let_pass(project, 401)
    project.once(status=1)
    project.take("closed")
    let_pass(project, 2)
    project.once()
    assert project.tree("out") == {"a": b"second version"}
    assert on_record(project) == ["a"]


@pytest.mark.parametrize("expect", [{"within": "30d"}, {"by": "0 0 29 2 *"}])
def test_a_delivery_stays_while_expect_counts_it(project, expect):
    project.rule(remove_source=True, expect=expect, settings={"keep_history": "1d"})
    deliver(project, "a")
    let_pass(project, 2)
    project.once()
    assert on_record(project) == ["a"]
    let_pass(project, 4000)
    project.once(status=None)
    assert on_record(project) == []
