"""Bundles, pairs and manifests together with `resend` and `clear`."""

from tests.end_to_end.forked_commands import block, consume, id_of, once, put_all, run, unblock
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_edits import BOTH, BUNDLE
from tests.end_to_end.test_group_history import PAIRS

CLEARED = {"to": {"path": "out", "clear": True}, "schedule": "manual"}


def deliver_and_take(project, files, **keys):
    project.rule(**keys)
    put_all(project, "in", files)
    once(project)
    return consume(project)


def test_the_bundle_of_a_late_file_does_not_clear_away_the_rest_of_its_run(project):
    project.rule(steps=BUNDLE, wait_for="{name}.ok", remove_source=True, **CLEARED)
    put_all(project, "in", {"a.csv": b"1", "a.csv.ok": b"", "b.csv": b"2"})
    once(project)
    project.put("in/b.csv.ok", b"")
    once(project)
    assert bundles(project) == {"1.zip": {"a.csv": b"1"}, "2.zip": {"b.csv": b"2"}}
    put_all(project, "in", {"c.csv": b"3", "c.csv.ok": b""})
    once(project)
    assert bundles(project) == {"3.zip": {"c.csv": b"3"}}


def test_a_file_that_is_resent_twice_is_in_the_next_bundle_once_and_clears_nothing(project):
    deliver_and_take(project, {"a.csv": b"1"}, **CLEARED)
    project.rule(steps=BUNDLE, **CLEARED)
    project.put("in/b.csv", b"2")
    once(project)
    run(project, "resend", 1)
    run(project, "resend", 1)
    once(project)
    assert bundles(project) == {"1.zip": {"b.csv": b"2"}, "2.zip": {"a.csv": b"1"}}


def test_a_manifest_is_resent_only_to_the_place_that_is_named(project):
    to = [{"path": "out", "manifest": "list.txt", "marker": "{name}.ok"}, "second"]
    manifest = {"list.txt": deliver_and_take(project, FILES, to=to)["list.txt"]}
    consume(project, "second")
    number, places = id_of(project, "list.txt"), ("aside", "second", "out")
    for place in places:
        run(project, "resend", number, "--to", project.folder / place)
        assert {it: files for it in places if (files := consume(project, it))} == {place: manifest}


def test_the_retried_resend_of_a_former_lead_does_not_bring_its_companion(project):
    deliver_and_take(project, PAIR, **PAIRS)
    project.rule(to=BOTH)
    block(project, "second")
    run(project, "resend", "--since", "1h", status=1)
    assert consume(project) == PAIR
    unblock(project, "second")
    once(project)
    assert (project.tree("out"), project.tree("second")) == ({}, PAIR)


def test_a_former_companion_is_resent_after_bundle_has_replaced_with(project):
    deliver_and_take(project, PAIR, **PAIRS)
    project.rule(steps=BUNDLE)
    run(project, "resend", "--since", "1h")
    once(project)
    assert bundles(project) == {"1.zip": PAIR}


def test_a_bundle_of_pairs_is_resent_once_as_the_rule_now_sends_its_files(project):
    bundle = deliver_and_take(project, PAIR, steps=BUNDLE, **PAIRS)
    for keys, expected in (({"steps": BUNDLE}, bundle), (PAIRS, PAIR), ({}, PAIR)):
        project.rule(**keys)
        log = run(project, "resend", "--since", "1h")
        assert consume(project) == expected and log.count(" delivered ") == len(expected)
