"""Runs that a reload or a crash meets halfway."""

import signal

import pytest

from tests.servers.relay import Relay
from tests.servers.site import wait_until

YEARLY = "0 0 1 1 *"
# These steps hold up their file until the test makes the file `go`.
GATE = [{"pipe": {"run": ["sh", "-c", "touch begun; until [ -e go ]; do sleep 0.05; done; cat"]}}]


def reload(service):
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")


def miss_a_slot(project):
    project.run("retry", "--rule", "job")
    project.journal("UPDATE rules SET created_at = created_at - 400 * 86400")


def test_a_scan_that_outlasts_a_reload_starts_nothing_under_the_old_rules(project, site_of):
    site = site_of("sftp")
    site.put("in/pay", b"1")
    with Relay(site) as relay:
        source = site.location("far", "in")
        project.rule({"far": relay}, source=source, to="wrong")
        relay.hold_at("down", 1)
        service = project.start()
        assert relay.is_holding.wait(30)
        project.rule({"far": relay}, source=source, to="wrong", enabled=False)
        reload(service)
        relay.go_on()
        wait_until(lambda: project.journal("SELECT last_scan FROM rules")[0][0], "the scan")
        project.rule({"far": relay}, source=source, to="right")
        service.wait_for(" delivered ")
        service.stop()
    assert (project.tree("wrong"), project.tree("right")) == ({}, {"pay": b"1"})


def test_retention_that_a_reload_has_taken_away_deletes_nothing(project):
    project.rule()
    project.put("in/monday", b"1")
    project.once()
    project.rule(to={"path": "out", "keep_last": 1}, steps=GATE)
    project.put("in/tuesday", b"2")
    service = project.start()
    wait_until((project.folder / "begun").exists, "the command")
    project.rule(to={"path": "out", "keep_last": 30}, steps=GATE)
    reload(service)
    project.put("go", b"")
    service.wait_for(" delivered ")
    project.put("in/wednesday", b"3")
    service.wait_for(" delivered ", 2)
    service.stop()
    assert project.tree("out").keys() == {"monday", "tuesday", "wednesday"}


@pytest.mark.parametrize("event", ["kill", "reload"])
def test_a_cron_run_is_checked_and_reported_after_its_last_file(project, event):
    project.rule(schedule=YEARLY, expect={"at_least": 2}, report="report.csv", steps=GATE)
    miss_a_slot(project)
    project.put("in/a", b"1")
    service = project.start()
    wait_until((project.folder / "begun").exists, "the command")
    if event == "kill":
        service.kill()
        service = project.start()
    else:
        reload(service)
    project.put("go", b"")
    service.wait_for("1 of 2 files was delivered in this run", seconds=10)
    service.stop()
    assert ",delivered," in (project.folder / "report.csv").read_text()
    assert service.log.count("step=expect") == 1


def test_a_cron_run_that_a_restart_finds_waiting_for_a_retry_is_reported(project):
    before = {"run": ["test", "-e", "go"]}
    project.rule(schedule=YEARLY, report="report.csv", before=before, retries=20)
    miss_a_slot(project)
    project.put("in/a", b"1")
    service = project.start()
    service.wait_for(" retrying ")
    service.stop()
    project.put("go", b"")
    project.start().wait_for(" reported ", seconds=10)
    assert ",delivered," in (project.folder / "report.csv").read_text()
