from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filemover.rules.cron import Cron

DENVER = ZoneInfo("America/Denver")


def slots(text, start, count, form, zone=DENVER):
    cron, moment, found = Cron.parse(text), datetime.fromisoformat(start).replace(tzinfo=zone), []
    for _ in range(count):
        moment = cron.next_after(moment)
        found.append(moment.strftime(form))
    return " ".join(found)


@pytest.mark.parametrize(
    ("weekdays", "expected"),
    [
        ("1-5", "Mon Tue Wed Thu Fri Mon"),
        ("MON-Friday", "Mon Tue Wed Thu Fri Mon"),
        ("0", "Sun Sun"),
        ("7", "Sun Sun"),
        ("sun-tue", "Mon Tue Sun"),
        ("fri-sun", "Fri Sat Sun Fri"),
        ("*/2", "Tue Thu Sat Sun Tue"),
    ],
)
def test_weekdays(weekdays, expected):
    assert slots(f"0 6 * * {weekdays}", "2027-01-04", len(expected.split()), "%a") == expected


@pytest.mark.parametrize(
    ("text", "form", "expected"),
    [
        ("10-40/15,59 * * * *", "%M", "10 25 40 59 10"),
        ("5/20 * * * *", "%M", "05 25 45 05"),
        ("0 0 13 * fri", "%d", "08 13 15"),
        ("0 0 */2 * fri", "%d", "15 29"),
        ("0 0 31 * *", "%b", "Jan Mar May"),
        ("0 0 29 feb *", "%Y", "2028 2032"),
        ("@daily", "%d/%H", "05/00 06/00"),
        ("@weekly", "%a%d", "Sun10 Sun17"),
    ],
)
def test_slots(text, form, expected):
    assert slots(text, "2027-01-04", len(expected.split()), form) == expected


@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("30 2 * * *", "2027-03-14", "14/03:00MDT 15/02:30MDT"),
        ("0,30 2,3 * * *", "2027-03-14", "14/03:00MDT 14/03:30MDT 15/02:00MDT"),
        ("*/30 * * * *", "2027-03-14 01:00", "14/01:30MST 14/03:00MDT 14/03:30MDT"),
        ("30 * * * *", "2027-03-14 01:00", "14/01:30MST 14/03:30MDT"),
        ("30 1 * * *", "2027-11-07", "07/01:30MDT 08/01:30MST"),
        ("*/30 * * * *", "2027-11-07 01:00", "07/01:30MDT 07/01:00MST 07/01:30MST 07/02:00MST"),
    ],
)
def test_daylight_saving(text, start, expected):
    assert slots(text, start, len(expected.split()), "%d/%H:%M%Z") == expected


def test_an_hour_that_comes_twice_just_before_midnight():
    found = slots("*/30 * * * *", "2027-04-03 23:00", 4, "%H:%M%z", ZoneInfo("America/Santiago"))
    assert found == "23:30-0300 23:00-0400 23:30-0400 00:00-0400"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("* * * * * *", "five cron fields"),
        ("60 * * * *", "0 to 59"),
        ("* * 0 * *", "1 to 31"),
        ("* * * * 8", "0 to 7"),
        ("* * ? * *", "not a cron day"),
        ("* 22-2 * * *", "backwards"),
        ("*/0 * * * *", "step"),
        ("*/90 * * * *", "step"),
        ("0 0 30 2 *", "never comes"),
        ("0 0 31 apr,jun *", "never comes"),
        ("@dialy", "did you mean '@daily'"),
    ],
)
def test_refused(text, words):
    with pytest.raises(ValueError, match=words):
        Cron.parse(text)


FIELD = st.sampled_from(["*", "*", "*/7", "1", "2", "0", "29", "1-5", "2,4", "feb", "-", "٣"])


@settings(max_examples=300)
@given(st.lists(FIELD, min_size=5, max_size=5).map(" ".join))
def test_whatever_is_accepted_comes(text):
    try:
        cron = Cron.parse(text)
    except ValueError as error:
        assert "; " in str(error)
        return
    start = datetime(2027, 1, 4, tzinfo=UTC)
    assert cron.next_after(start) > start
