"""A file is as safe after an edit, under another `--set`, or long after its arrival."""

import errno
import os

import pytest

from tests.end_to_end.forked_commands import (
    Clock,
    block,
    consume,
    history,
    kill_once,
    once,
    put_dated,
    run,
    started,
    unblock,
)
from tests.end_to_end.passes import write_rules
from tests.end_to_end.test_unfinished_work import DAY, mailbox  # noqa: F401

B = ("--set", "customer=b")
LATEST = {"steps": [{"rename": "latest.csv"}], "remove_source": True}


def refuse_links():
    def link(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    os.link = link


def test_an_only_copy_is_kept_in_a_state_folder_without_hard_links(project, mailbox):  # noqa: F811
    site, write_rule = mailbox
    site.put("a.csv", b"monday")
    project.put("out/a.csv", b"theirs")
    write_rule()
    with started(project, "once", prepare=refuse_links) as command:
        assert command.finish() == 1
    project.take("out/a.csv")
    once(project)
    assert project.tree("out") == {"a.csv": b"monday"}
    assert project.tree(".filemover/rescued") == {}


@pytest.mark.parametrize("is_skipped", [False, True])
def test_an_only_copy_outlasts_a_crash_and_another_customers_file(project, mailbox, is_skipped):  # noqa: F811
    site, write_rule = mailbox
    site.put("a.csv", b"for a")
    write_rule(to="out/{var.customer}", vars={"customer": "a"})
    kill_once(project, "before", "sync")
    if is_skipped:
        run(project, "skip", 1)
    site.put("a.csv", b"for customer b")
    once(project, *B)
    once(project, *B)
    run(project, "retry", 1, status=None) if is_skipped else once(project)
    assert project.tree("out") == {"a/a.csv": b"for a", "b/a.csv": b"for customer b"}
    assert project.tree(".filemover/rescued") == {}


def test_a_source_outside_from_stays_until_the_other_rule_has_it(project):
    def write(customer):
        first = {"from": "in/{var.customer}", "vars": {"customer": customer}, "remove_source": True}
        second = {"from": "in/a", "to": "backup", "remove_source": True}
        write_rules(project, {}, first=first, second=second)

    project.put("in/a/pay.csv", b"pay")
    (project.folder / "in/b").mkdir()
    block(project, "backup")
    write("a")
    once(project, status=1)
    write("b")
    once(project, "first")
    assert project.tree("in") == {"a/pay.csv": b"pay"}
    unblock(project, "backup")
    once(project)
    assert project.tree("out") == project.tree("backup") == {"pay.csv": b"pay"}
    assert project.tree("in") == {}


def test_a_source_outside_from_does_not_count_as_removed_while_it_is_unmounted(project):
    def write(folder):
        second = {"from": "in/a", "to": "backup", "remove_source": True}
        write_rules(project, {}, first={"from": folder, "remove_source": True}, second=second)

    project.put("in/a/pay.csv", b"pay")
    write("in/a")
    once(project, "first")
    project.journal("UPDATE mounts SET mount_point = ?", bytes(project.folder / "in"))
    (project.folder / "in/a").rename(project.folder / "unmounted")
    (project.folder / "other").mkdir()
    write("other")
    assert "no longer mounted" in once(project, "first", status=1)


def test_content_that_another_customer_has_had_is_held_and_not_skipped(project):
    keys = {"duplicates": "skip", "remove_source": True}
    project.rule(to="out/{var.customer}", vars={"customer": "a"}, **keys)
    project.put("in/prices.csv", b"prices")
    once(project)
    project.put("in/prices.csv", b"prices")
    assert "same content" in once(project, *B, status=1)
    run(project, "retry", 2)
    project.put("in/again.csv", b"prices")
    once(project)
    assert project.tree("out") == {"a/prices.csv": b"prices", "b/prices.csv": b"prices"}
    assert project.tree("in") == {}


def test_a_retry_after_keep_history_does_not_replace_a_newer_file(project):
    to = {"path": "out", "if_exists": "replace"}
    project.rule(to=to, settings={"keep_history": "1d"}, **LATEST)
    put_dated(project, "in/monday.csv", b"monday", 1_500_000_000)
    run(project, "skip", "--rule", "job", "--all")
    put_dated(project, "in/tuesday.csv", b"tuesday", 1_500_000_001)
    put_dated(project, "in/wednesday.csv", b"wednesday", 1_500_000_002)
    once(project)
    clock = Clock()
    clock.advance(3 * DAY)
    once(project, clock=clock)
    run(project, "retry", 1, clock=clock, status=None)
    assert project.tree("out") == {"latest.csv": b"wednesday"}
    assert [each["file"] for each in history(project)] == ["monday.csv", "wednesday.csv"]


def test_a_rule_knows_its_copies_after_their_connection_is_renamed(project, site_of):
    site = site_of("sftp")
    for name in ("far", "partner"):
        project.put("in/a.csv", name.encode())
        project.rule({name: site}, to=site.location(name))
        once(project)
        assert site.files() == {"a.csv": name.encode()}


def test_a_resend_that_no_destination_takes_is_not_called_delivered(project):
    project.put("in/a.txt", b"text")
    project.rule(to={"path": "out", "match": "*.csv"}, archive=True)
    once(project)
    run(project, "resend", 1)
    assert [each["state"] for each in history(project)] == ["delivered", "left"]
    assert consume(project) == {}
