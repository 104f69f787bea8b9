"""Bundles, pairs and manifests, where they meet an operator, an edit or a history that ages."""

import os
import shutil

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    held,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles, unzipped
from tests.end_to_end.test_bundles import rule as bundle_rule
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_companions import rule as pair_rule

DAY = 86400
MONTH_OF_HISTORY = {"keep_history": "30d"}
PAIRS = {"match": "*.pdf", "with": "{stem}.xml"}


def age(project, clock, status=0):
    """Let the history expire. A member is forgotten one pass after its parent."""
    for _ in range(2):
        clock.advance(40 * DAY)
        once(project, clock=clock, status=status)


def split(project, keys, **settings):
    keys = {"from": "in", "to": "out", "settle": "0s", "retries": 0} | keys
    halves = {"job": keys | {"match": "z*.pdf"}, "rest": keys | {"match": "[a-y]*.pdf"}}
    project.write_rules({"settings": settings, "rules": halves})


def bundle_twice(project, clock, **keys):
    """Deliver a.pdf and then b.pdf, each in a bundle, as the last bundle is never forgotten."""
    bundle_rule(project, "{seq}.zip", settings=MONTH_OF_HISTORY, **keys)
    for name in ("a.pdf", "b.pdf"):
        project.put(f"in/{name}", FILES[name])
        once(project, clock=clock)


def test_a_bundle_does_not_replace_an_older_one_that_the_history_has_forgotten(project):
    clock = Clock()
    keys = {"to": {"path": "out", "if_exists": "replace"}, "sequence": {"reset": "monthly"}}
    bundle_twice(project, clock, **keys)
    age(project, clock)
    project.put("in/c.pdf", b"third")
    assert "only copy" in once(project, status=1, clock=clock)
    assert bundles(project)["1.zip"] == {"a.pdf": b"first"}


def test_a_split_rule_does_not_send_the_files_of_a_forgotten_bundle_again(project):
    clock = Clock()
    bundle_twice(project, clock, remove_source=False)
    age(project, clock)
    consume(project)
    split(project, {"steps": [{"bundle": "{seq}.zip"}]}, **MONTH_OF_HISTORY)
    once(project, clock=clock)
    assert project.tree("out") == {}


def test_a_file_of_a_forgotten_bundle_is_not_resent_to_all_instead_of_to_one(project):
    clock = Clock()
    bundle_twice(project, clock, archive={"keep_for": "365d"})
    age(project, clock)
    consume(project)
    log = run(project, "resend", id_of(project, "a.pdf"), "--to", "audit", status=None, clock=clock)
    once(project, clock=clock)
    assert project.tree("out") == {}
    assert "has no bundle" in log


def test_a_resent_manifest_is_whole_after_its_files_have_aged(project):
    clock = Clock()
    to = {"path": "out", "manifest": "list-{seq}.csv", "keep_last": 2}
    project.rule(to=to, remove_source=True, settings=MONTH_OF_HISTORY)
    for files in (FILES, PAIR):
        put_all(project, "in", {f"{len(files)}{name}": data for name, data in files.items()})
        once(project)
    first = project.tree("out")["list-1.csv"]
    age(project, clock)
    run(project, "resend", id_of(project, "list-1.csv"), clock=clock)
    assert project.tree("out")["list-1.csv"] == first


def test_a_pair_whose_resend_has_waited_stays_whole(project):
    clock = Clock()
    pair_rule(project, archive=True, settings=MONTH_OF_HISTORY)
    put_all(project, "in", PAIR)
    once(project)
    shutil.rmtree(project.folder / "out")
    block(project, "out")
    run(project, "resend", id_of(project, "a.pdf"), status=1)
    age(project, clock, status=1)
    unblock(project, "out")
    once(project, clock=clock)
    assert project.tree("out") == PAIR


def test_a_bundle_is_resent_with_each_file_once_after_a_split(project):
    steps = [{"bundle": "all-{seq}.bin"}]
    project.rule(steps=steps, schedule="manual")
    put_all(project, "in", FILES)
    once(project)
    first = consume(project)
    split(project, {"steps": steps})
    once(project)
    run(project, "resend", id_of(project, "all-1.bin"))
    assert project.tree("out") == first


