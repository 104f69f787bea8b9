"""Bundles, pairs and manifests that meet what an earlier run, version or resend has left."""

import time

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    events,
    id_of,
    once,
    put_all,
    put_dated,
    run,
    service,
    unblock,
)
from tests.end_to_end.test_bundles import bundles
from tests.end_to_end.test_group_edits import BOTH, BUNDLE
from tests.end_to_end.test_group_history import PAIRS
from tests.end_to_end.test_source_removal import fetch_with_the_default_settle
from tests.servers.site import wait_until

FIRST, NEXT = {"a.pdf": b"1", "a.xml": b"same"}, {"a.pdf": b"2", "a.xml": b"same"}
NAMES = {"name": "list.txt", "line": "{name}"}
NOTE_GOOD_FILES = ["sh", "-c", '! grep -q 1 "$FILEMOVER_PATH" && echo "$FILEMOVER_NAME" >> ran']


def send_half(project, **keys):
    """Let the first files reach `out`, and not `second`."""
    project.rule(to=BOTH, remove_source=True, **keys)
    block(project, "second")
    for name, content in FIRST.items():
        put_dated(project, f"in/{name}", content, time.time() - 60)
    once(project, status=1)
    unblock(project, "second")


def test_a_lead_does_not_rely_on_the_identical_companion_of_the_pair_before(project):
    project.rule(to={"path": "out", "manifest": NAMES}, remove_source=True, **PAIRS)
    put_all(project, "out", FIRST)
    put_all(project, "in", NEXT)
    once(project, status=1)
    assert consume(project) == FIRST
    once(project)
    assert project.tree("out") == NEXT | {"list.txt": b"a.pdf\na.xml\n"}


def test_the_identical_companion_of_the_next_pair_is_not_removed_with_the_first(project):
    send_half(project, steps=BUNDLE, **PAIRS)
    put_all(project, "in", NEXT)
    once(project)
    assert bundles(project, "second") == {"1.zip": FIRST, "2.zip": NEXT}


def test_half_a_pair_is_finished_from_a_companion_that_is_written_again_unchanged(project):
    send_half(project, **PAIRS)
    project.put("in/a.xml", FIRST["a.xml"])
    block(project, "second")
    once(project, status=1)
    unblock(project, "second")
    once(project)
    assert (project.tree("second"), project.tree("in")) == (FIRST, {"a.xml": b"same"})


def test_a_pair_goes_again_whole_if_an_upload_had_only_paused(project, site_of):
    def has_kept(files):
        project.journal("UPDATE transfers SET due = 1 WHERE due > 1 AND claim IS NULL")
        return len(events(running.log, "kept")) == files

    site = site_of("sftp")
    fetch_with_the_default_settle(project, site, remove_source=True, **PAIRS)
    put_dated(site, "in/a.xml", b"same", time.time() - 86400)
    site.put("in/a.pdf", b"half")
    with service(project) as running:
        wait_until(lambda: has_kept(2), "the first copy")
        assert consume(project) == {"a.pdf": b"half", "a.xml": b"same"}
        with open(site.folder / "in/a.pdf", "ab") as upload:
            upload.write(b" and the rest")
        wait_until(lambda: has_kept(4), "the whole pair")
    assert project.tree("out") == {"a.pdf": b"half and the rest", "a.xml": b"same"}


def test_a_command_does_not_get_a_companion_again_with_the_next_lead(project):
    project.rule(to=None, after=NOTE_GOOD_FILES, **PAIRS)
    put_all(project, "in", FIRST)
    once(project, status=1)
    project.put("in/a.pdf", b"corrected")
    once(project)
    assert (project.folder / "ran").read_text() == "a.xml\n"


def test_a_former_companion_is_not_delivered_by_hand_with_its_lead(project):
    project.rule(remove_source=True, **PAIRS)
    block(project, "out")
    put_all(project, "in", FIRST)
    once(project, status=1)
    project.rule(remove_source=True)
    run(project, "skip", "--delivered", id_of(project, "a.pdf"))
    unblock(project, "out")
    once(project)
    assert project.tree("out") == {"a.xml": b"same"}


@pytest.mark.parametrize("edit", [{"exclude": "*.xml", "to": BOTH}, {"source": "."}])
def test_half_a_bundle_goes_no_further_once_the_rule_does_not_take_its_files(project, edit):
    send_half(project, steps=BUNDLE)
    project.rule(steps=BUNDLE, match="a.*", **{"to": "second"} | edit)
    assert "but the rule no longer takes it" in once(project, status=1)
    assert not project.tree("second")


def test_a_file_and_the_bundle_of_its_resend_are_not_both_resent(project):
    project.rule()
    project.put("in/a.csv", b"2")
    once(project)
    project.rule(steps=BUNDLE, after=NOTE_GOOD_FILES)
    assert "to the after command again" in run(project, "resend", 1, status=1)
    project.rule(steps=BUNDLE)
    for _ in range(2):
        consume(project)
        run(project, "resend", "--since", "1h")
        once(project)
        assert bundles(project) == {"1.zip": {"a.csv": b"2"}}


def test_a_held_manifest_does_not_pass_for_that_of_the_run_that_clears_its_files(project):
    project.rule(to={"path": "out", "manifest": NAMES})
    put_all(project, "out", {"list.txt": b"earlier"})
    project.put("in/a", b"1")
    once(project, status=1)
    project.rule(to={"path": "out", "manifest": NAMES, "clear": True}, schedule="manual")
    project.put("in/b", b"2")
    (project.folder / "in/b").chmod(0o600)
    assert "clear has removed the files that it lists" in once(project)
    assert project.tree("out") == {"b": b"2", "list.txt": b"b\n"}
    assert (project.folder / "out/list.txt").stat().st_mode & 0o777 == 0o600
