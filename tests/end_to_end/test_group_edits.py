"""Bundles, pairs and manifests that are under way, or done, when the rules or the files change."""

import csv
import hashlib

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    id_of,
    kill_once,
    once,
    put_all,
    put_dated,
    run,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles, unzipped
from tests.end_to_end.test_bundles import rule as bundle_rule
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_history import DAY, MONTH_OF_HISTORY, PAIRS, split
from tests.simulator.contents import KEY_FILE

BOTH = ["out", "second"]
BUNDLE = [{"bundle": "{seq}.zip"}]
ENCRYPT = {"encrypt": {"key_file": str(KEY_FILE)}}


def send_to_one_of_two(project, files):
    put_all(project, "in", files)
    block(project, "second")
    once(project, status=1)
    unblock(project, "second")


def write_rules(project, **rules):
    usual = {"from": "in", "to": "out", "settle": "0s", "retries": 0, "steps": BUNDLE}
    project.write_rules({"rules": {name: usual | keys for name, keys in rules.items()}})


def old_rule(project, **keys):
    """Write a second rule beside it, which can later take its files without being its new name."""
    write_rules(project, old={"match": "*.pdf"} | keys, new={"match": "*.txt", "to": "other"})


def test_a_companion_is_in_one_bundle_though_its_lead_changes_before_it_is_archived(project):
    bundle_rule(project, "{seq}.zip", to=BOTH, archive={"name": "{name}"}, **PAIRS)
    send_to_one_of_two(project, PAIR)
    project.put("in/a.pdf", b"another scan")
    once(project)
    once(project)
    assert bundles(project) == bundles(project, "second") == {"1.zip": PAIR}
    assert project.tree("in").keys() & PAIR.keys() == {"a.pdf"}


def test_a_companion_is_in_one_bundle_though_the_rule_is_split_meanwhile(project):
    keys = {"to": BOTH, "steps": BUNDLE, **PAIRS}
    project.rule(**keys)
    send_to_one_of_two(project, PAIR)
    block(project, "second")
    split(project, keys)
    once(project, status=1)
    unblock(project, "second")
    once(project)
    once(project)
    assert states(project, "--rule", "rest") == dict.fromkeys(PAIR, "delivered")


@pytest.mark.parametrize("keys", [{"steps": BUNDLE}, PAIRS])
def test_a_file_that_has_gone_somewhere_alone_does_not_go_there_again_in_a_group(project, keys):
    project.rule(to=BOTH, match="*.xml")
    send_to_one_of_two(project, {"a.xml": b"<a/>"})
    consume(project)
    project.rule(to=BOTH, **keys)
    if keys == PAIRS:
        project.put("in/a.pdf", b"scan")
    log = once(project, status=None)
    assert project.tree("out") == {} and "gone out on its own" in log
    project.rule(to=BOTH, match="*.xml")
    once(project, status=None)
    assert (project.tree("out"), project.tree("second")) == ({}, {"a.xml": b"<a/>"})


def test_files_in_the_unfinished_bundle_of_a_deleted_rule_are_reported(project):
    old_rule(project)
    put_all(project, "in", FILES)
    kill_once(project, "before", "stage")
    write_rules(project, new={})
    bundle = id_of(project, "1.zip")
    assert f"filemover skip {bundle}" in once(project, status=1)
    run(project, "skip", bundle)
    once(project)
    assert bundles(project) == {"1.zip": FILES}


def test_a_new_rule_with_one_more_destination_does_not_bundle_files_again(project):
    old_rule(project)
    put_all(project, "in", FILES)
    once(project)
    consume(project)
    write_rules(project, new={"to": BOTH})
    log = once(project, status=None)
    assert project.tree("out") == {} and "may have taken it to" in log
    run(project, "skip", "--rule", "new")
    run(project, "resend", id_of(project, "a.pdf"))
    once(project)
    assert bundles(project, "second") == {"1.zip": {"a.pdf": b"first"}}


