"""`expect`, through the command line. Days pass by turning the journal's times back."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from filemover.cli.context import working_engine
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.rule_scheduler import Mode, RuleScheduler

MISSING = "filemover job: expected files are missing"
RECOVERED = "filemover job: recovered"


@pytest.fixture
def rule(project, mail):
    settings = {"email": mail.settings, "timezone": "UTC"}
    return lambda **keys: project.rule(
        settings=settings, notify={"failure": "ops@example.com"}, **keys
    )


@pytest.fixture
def daily():
    """A daily deadline that last passed an hour ago."""
    passed = datetime.now(UTC) - timedelta(hours=1)
    return f"{passed.minute} {passed.hour} * * *"


def pass_hours(project, hours):
    project.journal("UPDATE deadlines SET checked_until = checked_until - ?", hours * 3600)
    project.journal("UPDATE transfers SET finished_at = finished_at - ?", hours * 3600)


def subjects(mail):
    return [each["Subject"] for each in mail.messages]


def expectation(project, expect):
    project.rule(expect=expect)
    return load(project.rules_file).rules["job"].expect


def test_the_forms(project):
    assert expectation(project, True) == expectation(project, {})
    assert expectation(project, False) is None
    friday = datetime(2027, 1, 8, 7, tzinfo=ZoneInfo("America/Denver"))
    by = expectation(project, {"by": "0 6 * * 1-5"})
    assert by.by.next_after(friday) == friday.replace(day=11, hour=6)
    assert expectation(project, {"within": "2h"}).by is None


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"by": "06:00"}, "five cron fields"),
        ({"by": "@daily", "within": "1h"}, "exclude each other"),
        ({"at_least": 0}, "write 1 or more"),
    ],
)
def test_mistakes(project, expect, message):
    with pytest.raises(RulesError, match=message):
        expectation(project, expect)


def test_too_few_in_a_run_fail_until_enough_come(project, mail, rule):
    rule(expect={"at_least": 2})
    project.put("in/a.csv", b"1")
    assert 'step=expect cause="1 of 2 files was delivered in this run"' in project.once(status=1)
    assert project.journal("SELECT step FROM troubles") == [("expect",)]
    project.put("in/b.csv", b"1")
    project.put("in/c.csv", b"1")
    project.once()
    assert subjects(mail) == [MISSING, RECOVERED]
    assert not project.journal("SELECT step FROM troubles")


def test_a_named_file_must_be_there_but_need_not_be_new(project, mail, rule):
    rule(expect=True, match=["A.csv", "b_{now:%Y}.csv"])
    project.put("in/a.csv", b"1")
    for _ in range(2):
        assert "b_2020.csv is not in the source" in project.once("--now", "2020-02-02", status=1)
    project.put("in/b_2020.csv", b"1")
    for _ in range(2):
        project.once("--now", "2020-02-02")
    assert subjects(mail) == [MISSING, RECOVERED]


def test_a_named_file_that_the_run_moved_away_was_there(project):
    project.rule(expect={}, match="a.csv", remove_source=True)
    project.put("in/a.csv", b"1")
    project.once()
    assert "a.csv is not in the source" in project.once(status=1)
    project.rule(match="a.csv")
    project.once()


def test_each_deadline_is_checked_once_by_the_files_since_the_last(project, mail, rule, daily):
    rule(expect={"by": daily, "at_least": 2})
    project.put("in/a.csv", b"1")
    project.put("in/b.csv", b"1")
    project.once()
    pass_hours(project, 24)
    project.put("in/c.csv", b"1")
    project.once()
    assert not mail.messages

    pass_hours(project, 48)
    log = project.once(status=1)
    assert "0 of 2 files were delivered by" in log and "1 of 2 files was delivered by" in log
    assert "step=expect" not in project.once(status=1)
    assert subjects(mail) == [MISSING]

    project.journal("UPDATE troubles SET since = since - 86400")
    project.journal("UPDATE alerts SET since = since - 86400")
    pass_hours(project, 24)
    project.once(status=1)
    assert subjects(mail) == [MISSING, MISSING]


def test_a_deadline_missed_while_down_is_reported_though_the_file_came_late(
    project, mail, rule, daily
):
    rule(expect={"by": daily})
    project.once()
    pass_hours(project, 2)
    project.put("in/late.csv", b"1")
    service = project.start()
    mail.wait_for(1)
    project.journal("UPDATE subscriptions SET pause = 0")
    mail.wait_for(2)
    service.stop()
    assert subjects(mail) == [MISSING, RECOVERED]
    assert "no file was delivered by" in mail.messages[0].get_content()


def test_within_is_missed_once_and_cleared(project, mail, rule):
    rule(expect={"within": "1h"})
    project.once()
    pass_hours(project, 2)
    assert "no file was delivered in the 60m up to" in project.once(status=1)
    project.once(status=1)
    project.put("in/a.csv", b"1")
    project.once()
    assert subjects(mail) == [MISSING, RECOVERED]


def test_the_service_watches_the_clock_of_a_manual_rule(project):
    project.rule(expect={"within": "1s"}, schedule="manual")
    project.start().wait_for("failed step=expect")


def test_the_services_idle_scans_are_no_runs_that_miss(project):
    project.rule(expect=True, schedule="100ms")
    service = project.start()
    project.put("in/a.csv", b"1")
    service.wait_for("delivered")
    service.stop()
    assert "step=expect" not in service.log


def test_a_scan_that_a_stop_cuts_short_is_no_run_that_misses(project):
    project.rule(expect=True, settle="1h")
    for number in range(501):
        project.put(f"in/{number}", b"")
    project.run("skip", "--rule", "job", "--all")
    runs = []
    with working_engine(load(project.rules_file)) as engine:
        scheduler = RuleScheduler(engine.contexts["job"], Mode(once=True))
        scheduler.before_scan = engine.stopping.set
        scheduler.request_scan()
        scheduler.work(lambda run: runs.append(run.scanned))
    assert runs == [False]


STATES = {
    "failed": ({"to": "blocked"}, "has come and failed at upload"),
    "marker": ({"wait_for": "{name}.done"}, "has come and is waiting"),
    "left": ({"to": {"path": "taken", "if_exists": "leave"}}, "has come and was left"),
    "quarantined": ({"steps": "gunzip", "quarantine": "bad"}, "has come and was quarantined"),
}


def miss(project):
    ((cause, remedy),) = project.journal("SELECT cause, remedy FROM troubles WHERE step = 'expect'")
    return cause, remedy


@pytest.mark.parametrize(
    ("form", "state"),
    [
        *((form, "failed") for form in ("run", "named", "by", "within")),
        *(("named", "quarantined"), ("by", "marker"), ("within", "left")),
    ],
)
def test_a_miss_says_what_became_of_a_file_that_has_come(project, daily, form, state):
    keys, words = STATES[state]
    expect = {"by": {"by": daily}, "within": {"within": "3h"}}.get(form, True)
    match = "a.gz" if form == "named" else None
    project.rule(settings={"timezone": "UTC"}, expect=expect, match=match, **keys)
    project.put("blocked", b"a file where the folder should be")
    project.put("taken/a.gz", b"theirs")
    if form in ("by", "within"):
        project.once()
        pass_hours(project, 4)
    project.put("in/a.gz", b"1")
    project.once(status=1)
    cause, remedy = miss(project)
    assert f"a.gz (id 1) {words}: " in cause and "sender" not in remedy
    project.run("history", 1)


def test_a_miss_is_reworded_when_its_file_comes_late_and_fails(project):
    project.rule(expect={"within": "1h", "at_least": 2}, to="blocked")
    project.put("blocked", b"")
    project.once()
    pass_hours(project, 2)
    project.once(status=1)
    assert miss(project)[1].startswith("ask the sender")
    project.put("in/a.csv", b"1")
    project.once(status=1)
    cause, remedy = miss(project)
    assert "a.csv (id 1) has come and failed" in cause and remedy.endswith("for the rest")


@pytest.mark.parametrize("match", ["a.csv", "*.csv"])
def test_an_empty_file_that_is_skipped_does_not_count(project, match):
    project.rule(expect=True, match=match, empty="skip")
    project.put("in/a.csv", b"")
    assert "has come and was skipped as empty" in project.once(status=1)
    project.once(status=1)
    project.put("in/a.csv", b"1")
    project.once()
