"""Calendars, cron slots on business days, and windows, as a rules file gives them."""

import subprocess
import sys
from datetime import date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filemover.app.timetable import check_calendar, describe_times
from filemover.config.loader import load
from filemover.config.problems import RulesError
from filemover.engine.restrictions import restriction_on_connection, restriction_on_rule
from filemover.errors import NeedsOperator
from filemover.journal.pauses import Pause
from filemover.rules.cron import Cron
from filemover.rules.timing import Timing
from filemover.text.calendars import Calendar
from filemover.text.dates import parse_dates
from filemover.text.templates import Template, Values
from filemover.text.windows import Window

YORK = ZoneInfo("America/New_York")
FED = Calendar("XFED", ("XFED",))
SERVER = {"type": "sftp", "host": "127.0.0.1", "user": "me", "password": "stand-in"}


def at(text, zone=YORK):
    return datetime.fromisoformat(text).replace(tzinfo=zone).timestamp()


def shown(moments, form="%m-%d", zone=YORK):
    return " ".join(datetime.fromtimestamp(each, zone).strftime(form) for each in moments)


@pytest.fixture
def timing(project):
    def timing(calendars={}, connections={}, zone="America/New_York", **keys):
        sections = {"calendars": calendars, "connections": connections}
        rules = {"job": {"from": "in", "to": "out"} | keys}
        project.write_rules({"settings": {"timezone": zone}, **sections, "rules": rules})
        rulebook = load(project.rules_file)
        return Timing(rulebook.rules["job"], rulebook)

    return timing


@pytest.mark.parametrize(
    ("schedule", "on_holiday", "start", "expected"),
    [
        # 4 July 2027 is a Sunday, so the banks close on the 5th.
        ("0 6 * * *", "skip", "2027-07-02", "07-02 07-06 07-07"),
        ("0 6 * * *", "next", "2027-07-02", "07-02 07-06 07-07"),
        ("0 6 * * mon", "skip", "2027-07-01", "07-12 07-19"),
        ("0 6 * * mon", "next", "2027-07-01", "07-06 07-12"),
        ("0 6 * * mon", "next", "2027-07-06 05:00", "07-06 07-12"),
        ("0 6 * * mon", "previous", "2027-07-01", "07-02 07-12"),
        ("0 6 * * mon", "previous", "2027-07-02 06:00", "07-12"),
        ("0 18 L * *", "previous", "2027-01-01", "01-29 02-26 03-31 04-30 05-28"),
        ("0 18 15,L 2 *", "next", "2028-01-01", "02-15 02-29 02-15 02-28"),
        (["0 6 1 * *", "0 6 L * *", "0 6 2 * *"], "next", "2027-07-03", "08-02 08-31 09-01"),
    ],
)
def test_slots_on_holidays(timing, schedule, on_holiday, start, expected):
    runs = timing(schedule=schedule, calendar="XFED", on_holiday=on_holiday).runs(at(start))
    assert shown(islice(runs, len(expected.split()))) == expected


@pytest.mark.parametrize(
    ("lines", "now", "expected"),
    [
        (["0 18 2 * *"], "2027-07-02 20:00", "02 20:00"),
        (["0 18 2 * *"], "2027-07-03 09:00", "06 18:00"),
        (["0 18 2 * *", "0 7 6 * *"], "2027-07-03 09:00", "06 07:00"),
    ],
)
def test_a_missed_slot_is_made_up_on_a_business_day(lines, now, expected):
    assert (
        shown([Cron.parse(*lines, calendar=FED).make_up_at(at(now), YORK)], "%d %H:%M") == expected
    )


def test_a_moved_slot_keeps_its_time_across_a_change_of_the_clocks(timing):
    runs = timing(schedule="30 2 * * sun", calendar="XFED", on_holiday="previous").runs
    assert shown(islice(runs(at("2027-03-11")), 2), "%d/%H:%M%Z") == "12/02:30EST 19/02:30EDT"