def test_a_kept_pair_stays_a_pair_after_a_split(project):
    pair_rule(project, remove_source=False)
    put_all(project, "in", PAIR)
    once(project)
    consume(project)
    split(project, PAIRS)
    once(project)
    assert states(project, "--rule", "rest") == dict.fromkeys(PAIR, "delivered")
    assert project.tree("out") == {}
    run(project, "resend", "--rule", "rest")
    assert project.tree("out") == PAIR


def test_a_file_cannot_be_skipped_while_its_bundle_is_on_its_way(project):
    bundle_rule(project)
    put_all(project, "in", FILES)
    with held(project, "before", "stage"):
        assert "all.zip" in run(project, "skip", id_of(project, "a.pdf"), status=1)
    assert bundles(project) == {"all.zip": FILES}


def test_a_companion_cannot_be_skipped_once_its_bundle_has_gone_somewhere(project):
    bundle_rule(project, to=["out", "second"], **PAIRS)
    put_all(project, "in", PAIR)
    block(project, "second")
    once(project, status=1)
    assert "has gone out with all.zip" in run(project, "skip", id_of(project, "a.xml"), status=1)


def test_a_companion_is_not_removed_before_it_is_everywhere_after_with_is_taken_out(project):
    pair_rule(project, to=["out", "second"])
    put_all(project, "in", PAIR)
    block(project, "second")
    once(project, status=1)
    unblock(project, "second")
    project.rule(to=["out", "second"], remove_source=True)
    once(project)
    once(project)
    assert (project.tree("second"), project.tree("in")) == (PAIR, {})


def test_a_file_that_has_lost_its_companion_leaves_the_open_bundle(project):
    bundle_rule(project, {"name": "{seq}.zip", "quiet": "1h"}, schedule="100ms", **PAIRS)
    put_all(project, "in", PAIR)
    service = project.start()
    service.wait_for("for its bundle")
    service.stop()
    project.take("in/a.xml")
    os.chmod(project.folder / "in/a.pdf", 0o600)
    once(project, status=None)
    assert project.tree("out") == {}


def test_content_that_has_gone_out_in_a_bundle_counts_as_a_duplicate(project):
    bundle_rule(project, "{seq}.zip", to=["out", "second"], duplicates="hold")
    project.put("in/a.pdf", b"payment")
    block(project, "second")
    once(project, status=1)
    run(project, "skip", id_of(project, "1.zip"))
    unblock(project, "second")
    project.put("in/b.pdf", b"payment")
    assert "same content as a.pdf" in once(project, status=1)
    assert list(project.tree("out")) == ["1.zip"]


def test_a_skipped_bundle_leaves_nothing_in_the_state_folder(project):
    bundle_rule(project, to=["out", "second"])
    put_all(project, "in", FILES)
    block(project, "second")
    once(project, status=1)
    assert project.tree(".filemover/bundles")
    run(project, "skip", id_of(project, "all.zip"))
    assert not project.tree(".filemover/bundles")


@pytest.mark.parametrize("first_name", ["all.zip", "all.tar"])
def test_a_bundle_does_not_go_in_the_clear_once_it_has_a_password(project, first_name):
    bundle_rule(project, first_name, to=["out", "second"])
    put_all(project, "in", FILES)
    block(project, "second")
    once(project, status=1)
    unblock(project, "second")
    bundle_rule(project, {"name": "all.zip", "password": "secret"}, to=["out", "second"])
    log = once(project, status=None)
    if first_name == "all.zip":
        with pytest.raises(RuntimeError, match="encrypted"):
            unzipped(project.tree("second")["all.zip"])
    else:
        assert not project.tree("second") and "password" in log


def test_a_bundle_that_was_skipped_before_its_first_attempt_can_be_retried(project):
    project.rule(steps=[{"bundle": {"name": "{seq}.zip", "max_files": 2}}], after="true")
    put_all(project, "in", FILES)
    kill_once(project, "before", "stage")
    run(project, "skip", second := id_of(project, "2.zip"))
    run(project, "retry", second)
    assert bundles(project) == {"2.zip": {"c.pdf": b"third"}}
