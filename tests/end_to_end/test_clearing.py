"""`clear` in runs that do not go smoothly."""

import os
from itertools import count

from tests.end_to_end.passes import zipped
from tests.harness import Project
from tests.promises import fault_injection

CLEARED = {"path": "out", "clear": True}


def test_a_scan_that_is_tried_again_does_not_clear_again(tmp_path_factory):
    listings = 0
    for number in count(1):
        project = Project(tmp_path_factory.mktemp("scan"))
        project.rule(to=CLEARED, schedule="manual", recursive=True, remove_source=True, retries=1)
        project.put("in/a.csv", b"a")
        project.put("in/sub/b.csv", b"b")
        result = fault_injection.run(project.folder, "once", way="error", at=number)
        assert result.had_fault
        listings += ", list\n" in result.log
        if listings == 2:  # The second listing is the subfolder's.
            break
    assert sorted(project.tree("out")) == ["a.csv", "sub/b.csv"], result.log


def test_a_run_does_not_clear_away_what_it_has_just_delivered(project):
    project.rule(to=CLEARED, schedule="manual", match="*.csv", wait_for="{name}.done")
    for name in ("late.csv", "daily.csv", "daily.csv.done"):
        project.put(f"in/{name}", b"monday")
    project.once()
    for name in ("late.csv.done", "daily.csv", "daily.csv.done"):
        project.put(f"in/{name}", b"tuesday!")
    log = project.once()
    assert sorted(project.tree("out")) == ["daily.csv", "late.csv"], log


def test_clear_beside_another_destination_copes_with_many_outputs(project):
    write_only = {**CLEARED, "verify": "none", "if_exists": "replace"}
    project.rule(steps="unzip", to=["other", write_only], schedule="manual")
    project.put("out/old.csv", b"old")
    project.put("in/pay.zip", zipped({f"{number}.csv": b"x" for number in range(3000)}))
    log = project.once(status=None)
    assert [line for line in log.splitlines() if "unexpected" in line] == []


def test_clear_copes_with_hard_links(project):
    project.rule(to=CLEARED, schedule="manual")
    for number in range(20):
        project.put(f"out/{number}.csv", b"old")
        os.link(project.folder / f"out/{number}.csv", project.folder / f"out/{number}.bak")
    project.put("in/pay.csv", b"monday")
    log = project.once(status=None)
    assert list(project.tree("out")) == ["pay.csv"], log


def test_a_run_does_not_clear_away_the_rest_of_an_earlier_file(project):
    late = {"path": "out/late", "steps": {"pipe": "sh -c 'test ! -e closed && cat'"}}
    project.rule(to=[CLEARED, late], schedule="manual", order="name", remove_source=True)
    project.put("in/a.csv", b"monday")
    project.put("closed", b"")
    project.once(status=1)
    project.take("closed")
    project.put("in/b.csv", b"tuesday")
    log = project.once()
    assert sorted(project.tree("out/late")) == ["a.csv", "b.csv"], log
    project.put("in/c.csv", b"wednesday")
    project.once()
    assert sorted(project.tree("out")) == ["c.csv", "late/c.csv"]


def test_a_late_file_does_not_clear_for_a_new_file_that_fails(project):
    check = "sh -c 'test ! -e refuse-$FILEMOVER_NAME'"
    project.rule(to=CLEARED, schedule="manual", order="name", before=check)
    for name in ("in/a", "in/b", "refuse-b", "refuse-c"):
        project.put(name, b"monday")
    project.once(status=1)
    project.take("refuse-b")
    project.put("in/c", b"tuesday")
    project.once(status=1)
    assert sorted(project.tree("out")) == ["a", "b"]
    project.take("refuse-c")
    project.once()
    assert sorted(project.tree("out")) == ["c"]


def test_a_destination_that_is_cleared_under_another_name_is_refused(project):
    project.put("out/sub/old", b"old")
    (project.folder / "link").symlink_to("out/sub")
    project.rule(to=["link", CLEARED], schedule="manual")
    assert "would delete the new files in" in project.once(status=2)


def test_a_version_that_a_run_finds_after_clearing_does_not_clear_later(project):
    project.put("check", b"test $FILEMOVER_NAME = a && exit; test ! -s in/b && echo more > in/b")
    project.rule(to=CLEARED, schedule="manual", order="name", before="sh check")
    project.put("in/a", b"monday")
    project.put("in/b", b"")
    project.once(status=1)
    (project.folder / "link").symlink_to("out")  # Nor does a new spelling make it new.
    project.rule(to={**CLEARED, "path": "link"}, schedule="manual")
    project.once()
    assert project.tree("out") == {"a": b"monday", "b": b"more\n"}