@given(
    st.lists(st.sampled_from(["0 6 * * 1", "30 2 L * *", "0 6,18 1,15 * *"]), min_size=1),
    st.sampled_from(["skip", "next", "previous"]),
    st.integers(0, 700),
)
def test_slots_are_those_of_plain_cron_moved_one_by_one(lines, on_holiday, days):
    start = at("2027-01-01") + days * 86400
    expected = set()
    for line in lines:
        slot = datetime.fromtimestamp(start - 10 * 86400, YORK)
        while (slot := Cron.parse(line).next_after(slot)).timestamp() < start + 70 * 86400:
            moved = slot
            while on_holiday != "skip" and not FED.is_open(moved.date()):
                moved += timedelta(days=1 if on_holiday == "next" else -1)
            if FED.is_open(moved.date()) and 0 < moved.timestamp() - start < 60 * 86400:
                expected.add(moved.timestamp())
    cron, earlier = Cron.parse(*lines, calendar=FED, on_holiday=on_holiday), start
    for slot in sorted(expected):
        assert cron.timestamp_after(earlier, YORK) == slot
        assert earlier == start or cron.timestamp_before(slot, YORK) == earlier
        earlier = slot
    assert cron.timestamp_after(earlier, YORK) >= start + 60 * 86400


@pytest.mark.parametrize(
    ("calendar", "opened", "closed"),
    [
        ({"holidays": "xfed"}, "2027-12-24", "2027-11-25 2027-11-27"),
        ({"holidays": "US"}, "2027-12-23", "2027-12-24"),
        ({"holidays": ["XFED", "gb_eng"]}, "2027-03-30", "2027-03-29 2027-11-25"),
        ({"holidays": "SA"}, "2027-01-10", "2027-01-08"),
        ({"holidays": "XFED", "weekend": "none"}, "2027-11-27", "2027-11-25"),
        ({"holidays": "XFED", "open": "25 Nov 2027"}, "2027-11-25", "2027-11-11"),
        ({"closed": "2027-12-27 to 2027-12-30"}, "2027-12-31", "2027-12-26 2027-12-30"),
        ({"weekend": ["Fri", "Sat"]}, "2027-01-10", "2027-01-08"),
    ],
)
def test_business_days(timing, calendar, opened, closed):
    is_open = timing({"bank": calendar}, calendar="bank").rule.calendar.is_open
    assert is_open(date.fromisoformat(opened))
    assert not any(is_open(date.fromisoformat(each)) for each in closed.split())


@pytest.mark.parametrize(
    "text",
    [
        *("2027-09-24", "2027/9/24", "20270924", "24.09.2027", "24/9/2027", "9/24/2027"),
        *("24 Sep 2027", "24-SEP-2027", "24th September 2027", "Sept. 24, 2027", " 2027-09-24\xa0"),
    ],
)
def test_dates_as_people_type_them(text):
    assert parse_dates(text) == {date(2027, 9, 24)}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"calendar": "XFDE"}, "no calendar 'XFDE'; did you mean 'XFED'"),
        ({"calendar": "Germany"}, "did you mean 'DE'"),
        ({"calendar": "bnak", "calendars": {"bank": {}}}, "did you mean 'bank'"),
        ({"calendar": "GB"}, "use one of: GB-ENG, GB-NIR"),
        ({"calendar": "GB-England"}, "did you mean 'GB-ENG'"),
        ({"calendars": {"a": {"holidays": "XFEDD"}}}, "did you mean 'XFED'"),
        ({"calendars": {"a": "XFED"}}, "such as 'holidays: XFED'"),
        ({"calendars": {"a": {"closed": "01/02/2027"}}}, "write 2027-01-02 or 2027-02-01"),
        ({"calendars": {"a": {"closed": "2027-02-30"}}}, "is not a date"),
        ({"calendars": {"a": {"closed": "24 Dec"}}}, "not a date with a year"),
        ({"calendars": {"a": {"closed": "2027-01-01..2207-01-01"}}}, "more than a year"),
        ({"calendars": {"a": {"closed": "2027-01-04", "open": "4 Jan 2027"}}}, "closed and open"),
        ({"calendars": {"a": {"weekend": "Mon-Sun"}}}, "the whole week"),
        ({"on_holiday": "next"}, "on_holiday needs a calendar"),
        ({"calendar": "XFED", "on_holiday": "prev"}, "is not a choice"),
        ({"calendar": "XFED", "schedule": "0 6 * * sat"}, "never falls on a business day"),
        ({"schedule": []}, "this list is empty"),
        ({"schedule": ["@daily", "5m"]}, "'5m' is not five cron fields"),
        ({"schedule": "0 6 LW * *"}, "on_holiday: previous"),
        ({"schedule": "0 6 L * 1-5"}, "on_holiday: previous"),
        ({"to": "out/{now-1.5bd:%d}"}, "write 1bd to 999bd"),
        ({"to": "out/{now-1y:%Y}"}, "would ignore leap days"),
        ({"window": "9-5"}, "can be read in two ways"),
        ({"window": "1-5pm"}, "can be read in two ways"),
        ({"window": "06:00-06:00"}, "ends as it starts"),
        ({"window": "06:00-25:00"}, "not a time of day"),
        ({"window": "Mon-Fry 06:00-17:00"}, "'fry' is not a weekday"),
        ({"window": "Fri 22:00-Mon 06:00"}, "is not a window"),
        ({"window": "06:00"}, "is not a window"),
        ({"window": ""}, "is not a window"),
        ({"window": "Sat", "calendar": "XFED"}, "no business day falls in the window Sat"),
        (
            {"window": "Mon", "to": "far:in", "connections": {"far": SERVER | {"window": "Tue"}}},
            "the window Mon and the window Tue of far are never open together",
        ),
    ],
)
def test_mistakes(timing, keys, message):
    with pytest.raises(RulesError, match=message) as caught:
        timing(**keys)
    assert len(caught.value.problems) == 1