def test_a_new_rule_delivers_files_whose_bundle_went_elsewhere(project):
    old_rule(project, to="second")
    once(project)
    old_rule(project)
    put_all(project, "in", FILES)
    once(project)
    write_rules(project, new={"to": "second", "remove_source": True})
    once(project)
    assert bundles(project, "second") == {"1.zip": FILES}


def test_a_split_rule_lists_no_file_again(project):
    to = {"path": "out", "manifest": {"name": "{rule}-{seq}.csv"}}
    project.rule(to=to)
    put_all(project, "in", FILES)
    once(project)
    consume(project)
    split(project, {"to": to})
    once(project)
    assert project.tree("out") == {}


def test_the_manifest_of_a_resent_bundle_lists_what_that_bundle_holds(project):
    to = {"path": "out", "manifest": {"name": "list.csv"}}
    bundle_rule(project, before=[ENCRYPT], to=to, remove_source=False)
    put_all(project, "in", FILES)
    once(project)
    consume(project)
    run(project, "resend", id_of(project, "all.zip"))
    out = project.tree("out")
    listed = {it["name"]: it["md5"] for it in csv.DictReader(out["list.csv"].decode().splitlines())}
    held = unzipped(out["all.zip"])
    assert listed == {name: hashlib.md5(data).hexdigest() for name, data in held.items()}


def test_a_kept_bundle_does_not_go_in_the_clear_once_its_files_are_encrypted(project):
    bundle_rule(project, to=BOTH)
    send_to_one_of_two(project, FILES)
    bundle_rule(project, before=[ENCRYPT], to=BOTH)
    once(project)
    assert bundles(project, "second")["all.zip"].keys() == {f"{name}.enc" for name in FILES}


def test_a_file_cannot_be_skipped_once_a_command_has_had_its_bundle(project):
    project.rule(steps=BUNDLE, to=None, after=["sh", "-c", "kill -9 $PPID"])
    put_all(project, "in", FILES)
    once(project, status=None)
    once(project, status=1)
    assert "has gone out with 1.zip" in run(project, "skip", id_of(project, "a.pdf"), status=1)


def test_a_skipped_new_version_is_not_deleted_as_if_it_had_been_delivered(project):
    tidy = {"from": "in", "older_than": "1h", "remove_source": True, "settle": "0s"}
    job = {"from": "in", "to": "out", "settle": "0s"}
    project.write_rules({"rules": {"job": job, "tidy": tidy}})
    project.put("in/a.csv", b"first")
    once(project)
    put_dated(project, "in/a.csv", b"second", 1e9)
    run(project, "skip", "--rule", "job", "--all")
    once(project)
    assert project.tree("in") == {"a.csv": b"second"}


def test_a_companion_whose_lead_is_forgotten_is_not_resent_alone(project):
    clock = Clock()
    project.rule(settings=MONTH_OF_HISTORY, archive={"name": "{name}"}, **PAIRS)
    put_all(project, "in", PAIR)
    once(project, clock=clock)
    consume(project)
    clock.advance(40 * DAY)
    once(project, clock=clock)
    assert "would go alone" in run(project, "resend", id_of(project, "a.xml"), status=1)


def test_a_resent_pair_does_not_replace_the_companion_of_a_later_one(project):
    project.rule(archive=True, **PAIRS)
    put_all(project, "in", PAIR)
    once(project)
    first, later = id_of(project, "a.pdf"), PAIR | {"a.xml": b"<corrected/>"}
    consume(project)
    put_all(project, "in", later)
    once(project)
    run(project, "resend", first, status=None)
    assert project.tree("out") == later


def test_the_log_names_each_file_that_is_left_with_its_bundle(project):
    bundle_rule(project, to={"path": "out", "if_exists": "leave"})
    project.put("out/all.zip", b"someone else's")
    project.put("in/a.pdf", b"first")
    assert "left id=1 file=a.pdf" in once(project)
