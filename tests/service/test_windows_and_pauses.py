"""Windows and pauses, through the command line, on a clock that the tests set."""

import json
import pickle
import signal
import time
from datetime import UTC, datetime

import pytest

from filemover.app import pausing
from filemover.app.arguments import Usage
from filemover.cli.context import working_engine
from filemover.config.loader import load
from filemover.engine.scan import Scanner
from filemover.engine.worker import process_due
from filemover.journal.events import Actor, AuditSearch
from filemover.service import deadlines
from tests.cluster.hosts import Hosts
from tests.harness import FILEMOVER, Project
from tests.servers import postgres
from tests.servers.clock import Clock
from tests.servers.relay import Relay
from tests.servers.site import FolderSite, wait_until

SETTINGS = {"timezone": "UTC"}
OFFICE_HOURS = {"window": "Mon-Fri 06:00-17:00", "calendar": "XFED"}
OPERATOR = Actor("operator", "shell", reason="maintenance")


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.fixture
def set_clock(tmp_path):
    """Return a function that sets the clock, and returns the option that makes a command use it."""
    clock = Clock(tmp_path)

    def set_clock(text):
        clock.shift(at(text) - time.time())
        return {"env": clock.environment}

    return set_clock


def engine_of(project):
    return working_engine(load(project.rules_file))


def pause(project, *names, connections=(), **length):
    with engine_of(project) as engine:
        return pausing.pause(engine, names, connections, OPERATOR, **length)


def resume(project, *names, connections=()):
    with engine_of(project) as engine:
        return pausing.resume(engine, names, connections, OPERATOR)


def test_once_and_resend_wait_for_the_window(project, set_clock):
    project.rule(settings=SETTINGS, to="out/{now:%d}", archive=True, expect=True, **OFFICE_HOURS)
    project.put("in/pay", b"1")
    # 4 July 2061 is a Monday.
    log = project.once(**set_clock("2061-07-04 10:00"))
    assert "the calendar XFED is closed today, so work waits until Tue 2061-07-05 06:00" in log
    assert "waiting=1" in log and project.tree("out") == {}

    project.once(**set_clock("2061-07-05 06:00:01"))
    assert project.tree("out") == {"05/pay": b"1"}

    project.take("out/05/pay")
    log = project.run("resend", 1, **set_clock("2061-07-05 17:00:01")).stderr
    assert "outside its window (Mon-Fri 06:00-17:00), so work waits until Wed" in log
    assert project.tree("out") == {}


@pytest.mark.parametrize("hosts", ["one", "several"])
def test_a_missed_slot_is_not_made_up_on_a_holiday(tmp_path, set_clock, hosts):
    database = postgres.new_schema() if hosts == "several" else None
    settings = SETTINGS | ({"shared_folders": str(tmp_path)} if database else {})
    with Project(tmp_path, database) as project:
        project.rule(settings=settings, schedule="0 18 1 * *", calendar="XFED", to="out/{now:%d}")
        project.put("in/pay", b"1")
        resume(project, "job")  # The journal now knows the rule, so its slots count as missed.
        service = project.start(**set_clock("2061-07-04 10:00"))
        time.sleep(0.5)
        set_clock("2061-07-05 18:00:01")
        service.process.send_signal(signal.SIGHUP)  # No timer has to notice the new time.
        service.wait_for(" delivered ")
        service.stop()
    assert project.tree("out") == {"05/pay": b"1"}


def test_a_server_is_left_alone_outside_its_window_and_while_paused(project, site_of, set_clock):
    site = site_of("sftp")
    site.put("in/first", b"1")
    with Relay(site) as relay:
        relay.options["window"] = "22:00-02:00"
        keys = {"source": site.location("far", "in"), "schedule": ["0 12 * * *", "0 23 * * *"]}
        project.rule({"far": relay}, SETTINGS, **keys)
        resume(project, "job")  # The journal now knows the rule, so its slots count as missed.
        service = project.start(**set_clock("2061-07-05 21:50"))
        service.wait_for("far is outside its window (22:00-02:00), so work waits until Tue")
        assert not relay.carried
        set_clock("2061-07-05 22:00:01")
        service.wait_for(" delivered ")

        pause(project, connections=["far"])
        site.put("in/second", b"2")
        set_clock("2061-07-05 23:00:01")
        service.wait_for("the connection far is paused by operator (maintenance)")
        assert project.journal("SELECT COUNT(*) FROM transfers") == [(1,)]
        resume(project, connections=["far"])
        service.wait_for(" delivered ", 2)
        service.stop()
    assert " failed " not in service.log and " retrying " not in service.log


