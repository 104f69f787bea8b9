"""The real service, while its wall clock is set back or forward."""

import signal
import time

import pytest

from tests.harness import Project
from tests.servers import postgres
from tests.servers.clock import Clock
from tests.servers.mail import MailServer
from tests.servers.site import wait_until

HOUR = 3600


@pytest.fixture
def clock(tmp_path):
    return Clock(tmp_path)


def last_scan(project):
    return project.journal("SELECT last_scan FROM rules")[0][0]


@pytest.mark.parametrize("hosts", ["one", "several"])
def test_scans_and_notices_go_on_when_the_clock_is_set_back(tmp_path, site_of, clock, hosts):
    site = site_of("sftp")  # Its files cause no events.
    database = postgres.new_schema() if hosts == "several" else None
    settings = {"shared_folders": str(tmp_path)} if database else {}
    with Project(tmp_path, database) as project, MailServer(tmp_path / "mail") as mail:
        settings["email"] = mail.settings
        keys = {"schedule": "200ms", "notify": {"success": "ops@example.com"}}
        project.rule({"far": site}, settings, source=site.location("far", "in"), **keys)
        clock.shift(HOUR)
        site.put("in/before", b"1")
        service = project.start(env=clock.environment)
        mail.wait_for(1, seconds=60)
        project.journal("UPDATE subscriptions SET announced_until = notified_at")
        clock.shift(0)
        time.sleep(1)
        site.put("in/after", b"2")
        service.wait_for(" delivered id=", 2, seconds=15)
        message = mail.wait_for(2, seconds=60)[1].get_content()
        service.stop()
    assert "after (id" in message and "before (id" not in message


def test_a_cron_slot_is_neither_repeated_nor_lost(project, clock):
    def set_to(moment):
        clock.shift(moment - time.time())

    slot = (time.time() // HOUR + 2) * HOUR
    project.rule(settings={"timezone": "UTC"}, schedule="@hourly")
    set_to(slot - 600)
    service = project.start(env=clock.environment)
    set_to(slot + 1)
    first = wait_until(lambda: last_scan(project), "the slot's run", 15)
    time.sleep(1.2)

    set_to(slot - 600)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")
    set_to(slot + 30)
    time.sleep(1.5)
    assert last_scan(project) == first
    set_to(slot + HOUR + 1)
    wait_until(lambda: last_scan(project) >= slot + HOUR, "the next slot's run", 15)
    service.stop()


@pytest.mark.parametrize("hosts", ["one", "several"])
def test_slots_and_deadlines_go_on_after_the_clock_was_a_year_ahead(tmp_path, clock, hosts):
    database = postgres.new_schema() if hosts == "several" else None
    settings = {"timezone": "UTC"} | ({"shared_folders": str(tmp_path)} if database else {})
    slot = (time.time() // HOUR + 2) * HOUR
    with Project(tmp_path, database) as project:
        project.rule(settings=settings, schedule="@hourly", expect={"by": "@hourly"})
        project.run("resume", "job")  # The journal now knows the rule.
        clock.shift(365 * 24 * HOUR)
        service = project.start(env=clock.environment)
        wait_until(lambda: last_scan(project), "the run for the missed slots", 15)
        clock.shift(slot - 600 - time.time())
        time.sleep(2.5)
        clock.shift(slot + 2 - time.time())
        wait_until(lambda: last_scan(project) < slot + HOUR, "the next slot's run", 15)
        service.wait_for(
            time.strftime("delivered by %Y-%m-%d %H:%M", time.gmtime(slot)), seconds=15
        )
        service.stop()


def test_a_host_whose_clock_is_ahead_takes_up_a_dead_hosts_scan(tmp_path, clock):
    with Project(tmp_path, postgres.new_schema()) as project:
        project.rule(settings={"shared_folders": str(tmp_path)}, schedule="200ms")
        clock.shift(HOUR)
        service = project.start(env=clock.environment)
        # While a rule has a scan job, it gets no other. This one has lost its worker.
        project.journal(
            "INSERT INTO procrastinate_jobs (queue_name, task_name, status)"
            " VALUES ('scan-1', 'scan', 'doing')"
        )
        ((stalled,),) = project.journal("SELECT MAX(id) FROM procrastinate_jobs")
        sql = "SELECT 1 FROM procrastinate_jobs WHERE id <= ?"
        wait_until(lambda: not project.journal(sql, stalled), "the job's end")
        project.put("in/a", b"1")
        service.wait_for(" delivered id=")
        service.stop()
