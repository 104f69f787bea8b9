"""What is reported, to whom and how often, through the command line and a real SMTP server."""

import os
import signal

import pytest

from filemover.journal.notices import Subscription
from filemover.service.notices.pacing import Debouncer, next_pause
from tests.servers.site import wait_until

OPS, BOSS = "ops@example.com", "boss@example.com"


@pytest.fixture
def rule(project, mail):
    def rule(**keys):
        keys.setdefault("notify", {"success": BOSS, "failure": OPS})
        project.rule(settings={"email": mail.settings}, **keys)

    return rule


def headings(mail):
    return sorted((each["To"], each["Subject"]) for each in mail.messages)


def test_a_run_makes_one_message_and_an_idle_one_none(project, mail, rule):
    rule(empty="skip")
    for number in range(25):
        project.put(f"in/{number:02}.csv", b"1234")
    project.put("in/void.csv", b"")
    project.once()
    project.once()
    assert headings(mail) == [(BOSS, "filemover job: 25 files delivered, 1 empty")]
    body = mail.messages[0].get_content()
    assert "100B in all" in body and "... and 16 more" in body
    assert "void.csv (id" in body and ": empty, 0B" in body
    assert f"to {project.folder}/out/" in body


def test_files_from_before_notify_was_added_are_not_announced(project, mail, rule):
    rule(notify=None)
    project.put("in/old.csv", b"1")
    project.once()
    rule()
    project.once()
    assert not mail.messages


def test_a_failure_is_reported_once_then_daily_then_cleared(project, mail, rule):
    rule()
    project.put("in/a.csv", b"ours")
    project.put("out/a.csv", b"theirs")
    project.once(status=1)
    project.once(status=1)
    assert headings(mail) == [(OPS, "filemover job: 1 file failed")]
    body = mail.messages[0].get_content()
    step, cause, remedy = project.journal(
        "SELECT error_step, error_cause, error_remedy FROM transfers"
    )[0]
    for part in ("Rule:    job", "File:    a.csv", f"Step:    {step}", cause, remedy):
        assert part in body
    assert "filemover retry 1" in body and "filemover skip 1" in body

    project.journal("UPDATE subscriptions SET notified_at = notified_at - 86400")
    project.once(status=1)
    assert mail.messages[1]["Subject"] == "filemover job: unresolved: 1 file failed"

    project.take("out/a.csv")
    project.once()
    project.once()
    later = {each["To"]: each["Subject"] for each in mail.messages[2:]}
    assert later == {OPS: "filemover job: recovered", BOSS: "filemover job: 1 file delivered"}
    assert len(mail.messages) == 4


def test_a_failure_that_a_retry_fixes_is_not_reported(project, mail, rule):
    rule(retries=1, before=["sh", "-c", "test -e tried || (touch tried; false)"])
    project.put("in/a.csv", b"1")
    assert "retrying" in project.once()
    assert headings(mail) == [(BOSS, "filemover job: 1 file delivered")]


def test_someone_in_both_lists_gets_one_message(project, mail, rule):
    rule(notify={"success": [OPS, OPS], "failure": OPS}, empty="fail")
    project.put("in/good.csv", b"1")
    project.put("in/bad.csv", b"")
    project.once(status=1)
    assert headings(mail) == [(OPS, "filemover job: 1 file failed; 1 file delivered")]


@pytest.mark.parametrize("theirs", [b"same", b"another size"])
def test_quarantined_and_vanished_files_are_reported_and_are_no_recovery(
    project, mail, rule, theirs
):
    rule(empty="fail", quarantine="bad")
    project.put("in/broken.csv", b"")
    project.put("in/held.csv", b"ours")
    project.put("out/held.csv", theirs)
    project.once(status=1)
    project.take("in/held.csv")
    project.once(status=None)
    first, second = mail.messages
    assert first["Subject"] == "filemover job: 1 file failed; 1 file quarantined"
    assert f"{project.folder}/bad/broken" in first.get_content()
    assert second["Subject"] == "filemover job: 1 file vanished"


def test_a_command_that_was_cut_off_is_reported_as_in_doubt(project, mail, rule):
    rule(retries=3, after=["sh", "-c", "touch begun; while test -e begun; do sleep 0.1; done"])
    project.put("in/a.csv", b"1")
    first = project.start("once")
    wait_until((project.folder / "begun").exists)
    first.kill()
    project.take("begun")
    project.once(status=1)
    assert headings(mail) == [(OPS, "filemover job: 1 file in doubt")]
    assert "filemover skip --delivered 1" in mail.messages[0].get_content()


def test_a_failing_scan_is_reported_once_and_cleared(project, mail, rule):
    rule(source="share", retries=1)
    project.once(status=1)
    project.once(status=1)
    (project.folder / "share").mkdir()
    project.once()
    subjects = [each["Subject"] for each in mail.messages]
    assert subjects == ["filemover job: scan failed", "filemover job: recovered"]


