"""Bundles, pairs and manifests that an edit, a touch or another batch meets halfway."""

import os
from contextlib import suppress

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    held,
    once,
    put_all,
    run,
    started,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_edits import BOTH, BUNDLE, send_to_one_of_two
from tests.end_to_end.test_group_history import PAIRS
from tests.servers.site import wait_until

LISTED = {"path": "out", "manifest": {"name": "list.txt", "line": "{name}"}}


def fail_once(project, files):
    block(project, "out")
    put_all(project, "in", files)
    once(project, status=1)
    unblock(project, "out")


@pytest.mark.parametrize(("operation", "killed"), [("publish", 4), ("sync_folders", 2)])
def test_a_bundle_does_not_replace_one_that_a_crash_has_left_open(project, operation, killed):
    to, steps = {"path": "out", "if_exists": "replace"}, [{"bundle": "all.zip"}]
    project.rule(to=to, steps=steps, schedule="manual", remove_source=True)
    fail_once(project, {"a": b"1"})
    fail_once(project, {"b": b"2"})
    with held(project, "before", operation, arguments=("retry", killed)) as command:
        command.kill()
    assert "the only copy" in run(project, "retry", 2 if killed == 4 else 4, status=1)
    once(project, status=None)
    assert bundles(project)["all.zip"] | project.tree("in") == {"a": b"1", "b": b"2"}


def test_a_file_that_is_touched_while_its_bundle_is_made_is_in_no_other(project):
    project.rule(steps=BUNDLE, remove_source=True)
    put_all(project, "in", FILES)
    with held(project, "before", "read", 2):
        os.utime(project.folder / "in/a.pdf", (1e9, 1e9))
        with started(project, "once") as other:
            other.wait_for("while its bundle is being made")
    once(project)
    assert bundles(project) == {"1.zip": FILES} and project.tree("in") == {}


def test_a_former_companion_does_not_follow_a_file_that_has_gone_alone(project):
    project.rule(**PAIRS)
    fail_once(project, PAIR)
    project.rule(to=BOTH, match="*.pdf")
    send_to_one_of_two(project, {})
    once(project)
    assert project.tree("out").keys() == project.tree("second").keys() == {"a.pdf"}


def test_an_unsent_bundle_does_not_get_past_a_new_check(project):
    project.rule(steps=BUNDLE)
    fail_once(project, FILES)
    project.rule(steps=BUNDLE, before=["false"])
    assert "has yet to pass the before command" in once(project, status=1)
    assert project.tree("out") == {}


def test_a_companion_has_gone_with_a_bundle_that_is_finished_by_hand(project):
    project.rule(to=BOTH, steps=BUNDLE, **PAIRS)
    send_to_one_of_two(project, PAIR)
    project.put("in/a.pdf", b"the next version")
    assert "1.zip" in run(project, "skip", "--delivered", 3)
    once(project)
    assert bundles(project) == {"1.zip": PAIR}


def test_a_manifest_does_not_land_after_its_files_are_cleared_away(project):
    project.rule(to=LISTED)
    project.put("out/list.txt", b"earlier")
    project.put("in/a", b"1")
    once(project, status=1)
    consume(project)
    project.rule(to=LISTED | {"clear": True}, schedule="manual")
    project.put("in/b", b"2")
    with held(project, "before", "stage", arguments=("retry", 2)) as retry:
        with started(project, "once") as clearing:
            wait_until(lambda: project.journal("SELECT 1 FROM transfers WHERE id = 3"), "the scan")
            with suppress(AssertionError):  # It must wait, and gets a moment to show that it does.
                wait_until((project.folder / "out/b").exists, "clear", 0.2)
            (project.folder / "release").touch()
            clearing.finish()
        retry.finish()
    once(project)
    assert project.tree("out") == {"b": b"2", "list.txt": b"b\n"}


def test_a_bundle_does_not_clear_away_its_source_under_another_name(project, site_of):
    site, files = site_of("sftp"), {"in/a.csv": b"1", "in/other": b"2"}
    put_all(site, "data", files)
    keys = {"source": str(site.folder / "data/in"), "match": "*.csv", "schedule": "manual"}
    for folder, clears in ("data", True), ("data/in", False):
        to = {"path": site.location("far", folder), "clear": clears}
        project.rule({"far": site}, to=to, steps=BUNDLE, **keys)
        assert "is the source under another name" in once(project, status=1)
    assert site.files().keys() == {f"data/{name}" for name in files}
