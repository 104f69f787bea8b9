"""The log, history and notices give the true cause, once, and raise no false alarm."""

import gzip
import os
import subprocess

import pytest

from filemover.backends.local import LocalStore
from tests.end_to_end.failure_mailbox import Mailbox
from tests.end_to_end.forked_commands import (
    Clock,
    block,
    events,
    held,
    history,
    id_of,
    once,
    put_all,
    run,
    service,
    started,
    states,
    unblock,
)
from tests.end_to_end.passes import write_rules
from tests.end_to_end.test_disks import UNPRIVILEGED
from tests.harness import FILEMOVER
from tests.servers.ftp import Pyftpdlib
from tests.servers.site import wait_until


def outcomes(project, file):
    return [each["state"] for each in history(project, file)]


@pytest.mark.parametrize("command", [["once"], ["retry", "--rule", "job"]], ids=["once", "retry"])
def test_a_failed_version_that_is_overwritten_is_reported(project, command):
    with Mailbox(project) as mail:
        project.rule(**mail.rule_keys)
        project.put("in/a.csv", b"monday")
        block(project, "out")
        once(project, status=1)
        project.put("in/a.csv", b"tuesday")
        unblock(project, "out")
        log = run(project, *command, status=None) + once(project)
    assert len(events(log, "superseded")) == 1
    assert outcomes(project, "a.csv") == ["superseded", "delivered"]
    assert "superseded" in mail.text


def test_a_version_that_is_overwritten_before_its_failure_was_reported_is_reported(project):
    with Mailbox(project) as mail:
        project.rule(retries=5, **mail.rule_keys)
        project.put("in/a.csv", b"monday")
        block(project, "out")
        with service(project) as running:
            running.wait_for("retrying")
        project.put("in/a.csv", b"tuesday")
        unblock(project, "out")
        once(project)
    assert outcomes(project, "a.csv") == ["superseded", "delivered"]
    assert "superseded" in mail.text and "a.csv" in mail.text


@pytest.mark.parametrize("versions", [[b"tuesday"], [b"tuesday", b"wednesday"]], ids=["1", "2"])
def test_each_queued_version_that_is_overwritten_is_reported(project, versions):
    with Mailbox(project) as mail:
        project.rule(order="name", **mail.rule_keys)
        put_all(project, "in", {"a.csv": b"a", "b.csv": b"monday"})
        block(project, "out")
        log = once(project, status=1)
        for version in versions:
            project.put("in/b.csv", version)
            log += once(project, status=1)
        unblock(project, "out")
        log += once(project)
    assert project.tree("out")["b.csv"] == versions[-1]
    assert outcomes(project, "b.csv") == ["superseded"] * len(versions) + ["delivered"]
    assert len(events(log, "superseded")) == len(versions)
    assert "superseded" in mail.text and "b.csv" in mail.text


def list_each_file_twice():
    real_list = LocalStore.list
    LocalStore.list = lambda *arguments: [*real_list(*arguments)] * 2


def test_an_overwritten_queued_file_that_is_listed_twice_is_superseded_once(project):
    project.rule(order="name")
    put_all(project, "in", {"a.csv": b"a", "b.csv": b"monday"})
    block(project, "out")
    once(project, status=1)
    project.put("in/b.csv", b"tuesday")
    with started(project, "once", prepare=list_each_file_twice) as running:
        running.finish()
    assert len(events(running.log, "superseded")) == 1, running.log
    assert outcomes(project, "b.csv") == ["superseded", "waiting"]


def test_a_queued_file_that_is_only_touched_is_not_superseded(project):
    project.rule(order="name")
    put_all(project, "in", {"a.csv": b"a", "b.csv": b"b"})
    block(project, "out")
    once(project, status=1)
    (project.folder / "in/b.csv").chmod(0o600)
    unblock(project, "out")
    once(project)
    assert outcomes(project, "b.csv") == ["delivered"]


def test_a_file_that_grows_before_its_marker_comes_is_not_superseded(project):
    project.rule(wait_for="{name}.done")
    for content in (b"half", b"half and half"):
        project.put("in/a.csv", content)
        once(project)
    project.put("in/a.csv.done", b"")
    once(project)
    assert outcomes(project, "a.csv") == ["delivered"]


@pytest.mark.parametrize("key", ["checksum", "marker"])
def test_a_superseded_file_keeps_its_cause_when_its_checksum_or_marker_fails(project, key):
    project.rule(to=[{"path": "out", key: "{name}.ok"}, "other"])
    project.put("in/a.csv", b"monday")
    project.put("out/a.csv.ok/in the way", b"")
    block(project, "other")
    log = once(project, status=1)
    project.put("in/a.csv", b"tuesday")
    log += once(project, status=1)
    (project.folder / "out/a.csv.ok").rename(project.folder / "aside")
    unblock(project, "other")
    log += once(project, status=None)
    first = history(project)[0]
    assert first["state"] == "superseded" and "newer version" in first["cause"]
    assert ["newer version" in line for line in events(log, "superseded")] == [True]


@pytest.mark.parametrize(
    ("content", "keys", "reason"),
    [
        (gzip.compress(b"a")[:-6], {"steps": "gunzip"}, "cut short"),
        (b"", {"empty": "fail"}, "is empty"),
    ],
    ids=["damaged", "empty"],
)
def test_a_failed_removal_does_not_become_the_reason_for_a_quarantine(
    project, serve, content, keys, reason
):
    server, site = serve("-P", "remove")
    site.put("a.gz", content)
    with Mailbox(project) as mail:
        keys = keys | mail.rule_keys | {"quarantine": project.path("bad")}
        project.rule({"far": site}, source=site.location("far"), **keys)
        log = once(project, status=1)
        assert "denied" in log
        server.stop()
        server.arguments = ()
        server.start()
        log += once(project, status=None)
    (transfer,) = history(project)
    assert (transfer["state"], site.files()) == ("quarantined", {})
    for text in (transfer["cause"], *events(log, "quarantined")):
        assert reason in text and "denied" not in text
    assert reason in mail.text