def test_a_rule_can_do_without_the_defaults_calendar_and_window(timing):
    plain = timing(calendar="none", window="always")
    assert (plain.rule.calendar, plain.window) == (None, None)
    assert timing(calendar="NO").rule.calendar.codes == ("NO",)


def test_business_days_in_templates(timing):
    keys = {"from": "in/{now-1bd:%m%d}", "match": "{now-2bd:%d}.*", "to": "out/{now+1bd:%d}"}
    rule = timing(calendar="XFED", **keys).rule
    tuesday, friday = (datetime(2027, 7, day, 6, tzinfo=YORK) for day in (6, 2))
    assert rule.source.folder(Values(tuesday)).endswith("in/0702")
    assert rule.match.matches("01.csv", tuesday) and not rule.match.matches("02.csv", tuesday)
    assert rule.to[0].path.folder(Values(friday)).endswith("out/06")
    assert timing(**keys).rule.source.folder(Values(tuesday)).endswith("in/0705")


def test_a_step_keeps_its_identity_across_versions_and_edits_of_the_calendar():
    assert repr(Template.parse("{name}").parts) == "(Field(name='name', shift=0.0, format=''),)"
    one, other = (Template.parse("{now-1bd:%d}", calendar=each) for each in (FED, None))
    assert repr(one) == repr(other) != repr(Template.parse("{now-2bd:%d}"))


@pytest.mark.parametrize(("code", "last_year"), [("XFED", 2100), ("IN", 2035)])
def test_a_year_that_the_package_lacks_is_not_taken_for_one_without_holidays(
    timing, code, last_year
):
    known = timing(calendar=code, window="daily", to="out/{now-1bd:%d}")
    assert list(check_calendar(known, at(f"{last_year}-06-01"))) == []
    (soon,) = check_calendar(known, at(f"{last_year}-12-01"))
    (late,) = check_calendar(known, at(f"{last_year + 1}-06-01"))
    assert (soon.is_error, late.is_error) == (False, True)
    assert f"{code} in {last_year + 1} are not known" in soon.message
    with pytest.raises(NeedsOperator, match="are not known"):
        known.rule.to[0].path.folder(Values(datetime(last_year + 1, 6, 1, tzinfo=YORK)))
    calendars = {"bank": {"holidays": code, "closed": f"{last_year + 1}-01-03"}}
    listed = timing(calendars, calendar="bank", window="daily")
    assert list(check_calendar(listed, at(f"{last_year + 1}-06-01"))) == []


def test_check_says_when_a_calendar_holds_nothing_back(timing):
    (line,) = describe_times(timing(calendar="XFED"), at("2027-01-04"))
    assert "closed days of XFED too" in line


