"""Bundles, pairs and manifests go only where their files belong, and keep what went nowhere."""

import pytest

from tests.end_to_end.forked_commands import (
    block,
    consume,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    states,
    unblock,
)
from tests.end_to_end.test_bundles import FILES, bundles
from tests.end_to_end.test_companions import PAIR
from tests.end_to_end.test_group_edits import BUNDLE, old_rule, write_rules
from tests.end_to_end.test_group_history import PAIRS
from tests.end_to_end.test_sending import ANN, BOB, write_rule
from tests.servers.mail import MailServer

CUSTOMER = {"source": "in/{var.customer}", "vars": {"customer": "a"}}
OTHER_CUSTOMER = ("--set", "customer=b")


def test_a_pair_stays_whole_if_no_destination_takes_its_lead(project):
    to = {"path": "out", "match": "*.xml"}
    project.rule(to=to, remove_source=True, **PAIRS)
    put_all(project, "in", PAIR)
    once(project)
    assert (project.tree("in"), project.tree("out")) == (PAIR, {})
    project.rule(remove_source=True, **PAIRS)
    run(project, "retry", id_of(project, "a.pdf"))
    assert (project.tree("in"), project.tree("out")) == ({}, PAIR)


def test_a_check_of_each_file_does_not_stand_for_the_delivery_of_their_bundle(project):
    to = {"path": "out", "match": "*.pdf"}
    project.rule(to=to, steps=BUNDLE, before="true", remove_source=True)
    put_all(project, "in", FILES)
    once(project)
    assert project.tree("in") == FILES


def test_a_skipped_file_is_not_in_the_bundle_that_is_then_delivered_by_hand(project):
    project.rule(steps=BUNDLE, remove_source=True)
    put_all(project, "in", FILES)
    block(project, "out")
    once(project, status=1)
    name = min(FILES)
    run(project, "skip", id_of(project, name))
    run(project, "skip", "--delivered", id_of(project, "1.zip"))
    unblock(project, "out")
    run(project, "retry", id_of(project, name))
    once(project)
    assert bundles(project) == {"2.zip": {name: FILES[name]}}


def test_a_bundle_does_not_go_to_the_destinations_of_other_variables(project):
    project.rule(to=["out/{var.customer}", "second/{var.customer}"], steps=BUNDLE, **CUSTOMER)
    put_all(project, "in/a", FILES)
    project.put("in/b/own.pdf", b"own")
    block(project, "second")
    once(project, status=1)
    unblock(project, "second")
    log = once(project, *OTHER_CUSTOMER, status=None)
    assert bundles(project, "out/b") == {"2.zip": {"own.pdf": b"own"}}
    assert "left_alone" in log
    once(project)
    assert bundles(project, "out/a") == bundles(project, "second/a") == {"1.zip": FILES}


def test_a_member_does_not_go_to_the_archive_of_other_variables(project):
    project.rule(steps=BUNDLE, archive={"name": "{name}"}, **CUSTOMER)
    put_all(project, "in/a", FILES)
    (project.folder / "in/b").mkdir()
    block(project, "in/a/archive")
    once(project, status=1)
    unblock(project, "in/a/archive")
    once(project, *OTHER_CUSTOMER, status=None)
    assert project.tree("in/b") == {}
    once(project)
    assert project.tree("in/a/archive") == FILES
    assert bundles(project) == {"1.zip": FILES}


def test_a_manifest_is_not_given_up_in_a_run_with_other_variables(project):
    project.rule(to={"path": "out/{var.customer}", "manifest": "list.csv"}, **CUSTOMER)
    put_all(project, "in/a", FILES)
    (project.folder / "in/b").mkdir()
    project.put("out/a/list.csv", b"an earlier list")
    once(project, status=1)
    project.take("out/a/list.csv")
    once(project, *OTHER_CUSTOMER, status=None)
    once(project)
    assert "list.csv" in project.tree("out/a")


def test_skip_does_not_work_on_a_deleted_rules_files_with_another_rules_options(project):
    other = {"from": "theirs", "to": "other", "archive": "their-archive"}
    (project.folder / "theirs").mkdir()
    write_rules(project, other=other, old={"archive": True, **PAIRS})
    put_all(project, "in", PAIR)
    block(project, "in/archive")
    once(project, status=1)
    project.journal("UPDATE transfers SET due = 0 WHERE state = 'failed'")
    write_rules(project, other=other)
    run(project, "skip", id_of(project, "a.pdf"), status=None)
    assert project.tree("theirs") == {}
    assert project.tree("in").items() >= PAIR.items()


def test_skip_of_a_deleted_rules_bundle_skips_its_files(project):
    other = {"from": "theirs", "to": "other", "steps": []}
    (project.folder / "theirs").mkdir()
    write_rules(project, other=other, old=PAIRS)
    put_all(project, "in", PAIR)
    block(project, "out")
    once(project, status=1)
    write_rules(project, other=other)
    run(project, "skip", id_of(project, "1.zip"))
    assert set(states(project).values()) == {"skipped"}
    unblock(project, "out")
    write_rules(project, other=other, old=PAIRS)
    run(project, "retry", id_of(project, "1.zip"))
    assert bundles(project) == {"1.zip": PAIR}


def test_files_in_the_unfinished_bundle_of_a_disabled_rule_are_reported(project):
    old_rule(project)
    put_all(project, "in", FILES)
    block(project, "out")
    once(project, status=1)
    unblock(project, "out")
    write_rules(project, old={"match": "*.doc", "enabled": False}, new={"match": "*.pdf"})
    bundle = id_of(project, "1.zip")
    assert f"filemover skip {bundle}" in once(project, status=1)
    run(project, "skip", bundle)
    once(project)
    assert list(bundles(project).values()) == [FILES]


def test_all_recipients_of_a_mail_get_the_same_bundle(project, tmp_path_factory):
    with MailServer(tmp_path_factory.mktemp("mail")) as mail:
        mail.refusals = {BOB: "450 Mailbox busy"}
        people = {"people": {"type": "mail", "to": [ANN, BOB]}}
        write_rule(project, people, mail.settings, to="people:", steps=BUNDLE)
        put_all(project, "in", FILES)
        once(project, status=1)
        mail.refusals = {}
        project.take("in/b.pdf")
        once(project, status=None)
        assert mail.attachments(BOB) == mail.attachments(ANN) != []
        assert states(project)["b.pdf"] == "delivered"


@pytest.mark.parametrize("steps", [[], BUNDLE])
def test_a_resend_does_not_go_to_the_destinations_of_other_variables(project, steps):
    project.rule(to="out/{var.customer}", steps=steps, **CUSTOMER)
    project.put("in/b/own.pdf", b"own")
    once(project, *OTHER_CUSTOMER)
    sent = consume(project, "out/b")
    run(project, "resend", id_of(project, "own.pdf"))
    assert project.tree("out").keys() == {f"b/{name}" for name in sent}


def test_a_bundle_that_was_delivered_by_hand_is_not_resent_without_its_files(project):
    project.rule(steps=BUNDLE, archive=True)
    put_all(project, "in", FILES)
    kill_once(project, "before", "read")
    run(project, "skip", "--delivered", id_of(project, "1.zip"))
    assert "delivered by hand" in run(project, "resend", id_of(project, "1.zip"), status=1)