def test_names_stay_text(project, mail, rule):
    rule()
    project.put("in/a\r\nBcc: x@example.com\r\n.\r\n<b>é.csv", b"1")
    project.put(os.fsdecode(b"in/\xff.csv"), b"1")
    project.once()
    (message,) = mail.messages
    assert message.recipients == [BOSS] and "Bcc" not in message
    assert message.get_content_type() == "text/plain"
    assert r"a\r\nBcc: x@example.com\r\n.\r\n<b>é.csv" in message.get_content()
    assert r"\xff.csv" in message.get_content()


def test_the_service_reports_a_thousand_failures_once_through_a_reload(project, mail, rule):
    rule(empty="fail")
    for number in range(1000):
        project.put(f"in/{number}.csv", b"")
    service = project.start()
    mail.wait_for(1)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reloaded")
    project.put("in/good.csv", b"1")
    project.once(status=None)
    mail.wait_for(2)
    wait_until(lambda: not project.journal("SELECT 1 FROM outbox"))
    service.stop()
    assert headings(mail) == [
        (BOSS, "filemover job: 1 file delivered"),
        (OPS, "filemover job: 1000 files failed"),
    ]
    assert "and 990 more" in mail.messages[0].get_content()


def test_processes_that_share_a_journal_send_each_notice_once(project, mail, rule):
    rule(notify={"success": BOSS})
    project.put("in/a.csv", b"1")
    project.once()
    project.journal("DELETE FROM announcements")
    passes = [project.start("once") for _ in range(3)]
    assert [each.process.wait(60) for each in passes] == [0, 0, 0]
    assert headings(mail) == [(BOSS, "filemover job: 1 file delivered")] * 2


def test_a_notice_survives_a_kill(project, mail, rule):
    rule(schedule="manual")
    project.once()
    project.put("in/a.csv", b"1")
    mail.stalls = True
    first = project.start("once")
    wait_until(lambda: mail.logins)
    first.kill()
    mail.stop()
    mail.stalls = False
    mail.start()
    project.start().wait_for("notified")
    assert headings(mail) == [(BOSS, "filemover job: 1 file delivered")]


def test_a_refused_reload_goes_once_to_each_failure_recipient(project, mail):
    rules = {
        "a": {"from": "in", "to": "a", "notify": {"failure": [OPS, BOSS]}},
        "b": {"from": "in", "to": "b", "notify": {"failure": OPS, "success": "c@example.com"}},
    }
    good = {"settings": {"email": mail.settings}, "rules": rules}
    project.write_rules(good)
    service = project.start()
    project.write_rules(good | {"defaults": {"recursve": True}})
    mail.wait_for(2)
    service.process.send_signal(signal.SIGHUP)
    service.wait_for("reload_refused", 2)
    assert project.journal("SELECT rule, step FROM troubles") == [(0, "reload")]
    assert "did you mean 'recursive'" in mail.messages[0].get_content()
    project.journal("UPDATE subscriptions SET pause = 0")
    project.write_rules(good)
    mail.wait_for(4)
    service.stop()
    subjects = ("filemover: recovered", "filemover: the edited rules were refused")
    assert headings(mail) == [(to, subject) for to in (BOSS, OPS) for subject in subjects]
    assert not project.journal("SELECT 1 FROM troubles")


def notified_at(seconds, arrives, *, busy=False, kind="success", has_runs=False):
    """Return when messages go out, if files finish in the seconds for which `arrives` holds."""
    debouncer, subscription = Debouncer(has_runs=has_runs), Subscription(1, kind, 0, -1e9, 0, 0)
    times, latest = [], None
    for now in range(1, seconds):
        latest = now if arrives(now) else latest
        if debouncer.due({subscription: latest} if latest else {}, now, busy=busy):
            subscription = subscription._replace(
                notified_at=now, pause=next_pause(subscription, now)
            )
            times.append(now)
            latest = None
    return times


def test_a_burst_makes_one_message_soon_after_its_end():
    assert notified_at(600, lambda now: now <= 20) == [22]


@pytest.mark.parametrize("every", [1, 3, 20])
@pytest.mark.parametrize("busy", [False, True])
def test_a_trickle_makes_few_messages_but_never_none(every, busy):
    times = notified_at(7200, lambda now: now % every == 0, busy=busy)
    assert times[0] <= 60 and times[-1] >= 7200 - 900 and len(times) <= 16


def test_a_long_run_holds_its_successes_but_not_its_failures():
    assert notified_at(3000, bool, busy=True, has_runs=True) == []
    assert notified_at(40, bool, busy=True, has_runs=True, kind="failure") == [31]