def test_check_shows_the_next_runs_and_does_not_log_in_outside_the_window(project, site_of):
    site, hour = site_of("sftp"), (datetime.now(UTC).hour + 2) % 24
    with Relay(site) as relay:
        relay.options["window"] = f"{hour:02}:00-{hour:02}:30"
        project.rule({"far": relay}, SETTINGS, to=site.location("far", "out"), schedule="@daily")
        shown = project.run("check", "--connect").stdout
        assert not relay.carried
    assert "job: next runs: " in shown
    assert "not tried, since the connection far is outside its window until" in shown


def test_a_resend_waits_for_the_server_that_has_the_archive(project, site_of):
    site = site_of("sftp")
    with Relay(site) as relay:
        project.rule({"far": relay}, archive=site.location("far", "archive"))
        project.put("in/pay", b"1")
        project.once()
        project.take("out/pay")
        pause(project, connections=["far"])
        relay.carried.clear()
        assert "the connection far is paused" in project.run("resend", 1).stderr
        assert not (relay.carried or project.tree("out"))
        resume(project, connections=["far"])
        project.once()
    assert project.tree("out") == {"pay": b"1"}


def test_a_pause_outlasts_a_restart_and_a_new_name(project):
    rule = {"from": "in", "to": "out", "settle": "0s", "schedule": "200ms", "group": "bank"}
    project.write_rules({"rules": {"old": rule}})
    result = project.run("pause", "bank", "--reason", "their maintenance")
    assert result.stdout == "The rule old is paused until filemover resume old.\n"
    assert " old paused " in result.stderr

    project.write_rules({"rules": {"new": rule}})
    project.put("in/pay", b"1")
    service = project.start()
    service.wait_for("(their maintenance)")
    assert project.journal("SELECT state, attempts FROM transfers") == [("waiting", 0)]
    # A finished version that is overwritten during the pause is reported, as ever.
    wait_until(lambda: project.journal("SELECT 1 FROM transfers WHERE readiness <> ''"))
    project.put("next", b"22")
    (project.folder / "next").replace(project.folder / "in/pay")

    result = project.run("resume", "new", "--json")
    assert json.loads(result.stdout)[0]["was_paused"] and " new unpaused " in result.stderr
    service.wait_for(" delivered ")
    assert project.tree("out") == {"pay": b"22"} and " superseded " in service.log

    pause(project, "new", duration="1s")
    project.put("in/later", b"3")
    service.wait_for('new unpaused cause="its time is up"')
    service.wait_for(" delivered ", 2)
    service.stop()
    with engine_of(project) as engine:
        audit = [(it.kind, it.reason) for it in engine.journal.events.audit(AuditSearch())]
    assert audit == [("pause", "maintenance"), ("resume", ""), ("pause", "their maintenance")]


def test_a_run_that_a_pause_cuts_short_does_not_clear_again(project):
    once_only = f"test -e paused || (touch paused; {FILEMOVER} pause job)"
    keys = {"to": {"path": "out", "clear": True}, "after": ["sh", "-c", once_only]}
    project.rule(schedule="manual", order="name", report="report.csv", **keys)
    for path in ("in/a", "in/b", "out/stale"):
        project.put(path, path.encode())
    assert "delivered=1 waiting=1" in project.once()
    assert ",a," in (project.folder / "report.csv").read_text()
    resume(project, "job")
    project.once()
    assert project.tree("out") == {"a": b"in/a", "b": b"in/b"}


def test_a_paused_rule_keeps_its_files_from_other_rules(project):
    rule = {"from": "in", "settle": "0s", "remove_source": True}
    rules = {name: rule | {"match": "*.csv", "to": name} for name in ("paused", "busy")}
    project.write_rules({"rules": rules | {"rest": rule | {"to": "rest"}}})
    project.put("in/pay.csv", b"1")
    pause(project, "paused")
    with engine_of(project) as engine:
        for context in engine.contexts.values():
            Scanner(context).scan()
            process_due(context, context.queue, files=10)
    assert [name for name in ("in", "paused", "busy", "rest") if project.tree(name)] == [
        "in",
        "busy",
    ]