@pytest.mark.parametrize("settle", ["30d", "61m"])
def test_once_leaves_a_file_that_settles_in_over_an_hour_and_says_so(project, settle):
    project.rule(settle=settle)
    project.put("in/a.csv", b"a")
    with started(project, "once") as running:
        running.process.join(10)
        assert running.process.exitcode == 0, running.log
    assert "settl" in running.log and "a.csv" in running.log
    assert states(project) == {"a.csv": "waiting"}
    clock = Clock()
    clock.advance(31 * 86400)
    once(project, clock=clock)
    assert project.tree("out") == {"a.csv": b"a"}


def test_once_says_what_it_is_waiting_for(project):
    project.rule(settle="10m")
    project.put("in/a.csv", b"a")
    with started(project, "once") as running:
        wait_until(lambda: "settl" in running.log, "a word about settling", 10)
        assert running.process.is_alive()


@pytest.mark.parametrize("keys", [{}, {"archive": True}], ids=["kept", "archived"])
def test_resend_says_why_a_rule_without_destinations_sends_nothing(project, keys):
    project.rule(to=None, after="sh -c 'echo ran >> runs'", **keys)
    project.put("in/a.csv", b"a")
    once(project)
    for chosen in ([id_of(project, "a.csv")], ["--rule", "job"]):
        assert "destination" in run(project, "resend", *chosen, status=None)
    assert (project.folder / "runs").read_text() == "ran\n"
    assert outcomes(project, "a.csv") == ["delivered"]


def test_a_failing_file_is_retried_after_the_clock_is_set_back(project):
    project.rule(schedule="200ms", retries=3)
    project.put("in/a.csv", b"a")
    block(project, "out")
    clock = Clock()
    with service(project, clock) as running:
        running.wait_for("retrying")
        clock.advance(-3600)
        unblock(project, "out")
        wait_until(lambda: events(running.log, "delivered"), "the retry", 10)


def test_a_settling_file_goes_after_the_clock_is_set_back(project):
    project.rule(schedule="200ms", settle="1s")
    project.put("in/a.csv", b"a")
    clock = Clock()
    with service(project, clock) as running:
        wait_until(lambda: project.journal("SELECT id FROM transfers"), "the scan")
        clock.advance(-3600)
        wait_until(lambda: events(running.log, "delivered"), "the delivery", 10)


@pytest.mark.parametrize(
    "keys",
    [
        {"exclude": "lost+found/**"},
        {"exclude": "**/lost+found/**"},
        {"match": "reports/**/*.csv"},
        {"match": "rep*/*.csv"},
    ],
    ids=["excluded", "excluded-anywhere", "other-folder", "other-glob"],
)
def test_a_folder_that_can_hold_no_match_is_not_opened(project, keys):
    project.rule(recursive=True, **keys)
    put_all(project, "in", {"reports/a.csv": b"a", "lost+found/b.csv": b"b"})
    (project.folder / "in/lost+found").chmod(0)
    command = [*(UNPRIVILEGED.split() if os.geteuid() == 0 else []), FILEMOVER, "once"]
    result = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    (project.folder / "in/lost+found").chmod(0o700)
    assert result.returncode == 0, result.stderr
    assert project.tree("out") == {"reports/a.csv": b"a"}


def test_a_folder_that_is_only_partly_excluded_is_opened(project):
    project.rule(recursive=True, exclude=["old/*", "new/**/*.bak"])
    put_all(project, "in", {"old/a": b"", "old/deep/b": b"", "new/c": b"", "new/d.bak": b""})
    once(project)
    assert set(project.tree("out")) == {"old/deep/b", "new/c"}


def assert_the_failure_is_logged_once(project, site):
    project.rule({"far": site}, to=site.location("far"), retries=2)
    project.put("in/a.csv", b"a")
    log = once(project, status=1)
    assert (len(events(log, "retrying")), len(events(log, "failed"))) == (1, 1), log


@pytest.mark.parametrize("denied", ["rename,posix-rename", "write"])
def test_a_refusal_by_an_sftp_server_is_logged_once(project, serve, denied):
    assert_the_failure_is_logged_once(project, serve("-P", denied)[1])


def test_a_refusal_that_quotes_the_temporary_name_is_logged_once(project):
    with Pyftpdlib(project.folder / "ftp") as server:
        server.script["RNFR"] = lambda session, name, _: session.respond(f"550 {name}: denied")
        assert_the_failure_is_logged_once(project, server.site("out"))


def test_a_shared_file_that_the_other_rule_removes_during_a_scan_has_not_vanished(project):
    bank = {"to": "bank", "on_demand": False, "remove_source": True, "match": "*"}
    write_rules(project, {}, bank=bank, books={"remove_source": True, "match": "*"})
    project.put("in/a.csv", b"a")
    once(project)
    block(project, "bank")
    with service(project) as running:
        running.wait_for("bank failed")
    unblock(project, "bank")
    with held(project, "after", "list") as scan:
        run(project, "retry", "--rule", "bank")
        assert project.tree("in") == {}
    assert scan.process.exitcode == 0, scan.log
    assert outcomes(project, "a.csv") == ["delivered", "delivered"]