def test_holidays_is_imported_only_for_a_calendar(project):
    project.rule(window="Mon-Fri 06:00-17:00", schedule="0 6 L * *", to="out/{now-1bd:%d}")
    script = "import sys, pathlib, filemover.config.loader as it"
    script += "; it.load(pathlib.Path('rules.yaml')); print('holidays' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project.folder) == b"False\n"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "mon \u2013 fri 6:00 \u2013 17:00",
            "Monday to Friday, 6am to 5 PM",
            "weekdays 0600-1700",
        ),
        *(
            "Mo-Fr: 06.00-17.00",
            "Mon,Tues, Wed-Thurs and Fri\xa06-17",
            "MON..FRI 06:00:00-17:00:00",
        ),
        "Mon-Fri 06:00-12:00, 11:00-17:00",
    ],
)
def test_windows_as_people_type_them(text):
    assert Window.parse([text], YORK).spans == Window.parse(["Mon-Fri 06:00-17:00"], YORK).spans


@pytest.mark.parametrize(
    ("window", "now", "opens"),
    [
        ("Mon-Fri 06:00-17:00", "2027-07-02 16:59:59", "Fri 02 16:59 EDT"),
        ("Mon-Fri 06:00-17:00", "2027-07-02 17:00", "Tue 06 06:00 EDT"),
        ("Mon-Thu 22:00-02:00", "2027-01-08 01:59", "Fri 08 01:59 EST"),
        ("Mon-Thu 22:00-02:00", "2027-01-08 02:00", "Mon 11 22:00 EST"),
        ("Sun 22:00-02:00", "2027-01-10 23:00", "Mon 11 00:00 EST"),
        (["Tue 12:00-13:00", "Fri-Mon 9pm-12am"], "2027-01-05 13:00", "Fri 08 21:00 EST"),
    ],
)
def test_when_a_window_opens(timing, window, now, opens):
    opening = timing(window=window, calendar="XFED").window.opens_at(at(now))
    assert shown([opening], "%a %d %H:%M %Z") == opens


@pytest.mark.parametrize(
    ("window", "now", "opens", "open_hours"),
    [
        ("02:30-04:00", "2027-03-14", "14 03:00 EDT", 1),
        ("02:00-03:00", "2027-03-14", "15 02:00 EDT", 1),
        ("01:30-03:00", "2027-11-07", "07 01:30 EDT", 2.5),
    ],
)
def test_a_window_when_the_clocks_change(window, now, opens, open_hours):
    window = Window.parse([window], YORK)
    opening = window.opens_at(at(now))
    assert shown([opening], "%d %H:%M %Z") == opens
    shuts = opening + open_hours * 3600
    assert window.opens_at(shuts - 1) == shuts - 1 and window.opens_at(shuts) > shuts


def test_time_is_counted_only_while_the_window_is_open():
    window = Window.parse(["Mon-Fri 06:00-17:00"], YORK).on(FED)
    assert window.shift(at("2027-07-02 16:00"), 7200) == at("2027-07-06 07:00")
    assert window.shift(at("2027-07-06 07:00"), -7200) == at("2027-07-02 16:00")


def test_a_jump_host_restricts_the_connections_behind_it(timing):
    connections = {"jump": SERVER | {"window": "Tue"}, "far": SERVER | {"via": "jump"}}
    behind = timing(connections=connections, to="far:in")
    far, monday, tuesday = behind.connections["far"], at("2027-01-04"), at("2027-01-05")
    assert behind.window.opens_at(monday) == tuesday
    assert restriction_on_connection("far", far, [], YORK, monday).until == tuesday
    pauses = [Pause(0, "jump")]
    assert restriction_on_connection("far", far, pauses, YORK, tuesday).kind == "paused"
    assert restriction_on_rule(behind, "job", 1, pauses, tuesday).kind == "paused"


def test_the_lines_of_check(timing):
    far = {"far": SERVER | {"window": "Mon-Fri 07:00-20:00"}}
    keys = {"schedule": "0 6 * * *", "window": "06:00-17:00", "expect": {"by": "0 9 * * *"}}
    runs, window, deadline = describe_times(
        timing(connections=far, to="far:in", **keys), at("2027-01-09 10:00")
    )
    assert runs.startswith(
        "next runs: Sun 2027-01-10 06:00 (work waits until Mon 2027-01-11 07:00)"
    )
    assert runs.count("06:00") == 5
    assert window == "the window 06:00-17:00 and Mon-Fri 07:00-20:00 opens Mon 2027-01-11 07:00"
    assert deadline == "next deadline: Mon 2027-01-11 09:00"
