"""Operators' commands and edits that meet a file which has changed, or only seems to have."""

import os
import time

import pytest

from filemover.engine.pipeline import attempt, only_copy
from filemover.engine.sidecar_paths import marker_stamp
from tests.backends.client_calls import connect
from tests.end_to_end.forked_commands import (
    block,
    consume,
    events,
    id_of,
    kill_once,
    once,
    put_dated,
    run,
    started,
    unblock,
)

DAY = 86400
SMALL_SIZE = 1000


def test_a_marker_that_is_rewritten_in_place_on_drive_is_new(site_of):
    drive, stamps = site_of("drive"), set()
    with connect(drive) as store:
        for _ in range(2):
            drive.put("pay.csv.done", b"")
            stamps |= {marker_stamp(store.stat(drive.path("pay.csv.done"))) for _ in range(2)}
    assert len(stamps) == 2


@pytest.mark.parametrize("has_failed", [True, False])
def test_retry_does_not_cut_a_files_settling_short(project, has_failed):
    if has_failed:
        project.rule()
        block(project, "out")
        project.put("in/pay.csv", b"June")
        once(project, status=1)
        unblock(project, "out")
    project.rule(settle="2h", remove_source=True)
    project.put("in/pay.csv", b"Ju")
    once(project, status=None)
    run(project, "retry", 1, status=None)
    assert (project.tree("out"), project.tree("in")) == ({}, {"pay.csv": b"Ju"})


def test_a_skip_does_not_forget_that_a_touched_file_was_delivered(project):
    project.rule()
    put_dated(project, "in/pay.csv", b"June", time.time() - DAY)
    once(project)
    consume(project)
    os.utime(project.folder / "in/pay.csv", (1e9, 1e9))
    run(project, "skip", "--rule", "job", "--all")
    os.utime(project.folder / "in/pay.csv")
    once(project)
    assert not project.tree("out")


def test_a_skip_of_a_file_that_is_back_keeps_its_deliveries(project):
    project.rule(to=["out", "late"])
    block(project, "late")
    project.put("in/pay.csv", b"June")
    once(project, status=1)
    consume(project)
    project.take("in/pay.csv")
    once(project, status=1)
    unblock(project, "late")
    project.put("in/pay.csv", b"June")
    project.rule(to=["out", "late"], settle="2h")
    once(project)
    run(project, "skip", 1)
    project.rule(to=["out", "late"])
    once(project)
    assert not project.tree("late")
    run(project, "retry", id_of(project, "pay.csv"))
    assert (project.tree("out"), project.tree("late")) == ({}, {"pay.csv": b"June"})


def test_a_new_since_holds_back_the_files_that_are_queued(project):
    project.rule(settle="2h")
    put_dated(project, "in/old.csv", b"old", time.time() - 9 * DAY)
    project.put("in/new.csv", b"new")
    once(project)
    project.rule(since="1d")
    once(project)
    assert project.tree("out") == {"new.csv": b"new"}


def test_duplicates_counts_a_file_whose_removal_is_unfinished(project):
    project.rule(remove_source=True)
    project.put("in/pay.csv", b"June")
    kill_once(project, "before", "remove_source")
    consume(project)
    project.rule(remove_source=True, duplicates="skip")
    project.put("in/copy.csv", b"June")
    once(project)
    assert not project.tree("out")


def test_duplicates_counts_a_skipped_file_that_was_resent(project):
    project.rule(duplicates="skip")
    project.put("in/pay.csv", b"June")
    run(project, "skip", "--rule", "job", "--all")
    run(project, "resend", 1)
    assert consume(project)
    project.put("in/copy.csv", b"June")
    once(project)
    assert not project.tree("out")


def test_a_skipped_file_goes_only_by_retry(project):
    project.rule()
    put_dated(project, "in/pay.csv", b"June", time.time() - DAY)
    run(project, "skip", "--rule", "job", "--all")
    assert "pay.csv" not in once(project, "--again", "--dry-run") + once(project, "--again")
    project.rule(settle="2h")
    (project.folder / "in/pay.csv").chmod(0o600)
    assert "waiting id=1" in once(project)
    run(project, "retry", 1)
    project.rule()
    once(project)
    assert project.tree("out") == {"pay.csv": b"June"}


def test_a_failed_file_that_has_changed_does_not_count_as_delivered_by_hand(project):
    project.rule(before="false", archive=True)
    project.put("in/pay.csv", b"June")
    project.put("in/tax.csv", b"bad")
    once(project, status=1)
    project.put("in/pay.csv", b"June, corrected")
    os.utime(project.folder / "in/tax.csv")
    assert "would still go" in run(project, "skip", "--delivered", 1, 2, status=1)
    assert "never passed" in run(project, "resend", "--rule", "job", "--since", "1d", status=1)
    assert not project.tree("out")


def test_a_resend_keeps_a_former_folders_files_from_a_new_destination(project):
    project.rule(recursive=True)
    project.put("in/bob/pay.csv", b"Bob's")
    once(project)
    project.take("out/bob/pay.csv")
    block(project, "out/bob/pay.csv/in-the-way")
    run(project, "resend", 1, status=1)

    project.rule(source="in/ann", to="ann")
    project.put("in/ann/.keep", b"")
    assert "no longer takes it" in once(project, status=1)
    assert "--to" in run(project, "resend", "--rule", "job", "--since", "1d", status=1)
    assert not project.tree("ann")
    run(project, "resend", 1, "--to", "ann")
    assert project.tree("ann") == {"bob/pay.csv": b"Bob's"}


def test_files_that_are_served_only_once(project, serve):
    _, site = serve(quirks=("removes_on_open", "no_extensions"))
    project.rule({"far": site}, source=site.location("far"))
    site.put("pay.csv", b"June")
    project.put("out/pay.csv", b"else")
    assert events(once(project, status=1), "rescued")
    run(project, "skip", 1)
    assert "filemover retry 1" in run(project, "resend", 1, status=1)
    consume(project)

    for number, letter in enumerate((b"a", b"b")):
        put_dated(site, "dump", letter * SMALL_SIZE, 1e9 + number)
        with started(project, "once", prepare=_stream_small_files) as command:
            assert command.finish() == 0, command.log
        assert consume(project) == {"dump": letter * SMALL_SIZE}


def _stream_small_files():
    only_copy.CHEAP_TO_SPOOL = attempt.LARGE = SMALL_SIZE - 1


@pytest.mark.parametrize("has_failed", [True, False])
def test_a_chmod_does_not_undo_the_skip_of_a_changed_file(project, has_failed):
    project.rule(**{"before": "false"} if has_failed else {"settle": "2h"})
    project.put("in/pay.csv", b"Ju")
    once(project, status=None)
    project.put("in/pay.csv", b"June")
    run(project, "skip", "--rule", "job", "--all")
    (project.folder / "in/pay.csv").chmod(0o600)
    project.rule()
    once(project)
    assert not project.tree("out")
    run(project, "retry", id_of(project, "pay.csv"))
    assert project.tree("out") == {"pay.csv": b"June"}
