"""`retry`, `skip` and `resend` never lose or duplicate a file, and history says what they did."""

import hashlib
import re

import pytest

from tests.end_to_end.failure_mailbox import Mailbox
from tests.end_to_end.forked_commands import (
    block,
    consume,
    history,
    id_of,
    kill_once,
    once,
    put_all,
    run,
    states,
    unblock,
)
from tests.steps.partner import open_partner

TIMES_OUT = {"run": "sleep 30", "timeout": "100ms"}


def leave_in_doubt(project, name):
    """Deliver a file, kill `once` before it can record that, and take the file away."""
    project.put(f"in/{name}", name.encode())
    kill_once(project, "after", "publish")
    project.take(f"out/{name}")


def leave_one_failed_and_one_in_doubt(project, **keys):
    project.rule(remove_source=True, **keys)
    leave_in_doubt(project, "doubt.csv")
    project.put("out/failed.csv", b"theirs")
    project.put("in/failed.csv", b"ours")
    once(project, status=1)
    assert states(project) == {"doubt.csv": "in_doubt", "failed.csv": "failed"}
    project.take("out/failed.csv")


@pytest.mark.parametrize("name", ["job", "nightly"], ids=["rule", "group"])
def test_retry_of_a_rule_leaves_files_in_doubt_alone(project, name):
    leave_one_failed_and_one_in_doubt(project, group="nightly")
    run(project, "retry", "--rule", name, status=None)
    assert project.tree("out") == {"failed.csv": b"ours"}
    assert states(project) == {"doubt.csv": "in_doubt", "failed.csv": "delivered"}


def test_retry_of_the_files_in_doubt_leaves_failed_ones_alone(project):
    leave_one_failed_and_one_in_doubt(project)
    run(project, "retry", "--rule", "job", "--in-doubt", status=None)
    assert project.tree("out") == {"doubt.csv": b"doubt.csv"}
    assert states(project) == {"doubt.csv": "delivered", "failed.csv": "failed"}


def test_accepting_new_mounts_repeats_no_delivery_in_doubt(project):
    leave_one_failed_and_one_in_doubt(project)
    run(project, "retry", "--rule", "job", "--new-mounts", status=None)
    assert "doubt.csv" not in project.tree("out")