def test_every_host_heeds_a_pause(tmp_path):
    share = FolderSite(tmp_path / "share")
    share.put("in/shared", b"1")
    with Hosts(tmp_path, postgres.new_schema(), "ab") as hosts:
        keys = {"to": share.path("out"), "settle": "0s", "schedule": "300ms", "group": "all"}
        rules = {"shared": keys | {"from": share.path("in")}, "own": keys | {"from": "in"}}
        hosts.write_rules({"settings": {"shared_folders": share.root}, "rules": rules})
        hosts["b"].put("in/own", b"2")
        pause(hosts["a"], "all")
        hosts.start("b")
        for rule in rules:
            hosts.services["b"].wait_for(f'{rule} waiting cause="the rule is paused')
        assert (hosts.count("TRUE"), hosts.count("attempts = 0")) == (2, 2)
        resume(hosts["a"], "all")
        hosts.services["b"].wait_for(" delivered ", 2)
        hosts.stop()


def test_the_second_process_can_be_given_the_rules(project):
    project.rule(schedule="0 6 L * *", to="out/{now-1bd:%d}", **OFFICE_HOURS)
    rules = load(project.rules_file).rules
    assert pickle.loads(pickle.dumps(rules)) == rules


@pytest.mark.parametrize(
    ("keys", "quiet_until", "miss"),
    [
        ({"expect": {"by": "0 9 * * *"}, "calendar": "XFED"}, "05 08:59", "by 2061-07-05 09:00"),
        ({"expect": {"by": "0 9 * * *"}, "window": "Tue-Fri 06-10"}, "05 08:59", "07-05 09:00"),
        ({"expect": {"within": "2h"}, **OFFICE_HOURS}, "05 06:59", "in the 2h of its window"),
    ],
)
def test_no_deadline_is_missed_while_no_work_may_start(project, keys, quiet_until, miss):
    project.rule(settings=SETTINGS, **keys)
    start = at("2061-07-01 16:00") + 86400 * ("window" in keys and "calendar" not in keys)
    with engine_of(project) as engine:
        with engine.journal.commit():
            expectation = deadlines.register(engine.contexts["job"], start)
        for now in (*range(int(start), int(end := at(f"2061-07-{quiet_until}")), 3600), end):
            expectation.check_clock(now)
        assert not expectation.missed
        expectation.check_clock(end + 120)
        assert miss in expectation.trouble.cause


def test_a_deadline_counts_during_a_pause_and_names_it(project):
    project.rule(settings=SETTINGS, expect={"by": "@daily"})
    project.put("in/pay", b"1")
    assert pause(project, "job")[0].deadline
    with engine_of(project) as engine:
        Scanner(context := engine.contexts["job"]).scan()
        with engine.journal.commit():
            expectation = deadlines.register(context, time.time())
        expectation.check_clock(time.time() + 86402)
        trouble = expectation.trouble
    assert "has come and is waiting; at present the rule is paused by operator" in trouble.cause
    assert trouble.remedy == "to end the pause: filemover resume job"


def test_mistakes_change_nothing(project):
    far = FolderSite("", {"type": "sftp", "host": "127.0.0.1", "user": "me", "password": "unused"})
    project.rule({"bank": far}, to="bank:in")
    for names, options, words in [
        ((), {}, "nothing is named"),
        (["job", "jbo"], {}, "did you mean 'job'"),
        (["bank"], {}, "write --connection bank"),
        (["job"], {"connections": ["bnak"]}, "did you mean 'bank'"),
        (["job"], {"duration": "2"}, "is not a duration"),
        (["job"], {"duration": "0s"}, "over already"),
        (["job"], {"until": "2020-01-01"}, "over already"),
        (["job"], {"until": "9999-12-31"}, "over 100 years"),
        (["job"], {"duration": "1h", "until": "2061-01-01"}, "leave out one"),
    ]:
        with pytest.raises(Usage) as caught:
            pause(project, *names, **options)
        assert words in str(vars(caught.value))
    assert project.journal("SELECT * FROM pauses") == []

    pause(project, connections=["bank"], until="2061-01-01")
    (result,) = resume(project, "job")
    assert not result.was_paused and "connection bank is paused" in result.waits_because