def test_retry_of_a_rule_repeats_no_command_in_doubt(project):
    project.rule(after={"run": ["sh", "-c", "echo ran >> runs; sleep 30"], "timeout": "500ms"})
    project.put("in/a.csv", b"a")
    once(project, status=1)
    run(project, "retry", "--rule", "job", status=None)
    assert (project.folder / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("failed", [[], ["x.csv", "y.csv"]], ids=["in-doubt", "mixed"])
def test_no_message_advises_a_command_that_duplicates(project, failed):
    project.rule(remove_source=True)
    for name in ("a.csv", "b.csv"):
        leave_in_doubt(project, name)
    for name in failed:
        project.put(f"out/{name}", b"theirs")
        project.put(f"in/{name}", b"ours")
    with Mailbox(project) as mail:
        project.rule(remove_source=True, **mail.rule_keys)
        text = once(project, status=1) + run(project, "status", status=1) + mail.text
    assert "a.csv" in mail.text
    assert "To try them all again" not in text or failed
    consume(project)
    for advice in set(re.findall(r"filemover (retry(?: --rule job| --in-doubt)+)", text)):
        if "--in-doubt" in advice:
            assert "skip --delivered --rule job" in text, "it offers only one of the two answers"
        else:
            run(project, *advice.split(), status=None)
    assert set(project.tree("out")) <= set(failed)


def test_accepting_a_rule_keeps_its_failed_file(project):
    leave_one_failed_and_one_in_doubt(project)
    run(project, "skip", "--delivered", "--rule", "job", status=None)
    assert project.tree("in") == {"failed.csv": b"ours"}
    assert states(project) == {"doubt.csv": "delivered", "failed.csv": "failed"}
    run(project, "skip", "--delivered", id_of(project, "failed.csv"))
    assert project.tree("in") == project.tree("out") == {}


def test_accepting_a_rule_with_nothing_in_doubt_removes_nothing(project):
    project.rule(before="false", archive=True)
    project.put("in/a.csv", b"a")
    once(project, status=1)
    run(project, "skip", "--delivered", "--rule", "job", status=None)
    assert (project.tree("in"), states(project)) == ({"a.csv": b"a"}, {"a.csv": "failed"})


def test_accepting_a_doubt_at_one_destination_still_owes_the_other(project):
    project.rule(to=["out", "other"], remove_source=True)
    block(project, "other")
    leave_in_doubt(project, "a.csv")
    once(project, status=1)
    run(project, "skip", "--delivered", "--rule", "job", status=None)
    assert project.tree("in") == {"a.csv": b"a.csv"}
    unblock(project, "other")
    once(project)
    assert (project.tree("out"), project.tree("other")) == ({}, {"a.csv": b"a.csv"})


@pytest.mark.parametrize("state", ["in_doubt", "failed"])
def test_an_accepted_file_is_archived_with_its_checksum_and_marker(project, state):
    archive = {"path": "../kept", "name": "{name}"}
    project.rule(verify_against="{name}.md5", wait_for="{name}.done", archive=archive)
    digest = hashlib.md5(b"a.csv").hexdigest().encode()
    files = {"a.csv": b"a.csv", "a.csv.md5": digest, "a.csv.done": b""}
    put_all(project, "in", files)
    if state == "failed":
        block(project, "out")
    else:
        leave_in_doubt(project, "a.csv")
    once(project, status=1)
    assert states(project) == {"a.csv": state}
    run(project, "skip", "--delivered", id_of(project, "a.csv"))
    assert (project.tree("kept"), project.tree("in")) == (files, {})


def test_a_file_whose_checksum_is_wrong_can_be_accepted_and_both_are_archived(project):
    project.rule(verify_against="{name}.md5", archive={"path": "../kept", "name": "{name}"})
    files = {"a.csv": b"a", "a.csv.md5": b"0" * 32}
    put_all(project, "in", files)
    once(project, status=1)
    run(project, "skip", "--delivered", id_of(project, "a.csv"))
    assert (project.tree("kept"), project.tree("in")) == (files, {})


@pytest.fixture(scope="module")
def pgp(tmp_path_factory):
    with open_partner(tmp_path_factory.mktemp("keys")) as partner:
        yield {"encrypt": {"pgp": str(partner.folder / "acme.pub")}}


@pytest.mark.parametrize("if_exists", ["rename", "wait"])
def test_resend_adds_no_copy_beside_an_encrypted_one(project, pgp, if_exists):
    project.rule(steps=[pgp], to={"path": "out", "if_exists": if_exists}, archive=True)
    project.put("in/a.csv", b"a")
    once(project)
    first = project.tree("out")
    run(project, "resend", "--rule", "job")
    assert list(project.tree("out")) == list(first)
    # Under `wait`, a rule may replace its own unchanged copy.
    assert if_exists == "wait" or project.tree("out") == first


def test_resend_knows_a_renamed_copy_and_the_copy_of_an_earlier_resend(project):
    run(project, "keygen", "a.key")
    steps = [{"encrypt": {"key_file": "a.key"}}]
    project.rule(to={"path": "out", "if_exists": "rename", "steps": steps})
    project.put("out/a.enc", b"theirs")
    project.put("in/a", b"a")
    once(project)
    for _ in range(2):
        before = project.tree("out")
        assert set(before) == {"a.enc", "a_1.enc"}
        run(project, "resend", "--rule", "job")
        assert project.tree("out") == before
        project.take("out/a_1.enc")
        run(project, "resend", "--rule", "job")


def test_resend_delivers_beside_an_encrypted_copy_that_was_damaged(project, pgp):
    project.rule(steps=[pgp], to={"path": "out", "if_exists": "rename"})
    project.put("in/a.csv", b"a")
    once(project)
    project.put("out/a.csv.gpg", project.tree("out")["a.csv.gpg"][::-1])
    run(project, "resend", "--rule", "job")
    assert len(project.tree("out")) == 2


@pytest.mark.parametrize(
    "keys",
    [{"after": TIMES_OUT}, {"before": TIMES_OUT}, {"after": "false"}],
    ids=["after-timed-out", "before-timed-out", "after-failed"],
)
def test_history_does_not_say_that_an_accepted_command_succeeded(project, keys):
    project.rule(remove_source=True, **keys)
    project.put("in/a.csv", b"a")
    once(project, status=1)
    run(project, "skip", "--delivered", id_of(project, "a.csv"))
    (transfer,) = history(project)
    assert transfer["state"] == "delivered"
    assert "succeeded" not in [command["state"] for command in transfer["commands"]]
    text = run(project, "history")
    assert "operator" in text and "succeeded" not in text
    assert (project.tree("in"), project.tree("out")) == ({}, {"a.csv": b"a"})
